import asyncio
import collections
import dataclasses
import inspect
import itertools
import sqlite3
import subprocess
import sys

import pydantic
import pytest

import contexteval
from contexteval_protocol.messages import Context
from contexteval_protocol.trace import Chunk
from support.hooked import FACTS, QUESTION, case, hand, ids, reverse

pytestmark = pytest.mark.usefixtures("outside")

TEXTS = list(FACTS.values())
Row = collections.namedtuple("Row", "id text")


@dataclasses.dataclass(frozen=True, slots=True)
class Frozen:
    id: str
    text: str


class Model(pydantic.BaseModel, frozen=True):
    id: str
    body: str


class Plain:
    def __init__(self, id, text):
        self.id, self.parts = id, {"main": text}


def database_row(id, text):
    database = sqlite3.connect(":memory:")
    database.row_factory = sqlite3.Row
    row = database.execute("select ? as id, ? as content", (id, text)).fetchone()
    database.close()
    return row


# How to make an item, the decorator's `text`, and how the app reads the text.
SHAPES = {
    "dict": (lambda id, text: {"id": id, "text": text}, "text", lambda it: it["text"]),
    "usual key": (lambda id, text: {"id": id, "content": text}, "text", lambda it: it["content"]),
    "dataclass": (Frozen, "text", lambda it: it.text),
    "named tuple": (Row, "text", lambda it: it.text),
    "pydantic": (lambda id, text: Model(id=id, body=text), "body", lambda it: it.body),
    "function": (Plain, lambda it: it.parts["main"], lambda it: it.parts["main"]),
    "pair": (lambda id, text: (Frozen(id, text), 0.5), "text", lambda it: it[0].text),
    "database row": (database_row, "content", lambda it: it["content"]),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_items_of_any_shape_are_recorded_moved_rewritten_and_injected(shape):
    make, text, read = SHAPES[shape]
    stored = [make(*fact) for fact in FACTS.items()]

    @contexteval.retriever(top_k="limit", text=text)
    def search(query, limit=2):
        return stored[:limit]

    def change(retrieval):
        first, _, third = retrieval.chunks
        return Context((Chunk("new", "Injected."), third, Chunk(first.id, "Rewritten.")))

    with case(top_k=3, on_retrieval=change) as events:
        found = search(QUESTION)
    (retrieval,) = events.retrievals
    assert (retrieval.query, ids(retrieval.stages[0])) == (QUESTION, list(FACTS)[:3])
    assert ids(retrieval) == ["new", "warranty", "refund"]
    assert [read(item) for item in found] == ["Injected.", TEXTS[2], "Rewritten."]
    assert found[1] is stored[2]
    assert [read(item) for item in stored] == TEXTS


def test_by_default_the_app_gets_the_very_object():
    search = contexteval.retriever(lambda query: TEXTS)
    with case() as events:
        assert search("q") is TEXTS
    assert [chunk.text for chunk in events.retrievals[0].chunks] == TEXTS


def test_outside_a_worker_it_does_nothing():
    script = """
import contexteval, sys, threading
start = threading.Thread.start
assert contexteval.retriever(lambda query, k=1: [query] * k)("a", 2) == ["a", "a"]
assert threading.Thread.start is start
assert "contexteval_worker.hooks.retrieval.flow" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_methods_and_async_functions_keep_their_kind():
    class Store:
        @contexteval.retriever
        async def search(self, query, k=1):
            return TEXTS[:k]

    assert inspect.iscoroutinefunction(Store.search)
    assert list(inspect.signature(Store().search).parameters) == ["query", "k"]
    with case(top_k=2, on_retrieval=reverse):
        assert asyncio.run(Store().search("q", 1)) == TEXTS[1::-1]


def test_a_fixed_count_also_fixes_the_searches_inside():
    inner = contexteval.retriever(lambda query, k: TEXTS[:k])
    outer = contexteval.retriever(lambda query: inner(query, 2), top_k=None)
    with case(top_k=4) as events:
        assert outer("q") == TEXTS[:2]
    assert [stage.top_k for stage in events.retrievals[0].stages] == [None, None]


def test_nested_searches_are_one_retrieval_and_ids_follow_the_text():
    @contexteval.retriever
    def store(query, k):
        return [{"id": id, "text": text} for id, text in FACTS.items()][:k]

    @contexteval.retriever
    def search(query, k=1):
        return [hit["text"] for hit in store(query, 4)][::-1][:k]

    with case(top_k=2, on_retrieval=reverse) as events:
        assert search("q") == TEXTS[2:4]
    (retrieval,) = events.retrievals
    assert [stage.top_k for stage in retrieval.stages] == [4, 2, None]
    assert (ids(retrieval), len(events.asked)) == (["warranty", "support"], 1)


def test_a_chunk_is_injected_into_a_function_that_has_never_found_anything():
    search = contexteval.retriever(lambda query: [])
    with case(on_retrieval=hand(Chunk("new", "Injected."))):
        (item,) = search("q")
    assert item == item["text"] == item.text == "Injected."


def test_a_generator_is_read_only_as_far_as_the_app_reads():
    made = []

    @contexteval.retriever
    def search(query):
        for number in itertools.count():
            made.append(number)
            yield f"text {number}"

    with case() as events:
        found = search("q")
        assert [next(found), next(found)] == ["text 0", "text 1"]
    assert made == [0, 1]
    assert [chunk.text for chunk in events.retrievals[0].chunks] == ["text 0", "text 1"]
    with case(on_retrieval=hand(Chunk(None, "Injected."))):
        assert next(search("q")) == "Injected."


@pytest.mark.parametrize(
    ("options", "expected"), [({}, TEXTS), ({"on_retrieval": reverse}, TEXTS[::-1])]
)
def test_an_async_generator_with_a_search_inside(options, expected):
    inner = contexteval.retriever(lambda query: iter(text for text in TEXTS))

    @contexteval.retriever
    async def search(query):
        for text in inner(query):
            yield text

    async def main():
        return [text async for text in search("q")]

    with case(**options) as events:
        assert asyncio.run(main()) == expected
    (retrieval,) = events.retrievals
    assert [chunk.text for chunk in retrieval.chunks] == expected
    assert [chunk.text for chunk in retrieval.stages[0].chunks] == TEXTS


@pytest.mark.parametrize(
    ("result", "advice"),
    [([{"a": 1, "b": 2}], "retriever(text=...)"), ({"hits": []}, "Return a list")],
)
def test_a_result_that_cannot_be_read_reaches_the_app_with_a_note(result, advice):
    with case(notes=True, on_retrieval=reverse) as events:
        assert contexteval.retriever(lambda query: result)("q") is result
    assert advice in events.notes[0]
    assert events.retrievals[0].error


def test_a_wrong_count_parameter_is_refused_at_once():
    with pytest.raises(TypeError, match="no parameter 'limit'"):
        contexteval.retriever(lambda query, k: [], top_k="limit")


def test_a_broken_reranker_leaves_the_result_and_says_so():
    with case(reranker="operator:add", notes=True) as events:
        assert contexteval.retriever(lambda query: TEXTS)("q") is TEXTS
    assert "Could not rerank with operator:add" in events.notes[0]
