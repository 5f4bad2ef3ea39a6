import pytest
from llama_index.core import VectorStoreIndex
from llama_index.core.embeddings import BaseEmbedding
from llama_index.core.postprocessor import SimilarityPostprocessor
from llama_index.core.retrievers import QueryFusionRetriever
from llama_index.core.schema import TextNode
from llama_index.core.vector_stores import MetadataFilter, MetadataFilters
from llama_index.llms.openai import OpenAI

from contexteval_protocol.trace import Chunk
from contexteval_worker import answers
from support.hooked import FACTS, QUESTION, case, hand, ids, recording, reverse
from support.model_calls import run
from support.providers import embed


class Words(BaseEmbedding):
    def _get_text_embedding(self, text):
        return embed(text)

    def _get_query_embedding(self, query):
        return embed(query)

    async def _aget_query_embedding(self, query):
        return embed(query)


@pytest.fixture(scope="module")
def index():
    nodes = [TextNode(id_=id, text=text, metadata={"topic": id}) for id, text in FACTS.items()]
    return VectorStoreIndex(nodes, embed_model=Words())


@pytest.fixture(scope="module")
def llm(model_server):
    return OpenAI(model="gpt-4o-mini", api_base=model_server.openai_url, api_key="k")


ENGINES = {
    "query": lambda index, llm: index.as_query_engine(llm).query(QUESTION),
    "aquery": lambda index, llm: index.as_query_engine(llm).aquery(QUESTION),
    "stream": lambda index, llm: index.as_query_engine(llm, streaming=True).query(QUESTION),
    "astream": lambda index, llm: index.as_query_engine(llm, streaming=True).aquery(QUESTION),
    "chat": lambda index, llm: index.as_chat_engine("context", llm).chat(QUESTION),
    "stream_chat": lambda index, llm: index.as_chat_engine("context", llm).stream_chat(QUESTION),
    "astream_chat": lambda index, llm: index.as_chat_engine("context", llm).astream_chat(QUESTION),
}


@pytest.mark.parametrize("engine", ENGINES)
def test_an_engine_is_recorded_and_an_injected_chunk_reaches_its_prompt(
    outside, model, index, llm, engine
):
    with case(on_retrieval=hand(Chunk("new", "Injected."))) as events:
        assert run(answers.read_async(ENGINES[engine](index, llm), None)) == "Thirty days."
    (retrieval,), (call,) = events.retrievals, events.calls
    assert (retrieval.query, retrieval.stages[0].top_k) == (QUESTION, 2)
    assert retrieval.stages[0].chunks[0].text == FACTS["refund"]
    assert "Injected." in model.requests[0].prompt
    assert "topic: refund" not in model.requests[0].prompt
    assert call.reply.text == "Thirty days."


@pytest.mark.parametrize("method", ["complete", "stream_complete"])
def test_a_models_own_result_is_an_answer(model, llm, method):
    assert answers.read(getattr(llm, method)(QUESTION), None) == "Thirty days."


def test_results_are_the_same_with_and_without_hooks(index):
    plain = index.as_retriever().retrieve(QUESTION)
    with recording(), case():
        assert index.as_retriever().retrieve(QUESTION) == plain


def test_top_k_and_rewriting_leave_the_shared_retriever_and_its_nodes_alone(outside, index):
    retriever = index.as_retriever(similarity_top_k=1)
    with case(top_k=3, on_retrieval=hand(Chunk("refund", "Rewritten."))) as events:
        assert [item.text for item in retriever.retrieve(QUESTION)] == ["Rewritten."]
    assert len(events.asked[0].chunks) == 3
    assert [item.text for item in retriever.retrieve(QUESTION)] == [FACTS["refund"]]


@pytest.mark.parametrize("use_async", [False, True])
def test_fusion_is_one_retrieval_that_is_changed_after_the_merge(outside, index, llm, use_async):
    parts = [index.as_retriever(), index.as_retriever(similarity_top_k=5)]
    fusion = QueryFusionRetriever(parts, llm, num_queries=1, use_async=use_async)
    with case(top_k=3, on_retrieval=reverse) as events:
        found = fusion.retrieve(QUESTION)
    (retrieval,) = events.retrievals
    assert [stage.top_k for stage in retrieval.stages] == [3, 5, 3, None]
    assert [item.node_id for item in found] == ids(retrieval.stages[2])[::-1]


def test_a_postprocessor_is_a_stage_that_shows_what_it_dropped(outside, model, index, llm):
    engine = index.as_query_engine(
        llm, node_postprocessors=[SimilarityPostprocessor(similarity_cutoff=0.5)]
    )
    with case() as events:
        engine.query(QUESTION)
    ((search, cut),) = (retrieval.stages for retrieval in events.retrievals)
    assert (len(search.chunks), cut.kind, ids(cut)) == (2, "reranker", ["refund"])


def test_a_chunk_is_injected_when_a_filter_leaves_nothing(outside, index):
    filters = MetadataFilters(filters=[MetadataFilter(key="topic", value="none")])
    with case(on_retrieval=hand(Chunk("new", "Injected."))) as events:
        assert [it.text for it in index.as_retriever(filters=filters).retrieve("q")] == [
            "Injected."
        ]
    assert events.retrievals[0].stages[0].filtered
