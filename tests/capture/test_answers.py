import asyncio
import dataclasses
import enum
from types import SimpleNamespace

import pydantic
import pytest

from contexteval_worker import answers
from support.model_calls import CHAT, MESSAGE, RESPONSE, client, run
from support.providers import Reply

SOURCE = {"id": "a", "text": "A source that says 30 days."}
DOCUMENT = SimpleNamespace(page_content="A source that says 30 days.", metadata={})


@dataclasses.dataclass
class Result:
    sources: list
    answer: str


class Typed(pydantic.BaseModel):
    response: str
    citations: list[str]


class Verdict(enum.Enum):
    YES = "Yes"


async def later(value):
    return value


async def trickle(*pieces):
    for piece in pieces:
        yield piece


def read(result, field=None):
    """As the worker does for a sync entry point."""
    if answers.needs_loop(result):
        return asyncio.run(answers.read_async(result, field))
    return answers.read(result, field)


@pytest.mark.parametrize(
    "make",
    [
        lambda: "Yes",
        lambda: b"Yes",
        lambda: Verdict.YES,
        lambda: iter(["Y", "es"]),
        lambda: iter(["Y", "Ye", "Yes"]),
        lambda: iter(["Y", "es", {"answer": "Yes", "sources": [SOURCE]}]),
        lambda: {"question": "q", "context": SOURCE["text"], "text": "Yes"},
        lambda: later("Yes"),
        lambda: trickle("Y", "es"),
        lambda: later(trickle("Y", "es")),
        lambda: ("Yes", [SOURCE]),
        lambda: ("Yes", [SOURCE["text"]]),
        lambda: (iter("Yes"), [DOCUMENT]),
        lambda: {"answer": "Yes", "text": SOURCE["text"], "sources": [SOURCE]},
        lambda: {"query": "q", "result": "Yes", "source_documents": [DOCUMENT]},
        lambda: {"answer": trickle("Y", "es"), "context": [DOCUMENT]},
        lambda: {"response": {"answer": "Yes"}},
        lambda: {"message": {"role": "assistant", "content": "Yes"}},
        lambda: [{"role": "user", "content": "q"}, {"role": "assistant", "content": "Yes"}],
        lambda: Result([SOURCE], "Yes"),
        lambda: Typed(response="Yes", citations=[SOURCE["text"]]),
        lambda: iter([[SOURCE], "Y", "es", SOURCE, DOCUMENT]),
        lambda: iter([{"input": "q"}, {"context": [DOCUMENT]}, {"answer": "Y"}, {"answer": "es"}]),
        lambda: iter([{"type": "source", "text": "30"}, {"type": "token", "text": "Yes"}]),
        lambda: iter(["Yes", {"text": SOURCE["text"], "url": "https://example.com"}]),
        lambda: iter([{"retrieve": {"context": [SOURCE]}}, {"generate": {"answer": "Yes"}}]),
        lambda: iter(
            [
                {"context": []},
                {"context": [], "answer": "Yes"},
                {"context": [], "answer": "Yes", "ok": 1},
            ]
        ),
    ],
)
def test_the_answer_is_found_and_its_sources_are_left_out(make):
    assert read(make()) == "Yes"


@pytest.mark.parametrize(
    ("result", "advice"),
    [
        (None, "is None"),
        ([SOURCE["text"], "Yes"], "--answer-field 0"),
        (("Yes", SOURCE["text"]), "--answer-field 0"),
        ([SOURCE], "--answer-field 0"),
        (DOCUMENT, "page_content"),
        ({"answer": None, "text": SOURCE["text"]}, "--answer-field"),
        ({"result": "Yes", "output": "No"}, "fields: result, output"),
        ({"result": [SOURCE]}, "--answer-field"),
        ({"summary": "Yes", "sources": [SOURCE]}, "fields: summary, sources"),
        ({"summary": "Yes", "text": SOURCE["text"]}, "fields: summary, text"),
        (SOURCE | {"score": 0.5}, "fields: id, text, score"),
        ({"messages": [{"role": "tool", "content": SOURCE["text"]}]}, "--answer-field"),
        (iter([SOURCE, SOURCE]), "no evident text"),
    ],
)
def test_what_is_not_evident_is_not_guessed(result, advice):
    with pytest.raises(answers.NoAnswer, match=advice):
        read(result)


@pytest.mark.parametrize(
    ("result", "field", "expected"),
    [
        ({"answer": "No", "data": {"said": "Yes"}}, "data.said", "Yes"),
        ({"a.b": "Yes"}, "a.b", "Yes"),
        ((SOURCE["text"], "Yes"), "-1", "Yes"),
        (iter([{"t": "Y"}, SOURCE, {"t": "es"}]), "t", "Yes"),
        ({"days": 30}, "days", "30"),
        ({"answer": ["a", "é"]}, None, '["a", "é"]'),
        (iter(()), None, ""),
        (iter(["1", "1", "1"]), None, "111"),
    ],
)
def test_a_named_field_and_values_that_are_not_text(result, field, expected):
    assert read(result, field) == expected


def test_a_field_that_is_not_there_lists_those_that_are():
    with pytest.raises(answers.NoAnswer, match=r"\(fields: reply\), with no 'answer'"):
        read({"reply": "Yes"}, "answer")


def test_tokens_from_several_nodes_of_a_graph_are_not_joined():
    def token(node):
        return {"role": "assistant", "content": node}, {"langgraph_node": node}

    with pytest.raises(answers.NoAnswer, match="rewrite, generate"):
        read(iter([token("rewrite"), token("generate")]))


def test_an_error_in_a_stream_is_the_apps():
    with pytest.raises(ZeroDivisionError):
        read(str(1 / number) for number in (1, 0))


@pytest.mark.parametrize("prefix", ["", "async "])
@pytest.mark.parametrize("style", ["create", "stream=True", "helper", "raw"])
@pytest.mark.parametrize("api", ["chat", "responses", "messages"])
def test_an_sdks_response_or_stream(model, prefix, api, style):
    model.reply = Reply("Thirty days.", [("cite", SOURCE)])
    sdk = client(prefix + ("anthropic" if api == "messages" else "openai"), model.url)
    resource = sdk.chat.completions if api == "chat" else getattr(sdk, api)
    body = {"chat": CHAT, "responses": RESPONSE, "messages": MESSAGE}[api]
    result = {
        "create": lambda: resource.create(**body),
        "stream=True": lambda: resource.create(**body, stream=True),
        "helper": lambda: resource.stream(**body),
        "raw": lambda: resource.with_raw_response.create(**body),
    }[style]()
    assert answers.needs_loop(result) == bool(prefix)
    found = run(answers.read_async(result, None)) if prefix else answers.read(result, None)
    assert found == "Thirty days."
