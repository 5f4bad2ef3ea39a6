"""Turn the chunks that an intervention chose into native items."""

from collections.abc import Sequence
from typing import Any

from contexteval_protocol.trace import Chunk
from contexteval_worker.hooks.retrieval.search import Search
from contexteval_worker.hooks.runtime import Mode


async def rebuild(
    mode: Mode, search: Search, items: Sequence[Any], wanted: Sequence[Chunk]
) -> list[Any]:
    had = [search.read(item) for item in items]
    # Reversed, so that the first of two equals wins.
    pairs = list(zip(had, items, strict=True))[::-1]
    exact: dict[tuple[str | None, str | None], list[Any]] = {}
    for chunk, item in pairs:
        exact.setdefault((chunk.id, chunk.text), []).append(item)
    by_id = {chunk.id: item for chunk, item in pairs if chunk.id is not None}
    neighbours = list(items[:1])
    built = []
    for position, chunk in enumerate(wanted):
        if equals := exact.get((chunk.id, chunk.text)):
            item = _closest(search, equals, chunk)
        elif chunk.id in by_id:
            item = by_id[chunk.id]
            item = item if chunk.text is None else search.with_text(item, chunk.text)
        else:
            neighbours = neighbours or [await search.specimen(mode)]
            item = search.forge(search.with_text(neighbours[0], chunk.text or ""), chunk)
        # Each place keeps its score, so an app that sorts or cuts by score keeps the new order.
        score = had[min(position, len(had) - 1)].score if had else search.best_score
        if score is not None and search.read(item).score != score:
            item = search.with_score(item, score)
        if chunk.text is not None and search.read(item).text != chunk.text:
            raise ValueError(f"the text of a {type(item).__name__} could not be set")
        built.append(item)
    return built


def forged_id(chunk: Chunk) -> str:
    import hashlib

    digest = hashlib.sha256((chunk.text or "").encode(errors="replace")).hexdigest()
    return chunk.id if chunk.id is not None else f"injected-{digest[:8]}"


def _closest(search: Search, equals: list[Any], chunk: Chunk) -> Any:
    """Items with no id and the same text may still come from different sources."""
    if len(equals) == 1:
        return equals[0]
    same = (item for item in equals[::-1] if search.read(item).metadata == chunk.metadata)
    return next(same, equals[-1])
