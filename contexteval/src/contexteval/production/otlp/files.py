"""Read the spans of an OTLP file, in either of its encodings."""

import base64
import contextlib
import json
import re
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from contexteval.cases.files import MAX_BYTES, read_bytes, too_large
from contexteval.errors import UserError
from contexteval_protocol.codec import plain

Attributes = dict[str, Any]

_HEX_ID = re.compile(r"[0-9a-fA-F]{16}|[0-9a-fA-F]{32}")
_GAP = re.compile(r"[\s,]*")
_ERROR = (2, "2", "STATUS_CODE_ERROR")
_ADVICE = "Export it with an OTLP file exporter, as JSON or protobuf."


@dataclass(slots=True)
class OtelSpan:
    trace_id: str
    id: str
    parent_id: str
    name: str
    start_ns: int
    end_ns: int
    attributes: Attributes
    events: list[tuple[str, Attributes]]
    error: str | None
    """Not None if its status is an error."""
    service: str


def read_spans(path: Path) -> list[OtelSpan]:
    data = read_bytes(path)
    if data.startswith(b"\x1f\x8b"):
        data = _gunzipped(path, data)
    # A protobuf request of 123 bytes also opens with a line feed and a brace, so it is tried first.
    if data[:1] in (b"\n", b"\0") and (found := _from_protobuf(data)):
        return found
    try:
        text = data.decode(json.detect_encoding(data)).lstrip("\ufeff")
    except UnicodeError:
        text = ""
    if not text.lstrip().startswith(("{", "[")):
        raise UserError(f"{path} is not an OTLP file, or is empty or cut short. {_ADVICE}")
    spans: list[OtelSpan] = []
    for start, request in _documents(path, text):
        try:
            spans += _from_json(request)
        except (KeyError, TypeError, ValueError, AttributeError, RecursionError) as error:
            problem = (
                f"no {error} field" if isinstance(error, KeyError) else "a field of another type"
            )
            line = text.count("\n", 0, start) + 1
            raise UserError(
                f"{path}, line {line}: this is not OTLP trace data ({problem}). {_ADVICE}"
            ) from error
    return spans


def _gunzipped(path: Path, data: bytes) -> bytes:
    import gzip
    import io

    try:
        whole = gzip.GzipFile(fileobj=io.BytesIO(data)).read(MAX_BYTES + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise UserError(f"{path} is damaged or cut short ({error}). Export it again.") from error
    if len(whole) > MAX_BYTES:
        raise too_large(path)
    return whole


def _documents(path: Path, text: str) -> Iterator[tuple[int, Any]]:
    decoder, at = json.JSONDecoder(), 0
    while (at := (gap.end() if (gap := _GAP.match(text, at)) else at)) < len(text):
        try:
            document, end = decoder.raw_decode(text, at)
        except (ValueError, RecursionError) as error:
            line = getattr(error, "lineno", None) or text.count("\n", 0, at) + 1
            raise UserError(
                f"{path}, line {line}: this is not valid JSON, or is cut short. "
                "Fix or remove that line, and try again."
            ) from error
        yield from ((at, it) for it in (document if isinstance(document, list) else [document]))
        at = end


def _from_json(request: Any) -> Iterator[OtelSpan]:
    if not request or {"resourceLogs", "resourceMetrics"} & request.keys():
        return  # A collector may write every signal to one file.
    request = _camel(request)
    # Tempo says `batches`.
    for group in map(_camel, request["batches" if "batches" in request else "resourceSpans"]):
        service = _attributes(group.get("resource") or {}).get("service.name", "")
        for scope in group.get("scopeSpans") or group.get("instrumentationLibrarySpans") or ():
            for span in map(_camel, scope.get("spans") or ()):
                status = span.get("status") or {}
                yield OtelSpan(
                    _hex(span["traceId"]),
                    _hex(span["spanId"]),
                    _hex(span.get("parentSpanId") or ""),
                    str(span.get("name", "")),
                    _nanoseconds(span.get("startTimeUnixNano")),
                    _nanoseconds(span.get("endTimeUnixNano")),
                    _attributes(span),
                    [(str(it.get("name")), _attributes(it)) for it in span.get("events") or ()],
                    str(status.get("message", "")) if status.get("code") in _ERROR else None,
                    str(service),
                )


def _camel(fields: dict[str, Any]) -> dict[str, Any]:
    """Protobuf's JSON allows both spellings of a name."""
    return {
        re.sub("_(.)", lambda found: found[1].upper(), name) if "_" in name else name: value
        for name, value in fields.items()
    }


def _nanoseconds(value: Any) -> int:
    if not 0 <= float(value or 0) < 2**64:
        raise ValueError(value)
    return int(value or 0)


def _hex(text: str) -> str:
    """OTLP writes ids in hex. Protobuf's own JSON, which people also save, has base64."""
    return text.lower() if _HEX_ID.fullmatch(text) else base64.b64decode(text).hex()


def _attributes(holder: dict[str, Any], name: str = "attributes") -> Attributes:
    return {str(it["key"]): _value(it.get("value") or {}) for it in holder.get(name) or ()}


def _value(typed: dict[str, Any]) -> Any:
    for kind, value in typed.items():
        if kind.startswith("array"):
            return [_value(item) for item in value.get("values") or ()]
        if kind.startswith("kvlist"):
            return _attributes(value, "values")
        return plain(int(value) if kind.startswith("int") else value)
    return None


def _from_protobuf(data: bytes) -> list[OtelSpan]:
    from google.protobuf.message import DecodeError
    from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

    spans: list[OtelSpan] = []
    with contextlib.suppress(DecodeError, EOFError):
        for message in _messages(data):
            for group in TracesData.FromString(message).resource_spans:
                service = str(_pairs(group.resource.attributes).get("service.name", ""))
                spans += (_span(it, service) for scope in group.scope_spans for it in scope.spans)
        return spans
    return []


def _messages(data: bytes) -> Iterator[bytes]:
    """The collector's file exporter puts a length before each. Bare ones merge when joined."""
    if data.startswith(b"\n"):
        yield data
        return
    at = 0
    while at < len(data):
        end = at + 4 + int.from_bytes(data[at : at + 4])
        if end > len(data) or end == at + 4:
            raise EOFError
        yield data[at + 4 : end]
        at = end


def _span(span: Any, service: str) -> OtelSpan:
    return OtelSpan(
        span.trace_id.hex(),
        span.span_id.hex(),
        span.parent_span_id.hex(),
        span.name,
        span.start_time_unix_nano,
        span.end_time_unix_nano,
        _pairs(span.attributes),
        [(event.name, _pairs(event.attributes)) for event in span.events],
        span.status.message if span.status.code in _ERROR else None,
        service,
    )


def _pairs(pairs: Any) -> Attributes:
    return {pair.key: _any(pair.value) for pair in pairs}


def _any(typed: Any) -> Any:
    kind = typed.WhichOneof("value")
    if kind == "array_value":
        return [_any(item) for item in typed.array_value.values]
    if kind == "kvlist_value":
        return _pairs(typed.kvlist_value.values)
    if kind == "bytes_value":
        return base64.b64encode(typed.bytes_value).decode()
    return kind and plain(getattr(typed, kind))
