"""The question and the answer of a trace whose maker named neither."""

from collections.abc import Mapping
from typing import Any

from contexteval_protocol.trace import Trace

_QUESTION_NAMES = ("question", "query", "prompt", "message", "text", "input", "q", "task")


def question_in(arguments: dict[str, Any]) -> str | None:
    """By name, also inside a request's body. Otherwise the only text, since others may be ids."""
    given = [value for name, value in arguments.items() if name not in ("self", "cls")]
    bodies = (it if type(it) is dict else getattr(it, "__dict__", {}) for it in given)
    fields: Mapping[str, Any]
    for fields in (arguments, *bodies):
        for name in _QUESTION_NAMES:
            if isinstance(found := fields.get(name), str):
                return found
    texts = [value for value in given if isinstance(value, str)]
    return texts[0] if len(texts) == 1 else None


def question_of(trace: Trace) -> str:
    """A prompt wraps the question in context, so a query that stands in it is the better guess."""
    queries = [it.query for it in trace.retrievals if it.query]
    for call in trace.calls:
        if asked := [it.text for it in call.messages if it.role == "user" and it.text]:
            return next((query for query in queries if query in asked[-1]), asked[-1])
    return next(iter(queries), "")


def last_reply(trace: Trace) -> str | None:
    """None if the last call failed: an earlier reply was a draft or a step, not the answer."""
    reply = next((call.reply for call in reversed(trace.calls) if call.generates), None)
    return reply.text if reply and not reply.error else None
