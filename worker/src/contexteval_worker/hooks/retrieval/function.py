"""A function that carries `@contexteval.retriever`. Its items may be of any type."""

import inspect
import itertools
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from contexteval_protocol.trace import Chunk
from contexteval_worker.hooks.retrieval import flow, lazy, records, shapes
from contexteval_worker.hooks.retrieval.rebuild import forged_id
from contexteval_worker.hooks.retrieval.search import Search
from contexteval_worker.hooks.runtime import ASYNC, SYNC, Mode

_QUERIES = ("query", "question", "q", "text", "query_text", "prompt")
_SCORES = ("score", "distance", "similarity", "relevance_score", "_score")
_IDS = ("id", "_id")
_READ_AHEAD = 100


@dataclass(slots=True)
class Decorated:
    function: Any
    name: str
    count: str | None
    fixed: bool
    text: Any
    latest: Any = None
    """The last item seen, as a model for when a result is empty."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        inner = inspect.unwrap(self.function, stop=_is_async)
        mode = ASYNC if _is_async(inner) else SYNC
        return flow.intercept(_Call, mode, self.function, self, args, kwargs)


def _is_async(function: Any) -> bool:
    return inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function)


class _StandIn(str):
    """An item for a function that has never returned one: text, mapping and object at once."""

    values: dict[Any, Any]

    @classmethod
    def of(cls, text: str, values: Mapping[Any, Any]) -> "_StandIn":
        item = cls(text)
        item.values = dict(values)
        return item

    def get(self, name: Any, default: Any = None) -> Any:
        return self.values.get(name, self if default is None else default)

    def __getitem__(self, key: Any) -> Any:
        return self.get(key) if isinstance(key, str) else super().__getitem__(key)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "values":
            raise AttributeError(name)
        return self.get(name)


class _Call(Search):
    subject: Decorated

    def inspect(self) -> None:
        self.name, self.fixed = self.subject.name, self.subject.fixed
        if self.subject.count:
            self.top_k = shapes.as_count(self.argument(self.subject.count))
        named = (self.argument(name) for name in _QUERIES)
        given = itertools.chain(named, self.args, self.kwargs.values())
        self.read_query(next((value for value in given if isinstance(value, str)), None))
        self._rest: Any = None

    def resize(self, top_k: int) -> None:
        assert self.subject.count
        self.set_argument(self.subject.count, top_k)
        self.top_k = top_k

    async def send(self, mode: Mode) -> Any:
        """If a lazy result has to be read ahead, `deliver` makes it lazy again."""
        if inspect.isasyncgenfunction(inspect.unwrap(self.function, stop=_is_async)):
            result = self.function(*self.args, **self.kwargs)
        else:
            result = await super().send(mode)
        if not (self.eager and lazy.is_lazy(result)):
            return result
        limit = max(self.top_k or 0, _READ_AHEAD)
        if isinstance(result, Iterator):
            self._rest = result
            return list(itertools.islice(result, limit))
        if not mode.is_async:
            return result
        self._rest, head = result, []
        async for item in result:
            head.append(item)
            if len(head) == limit:
                break
        return head

    def deliver(self, result: Any) -> Any:
        if isinstance(self._rest, AsyncIterator):
            return _chain_async(result, self._rest)
        return result if self._rest is None else _chain(result, self._rest)

    def items(self, result: Any) -> list[list[Any]]:
        if result is None or isinstance(result, str):
            return [[result] if result else []]
        if not isinstance(result, Sequence) and not hasattr(result, "tolist"):
            raise TypeError(f"it is a {type(result).__name__}. Return a list of results")
        items = list(result)
        if items:
            self.subject.latest = items[0]
        return [items]

    def pack(self, result: Any, items: list[list[Any]]) -> Any:
        return "\n\n".join(items[0]) if isinstance(result, str) else super().pack(result, items)

    def chunk(self, item: Any) -> Chunk:
        if isinstance(item, _StandIn):
            return Chunk(item.values.get("id"), shapes.as_text(item), item.values.get("score"))
        text = self._text(item)
        score = self._score_key(item)
        record = _record(item)
        id = _first(record, _IDS)
        own = {k: v for k, v in shapes.fields(record).items() if v is not text and k != id}
        nested = own.pop("metadata") if isinstance(own.get("metadata"), Mapping) else {}
        return Chunk(
            None if id is None else shapes.as_id(shapes.field(record, id)),
            shapes.as_text(text),
            None if score is None else shapes.as_score(shapes.field(item, score)),
            shapes.recorded({**nested, **own}, score),
        )

    def _text(self, item: Any) -> Any:
        wanted = self.subject.text
        if callable(wanted):
            return wanted(item)
        record = item if isinstance(wanted, int) else _record(item)
        if isinstance(record, str):
            return record
        text = shapes.field(record, wanted)
        if text is None and wanted == "text":
            key = records.text_key(shapes.fields(record))
            text = None if key is None else shapes.field(record, key)
        if text is None and wanted not in shapes.fields(record):
            names = ", ".join(map(str, shapes.fields(record))) or "no fields"
            raise ValueError(
                f"its {type(record).__name__} items have no {wanted!r} (they have {names}). "
                "Name the text with @contexteval.retriever(text=...)"
            )
        return text

    def _score_key(self, item: Any) -> Any:
        if type(item) in (tuple, list):
            return next((i for i, value in enumerate(item) if _is_float(value)), None)
        return _first(item, _SCORES)

    async def specimen(self, mode: Mode) -> Any:
        if self.subject.latest is not None:
            return self.subject.latest
        return _StandIn.of("", {"score": self.best_score})

    def with_text(self, item: Any, text: str) -> Any:
        if isinstance(item, _StandIn):
            return _StandIn.of(text, item.values)
        return shapes.swapped(item, self._text(item), text)

    def forge(self, neighbour: Any, chunk: Chunk) -> Any:
        if isinstance(neighbour, _StandIn):
            values = {**neighbour.values, **chunk.metadata, "id": forged_id(chunk)}
            return _StandIn.of(str.__str__(neighbour), {"metadata": chunk.metadata, **values})
        record = _record(neighbour)
        if isinstance(record, str):
            return neighbour
        have = shapes.fields(record)
        blended = shapes.blended(have, chunk)
        changes = {name: blended[name] for name in chunk.metadata if name in have}
        others = {name: value for name, value in chunk.metadata.items() if name not in have}
        if isinstance(have.get("metadata"), Mapping):
            changes["metadata"] = shapes.blended(have["metadata"], Chunk(None, None, None, others))
        elif isinstance(record, Mapping):
            changes |= others
        if (id := _first(record, _IDS)) and id in have:
            changes[id] = _id_like(have[id], chunk)
        forged = shapes.changed(record, changes)
        if record is neighbour:
            return forged
        return type(neighbour)(forged if part is record else part for part in neighbour)

    def with_score(self, item: Any, score: float) -> Any:
        if isinstance(item, _StandIn):
            return _StandIn.of(str.__str__(item), {**item.values, "score": score})
        key = self._score_key(item)
        return item if key is None else shapes.changed(item, {key: score})


def _record(item: Any) -> Any:
    """The document of a `(document, score)` pair, in either order."""
    if type(item) in (tuple, list) and len(item) == 2 and sum(map(_is_float, item)) == 1:
        return item[_is_float(item[0])]
    return item


def _is_float(value: Any) -> bool:
    return not isinstance(value, int) and shapes.as_score(value) is not None


def _first(item: Any, names: Sequence[str]) -> str | None:
    values = ((name, shapes.field(item, name)) for name in names)
    return next((name for name, v in values if v is not None and not callable(v)), None)


def _id_like(model: object, chunk: Chunk) -> Any:
    """Apps do sums with integer ids, and join string ones."""
    id = forged_id(chunk)
    if isinstance(model, int):
        return int(id) if id.removeprefix("-").isdecimal() else -1
    return id


def _chain(head: list[Any], rest: Iterator[Any]) -> Iterator[Any]:
    yield from head
    yield from rest


async def _chain_async(head: list[Any], rest: AsyncIterator[Any]) -> AsyncIterator[Any]:
    for item in head:
        yield item
    async for item in rest:
        yield item
