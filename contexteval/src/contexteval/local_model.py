"""A sentence-transformers model in this process. It is loaded once, and runs off the event loop."""

import asyncio
import functools
import importlib.util
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, TypeVar

from contexteval.errors import UserError

T = TypeVar("T")

_ONE_AT_A_TIME = ThreadPoolExecutor(1)


def is_installed() -> bool:
    return importlib.util.find_spec("sentence_transformers") is not None


@dataclass(frozen=True)
class LocalModel:
    kind: str
    """The library's class."""
    default: str
    variable: str
    """In the environment. It names another model."""
    need: str
    """Begins the message for when the library is missing."""
    extra: str

    def require(self) -> None:
        if not is_installed():
            raise UserError(
                f"{self.need}. Run `pip install sentence-transformers`, "
                f"or `pip install '.[{self.extra}]'` in a checkout."
            )

    async def use(self, work: Callable[[Any], T]) -> T:
        """Raises `UserError` if the model cannot be loaded."""
        loop = asyncio.get_running_loop()
        return await loop.run_in_executor(_ONE_AT_A_TIME, lambda: work(self._model))

    @functools.cached_property
    def _model(self) -> Any:
        self.require()
        name = os.environ.get(self.variable) or self.default
        try:
            return getattr(importlib.import_module("sentence_transformers"), self.kind)(name)
        except (OSError, ValueError) as error:
            raise UserError(
                f"Could not load the model {name}: {error}\n"
                f"Set {self.variable} to another model's name, or to a folder that holds one."
            ) from error
