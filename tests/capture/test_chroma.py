import asyncio
import inspect
import socket
import subprocess
import sys
import time
import uuid
from pathlib import Path

import chromadb
import httpx
import pytest

from contexteval_protocol.messages import Context
from contexteval_protocol.trace import Chunk
from contexteval_worker.recorder import Halted
from support.hooked import FACTS, QUESTION, case, hand, ids, recording, reverse
from support.providers import embed

ASKED = [embed(QUESTION)]
EVERYTHING = ["documents", "metadatas", "distances", "embeddings"]
ROWS = {
    "ids": list(FACTS),
    "documents": list(FACTS.values()),
    "embeddings": [embed(text) for text in FACTS.values()],
    "metadatas": [{"topic": name} for name in FACTS],
}


def collection_in(client, **rows):
    collection = client.create_collection(f"c{uuid.uuid4().hex}", embedding_function=None)
    collection.add(**ROWS | rows)
    return collection


@pytest.fixture(scope="module")
def facts():
    return collection_in(chromadb.EphemeralClient())


@pytest.fixture(scope="module")
def port(tmp_path_factory):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [Path(sys.executable).with_name("chroma"), "run", "--host", "127.0.0.1"]
    folder = tmp_path_factory.mktemp("chroma")
    command += ["--port", str(port), "--path", folder]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL) as server:
        try:
            deadline = time.monotonic() + 120
            while not _answers(port):
                assert server.poll() is None
                assert time.monotonic() < deadline
                time.sleep(0.1)
            yield port
        finally:
            server.kill()


def _answers(port):
    try:
        return httpx.get(f"http://127.0.0.1:{port}/api/v2/heartbeat").is_success
    except httpx.TransportError:
        return False


def test_a_query_is_recorded(outside, facts):
    with case() as events:
        result = facts.query(ASKED, n_results=2)
    (retrieval,) = events.retrievals
    (stage,) = retrieval.stages
    assert (stage.kind, stage.top_k, stage.filtered) == ("store", 2, False)
    best = Chunk("refund", FACTS["refund"], result["distances"][0][0], {"topic": "refund"})
    assert (stage.chunks[0], ids(stage)) == (best, result["ids"][0])


@pytest.mark.parametrize("include", [[], ["distances"], ["metadatas"], ["documents"], EVERYTHING])
def test_any_include_gives_the_app_the_same_and_the_trace_its_text(facts, include):
    plain = facts.query(ASKED, n_results=2, include=list(include))
    with recording(), case() as events:
        hooked = facts.query(ASKED, n_results=2, include=list(include))
    assert repr(hooked) == repr(plain)
    assert events.retrievals[0].chunks[0].text == FACTS["refund"]


def test_each_query_of_a_call_is_a_retrieval_and_can_be_changed_alone(outside, facts):
    def only_second(retrieval):
        return Context(retrieval.chunks[:1] if ids(retrieval)[0] == "stores" else None)

    with case(on_retrieval=only_second) as events:
        result = facts.query([*ASKED, embed(FACTS["stores"])], n_results=3)
    assert [len(found) for found in result["documents"]] == [3, 1]
    assert [ids(retrieval) for retrieval in events.retrievals] == result["ids"]


def test_top_k_is_set_even_when_it_is_passed_by_position(outside, facts):
    position = list(inspect.signature(facts.query).parameters).index("n_results")
    with case(top_k=4) as events:
        result = facts.query(ASKED, *[None] * (position - 1), 1)
    assert len(result["ids"][0]) == events.retrievals[0].stages[0].top_k == 4


def test_columns_move_together_and_each_place_keeps_its_distance(outside, facts):
    before = facts.query(ASKED, n_results=3, include=EVERYTHING)
    with case(on_retrieval=reverse) as events:
        after = facts.query(ASKED, n_results=3, include=EVERYTHING)
    for column in ("ids", "documents", "metadatas"):
        assert after[column][0] == before[column][0][::-1]
    assert (after["embeddings"][0] == before["embeddings"][0][::-1]).all()
    assert (after["distances"], after["included"]) == (before["distances"], before["included"])
    assert [stage.kind for stage in events.retrievals[0].stages] == ["store", "intervention"]


@pytest.mark.parametrize("topic", ["refund", "no such topic"])
def test_an_injected_chunk_has_every_column_that_the_app_reads(outside, facts, topic):
    with case(on_retrieval=hand(Chunk("new", "Injected."))) as events:
        result = facts.query(ASKED, where={"topic": topic}, include=EVERYTHING)
    assert (result["ids"], result["documents"]) == ([["new"]], [["Injected."]])
    assert set(result["metadatas"][0][0]) == {"topic"}
    assert result["embeddings"][0].shape == (1, 64)
    assert isinstance(result["distances"][0][0], float)
    assert events.retrievals[0].stages[0].filtered


def test_all_chunks_can_be_taken_away(outside, facts):
    with case(on_retrieval=hand()):
        assert facts.query(ASKED)["documents"] == [[]]


def test_text_kept_in_the_metadata_is_found_and_changed(outside):
    metadatas = [{"passage": text} for text in FACTS.values()]
    collection = collection_in(chromadb.EphemeralClient(), documents=None, metadatas=metadatas)
    with case(on_retrieval=hand(Chunk("refund", "Shorter."))) as events:
        result = collection.query(ASKED)
    assert events.asked[0].chunks[0].text == FACTS["refund"]
    assert result["metadatas"] == [[{"passage": "Shorter."}]]


def test_a_plans_reranker_gets_the_question_and_runs_before_asking(outside, facts):
    with case(reranker="support.hooked:shortest_first", on_retrieval=lambda it: None) as events:
        result = facts.query(ASKED)
    assert result["documents"][0] == sorted(result["documents"][0], key=len)
    assert [stage.kind for stage in events.asked[0].stages] == ["store", "reranker"]


def test_a_halt_ends_the_case_at_the_search(outside, facts):
    with case(on_retrieval=lambda it: Context(halt=True)) as events, pytest.raises(Halted):
        facts.query(ASKED)
    assert ids(events.retrievals[0])[0] == "refund"


def test_an_error_reaches_the_app_and_the_trace(outside, facts):
    with case() as events, pytest.raises(chromadb.errors.ChromaError, match="dimension"):
        facts.query([[1.0, 2.0]])
    assert "dimension" in events.retrievals[0].error


def test_a_real_server_sync_and_async(outside, port):
    collection = collection_in(chromadb.HttpClient("127.0.0.1", port))

    async def query(**options):
        client = await chromadb.AsyncHttpClient("127.0.0.1", port)
        found = await client.get_collection(collection.name, embedding_function=None)
        return await found.query(ASKED, **options)

    def inject(retrieval):
        return Context((Chunk("new", "Injected."), *retrieval.chunks))

    with case(top_k=1, on_retrieval=inject) as events:
        results = [collection.query(ASKED), asyncio.run(query())]
        empty = asyncio.run(query(where={"topic": "none"}))
    assert [result["documents"] for result in results] == [[["Injected.", FACTS["refund"]]]] * 2
    assert (empty["ids"], len(events.retrievals)) == ([["new"]], 3)
