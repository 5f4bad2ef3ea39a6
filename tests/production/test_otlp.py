import base64
import gzip
import json
import random
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from google.protobuf.json_format import MessageToDict, ParseDict
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)

from contexteval.errors import UserError
from contexteval.production.otlp.files import read_spans
from contexteval.production.otlp.importing import traces_in
from contexteval.store.database import dump, load
from contexteval_protocol.trace import Trace

INSTRUMENTED = """
    import openai
    from langchain_core.documents import Document
    from langchain_core.output_parsers import StrOutputParser
    from langchain_core.prompts import ChatPromptTemplate
    from langchain_core.retrievers import BaseRetriever
    from langchain_core.runnables import RunnablePassthrough
    from langchain_openai import ChatOpenAI
    from openinference.instrumentation.langchain import LangChainInstrumentor
    from openinference.instrumentation.openai import OpenAIInstrumentor
    from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
    from opentelemetry.sdk.resources import Resource
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import SimpleSpanProcessor
    from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

    provider = TracerProvider(resource=Resource({"service.name": "helpdesk"}))
    provider.add_span_processor(SimpleSpanProcessor(kept := InMemorySpanExporter()))
    LangChainInstrumentor().instrument(tracer_provider=provider)

    class Docs(BaseRetriever):
        def _get_relevant_documents(self, query):
            return [Document(f"Fact {n}.", metadata={"page": n}) for n in range(12)]

    prompt = ChatPromptTemplate([("system", "{context}"), ("user", "{question}")])
    inputs = {"context": Docs(), "question": RunnablePassthrough()}
    chain = inputs | prompt | ChatOpenAI(model="gpt-4o-mini") | StrOutputParser()
    chain.invoke("chained")
    OpenAIInstrumentor().instrument(tracer_provider=provider)
    tracer = provider.get_tracer("web")
    with tracer.start_as_current_span("POST /ask"):
        chain.invoke("reported twice")
    openai.OpenAI().chat.completions.create(**body("direct", ()), temperature=0.5)
    with tracer.start_as_current_span("GET /health"):
        pass
    open("spans.pb", "wb").write(encode_spans(kept.get_finished_spans()).SerializeToString())
"""


def test_spans_of_the_real_openinference_instrumentation(project, live):
    live.run(INSTRUMENTED)
    done = project.cli("import-traces", "spans.pb", "--json", status=0)
    assert (done.json["app"], done.json["kind"]) == ("helpdesk", "production")
    assert "Left out 1 trace" in done.stderr
    traces = live.traces()
    assert list(traces) == ["chained", "reported twice", "direct"]
    for question, trace in traces.items():
        (call,) = trace.calls
        assert (trace.answer, call.messages[-1].text) == (f"Re: {question}", question)
        assert call.reply.cost > 0
    (search,) = traces["chained"].retrievals
    assert [(it.text, it.metadata["page"]) for it in search.chunks] == [
        (f"Fact {n}.", n) for n in range(12)
    ]
    assert traces["direct"].calls[0].params == {"temperature": 0.5}


def typed(value):
    if isinstance(value, dict):
        return {"kvlistValue": {"values": pairs(value)}}
    if isinstance(value, list):
        return {"arrayValue": {"values": list(map(typed, value))}}
    return {"intValue": str(value)} if isinstance(value, int) else {"stringValue": value}


def pairs(attributes):
    return [{"key": key, "value": typed(value)} for key, value in attributes.items()]


def span(number, operation, events=(), **attributes):
    named = {f"gen_ai.{key.replace('__', '.')}": value for key, value in attributes.items()}
    return {
        "traceId": "AB" * 16,
        "spanId": f"{number:016x}",
        "parentSpanId": f"{1:016x}" if number > 1 else "",
        "name": operation,
        "startTimeUnixNano": str(1_700_000_000_000_000_000 + number * 10**6),
        "endTimeUnixNano": str(
            1_700_000_000_000_000_000 + (number + 1 if number > 1 else 9) * 10**6
        ),
        "attributes": pairs({"gen_ai.operation.name": operation} | named),
        "events": list(events),
    }


