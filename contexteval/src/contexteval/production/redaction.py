"""What is written in place of a trace's texts.

It fails closed. Every field is content unless it is listed in `STRUCTURE`, so a field that a trace
gains is redacted without a change here, and a value of an unknown type is refused.
"""

import dataclasses
import functools
import hashlib
import typing
from collections.abc import Callable
from typing import Any, Literal

import msgpack

from contexteval.context.tokens import with_sizes
from contexteval.errors import UserError
from contexteval.records.cases import Case
from contexteval_protocol.codec import decode, fields_of
from contexteval_protocol.secrets import MASK, Secrets
from contexteval_protocol.trace import (
    Attachment,
    Chunk,
    ContextItem,
    Media,
    Message,
    ModelCall,
    ModelReply,
    Span,
    Stage,
    ToolCall,
    Trace,
)

Choice = Literal["none", "hash", "truncate", "drop_content"] | Callable[[str], str] | None

CUT = "…"
_KEPT_CHARACTERS = 100

STRUCTURE: dict[type, tuple[str, ...]] = {
    Case: ("id", "tags"),
    Chunk: ("id",),
    ContextItem: ("id",),
    Media: ("media_type",),
    Stage: ("name",),
    ToolCall: ("id", "name"),
    Message: ("role", "tool_call_id"),
    ModelReply: ("stop_reason", "model"),
    ModelCall: ("provider", "api", "model", "host"),
    Span: ("name", "role"),
    Trace: ("redaction",),
}
"""Names and ids, which no policy changes. Nor does any change a `Literal` or a typed number."""


def _hashed(text: str) -> str:
    return "sha256:" + hashlib.sha256(text.encode()).hexdigest()[:16]


def _truncated(text: str) -> str:
    return text if len(text) <= _KEPT_CHARACTERS else text[:_KEPT_CHARACTERS] + CUT


POLICIES: dict[str, Callable[[str], str]] = {
    "hash": _hashed,
    "truncate": _truncated,
    "drop_content": lambda _: MASK,
}


class Redactor:
    def __init__(self, choice: Choice) -> None:
        self._change: Callable[[str], str] | None = None
        if callable(choice):
            name = getattr(choice, "__name__", type(choice).__name__)
            self.policy, self._change = f"custom:{name}", choice
        elif choice is None or (isinstance(choice, str) and choice in ("none", *POLICIES)):
            self.policy = choice or "none"
            self._change = POLICIES.get(self.policy)
        else:
            raise UserError(
                f"redact={choice!r} is not a policy. Use {', '.join(map(repr, POLICIES))}, or a "
                "function from text to text."
            )

    def clean(self, case: Case, trace: Trace, secrets: Secrets) -> tuple[Case, Trace]:
        """Credentials go first: part of one would not be recognised. Raises if it cannot redact."""
        case, trace = _without(secrets, case, trace)
        if self._change is None:
            return case, trace
        if self.policy in POLICIES:
            trace = dataclasses.replace(trace, calls=tuple(map(with_sizes, trace.calls)))
        walk = _Walk(self._change)
        # An imported trace may have been made unreadable already, and must go on saying so.
        policy = self.policy if trace.is_readable else trace.redaction
        return walk.record(case), dataclasses.replace(walk.record(trace), redaction=policy)


def _without(secrets: Secrets, case: Case, trace: Trace) -> tuple[Case, Trace]:
    """As on a worker's pipe, lone surrogates become question marks."""
    try:
        data = msgpack.packb((case, trace), default=fields_of)
        if not secrets.occur_in(data):
            return case, trace
    except UnicodeEncodeError:
        data = msgpack.packb((case, trace), default=fields_of, unicode_errors="replace")
    case_fields, trace_fields = secrets.mask_data(msgpack.unpackb(data))
    return decode(Case, case_fields), decode(Trace, trace_fields)


class _Walk:
    def __init__(self, change: Callable[[str], str]) -> None:
        self._change = change
        self._done = {"": ""}

    def record(self, record: Any) -> Any:
        if isinstance(record, Media):  # No function of text can clean a file.
            record = dataclasses.replace(record, url="")
        content = _content_of(record.__class__)
        changes = {name: self._field(getattr(record, name), free) for name, free in content}
        if isinstance(record, Attachment):
            changes["url"] = "data:application/octet-stream;base64,"
        elif isinstance(record, ModelCall):  # The provider's own names, and settings.
            changes["params"] = {
                name: it if isinstance(it, int | float) else self._data(it)
                for name, it in record.params.items()
            }
        return dataclasses.replace(record, **changes)

    def _field(self, value: Any, free: bool) -> Any:
        if free or isinstance(value, str | dict):
            return self._data(value)
        if isinstance(value, tuple):
            return tuple([self._field(item, False) for item in value])
        return value if value is None or isinstance(value, int | float) else self.record(value)

    def _data(self, value: Any) -> Any:
        """The app's own JSON, where a key or a number may be as private as any text."""
        if value is None or isinstance(value, bool):
            return value
        if isinstance(value, str):
            return self._text(value)
        if isinstance(value, int | float):
            return value if (text := self._text(str(value))) == str(value) else text
        if isinstance(value, dict):
            return {self._text(key): self._data(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self._data(item) for item in value]
        raise TypeError(f"a {type(value).__name__} cannot be redacted")

    def _text(self, text: str) -> str:
        if text not in self._done:
            if not isinstance(changed := self._change(text), str):
                raise TypeError(f"the redact function returned {type(changed).__name__}, not text")
            self._done[text] = changed
        return self._done[text]


@functools.cache
def _content_of(kind: Any) -> tuple[tuple[str, bool], ...]:
    """The fields to redact, each with whether it may hold any JSON."""
    hints = typing.get_type_hints(kind)
    return tuple(
        (field.name, hints[field.name] is Any)
        for field in dataclasses.fields(kind)
        if field.name not in STRUCTURE.get(kind, ()) and not _is_choice(hints[field.name])
    )


def _is_choice(hint: Any) -> bool:
    if typing.get_origin(hint) is typing.Union:
        return all(it is type(None) or _is_choice(it) for it in typing.get_args(hint))
    return typing.get_origin(hint) is Literal
