"""A run as flat rows: one for each case, score, step, turn or tool call."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from contexteval.diagnosis.prompts import name_of
from contexteval.records.runs import Result, Spend
from contexteval.records.trajectory import tool_uses, turns_of, value_of
from contexteval.report.document import span_document, spend_document
from contexteval_protocol.trace import JsonObject, Trace

_KEY = ("run", "id", "repeat")
_USAGE = ("latency_ms", "calls", "input_tokens", "output_tokens", "cost")


@dataclass(frozen=True, slots=True)
class Rows:
    fields: tuple[str, ...]
    make: Callable[[Result, Trace], Iterator[JsonObject]]

    @property
    def columns(self) -> tuple[str, ...]:
        return (*_KEY, *self.fields)

    def of(self, run_id: int, result: Result) -> Iterator[JsonObject]:
        key = dict(zip(_KEY, (run_id, result.case.id, result.repeat + 1), strict=True))
        for row in self.make(result, result.outcome.trace) if result.outcome else ():
            yield key | {name: row.get(name) for name in self.fields}


def _case(result: Result, trace: Trace) -> Iterator[JsonObject]:
    case, outcome, found = result.case, result.outcome, result.diagnosis
    grade = outcome and outcome.grade
    yield {
        "question": case.question,
        "expected": case.expected[0] if len(case.expected) == 1 else case.expected or None,
        "answer": trace.answer,
        "status": outcome and outcome.status,
        "graded_by": grade and grade.by,
        "reason": grade and grade.reason,
        "label": found and found.label,
        "cause": found and found.cause,
        "rank": found and found.rank,
        "culprits": (found and found.culprits) or None,
        "diagnosis": found and found.summary,
        "error": trace.failure and trace.failure.message,
        "chunks": [name_of(it) for search in trace.retrievals for it in search.chunks] or None,
        "tags": case.tags or None,
        "value": value_of(trace),
        "latency_ms": trace.latency_ms,
        **spend_document(sum(map(Spend.of, trace.calls), Spend())),
    }


def _scores(result: Result, trace: Trace) -> Iterator[JsonObject]:
    """A case with no checks has one score, that of its answer."""
    if not (grade := result.outcome and result.outcome.grade):
        return
    for it in grade.checks:
        fields = {"check": it.name, "turn": it.turn, "step": it.step, "verdict": it.verdict}
        yield fields | {"score": it.score, "reason": it.reason}
    if not grade.checks:
        score = {"passed": 1.0, "failed": 0.0}.get(grade.verdict)
        yield {"check": "answer", "verdict": grade.verdict, "score": score, "reason": grade.reason}


def _steps(result: Result, trace: Trace) -> Iterator[JsonObject]:
    spans = [span for span in trace.spans if span.kind in ("step", "agent")]
    numbers: dict[int | None, int] = {span.seq: at for at, span in enumerate(spans, 1)}
    for span in spans:
        place = {"step": numbers[span.seq], "parent": numbers.get(span.parent)}
        yield span_document(trace, span) | place


def _turns(result: Result, trace: Trace) -> Iterator[JsonObject]:
    for number, span in enumerate(turns_of(trace) if result.case.turns else (), 1):
        yield span_document(trace, span) | {"turn": number}


def _tool_calls(result: Result, trace: Trace) -> Iterator[JsonObject]:
    for number, use in enumerate(tool_uses(trace), 1):
        yield {"call": number, "name": use.name, "arguments": use.arguments, "result": use.result}


_GRADE = ("question", "expected", "answer", "status", "graded_by", "reason")
_DIAGNOSIS = ("label", "cause", "rank", "culprits", "diagnosis")
_WORK = ("input", "output", "value", "error", *_USAGE)

ROWS = {
    "case": Rows((*_GRADE, *_DIAGNOSIS, "error", "chunks", "tags", "value", *_USAGE), _case),
    "score": Rows(("check", "turn", "step", "verdict", "score", "reason"), _scores),
    "step": Rows(("step", "parent", "kind", "name", "role", *_WORK), _steps),
    "turn": Rows(("turn", *_WORK), _turns),
    "tool-call": Rows(("call", "name", "arguments", "result"), _tool_calls),
}
