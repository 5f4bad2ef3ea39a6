import asyncio
import copy
import pickle
import uuid

import pytest
from langchain_anthropic import ChatAnthropic
from langchain_chroma import Chroma
from langchain_core.documents import BaseDocumentCompressor, Document
from langchain_core.embeddings import Embeddings
from langchain_core.output_parsers import StrOutputParser
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.retrievers import BaseRetriever
from langchain_core.runnables import RunnablePassthrough
from langchain_core.tools import tool
from langchain_core.vectorstores import InMemoryVectorStore
from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition

from contexteval_protocol.messages import Context, Directive
from contexteval_protocol.trace import Chunk
from contexteval_worker import answers
from contexteval_worker.recorder import Halted
from support.hooked import FACTS, QUESTION, case, hand, ids, recording, reverse
from support.model_calls import run
from support.providers import Reply, embed, in_turn

DOCUMENTS = [Document(text, id=id, metadata={"topic": id}) for id, text in FACTS.items()]


class Words(Embeddings):
    def embed_documents(self, texts):
        return [embed(text) for text in texts]

    def embed_query(self, text):
        return embed(text)


class Shortest(BaseDocumentCompressor):
    def compress_documents(self, documents, query, callbacks=None):
        return sorted(documents, key=lambda document: len(document.page_content))[:1]


class Compressing(BaseRetriever):
    base: BaseRetriever

    def _get_relevant_documents(self, query):
        return Shortest().compress_documents(self.base.invoke(query), query)


class First(BaseRetriever):
    k: int = 1

    def _get_relevant_documents(self, query):
        return DOCUMENTS[: self.k]


@pytest.fixture(scope="module")
def memory():
    return InMemoryVectorStore.from_documents(DOCUMENTS, Words())


@pytest.fixture(scope="module")
def chroma():
    return Chroma.from_documents(DOCUMENTS, Words(), collection_name=f"c{uuid.uuid4().hex}")


@pytest.fixture(scope="module", params=["openai", "responses", "anthropic"])
def llm(request, model_server):
    if request.param == "anthropic":
        return ChatAnthropic(model="m", base_url=model_server.url, api_key="k", max_tokens=50)
    responses = request.param == "responses"
    url = model_server.openai_url
    return ChatOpenAI(model="m", base_url=url, api_key="k", use_responses_api=responses)


def kinds(retrieval):
    return [stage.kind for stage in retrieval.stages]


def chain_of(retriever, llm):
    prompt = ChatPromptTemplate([("system", "{context}"), ("user", "{question}")])
    context = retriever | (lambda found: "\n".join(it.page_content for it in found))
    return {"context": context, "question": RunnablePassthrough()} | prompt | llm


@pytest.mark.parametrize("method", ["invoke", "stream", "ainvoke", "astream"])
def test_a_chain_is_recorded_and_an_injected_chunk_reaches_its_prompt(
    outside, model, memory, llm, method
):
    with case(on_retrieval=hand(Chunk("new", "Injected."))) as events:
        result = getattr(chain_of(memory.as_retriever(), llm), method)(QUESTION)
        assert run(answers.read_async(result, None)) == "Thirty days."
    (retrieval,), (call,) = events.retrievals, events.calls
    assert (retrieval.query, retrieval.stages[0].chunks[0].id) == (QUESTION, "refund")
    assert [message.text for message in call.messages] == ["Injected.", QUESTION]
    assert model.requests[0].messages[0] == ("system", "Injected.")
    assert call.reply.text == "Thirty days."


def test_a_halt_passes_through_a_chain(outside, model, memory, llm):
    chain = chain_of(memory.as_retriever(), llm) | StrOutputParser()
    for halt in (
        {"on_retrieval": lambda _: Context(halt=True)},
        {"on_call": lambda _: Directive(halt=True)},
    ):
        with case(**halt), pytest.raises(Halted):
            chain.invoke(QUESTION)
    assert model.requests == []


def test_results_are_the_same_with_and_without_hooks(memory, chroma):
    def searches():
        return [
            memory.as_retriever().batch([QUESTION, "Oslo"]),
            chroma.as_retriever(search_type="mmr", search_kwargs={"k": 2}).invoke(QUESTION),
            chroma.similarity_search_with_score(QUESTION, 2),
            asyncio.run(Compressing(base=First(k=3)).ainvoke(QUESTION)),
        ]

    plain = searches()
    with recording(), case() as events:
        assert searches() == plain
    assert len(events.retrievals) == 5


