"""What the retrieval flow needs to know about one library."""

import functools
import inspect
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Literal

from contexteval_protocol.trace import Chunk
from contexteval_worker.hooks.retrieval import shapes
from contexteval_worker.hooks.runtime import Mode

Kind = Literal["store", "retriever", "reranker"]


class Search:
    """One call of a store, retriever or reranker. An item is one native result."""

    kind: Kind = "retriever"
    best_score = 1.0
    passes_through = False
    """Between a retriever and a store, this step would only repeat their stages."""

    def __init__(self, function: Any, subject: Any, args: Any, kwargs: Any) -> None:
        self.function, self.subject = function, subject
        self.args, self.kwargs = list(args), dict(kwargs)
        self.name = type(subject).__name__
        self.queries: Sequence[str | None] = (None,)
        self.top_k: int | None = None
        self.fixed = False
        """The user says that the count must not change, here or in any search inside."""
        self.filtered = False
        self.candidates: Sequence[Chunk] = ()
        """What a reranker was given."""
        self.eager = False
        """The plan may change the result, so a lazy one has to be read first."""
        self.ids: dict[str | None, str] = {}
        """The id that an earlier stage gave to each text."""
        self.inspect()

    def inspect(self) -> None:
        """Set the attributes above from the arguments."""
        raise NotImplementedError

    def resize(self, top_k: int) -> None:
        """Ask for this many, and set `top_k`. Called only if `top_k` is known."""
        self.use_copy(**{self._count_field: top_k})
        self.top_k = top_k

    async def send(self, mode: Mode) -> Any:
        return await mode.call(self.function, *self.args, **self.kwargs)

    def items(self, result: Any) -> list[list[Any]]:
        """The items for each query."""
        return [list(result)]

    def chunk(self, item: Any) -> Chunk:
        raise NotImplementedError

    def read(self, item: Any) -> Chunk:
        """The chunk for the trace. It keeps its id through steps that pass on only its text."""
        chunk = self.chunk(item)
        known = chunk.id is None and chunk.text in self.ids
        return replace(chunk, id=self.ids[chunk.text]) if known else chunk

    async def specimen(self, mode: Mode) -> Any:
        """An item to model a forged one on, when the result has none."""
        raise NotImplementedError

    def forge(self, neighbour: Any, chunk: Chunk) -> Any:
        """A copy of the neighbour, with the chunk's id and metadata."""
        raise NotImplementedError

    def with_text(self, item: Any, text: str) -> Any:
        raise NotImplementedError

    def with_score(self, item: Any, score: float) -> Any:
        raise NotImplementedError

    def pack(self, result: Any, items: list[list[Any]]) -> Any:
        """A result like this one, holding these items."""
        return tuple(items[0]) if isinstance(result, tuple) else items[0]

    def deliver(self, result: Any) -> Any:
        """Take out whatever was fetched only for the trace."""
        return result

    def argument(self, name: str) -> Any:
        position, default = _parameter(self.function, name)
        if position is not None and position < len(self.args):
            return self.args[position]
        return self.kwargs.get(name, default)

    def set_argument(self, name: str, value: Any) -> None:
        position, _ = _parameter(self.function, name)
        if position is not None and position < len(self.args):
            self.args[position] = value
        else:
            self.kwargs[name] = value

    def first_argument(self, *names: str) -> Any:
        found = (self.kwargs[name] for name in names if name in self.kwargs)
        return self.args[0] if self.args else next(found, None)

    def read_query(self, value: object) -> None:
        self.queries = (shapes.as_text(value),)

    def read_count(self, *names: str) -> None:
        """For a retriever that keeps its count in an attribute."""
        for name in names:
            if (count := shapes.as_count(vars(self.subject).get(name))) is not None:
                self.top_k, self._count_field = count, name
                return

    def use_copy(self, **changes: Any) -> None:
        """Call a changed copy of the retriever, since other cases may be using the original."""
        self.subject = shapes.changed(self.subject, changes)
        self.function = self.function.__func__.__get__(self.subject)


def default_of(function: Any, name: str) -> Any:
    return _parameter(function, name)[1]


def _parameter(function: Any, name: str) -> tuple[int | None, Any]:
    unbound = getattr(function, "__func__", None)
    return _parameters(unbound or function, unbound is not None).get(name, (None, None))


@functools.lru_cache(maxsize=512)
def _parameters(function: Callable[..., Any], bound: bool) -> dict[str, tuple[int | None, Any]]:
    """Each parameter's position, if it has one, and default."""
    listed = list(inspect.signature(function).parameters.values())[bound:]
    return {
        each.name: (
            index if each.kind <= each.POSITIONAL_OR_KEYWORD else None,
            None if each.default is each.empty else each.default,
        )
        for index, each in enumerate(listed)
    }
