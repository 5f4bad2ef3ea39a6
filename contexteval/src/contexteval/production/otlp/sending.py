"""Send a run to the user's collector, over OTLP/HTTP."""

import contextlib
import http.client
import os
import time
from collections.abc import Iterable
from urllib.parse import unquote, urlsplit

from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from contexteval.errors import UserError
from contexteval.production.otlp.exporting import requests_for
from contexteval.records.runs import Result, Run
from contexteval_worker.hooks.models.limits import retry_after

_RETRIED = (429, 502, 503, 504)
_TRIES = 4
_TIMEOUT_S = 30.0
_PATH = "/v1/traces"


def send(run: Run, results: Iterable[Result], endpoint: str) -> int:
    """Returns the number of traces sent. It follows no redirect, which would take the keys."""
    connection, path = _connection(endpoint)
    headers, sent = _headers(), 0
    with contextlib.closing(connection):
        for request in requests_for(run, results):
            try:
                _post(connection, path, request.SerializeToString(), headers)
            except (OSError, ValueError, http.client.HTTPException) as error:
                # A ValueError about a header would quote its value.
                cause = "a header is malformed" if isinstance(error, ValueError) else error
                raise UserError(
                    f"Sending to {connection.host}:{connection.port}{path} failed after {sent:,} "
                    f"traces: {cause}. Check that it is a collector's OTLP/HTTP address (usually "
                    "port 4318), and that OTEL_EXPORTER_OTLP_HEADERS has any key that it needs."
                ) from error
            spans = request.resource_spans[0].scope_spans[0].spans
            sent += sum(not span.parent_span_id for span in spans)
    return sent


def _connection(endpoint: str) -> tuple[http.client.HTTPConnection, str]:
    kinds = {"http": http.client.HTTPConnection, "https": http.client.HTTPSConnection}
    with contextlib.suppress(ValueError, http.client.InvalidURL):
        url = urlsplit(endpoint.strip())
        if url.scheme in kinds and url.hostname and not (url.username or url.query):
            path = url.path.rstrip("/")
            connection = kinds[url.scheme](url.netloc, timeout=_TIMEOUT_S)
            return connection, path if path.endswith("/traces") else path + _PATH
    raise UserError(
        "--endpoint must be an http or https URL with no password or query, such as "
        "http://localhost:4318. Keys go in OTEL_EXPORTER_OTLP_HEADERS."
    )


def _headers() -> dict[str, str]:
    names = ("OTEL_EXPORTER_OTLP_TRACES_HEADERS", "OTEL_EXPORTER_OTLP_HEADERS")
    given = next(filter(None, map(os.environ.get, names)), "")
    pairs = (pair.partition("=") for pair in given.split(",") if pair.strip())
    headers = {unquote(name).strip().lower(): unquote(value).strip() for name, _, value in pairs}
    return headers | {"content-type": "application/x-protobuf"}


def _post(
    connection: http.client.HTTPConnection, path: str, body: bytes, headers: dict[str, str]
) -> None:
    for attempt in range(1, _TRIES + 1):
        connection.request("POST", path, body, headers)
        response = connection.getresponse()
        content = response.read()
        if response.status not in _RETRIED or attempt == _TRIES:
            break
        connection.close()
        asked = retry_after({name.lower(): value for name, value in response.getheaders()})
        time.sleep(min(_TIMEOUT_S, 2.0 ** (attempt - 1) if asked is None else asked))
    if not 200 <= response.status < 300:
        raise http.client.HTTPException(f"HTTP {response.status} {response.reason}")
    if "html" in response.getheader("content-type", ""):
        raise http.client.HTTPException("it answered with a web page")
    with contextlib.suppress(DecodeError):  # Some collectors answer in JSON.
        partial = ExportTraceServiceResponse.FromString(content).partial_success
        if partial.rejected_spans:
            raise http.client.HTTPException(
                f"it rejected {partial.rejected_spans:,} spans ({partial.error_message})"
            )
