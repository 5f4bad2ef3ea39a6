"""The model behind `rerank=cross-encoder`. It runs here, so that no worker has to load it."""

import time
from collections.abc import Sequence
from typing import Any

from contexteval.local_model import LocalModel

MODEL = LocalModel(
    "CrossEncoder",
    "cross-encoder/ms-marco-MiniLM-L6-v2",
    "CONTEXTEVAL_CROSS_ENCODER",
    "rerank=cross-encoder needs a model",
    "cross-encoder",
)


async def score(query: str, texts: list[str]) -> tuple[Sequence[float], float]:
    """With the seconds that it waited behind other cases."""
    asked = time.monotonic()

    def predict(model: Any) -> tuple[Sequence[float], float]:
        waited = time.monotonic() - asked
        scores = model.predict([(query, text) for text in texts], show_progress_bar=False)
        return list(map(float, scores)), waited

    return await MODEL.use(predict)
