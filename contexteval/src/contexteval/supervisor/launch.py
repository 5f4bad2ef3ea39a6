"""What the two ways of starting a worker process have in common."""

import json
import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from typing import IO, Protocol

import contexteval_worker
from contexteval.errors import UserError
from contexteval.records.runs import App, Limits
from contexteval_protocol.trace import JsonObject


@dataclass(frozen=True, slots=True)
class PoolSpec:
    app: App
    root: Path
    limits: Limits = Limits()
    env: Mapping[str, str] = field(default_factory=dict)
    chunking: JsonObject | None = None
    rerankers: tuple[str, ...] = ()
    unset: tuple[str, ...] = ()
    """Variables of this process that the app must not inherit."""

    @property
    def directory(self) -> Path:
        return (self.root / self.app.directory).resolve()

    def command(self, *arguments: str) -> list[str]:
        boot = Path(contexteval_worker.__file__).with_name("boot.py")
        return [self._python(), "-u", str(boot), *arguments]

    def environment(self) -> dict[str, str]:
        """Tells the worker where our packages are, so that its interpreter need not have them."""
        lent = [
            {name: _folder_of(name) for name in names}
            for names in (
                ("contexteval", "contexteval_worker", "contexteval_protocol"),
                ("msgpack", "semantic_text_splitter", "wrapt"),
            )
        ]
        inherited = {name: value for name, value in os.environ.items() if name not in self.unset}
        return {**inherited, **self.env, "CONTEXTEVAL_WORKER": json.dumps(lent)}

    def _python(self) -> str:
        if self.app.python is None:
            return sys.executable
        # Never resolved: a virtual environment's interpreter is a link out of it.
        given = self.root / self.app.python
        for candidate in (given / "bin/python", given / "Scripts/python.exe", given):
            if found := shutil.which(candidate):
                return os.fspath(found)
        if found_on_path := shutil.which(self.app.python):
            return found_on_path
        raise UserError(
            f"There is no Python at {self.app.python}. "
            "Pass --python with the path of an interpreter or a virtual environment."
        )


class Process(Protocol):
    pid: int | None
    """None until it has started."""
    started_at: float

    def send(self, data: bytes) -> None:
        """Never blocks, and never fails: a dead worker is noticed by its exit."""

    def read_pending(self) -> None: ...

    def interrupt(self) -> None: ...

    def close_input(self) -> None: ...

    def kill(self) -> None:
        """End it and everything that it started."""


class Launcher(Protocol):
    def start(
        self,
        output: IO[bytes],
        on_data: Callable[[bytes], None],
        on_exit: Callable[[int | None], None],
    ) -> Process:
        """`on_exit` comes once, after the last `on_data`. A negative status is a signal."""

    async def close(self) -> None: ...


def new_scratch() -> Path:
    return Path(tempfile.mkdtemp(prefix="contexteval-"))


def has_template() -> bool:
    return sys.platform != "win32" and os.environ.get("CONTEXTEVAL_START") != "plain"


def _folder_of(package: str) -> str:
    spec = find_spec(package)
    assert spec is not None
    assert spec.origin is not None
    return str(Path(spec.origin).parents[1])