def test_a_bound_search_can_still_be_copied_and_pickled(outside):
    search = First().invoke
    with case() as events:
        assert (
            copy.deepcopy(search)("q") == pickle.loads(pickle.dumps(search))("q") == DOCUMENTS[:1]
        )
    assert len(events.retrievals) == 2


def test_a_retriever_over_chroma_is_one_retrieval_that_is_changed_once(outside, chroma):
    retriever = chroma.as_retriever(search_kwargs={"k": 1})
    with case(top_k=3, on_retrieval=reverse) as events:
        found = retriever.invoke(QUESTION)
    (retrieval,) = events.retrievals
    assert kinds(retrieval) == ["store", "retriever", "intervention"]
    assert [stage.top_k for stage in retrieval.stages] == [3, 3, None]
    assert [document.id for document in found] == ids(retrieval.stages[0])[::-1]
    assert retriever.search_kwargs == {"k": 1}


def test_top_k_sets_the_context_and_leaves_the_pool_of_mmr(outside, chroma):
    with case(top_k=2) as events:
        assert len(chroma.as_retriever(search_type="mmr").invoke(QUESTION)) == 2
    assert [stage.top_k for stage in events.retrievals[0].stages] == [20, 2]


def test_top_k_is_found_in_a_call_a_default_and_an_attribute(outside, memory):
    with case() as plain:
        memory.as_retriever().invoke(QUESTION, k=1), memory.as_retriever().invoke(QUESTION)
        First().invoke(QUESTION)
    assert [retrieval.stages[-1].top_k for retrieval in plain.retrievals] == [1, 4, 1]
    with case(top_k=2):
        found = [memory.as_retriever().invoke(QUESTION, k=1), asyncio.run(First().ainvoke("q"))]
    assert list(map(len, found)) == [2, 2]


def test_a_stores_own_search_is_a_retrieval(outside, memory):
    with case(on_retrieval=hand(Chunk("new", "Injected."))) as events:
        ((document, score),) = memory.similarity_search_with_score(QUESTION, k=2)
        (alone,) = memory.similarity_search(QUESTION, filter=lambda document: False)
    assert document.page_content == alone.page_content == "Injected."
    assert score == events.retrievals[0].stages[0].chunks[0].score
    assert [retrieval.stages[0].filtered for retrieval in events.retrievals] == [False, True]


def test_a_reranker_inside_a_retriever_is_its_last_stage(outside):
    with case(top_k=3) as events:
        Compressing(base=First()).invoke(QUESTION)
    (retrieval,) = events.retrievals
    assert kinds(retrieval) == ["retriever", "reranker"]
    assert [ids(stage) for stage in retrieval.stages] == [list(FACTS)[:3], ["shipping"]]


def test_a_later_reranker_joins_its_retrieval_and_is_asked_about(outside):
    def restore(retrieval):
        return Context(retrieval.stages[0].chunks[:1] if "reranker" in kinds(retrieval) else None)

    with case(on_retrieval=restore) as events:
        found = asyncio.run(Shortest().acompress_documents(First(k=3).invoke("q"), "q"))
    assert found == DOCUMENTS[:1]
    assert [kinds(it) for it in events.retrievals] == [["retriever", "reranker", "intervention"]]


@pytest.mark.parametrize("mode", [None, "values", "updates", "messages"])
def test_a_graph_with_a_tool(outside, model, memory, llm, mode):
    @tool
    def look_up(query: str) -> str:
        """Search the facts."""
        return memory.similarity_search(query, k=1)[0].page_content

    agent = llm.bind_tools([look_up])
    graph = StateGraph(MessagesState)
    graph.add_node("agent", lambda state: {"messages": [agent.invoke(state["messages"])]})
    graph.add_node("tools", ToolNode([look_up]))
    graph.add_edge(START, "agent").add_conditional_edges("agent", tools_condition)
    app, asked = graph.add_edge("tools", "agent").compile(), {"messages": [("user", QUESTION)]}
    model.reply = in_turn(Reply("Let me look.", [("look_up", {"query": QUESTION})]), "Thirty days.")
    with case() as events:
        result = app.stream(asked, stream_mode=mode) if mode else app.invoke(asked)
        assert answers.read(result, None) == "Thirty days."
    (retrieval,), (first, second) = events.retrievals, events.calls
    assert first.seq < retrieval.seq < second.seq
    assert "look_up" in str(first.tools)
    assert first.reply.tool_calls[0].name == "look_up"
    assert (second.messages[-1].role, second.messages[-1].text) == ("tool", FACTS["refund"])
