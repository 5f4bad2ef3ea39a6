"""The embedding model behind the `embed` check. It is loaded once, and runs off the event loop."""

import asyncio
import functools
import importlib.util
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from contexteval.errors import UserError

DEFAULT_MODEL = "sentence-transformers/all-MiniLM-L6-v2"

_ONE_AT_A_TIME = ThreadPoolExecutor(1)


def require() -> None:
    if importlib.util.find_spec("sentence_transformers") is None:
        raise UserError(
            "The embed check needs an embedding model. Run `pip install sentence-transformers`, "
            "or `pip install '.[embed]'` in a checkout."
        )


async def best_cosine(answer: str, expected: Sequence[str]) -> float:
    def compute() -> float:
        vectors = _model().encode([answer, *expected], normalize_embeddings=True)
        return float((vectors[1:] @ vectors[0]).max())

    return await asyncio.get_running_loop().run_in_executor(_ONE_AT_A_TIME, compute)


@functools.cache
def _model() -> Any:
    require()
    name = os.environ.get("CONTEXTEVAL_EMBEDDER") or DEFAULT_MODEL
    try:
        return importlib.import_module("sentence_transformers").SentenceTransformer(name)
    except (OSError, ValueError) as error:
        raise UserError(
            f"Could not load the embedding model {name}: {error}\n"
            "Set CONTEXTEVAL_EMBEDDER to another model's name, or to a folder that holds one."
        ) from error
