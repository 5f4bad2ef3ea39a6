"""What an agent did, read from its trace: tool calls, and the part inside a turn or a step."""

import json
from dataclasses import dataclass, replace
from typing import Any

from contexteval_protocol.trace import ModelCall, Retrieval, Span, Trace


@dataclass(frozen=True, slots=True)
class ToolUse:
    seq: int
    name: str
    arguments: Any
    """JSON values, or the text if it is not JSON."""
    result: str | None = None


def tool_uses(trace: Trace) -> list[ToolUse]:
    """In order. A call that a model asked for and the app also recorded counts once."""
    asked = []
    for index, call in enumerate(trace.calls):
        for tool in call.reply.tool_calls if call.reply else ():
            result = _result_of(tool.id, trace, index + 1)
            asked.append(ToolUse(call.seq, tool.name, _parsed(tool.arguments), result))
    unclaimed, recorded = list(range(len(asked))), []
    for span in (span for span in trace.spans if span.kind == "tool"):
        use = ToolUse(span.seq, span.name, _parsed(span.input or "{}"), span.output)
        named = [at for at in unclaimed if asked[at].name == use.name and asked[at].seq < use.seq]
        if named:
            at = next((at for at in named if asked[at].arguments == use.arguments), named[0])
            unclaimed.remove(at)
            asked[at] = replace(asked[at], result=asked[at].result or use.result)
        else:
            recorded.append(use)
    return sorted([*asked, *recorded], key=lambda use: use.seq)


def turns_of(trace: Trace) -> list[Span]:
    return [span for span in trace.spans if span.kind == "turn"]


def delegator_of(trace: Trace, span: Span) -> Span | None:
    """The nearest agent around a span."""
    parent = span.parent
    for outer in reversed(trace.spans):  # A span begins after those around it.
        if outer.seq == parent:
            if outer.kind == "agent":
                return outer
            parent = outer.parent
    return None


def value_of(trace: Trace) -> Any:
    """The structured value that the app last returned, if any."""
    return next((turn.value for turn in reversed(turns_of(trace))), None)


def part_of(trace: Trace, span: Span) -> Trace:
    """What happened in a span, with its output as the answer."""
    events: list[Retrieval | ModelCall | Span] = [*trace.retrievals, *trace.calls, *trace.spans]
    if span.kind == "turn":  # Turns follow each other, so nothing of theirs can be missed.
        end = next((it.seq for it in turns_of(trace) if it.seq > span.seq), None)
        inside = {it.seq for it in events if span.seq <= it.seq and (end is None or it.seq < end)}
    else:
        inside = {span.seq}
        for event in sorted(events, key=lambda it: it.seq):
            if event.parent in inside:
                inside.add(event.seq)
    calls = tuple(call for call in trace.calls if call.seq in inside)
    answer = span.output
    if answer is None and span.kind != "turn":
        answer = next((it.reply.text for it in reversed(calls) if it.generates and it.reply), None)
    return Trace(
        answer,
        retrievals=tuple(it for it in trace.retrievals if it.seq in inside),
        calls=calls,
        notes=trace.notes,
        latency_ms=span.latency_ms or 0.0,
        spans=tuple(it for it in trace.spans if it.seq in inside),
    )


def _result_of(call_id: str | None, trace: Trace, start: int) -> str | None:
    for call in trace.calls[start:] if call_id else ():
        for message in reversed(call.messages):
            if message.tool_call_id == call_id:
                return message.text
    return None


def _parsed(arguments: str) -> Any:
    try:
        return json.loads(arguments or "{}")
    except (ValueError, RecursionError):
        return arguments