def said(role, text):
    return [{"role": role, "parts": [{"type": "text", "content": text}]}]


def request_of(*spans):
    return {"resourceSpans": [{"scopeSpans": [{"spans": list(spans)}]}]}


DETAILS = {
    "name": "gen_ai.client.inference.operation.details",
    "attributes": pairs({"gen_ai.output.messages": json.dumps(said("assistant", "Thirty días."))}),
}
SPANS = [
    span(1, "invoke_agent", agent__name="clerk"),
    span(2, "retrieval", retrieval__query__text="Refunds?", retrieval__documents=[{"id": "faq"}]),
    span(3, "execute_tool", tool__name="clock", tool__call__result="noon"),
    span(
        4,
        "chat",
        [DETAILS],
        request__model="m",
        usage__input_tokens=11,
        system_instructions=json.dumps([{"type": "text", "content": "Be brief."}]),
        input__messages=said("user", "Context. Refunds?"),
    ),
]
WHOLE = json.dumps(request_of(*SPANS), ensure_ascii=False, indent=1)
LINES = "".join(json.dumps(request_of(it)) + "\r\n" for it in [*SPANS[::-1], SPANS[3]])


def as_message(document):
    """OTLP's JSON differs from protobuf's only in its ids."""
    document = json.loads(json.dumps(document))
    for group in document["resourceSpans"]:
        for it in group["scopeSpans"][0]["spans"]:
            for name in ("traceId", "spanId", "parentSpanId"):
                it[name] = base64.b64encode(bytes.fromhex(it[name])).decode()
    return ParseDict(document, ExportTraceServiceRequest())


MESSAGE = as_message(request_of(*SPANS))
BINARY = MESSAGE.SerializeToString()
FORMS = {
    "json": b"\n" + WHOLE.encode(),
    "utf-16": WHOLE.encode("utf-16"),
    "marked": WHOLE.encode("utf-8-sig"),
    "lines": LINES.encode(),
    "gzip": gzip.compress(LINES.encode()),
    "protobuf": BINARY,
    "framed": (len(BINARY).to_bytes(4) + BINARY) * 2,
    "protobuf's json": json.dumps(
        MessageToDict(MESSAGE, preserving_proto_field_name=True)
    ).encode(),
}


def imported(tmp_path, data):
    (tmp_path / "spans").write_bytes(data)
    return list(traces_in(read_spans(tmp_path / "spans")))


@pytest.mark.parametrize("form", FORMS)
def test_genai_spans_in_every_form(tmp_path, form):
    ((case, trace),) = imported(tmp_path, FORMS[form])
    assert (case.id, case.question, trace.answer) == ("ab" * 16, "Refunds?", "Thirty días.")
    assert [(it.id, it.text) for it in trace.retrievals[0].chunks] == [("faq", None)]
    assert [(it.name, it.parent) for it in trace.spans] == [("clerk", None), ("clock", 1)]
    (call,) = trace.calls
    assert [it.role for it in call.messages] == ["system", "user"]
    assert (call.reply.usage.input_tokens, call.started_ms, trace.latency_ms) == (11, 3, 8)


def test_a_call_without_content_has_no_answer(tmp_path):
    ((_, trace),) = imported(tmp_path, json.dumps(request_of(span(1, "chat"))).encode())
    assert trace.answer is None
    assert "content capture" in trace.notes[0].text


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "empty"),
        (BINARY[:-9], "cut short"),
        (FORMS["gzip"][:-20], "cut short"),
        (LINES[:-40].encode(), "line 5"),
        (b'{"name": "chat", "context": {}}', "no 'resourceSpans' field"),
    ],
    ids=range(5),
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, data, cause):
    with pytest.raises(UserError, match=cause):
        imported(tmp_path, data)


def test_odd_values_give_a_storable_trace_or_a_refusal(tmp_path):
    chance = random.Random(9)
    odd = [None, True, -1, 1e308, "", "[1]", '[{"parts": 3}]', "\ud800", [], {}, f"{4:016x}"]

    def damaged(value):
        if chance.random() < 0.015:
            return chance.choice(odd)
        if isinstance(value, dict):
            return {key: damaged(item) for key, item in value.items()}
        return list(map(damaged, value)) if isinstance(value, list) else value

    read = 0
    for _ in range(600):
        try:
            found = imported(tmp_path, json.dumps(damaged(request_of(*SPANS))).encode())
        except UserError:
            continue
        for _, trace in filter(None, found):
            assert load(Trace, dump(trace)) == trace
            read += 1
    assert read > 100


