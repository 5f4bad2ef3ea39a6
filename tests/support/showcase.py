"""A project with one of everything that the views show, made through the real command.

Run 1: a diagnosed RAG run. Run 2: the same after a change. Run 3: an agent's suite.
Runs 4 and 5: the rows of experiment 1. Run 6: production traces.
"""

import time

from contexteval.records.cases import Case
from contexteval.records.runs import Absent
from contexteval.store import Store
from contexteval.store.traffic import Traffic
from contexteval_protocol.trace import Span, Trace
from support.providers import Provider, Reply

MARKUP = (
    """</pre></title><img src=x onerror="window.ran=1"><script>window.ran=1</script>{{7*7}}'\""""
)

APP = """
import os, contexteval, openai
client = openai.OpenAI()
DOCS = {
    "returns": ["Returns are taken for 30 days.", "A rumour says 90 days."],
    "warranty": ["Tents are green.", "Tents weigh little.", "The tent warranty lasts 5 years."],
    "repairs": ["Zips are sold singly.", "Internal note: zip repairs are done in Oakford."],
    "shipping": ["Parcels leave on Monday.", "Parcels are brown.", "A rumour says Friday."],
    "markup": [MARKUP],
}
@contexteval.retriever
def search(query, k=TOP_K):
    topic = next(it for it in DOCS if it in query.lower())
    return [{"id": f"{topic}#{at}", "text": it} for at, it in enumerate(DOCS[topic][:k], 1)]
def answer(question):
    texts = [it["text"] for it in search(question) if not it["text"].startswith("Internal")]
    if "crash" in question:
        print("about to fail", flush=True)
        raise ValueError(MARKUP)
    messages = [{"role": "user", "content": "\\n".join([*texts, question])}]
    reply = client.chat.completions.create(model="gpt-4o-mini", messages=messages)
    return reply.choices[0].message.content
"""
AGENT = """
import base64, contexteval, io, openai, wave
client = openai.OpenAI()
PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk"
PNG += "+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
def act(message):
    with contexteval.step("plan", role="planner"):
        messages = [{"role": "user", "content": "Plan"}]
        client.chat.completions.create(model="gpt-4o-mini", messages=messages)
        with contexteval.step("fetch") as step:
            contexteval.record_tool_call("look_up", {"order": 1042}, "shipped on Monday")
            step.output = "found it"
    with wave.open(sound := io.BytesIO(), "wb") as it:
        it.setparams((1, 1, 8000, 0, "NONE", ""))
        it.writeframes(bytes(8000))
    contexteval.attach(base64.b64decode(PNG), "chart.png")
    contexteval.attach(sound.getvalue(), "voice.wav")
    contexteval.attach(b'<svg xmlns="http://www.w3.org/2000/svg" onload="top.ran=1"/>', "logo.svg")
    contexteval.attach(b"<script>top.ran=1</script>", "page.html")
    return {"answer": f"You said: {message}", "order": 1042}
"""
SUITE = """
name: desk
entry: agent:act
artifacts: [notes.html]
cases:
  - id: order
    input: Where is order 1042?
    checks: [{tool_called: look_up}, {contains: Tuesday}, {rubric: It is polite}]
  - id: chat
    turns:
      - user: Hello
      - user: On which day?
        checks: [{contains: which day}]
"""


def _case(name, question, expected, evidence, *tags):
    fields = {"id": name, "question": question, "expected_answer": expected}
    return fields | {"evidence": [evidence], "tags": tags}


CASES = [
    _case("returns", "How long are returns taken?", "30 days", "Returns are taken for 30 days."),
    _case(
        "warranty",
        "How long is the tent warranty?",
        "5 years",
        "The tent warranty lasts 5 years.",
        "gear",
    ),
    _case("repairs", "Where are zip repairs done?", "Oakford", "zip repairs are done in Oakford."),
    _case("shipping", "When is shipping, Émile?", "Monday", "Parcels leave on Monday.", "gear"),
    {"id": "crash", "question": "Do returns crash?", "expected_answer": "no"},
    {
        "id": f"../{MARKUP}#?&",
        "question": f"markup {MARKUP}",
        "expected_answer": f"=1+{MARKUP}",
        "tags": [MARKUP],
    },
]


def _read(request):
    """Believes a rumour, and otherwise repeats the last passage that has a fact."""
    passages = request.prompt.split("\n")[:-1]
    if request.prompt == "Plan":
        return Reply("Look it up.", [("look_up", {"order": 1042})])
    for word in ("rumour", "<script>", "30 days", "5 years", "Oakford", "Monday"):
        for passage in passages:
            if word in passage:
                return passage
    return "I don't know."


def build(project):
    def write_app(top_k):
        project.write("app.py", APP.replace("MARKUP", repr(MARKUP)).replace("TOP_K", str(top_k)))

    project.write_cases(CASES)
    project.write("agent.py", AGENT)
    project.write("suite.yaml", SUITE)
    project.write("notes.html", MARKUP)
    with Provider(_read) as provider:
        project.env |= provider.env
        write_app(2)
        project.run(status=1)
        project.cli("diagnose", "--yes", status=0)
        write_app(3)
        project.run(status=1)
        project.cli("run", "suite.yaml", "--yes", status=1)
        write_app(2)
        project.cli("experiment", "top_k=3", "--test-set", "cases", "--yes", status=0)
    spans = (
        Span(1, "agent", "triage", latency_ms=40.0, output="handed over"),
        Span(2, "agent", "billing", started_ms=5.0, latency_ms=30.0, parent=1),
        Span(3, "tool", "refund", input="{}", started_ms=9.0, parent=2),
    )
    now = time.time()
    traces = [
        (Case("old", "Refund me"), Trace("Done.", latency_ms=40.0, spans=spans, began_at=now - 9)),
        (Case("new", ""), Trace(began_at=now, redaction="drop_content")),
    ]
    with Store(project.root / ".contexteval/contexteval.db") as store:
        traffic = Traffic(store.database)
        traffic.add(traffic.create("shop", "traffic"), traffic.prepare(traces), Absent(dropped=3))
    return project
