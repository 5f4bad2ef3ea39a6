"""The JSON that `run`, `diagnose` and `show` print. Scripts depend on its shape."""

import dataclasses
import json
from collections.abc import Iterable, Iterator
from typing import Any

from contexteval.records.experiments import Table
from contexteval.records.runs import Bill, Result, Run, Spend, Tally
from contexteval.records.trajectory import part_of, tool_uses, value_of
from contexteval_protocol.trace import (
    Attachment,
    Chunk,
    JsonObject,
    ModelCall,
    ModelReply,
    Retrieval,
    Span,
    Trace,
    Usage,
)


def _all_fields(record: Any) -> JsonObject:
    return {name: getattr(record, name) for name in record.__dataclass_fields__}


to_json = json.JSONEncoder(ensure_ascii=False, default=_all_fields).encode
"""Also writes records, with every field."""


def run_json(run: Run, tally: Tally, results: Iterable[Result], **more: object) -> Iterator[str]:
    """The document in pieces, so that a large run is never in memory whole."""
    yield to_json(run_document(run, tally) | more)[:-1] + ', "cases": ['
    for index, result in enumerate(results):
        yield (",\n" if index else "\n") + to_json(case_document(result))
    yield "]}\n"


def run_document(run: Run, tally: Tally) -> JsonObject:
    return {
        "run": run.id,
        "status": run.status,
        "summary": dataclasses.asdict(tally),
        "kind": run.kind,
        "app": run.settings.subject,
        "test_set": run.test_set,
        "started_at": run.started_at,
        "ended_at": run.ended_at,
        "git_commit": run.git_commit,
        "message": run.message,
        **(_all_fields(run.absent) if run.kind == "production" else {}),
        "spend": bill_document(run.bill),
        "settings": run.settings,
    }


def table_document(table: Table) -> JsonObject:
    rows = [_all_fields(row) | {"saved": spend_document(row.saved)} for row in table.rows]
    money = {"spent": bill_document(table.spent), "saved": spend_document(table.saved)}
    return _all_fields(table) | {"rows": rows} | money


def bill_document(bill: Bill) -> JsonObject:
    return {"app": spend_document(bill.app), "judge": spend_document(bill.judge)}


def case_document(result: Result) -> JsonObject:
    case, outcome = result.case, result.outcome
    assert outcome is not None, "only cases that have run are listed"
    trace = outcome.trace
    return {
        "id": case.id,
        "question": case.question,
        "status": outcome.status,
        **trace_document(outcome.trace),
        "diagnosis": result.diagnosis,
        "grade": outcome.grade,
        "checks": outcome.grade.checks if outcome.grade else (),
        "value": value_of(trace),
        "turns": [
            span_document(trace, span) for span in trace.spans if span.kind == "turn" and case.turns
        ],
        "steps": [
            span_document(trace, span) for span in trace.spans if span.kind in ("step", "agent")
        ],
        "tool_calls": tool_uses(trace),
        "attachments": [_attachment(file) for file in trace.attachments],
        "expected": case.expected,
        "evidence": case.evidence,
        "unanswerable": case.unanswerable,
        "tags": case.tags,
        "extra": case.extra,
        "repeat": result.repeat,
    }


def trace_document(trace: Trace) -> JsonObject:
    return {
        "answer": trace.answer,
        "error": trace.failure,
        "retrievals": [_retrieval(retrieval) for retrieval in trace.retrievals],
        "llm_calls": [_call(call) for call in trace.calls if call.generates],
        "latency_ms": trace.latency_ms,
        "embedding_calls": [_call(call) for call in trace.calls if not call.generates],
        "began_at": trace.began_at,
        "redaction": trace.redaction,
        "notes": [note.text for note in trace.notes],
    }


def spend_document(spend: Spend) -> JsonObject:
    return {
        "calls": spend.calls,
        "input_tokens": spend.input_tokens,
        "output_tokens": spend.output_tokens,
        "cost": spend.cost,
    }


def span_document(trace: Trace, span: Span) -> JsonObject:
    part = part_of(trace, span)
    return (
        _all_fields(span)
        | {"output": part.answer}
        | spend_document(sum(map(Spend.of, part.calls), Spend()))
    )


def _attachment(file: Attachment) -> JsonObject:
    return {"name": file.name, "media_type": file.media_type, "size": file.size}


def _retrieval(retrieval: Retrieval) -> JsonObject:
    return {
        "query": retrieval.query,
        "chunks": retrieval.chunks,
        "stages": [
            {"name": it.name, "kind": it.kind, "top_k": it.top_k, "ids": _ids(it.chunks)}
            for it in retrieval.stages
        ],
        "latency_ms": retrieval.latency_ms,
        "error": retrieval.error,
    }


def _ids(chunks: Iterable[Chunk]) -> list[str | None]:
    return [chunk.id for chunk in chunks]


def _call(call: ModelCall) -> JsonObject:
    reply = call.reply or ModelReply(call.seq, error="the call did not end")
    usage = _all_fields(reply.usage) if reply.usage else dict.fromkeys(_all_fields(Usage()))
    return {
        "model": call.model,
        "output": reply.text if call.reply else None,
        **usage,
        "cost": reply.cost,
        "provider": call.provider,
        "api": call.api,
        "messages": call.messages,
        "tools": call.tools,
        "params": call.params,
        "tool_calls": reply.tool_calls,
        "stop_reason": reply.stop_reason,
        "error": reply.error,
        "latency_ms": reply.latency_ms,
        "first_token_ms": reply.first_token_ms,
    }
