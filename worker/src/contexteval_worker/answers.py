"""Find the answer's text in whatever the app's entry point returned."""

import dataclasses
import enum
import inspect
import itertools
import json
import numbers
import re
from collections.abc import AsyncIterable, Iterable, Iterator, Mapping
from contextvars import ContextVar
from typing import Any

from contexteval_protocol.codec import plain
from contexteval_worker import answer_formats as formats
from contexteval_worker.answer_formats import MISSING, get

# The first rank is beyond doubt. In the others, two candidates mean that the user must choose.
_NAMES = (
    ("answer", "final_answer", "final_output", "output_text", "structured_response"),
    ("response", "result", "output", "reply", "generation", "completion"),
)
# A source has these too, so they count only where no other text could be the answer.
_VAGUE_NAMES = ("content", "text", "message")
_NEVER_ANSWERS = re.compile(
    r"question|query|input|prompt|context|source|model|role|type|status|reason$|(^|_)id$|delta"
)
_DEPTH = 12
_peeking = ContextVar("contexteval_peeking", default=False)

LONGEST_ANSWER = 1_000_000


class NoAnswer(Exception):
    """The result holds no evident answer. The message says what came back and what to do."""


class _Pending(Exception):
    """The search reached something that only an event loop can read."""

    def __init__(self, value: Any, path: tuple[str, ...]) -> None:
        self.value, self.path = value, path


def needs_loop(result: object) -> bool:
    return _is_async(result) or _is_async(formats.lazy_part(result))


def read(result: object, field: str | None) -> str:
    """Drains generators and streams. Errors that they raise pass through."""
    try:
        return _read(result, _path(result, field))
    except _Pending as pending:
        value, path = pending.value, pending.path
    # Only a part of the result is async, so the caller could not know that it needs a loop.
    import asyncio

    return asyncio.run(_read_async(value, path))


def peek(result: object, pieces: list[Any] | None, field: str | None) -> str:
    """Of a result, or of the pieces that it yielded. Uses nothing up: its caller still needs it."""
    token = _peeking.set(True)
    try:
        path = _path(result, field)
        return _read(result, path) if pieces is None else _join(pieces, path)
    finally:
        _peeking.reset(token)


async def read_async(result: object, field: str | None) -> str:
    while inspect.isawaitable(result):
        result = await result
    return await _read_async(result, _path(result, field))


async def _read_async(value: Any, path: tuple[str, ...]) -> str:
    while True:
        try:
            return _read(value, path)
        except _Pending as pending:
            value, path = pending.value, pending.path
        if inspect.isawaitable(value):
            value = await value
        elif isinstance(value, AsyncIterable):
            value = await _drain_async(value)
        else:
            async with value as stream:
                value = await _drain_async(stream)


class _Pieces(list[Any]):
    """Ends an endless stream at the limit, and not at the timeout."""

    _size = 0

    def take(self, piece: Any) -> None:
        self.append(piece)
        if len(self) > 1 and isinstance(piece, str) and isinstance(self[-2], str):
            grown = len(piece) - len(self[-2])
            # Some streams repeat all that they have said so far.
            self._size += grown if grown > 0 and piece.startswith(self[-2]) else len(piece)
        if max(self._size, len(self)) > LONGEST_ANSWER:
            raise NoAnswer(f"The app's stream went past {LONGEST_ANSWER:,} characters, the limit.")


def _drain(stream: Iterable[Any]) -> list[Any]:
    pieces = _Pieces()
    for piece in stream:
        pieces.take(piece)
    return pieces


async def _drain_async(stream: AsyncIterable[Any]) -> Iterator[Any]:
    pieces = _Pieces()
    async for piece in stream:
        pieces.take(piece)
    return iter(pieces)


def _path(result: object, field: str | None) -> tuple[str, ...]:
    if not field:
        return ()
    return (field,) if isinstance(result, Mapping) and field in result else tuple(field.split("."))


def _is_async(value: object) -> bool:
    if isinstance(value, Iterator):
        return formats.was_made_async(value)
    manager = formats.is_stream_manager(value) and hasattr(value, "__aenter__")
    return inspect.isawaitable(value) or isinstance(value, AsyncIterable) or manager


def _is_used_up_by_reading(value: object) -> bool:
    if isinstance(value, str | dict):
        return False
    streams = (_is_async, formats.is_stream, formats.is_stream_manager, formats.has_lazy_text)
    return any(test(value) for test in streams) or type(value).__name__.endswith("APIResponse")


def _read(value: Any, path: tuple[str, ...], depth: int = 0, chosen: bool = False) -> str:
    """`chosen` says that this value is known to be the answer, whatever its type."""
    if depth > _DEPTH:
        raise _no_answer(value)
    if _peeking.get() and _is_used_up_by_reading(value):
        raise NoAnswer("The answer is in a stream that has not been read.")
    if _is_async(value) and not formats.has_lazy_text(value):
        raise _Pending(value, path)
    if formats.is_stream_manager(value):
        with value as stream:
            return _join(_drain(stream), path)
    if formats.is_stream(value):
        return _join(_drain(value), path)
    if path:
        inner = get(value, path[0])
        if inner is MISSING:
            raise NoAnswer(
                f"The app returned {_shape(value)}, with no {path[0]!r}. {_advice(value)}"
            )
        return _read(inner, path[1:], depth + 1, chosen=True)
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, bytes | bytearray):
        return value.decode(errors="replace")
    if isinstance(value, enum.Enum):
        return str(value.value)
    if isinstance(value, numbers.Number):
        return str(value)
    inner = formats.unwrap(value)
    if inner is not MISSING:
        return _read(inner, (), depth + 1)
    if name := _answer_name(value) or _vague_name(value):
        return _read(get(value, name), (), depth + 1, chosen=name == "answer")
    if isinstance(value, tuple) and _is_answer_with_sources(value):
        return _read(value[0], (), depth + 1)
    if chosen and value is not None:
        return _as_json(value)
    raise _no_answer(value)


