"""The model behind `rerank=cross-encoder`. It is loaded once, here, and not in every worker."""

import asyncio
import functools
import importlib.util
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from contexteval.errors import UserError

DEFAULT_MODEL = "cross-encoder/ms-marco-MiniLM-L6-v2"

_ONE_AT_A_TIME = ThreadPoolExecutor(1)


def is_installed() -> bool:
    return importlib.util.find_spec("sentence_transformers") is not None


def require() -> None:
    if not is_installed():
        raise UserError(
            "rerank=cross-encoder needs sentence-transformers. Run `pip install "
            "sentence-transformers`, or `pip install '.[cross-encoder]'` in a checkout."
        )


async def load() -> None:
    await asyncio.get_running_loop().run_in_executor(_ONE_AT_A_TIME, _model)


async def score(query: str, texts: list[str]) -> Sequence[float]:
    return await asyncio.get_running_loop().run_in_executor(
        _ONE_AT_A_TIME, _scores, query, tuple(texts)
    )


def _scores(query: str, texts: tuple[str, ...]) -> list[float]:
    pairs = [(query, text) for text in texts]
    return list(map(float, _model().predict(pairs, show_progress_bar=False)))


@functools.cache
def _model() -> Any:
    require()
    name = os.environ.get("CONTEXTEVAL_CROSS_ENCODER") or DEFAULT_MODEL
    try:
        return importlib.import_module("sentence_transformers").CrossEncoder(name)
    except (OSError, ValueError) as error:
        raise UserError(
            f"Could not load the cross-encoder {name}: {error}\n"
            "Set CONTEXTEVAL_CROSS_ENCODER to another model's name, or to a folder that holds one."
        ) from error