RECORDED = """
    contexteval.init("shop")
    with contexteval.trace('{"looks": "like JSON"}', name="lead", tags=["eu"]):
        with contexteval.trace("part", name="helper"):
            rag("part")
        contexteval.record_tool_call("clock", {"zone": "UTC"}, "noon")
    try:
        contexteval.trace(lambda question: 1 / 0)("broken")
    except ZeroDivisionError:
        contexteval.init("shop", redact="truncate")
    rag("plain")
"""


def essence(result):
    trace = result.outcome.trace
    return (
        (result.case.question, result.case.tags, trace.answer, trace.redaction),
        trace.failure and (trace.failure.message, trace.failure.stack),
        [(it.query, it.chunks) for it in trace.retrievals],
        [(it.messages, it.reply.text, it.reply.usage, it.reply.cost) for it in trace.calls],
        [(it.kind, it.name, it.input, it.output, it.parent) for it in trace.spans],
    )


def test_an_export_is_official_otlp_and_imports_as_the_same_traces(project, live):
    live.run(RECORDED)
    project.cli("export", 1, "-o", "run.pb", status=0)
    project.cli("export", 1, "--format", "otlp", "-o", "run.json", status=0)
    message = ExportTraceServiceRequest.FromString((project.root / "run.pb").read_bytes())
    spans = message.resource_spans[0].scope_spans[0].spans
    in_json = as_message(json.loads((project.root / "run.json").read_text()))
    assert [
        (it.span_id, it.attributes) for it in in_json.resource_spans[0].scope_spans[0].spans
    ] == [(it.span_id, it.attributes) for it in spans]
    assert len({it.trace_id for it in spans}) == 3
    assert {it.parent_span_id for it in spans} <= {b"", *(it.span_id for it in spans)}
    chat = next(it for it in spans if it.name == "chat gpt-4o-mini")
    found = {it.key: it.value.string_value for it in chat.attributes}
    assert json.loads(found["gen_ai.input.messages"])[-1] == said("user", "part")[0]
    assert found["llm.output_messages.0.message.content"] == "Re: part"
    for run, name in enumerate(("run.pb", "run.json"), 2):
        project.cli("import-traces", name, status=0)
        assert list(map(essence, live.results(run))) == list(map(essence, live.results(1)))


@pytest.fixture
def collector():
    """Answers with its `replies` in turn, each a status and a body."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            content = self.rfile.read(int(self.headers["content-length"]))
            message = ExportTraceServiceRequest.FromString(content)
            server.got.append((self.path, self.headers["x-key"], message))
            status, body = server.replies.pop(0)
            self.send_response(status)
            self.send_header("retry-after", "0")
            self.end_headers()
            self.wfile.write(body)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.got, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


def test_a_test_run_goes_to_a_collector(project, collector):
    project.write("app.py", "def answer(question): return 'a'")
    project.write_cases(["a", "b"])
    project.run(status=1)
    project.env["OTEL_EXPORTER_OTLP_HEADERS"] = "x-key=two%20words"
    partly = ExportTraceServiceResponse(partial_success={"rejected_spans": 1})
    collector.replies = [(503, b""), (200, b""), (401, b""), (200, partly.SerializeToString())]
    export = ("export", "--endpoint", collector.url)
    assert "Sent 2 traces" in project.cli(*export, status=0).stderr
    path, key, message = collector.got[1]
    assert (path, key) == ("/v1/traces", "two words")
    spans = message.resource_spans[0].scope_spans[0].spans
    found = (it for span in spans for it in span.attributes if it.key == "contexteval.status")
    assert [it.value.string_value for it in found] == ["passed", "failed"]
    assert "HTTP 401" in project.cli(*export, status=2).stderr
    assert "rejected 1 spans" in project.cli(*export, status=2).stderr
