"""What the judge is asked for a suite's checks."""

from contexteval.records.cases import Case
from contexteval.records.trajectory import tool_uses
from contexteval_protocol.trace import JsonObject, Trace

PASSING_RATING = 3.5
RATING: JsonObject = {
    "type": "object",
    "properties": {"reason": {"type": "string"}, "score": {"type": "number"}},
}

_RATE = (
    "You rate the `output` that an application gave for an `input`, from 1 (wrong or useless) to 5"
    " (right and complete). Go by `criteria` and by `expected`, where they are given. Give your"
    " reason in one short sentence, then the score."
)
_DECIDE = (
    "You review one run of an application: its `input`, the `trajectory` of what it did, and its"
    " `output`. Pass if `statement` is true of this run, and fail if it is false or the run does"
    " not show it. Give your reason in one short sentence, then the verdict."
)
_LONGEST_ITEM = 8_000


def rating_question(case: Case, answer: str, criteria: str | None) -> tuple[str, JsonObject]:
    given = {"criteria": criteria, "expected": list(case.expected)}
    return _RATE, {
        "input": case.question,
        **{k: v for k, v in given.items() if v},
        "output": answer,
    }


def statement_question(case: Case, trace: Trace, statement: str) -> tuple[str, JsonObject]:
    seeded = [{it.message.role: it.message.text} for it in case.turns if not it.live]
    return _DECIDE, {
        "statement": statement,
        **({"seeded_history": seeded} if seeded else {}),
        "input": case.question,
        "trajectory": trajectory(trace),
        "output": trace.answer,
    }


def trajectory(trace: Trace) -> list[JsonObject]:
    """With no ids or times, so that the same conduct gets the same cached verdict."""
    events: list[tuple[float, JsonObject]] = []
    for span in trace.spans:
        if span.kind == "turn":
            events.append((span.seq, {"user": span.input}))
            later = (it.seq for it in trace.spans if it.kind == "turn" and it.seq > span.seq)
            reply = span.value if span.output is None else span.output
            events.append((next(later, float("inf")) - 0.5, {"reply_to_user": reply}))
        elif span.kind != "tool":
            events.append((span.seq, {span.kind: span.name, "output": _cut(span.output)}))
    for retrieval in trace.retrievals:
        chunks = [_cut(chunk.text) for chunk in retrieval.chunks]
        events.append((retrieval.seq, {"searched": retrieval.query, "found": chunks}))
    for call in trace.calls:
        if call.reply and (call.reply.text or call.reply.error):
            events.append((call.seq, {"model_said": _cut(call.reply.text or call.reply.error)}))
    for use in tool_uses(trace):
        described = {"tool": use.name, "arguments": use.arguments, "result": _cut(use.result)}
        events.append((use.seq + 0.25, described))
    return [event for _, event in sorted(events, key=lambda pair: pair[0])]


def _cut(text: str | None) -> str | None:
    return text if not text or len(text) <= _LONGEST_ITEM else text[:_LONGEST_ITEM] + " [cut]"
