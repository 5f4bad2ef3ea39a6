import asyncio

import pinecone
import pytest

from contexteval_protocol.messages import Context, StoreUse
from contexteval_protocol.trace import Chunk
from support.hooked import FACTS, QUESTION, case, hand, ids, recording, reverse
from support.pinecone_server import PineconeServer
from support.providers import embed

VECTOR = {"vector": embed(QUESTION), "include_metadata": True}
RECORDS = {name: {"chunk_text": text, "topic": name} for name, text in FACTS.items()}
ODD = {"one": {"a": FACTS["refund"], "b": FACTS["warranty"]}}


@pytest.fixture(scope="module")
def server():
    with PineconeServer({"docs": RECORDS, "more": {}, "odd": ODD}) as server:
        yield server


@pytest.fixture(scope="module")
def client(server):
    with recording():  # An index binds its methods when it is made.
        return pinecone.Pinecone(api_key="k", host=server.url)


@pytest.fixture(scope="module")
def index(server, client):
    return client.Index(host=server.url)


def query(index, **options):
    return index.query(namespace="docs", top_k=2, **VECTOR, **options)


def query_namespaces(index, **options):
    spaces = {"namespaces": ["docs", "more"], "metric": "cosine"}
    return index.query_namespaces(top_k=2, **spaces, **VECTOR, **options)


def search(index, **options):
    return index.search(
        namespace="docs", query={"inputs": {"text": QUESTION}, "top_k": 2, **options}
    )


def search_by_keyword(index, **options):
    _needs_documents(index)
    return index.search_records(namespace="docs", inputs={"text": QUESTION}, top_k=2, **options)


def search_and_rerank(index, **options):
    rerank = {"model": "r", "rank_fields": ["chunk_text"], "top_n": 2}
    asked = pinecone.SearchQuery(inputs={"text": QUESTION}, top_k=3, **options)
    return index.search(namespace="docs", query=asked, rerank=rerank)


def search_documents(index, **options):
    _needs_documents(index)
    method = {"type": "text", "fields": ["chunk_text"], "query": QUESTION}
    return index.documents.search(namespace="docs", score_by=[method], top_k=2, **options)


def _needs_documents(index):
    if not hasattr(type(index), "documents"):
        pytest.skip("this version of pinecone has no such call")


def rows(result):
    """(text, topic) of each item, read as an app would."""
    if hits := getattr(result, "result", None):
        found = [hit["fields"] for hit in hits["hits"]]
    else:
        found = [match.get("metadata") or match for match in result.matches]
    return [(fields.get("chunk_text"), fields.get("topic")) for fields in found]


each_call = pytest.mark.parametrize(
    "call",
    [query, query_namespaces, search, search_by_keyword, search_and_rerank, search_documents],
)


@each_call
def test_a_search_is_one_retrieval_and_is_left_as_it_was(server, index, call):
    def sent():
        bodies = sorted(repr(request.body) for request in server.requests)
        server.requests.clear()
        return bodies

    sent()
    plain, requests = call(index), sent()
    with recording(), case() as events:
        hooked = call(index)
    assert (type(hooked), rows(hooked), sent()) == (type(plain), rows(plain), requests)
    ((stage,),) = (retrieval.stages for retrieval in events.retrievals)
    assert (stage.kind, stage.top_k, stage.filtered) == ("store", 2, False)
    assert [(chunk.text, chunk.id) for chunk in stage.chunks] == rows(plain)
    assert stage.chunks[0].metadata == {"topic": "refund"}
    assert stage.chunks[0].score > stage.chunks[1].score


@each_call
def test_top_k_and_order_are_changed(outside, index, call):
    with case(top_k=4, on_retrieval=reverse) as events:
        found = rows(call(index))
    assert (len(found), found[-1], len(events.asked)) == (4, (FACTS["refund"], "refund"), 1)


@each_call
@pytest.mark.parametrize("topic", ["stores", "no such topic"])
def test_a_chunk_is_injected(outside, index, call, topic):
    with case(on_retrieval=hand(Chunk("new", "Injected.", None, {"topic": "new"}))) as events:
        assert rows(call(index, filter={"topic": topic})) == [("Injected.", "new")]
    (retrieval,) = events.retrievals
    assert (retrieval.stages[0].filtered, ids(retrieval)) == (True, ["new"])


@each_call
def test_async(outside, server, client, call):
    async def main():
        async with client.IndexAsyncio(host=server.url) as index:
            return await call(index)

    with case(top_k=3, on_retrieval=reverse) as events:
        found = rows(asyncio.run(main()))
    assert (len(found), found[-1][1], len(events.retrievals)) == (3, "refund", 1)


def test_without_metadata_the_ids_are_recorded_and_can_be_moved(outside, index):
    with case(on_retrieval=reverse) as events:
        result = index.query(namespace="docs", top_k=2, vector=VECTOR["vector"])
    assert result.matches[-1].id == "refund"
    assert [chunk.text for chunk in events.retrievals[0].chunks] == [None, None]


@pytest.mark.parametrize(("field", "text"), [(None, None), ("b", FACTS["warranty"])])
def test_a_text_field_that_is_not_evident_has_to_be_configured(index, field, text):
    with recording(text_field=field), case() as events:
        index.query(namespace="odd", top_k=1, **VECTOR)
    assert events.retrievals[0].chunks[0].text == text


def test_the_reranker_is_a_later_stage_and_its_indexes_stay_true(outside, index, client):
    def keep_refund(retrieval):
        return Context(retrieval.stages[0].chunks[:1] if len(retrieval.stages) > 1 else None)

    with case(on_retrieval=keep_refund) as events:
        texts = [text for text, _ in rows(query(index))]
        result = client.inference.rerank(model="r", query=QUESTION, documents=texts, top_n=1)
    (retrieval,) = events.retrievals
    assert [stage.kind for stage in retrieval.stages] == ["store", "reranker", "intervention"]
    assert ids(retrieval.stages[1]) == ids(retrieval.stages[0])[1:]
    assert texts[result.data[0].index] == result.data[0].document["text"] == FACTS["refund"]


@pytest.mark.skipif(pinecone.__version__.startswith(("7.", "8.")), reason="they do not use httpx")
def test_embeddings_count_toward_spend(outside, server, client):
    async def embed_async():
        async with pinecone.PineconeAsyncio(api_key="k", host=server.url) as client:
            await client.inference.embed(model="e", inputs=["three short words"])

    with case() as events:
        client.inference.embed(model="e", inputs=["two words"])
        asyncio.run(embed_async())
    assert [call.reply.usage.input_tokens for call in events.calls] == [2, 3]


def test_writes_are_reported(outside, index, client):
    with case() as events:
        index.upsert(vectors=[("a", [0.5, 0.5])])
        index.delete(ids=["a"])
        client.delete_index("old", timeout=-1)
    wrote = ("pinecone upsert", "pinecone delete", "pinecone indexes.delete")
    assert events.of(StoreUse) == [StoreUse("remote_write", what) for what in wrote]