def _answer_name(value: object) -> str | None:
    for rank, names in enumerate(_NAMES):
        found = [name for name in names if _holds(get(value, name))]
        if len(found) == 1 or (found and rank == 0):
            return found[0]
        if found:
            same = all(get(value, name) == get(value, found[0]) for name in found)
            return found[0] if same else None
        if rank == 0 and get(value, "answer") is None:
            return None  # The app has a place for its answer, and left it empty.
    return None


def _vague_name(value: object) -> str | None:
    if any(get(value, name) is not MISSING for name in (*_NAMES[0], "score", "distance")):
        return None
    found = [name for name in (*_NAMES[1], *_VAGUE_NAMES) if _holds(get(value, name))]
    texts = (name for name in _field_names(value) if isinstance(get(value, name), str))
    rivals = [name for name in texts if name not in found and not _NEVER_ANSWERS.search(name)]
    return found[0] if len(found) == 1 and not rivals else None


def _field_names(value: object) -> list[str]:
    names = value if isinstance(value, Mapping) else getattr(value, "__dict__", ())
    return [str(name) for name in names if not str(name).startswith("_")]


def _holds(value: object) -> bool:
    return value is not MISSING and value is not None and not callable(value)


def _is_answer_with_sources(pair: tuple[Any, ...]) -> bool:
    if len(pair) < 2 or isinstance(pair[0], list | tuple | numbers.Number):
        return False
    return not any(isinstance(part, str) for part in pair[1:])


def _join(pieces: list[Any], path: tuple[str, ...]) -> str:
    if all(isinstance(piece, bytes) for piece in pieces):
        return b"".join(pieces).decode(errors="replace")
    if path:
        pieces = [inner for p in pieces if (inner := _follow(p, path)) is not MISSING]
        if not pieces:
            raise NoAnswer(f"No piece of the app's stream has {'.'.join(path)!r}. {_FIELD}")
    if any(map(formats.is_graph_token, pieces)):
        return _last_graph_step(pieces)
    # Beside the surest kind of piece, the others are sources, progress or a repeat of it.
    named = [piece for piece in pieces if isinstance(get(piece, "answer"), str)]
    surest = named or [piece for piece in pieces if isinstance(piece, str)] or pieces
    texts = [text for piece in surest if (text := formats.piece_text(piece)) is not None]
    if texts:
        are_states = all(isinstance(piece, Mapping) and len(piece) > 1 for piece in surest)
        return texts[-1] if _is_cumulative(texts, are_states) else "".join(texts)
    # A stream of states, as from a graph: the last that holds an answer has the final one.
    for piece in reversed(pieces):
        state = next(iter(piece.values())) if formats.is_node_update(piece) else piece
        if isinstance(state, Mapping) and (_answer_name(state) or "messages" in state):
            return _read(state, ())
    if all(map(formats.is_sdk_event, pieces)):
        return ""
    raise NoAnswer(f"The app streamed {_shape(pieces[-1])}, with no evident text. {_FIELD}")


def _is_cumulative(texts: list[str], are_states: bool) -> bool:
    """Some apps yield the whole answer so far. Two or three equal tokens are not that."""
    grows = all(after.startswith(before) for before, after in itertools.pairwise(texts))
    return grows and (are_states or len(set(texts) - {""}) > 2)


def _last_graph_step(pieces: list[Any]) -> str:
    """LangGraph streams every model's tokens. A step that calls a tool is not the answer."""
    steps: dict[tuple[Any, Any], list[Any]] = {}
    for message, about in filter(formats.is_graph_token, pieces):
        steps.setdefault((about["langgraph_node"], about.get("langgraph_step")), []).append(message)
    said = {
        node: text
        for (node, _), messages in steps.items()
        if not any(getattr(message, "tool_calls", None) for message in messages)
        and (text := "".join(formats.piece_text(message) or "" for message in messages))
    }
    if len(said) > 1:
        raise NoAnswer(
            f"The app streamed tokens from several nodes ({', '.join(map(str, said))}). Yield only "
            "those of the node that answers, or return the graph's final state."
        )
    return "".join(said.values())


def _follow(value: Any, path: tuple[str, ...]) -> Any:
    for name in path:
        value = MISSING if value is MISSING else get(value, name)
    return value


def _as_json(value: Any) -> str:
    if hasattr(value, "model_dump"):
        value = value.model_dump()
    elif dataclasses.is_dataclass(value) and not isinstance(value, type):
        value = dataclasses.asdict(value)
    data = plain(value)
    return data if isinstance(data, str) else json.dumps(data, ensure_ascii=False)


_FIELD = "Say where the answer is with --answer-field (a dotted path such as data.text works)."


def _no_answer(value: object) -> NoAnswer:
    if value is None:
        return NoAnswer("The app's answer is None. Return the answer from the entry point.")
    return NoAnswer(f"The app returned {_shape(value)}, with no evident answer. {_advice(value)}")


def _advice(value: object) -> str:
    if isinstance(value, list | tuple):
        return "Say which item is the answer with --answer-field, such as --answer-field 0."
    return _FIELD


def _shape(value: object) -> str:
    kind = f"a value of type {type(value).__name__}"
    if isinstance(value, list | tuple):
        return f"{kind} (length {len(value)})"
    shown = _field_names(value)[:12]
    return f"{kind} (fields: {', '.join(shown)})" if shown else kind
