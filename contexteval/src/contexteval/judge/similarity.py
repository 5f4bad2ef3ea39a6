"""The embedding model behind the `embed` check."""

from collections.abc import Sequence
from typing import Any

from contexteval.local_model import LocalModel

_MODEL = LocalModel(
    "SentenceTransformer",
    "sentence-transformers/all-MiniLM-L6-v2",
    "CONTEXTEVAL_EMBEDDER",
    "The embed check needs an embedding model",
    "embed",
)
require = _MODEL.require


async def best_cosine(answer: str, expected: Sequence[str]) -> float:
    def compute(model: Any) -> float:
        vectors = model.encode([answer, *expected], normalize_embeddings=True)
        return float((vectors[1:] @ vectors[0]).max())

    return await _MODEL.use(compute)
