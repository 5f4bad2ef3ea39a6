"""Write any run as OTLP. Spans carry both GenAI and OpenInference attributes."""

import hashlib
import itertools
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from contexteval.production.otlp import conventions
from contexteval.records.runs import Result, Run
from contexteval_protocol.trace import Retrieval, Trace

_BATCH_BYTES = 2**20
_INTERNAL, _CLIENT = 1, 3
_ERROR = 2


def requests_for(run: Run, results: Iterable[Result]) -> Iterator[ExportTraceServiceRequest]:
    """Each of about a megabyte, which collectors accept, and of whole traces."""
    remaining = (result for result in results if result.outcome)
    for first in remaining:
        request, size = ExportTraceServiceRequest(), 0
        group = request.resource_spans.add()
        _set(group.resource, {"service.name": run.settings.subject, "contexteval.run": run.id})
        scope = group.scope_spans.add()
        scope.scope.name = "contexteval"
        for result in itertools.chain([first], remaining):
            assert result.outcome is not None
            before = len(scope.spans)
            _Spans(scope.spans, run, result, result.outcome.trace).write()
            size += sum(span.ByteSize() for span in scope.spans[before:])
            if size > _BATCH_BYTES:
                break
        yield request


def as_protobuf(run: Run, results: Iterable[Result]) -> Iterator[bytes]:
    """Joined, they parse as one request."""
    return (request.SerializeToString() for request in requests_for(run, results))


def as_json(run: Run, results: Iterable[Result]) -> Iterator[str]:
    """One request on one line, which is valid both as JSON and as JSON Lines."""
    yield '{"resourceSpans":['
    for index, request in enumerate(requests_for(run, results)):
        (group,) = request.resource_spans
        (scope,) = group.scope_spans
        document = {
            "resource": {"attributes": _json_attributes(group.resource)},
            "scopeSpans": [
                {"scope": {"name": scope.scope.name}, "spans": list(map(_json_span, scope.spans))}
            ],
        }
        yield "," * bool(index) + json.dumps(document, separators=(",", ":"))
    yield "]}\n"


class _Spans:
    """One result. Its ids are the same in every export, so a collector can tell a repeat."""

    def __init__(self, spans: Any, run: Run, result: Result, trace: Trace) -> None:
        self._spans, self._result, self._trace = spans, result, trace
        self._id = _digest(run.started_at, run.id, result.id)
        # A test case has no time of its own.
        began = trace.began_at or datetime.fromisoformat(run.started_at).timestamp()
        self._began_ns = round(began * 1e6) * 1000

    def write(self) -> None:
        trace = self._trace
        failure = trace.failure
        times, error = (0.0, trace.latency_ms), failure.message if failure else None
        root = self._add("root", None, "answer", times, conventions.of_result(self._result), error)
        if failure:
            event = root.events.add(name="exception", time_unix_nano=root.end_time_unix_nano)
            _set(event, {"exception.message": error, "exception.stacktrace": failure.stack})
        known = {span.seq for span in trace.spans}

        def under(parent: int | None) -> object:
            return parent if parent in known else "root"

        for span in trace.spans:
            times, found = (span.started_ms, span.latency_ms or 0.0), conventions.of_span(span)
            self._add(span.seq, under(span.parent), span.name, times, found, span.error)
        for retrieval in trace.retrievals:
            self._add_retrieval(retrieval, under(retrieval.parent))
        for call in trace.calls:
            found, reply = conventions.of_call(call), call.reply
            name = f"{found['gen_ai.operation.name']} {call.model}"
            times = (
                call.started_ms,
                reply.latency_ms if reply else trace.latency_ms - call.started_ms,
            )
            error = reply.error if reply else "the call did not end"
            self._add(call.seq, under(call.parent), name, times, found, error).kind = _CLIENT

    def _add_retrieval(self, retrieval: Retrieval, parent: object) -> None:
        """Its last stage is the span, and the earlier ones are inside that."""
        stages, times = retrieval.stages, (retrieval.started_ms, retrieval.latency_ms)
        found = conventions.of_stage(retrieval, len(stages) - 1)
        name = stages[-1].name if stages else "retrieval"
        error = retrieval.error or (None if stages else "the search did not end")
        self._add(retrieval.seq, parent, name, times, found, error)
        for index, stage in enumerate(stages[:-1]):
            found = conventions.of_stage(retrieval, index)
            self._add((retrieval.seq, index), retrieval.seq, stage.name, times, found, None)

    def _add(
        self,
        key: object,
        parent: object,
        name: str,
        times: tuple[float, float],
        attributes: Mapping[str, object],
        error: str | None,
    ) -> Any:
        start = self._began_ns + round(times[0] * 1e6)
        span = self._spans.add(
            trace_id=self._id,
            span_id=_digest(self._id, key)[:8],
            parent_span_id=b"" if parent is None else _digest(self._id, parent)[:8],
            name=name,
            kind=_INTERNAL,
            start_time_unix_nano=start,
            end_time_unix_nano=start + round(max(0.0, times[1]) * 1e6),
        )
        _set(span, attributes)
        if error:
            span.status.code, span.status.message = _ERROR, error
        return span


def _digest(*parts: object) -> bytes:
    return hashlib.sha256(repr(parts).encode()).digest()[:16]


def _set(holder: Any, attributes: Mapping[str, object]) -> None:
    for key, value in attributes.items():
        if value is not None:
            _fill(holder.attributes.add(key=key).value, value)


def _fill(typed: Any, value: object) -> None:
    if isinstance(value, str):
        typed.string_value = value
    elif isinstance(value, bool):
        typed.bool_value = value
    elif isinstance(value, int):
        typed.int_value = value
    elif isinstance(value, Sequence):
        for item in value:
            _fill(typed.array_value.values.add(), item)
    else:
        typed.double_value = value


def _json_span(span: Any) -> dict[str, object]:
    """Protobuf's own JSON is no OTLP, which has ids in hex and enums as numbers."""
    return {
        "traceId": span.trace_id.hex(),
        "spanId": span.span_id.hex(),
        "parentSpanId": span.parent_span_id.hex(),
        "name": span.name,
        "kind": span.kind,
        "startTimeUnixNano": str(span.start_time_unix_nano),
        "endTimeUnixNano": str(span.end_time_unix_nano),
        "attributes": _json_attributes(span),
        "events": [
            {
                "name": event.name,
                "timeUnixNano": str(event.time_unix_nano),
                "attributes": _json_attributes(event),
            }
            for event in span.events
        ],
        "status": {"code": span.status.code, "message": span.status.message},
    }


def _json_attributes(holder: Any) -> list[dict[str, object]]:
    return [{"key": pair.key, "value": _json_value(pair.value)} for pair in holder.attributes]


def _json_value(typed: Any) -> dict[str, object]:
    kind = typed.WhichOneof("value")
    value = getattr(typed, kind)
    if kind == "array_value":
        value = {"values": [_json_value(item) for item in value.values]}
    return {kind.replace("_v", "V"): str(value) if kind == "int_value" else value}
