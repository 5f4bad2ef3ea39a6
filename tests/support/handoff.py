"""A LangGraph agent that searches, and then hands off to another."""

from support.providers import Provider, Reply

APP = """
import contexteval
from langchain_core.messages import SystemMessage
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode

POLICIES = {
    "refunds": "Refunds reach the card within five working days of the parcel's return.",
    "gifts": "A gift is refunded as store credit, to the person who received it.",
    "history": "The shop opened in 1987, in a shed behind the station. " * 12,
}

@contexteval.retriever
def search(query, k=3):
    return [{"id": name, "text": text} for name, text in POLICIES.items()][:k]

@tool
def find_policy(query: str) -> str:
    "Search the shop's policies."
    assembler = contexteval.ContextAssembler(budget=60)
    for it in search(query):
        assembler.add(it["text"], id=it["id"])
    return assembler.assemble().text

@tool
def transfer_to_billing() -> str:
    "Hand the customer to the billing agent."
    return "Transferred."

def agent(name, prompt, tools):
    model = ChatOpenAI(model="gpt-4o-mini")
    model = model.bind_tools(tools) if tools else model
    def act(state):
        with contexteval.step(name):
            return {"messages": [model.invoke([SystemMessage(prompt), *state["messages"]])]}
    return act

def after_tools(state):
    return "billing" if state["messages"][-1].name == "transfer_to_billing" else "triage"

tools = [find_policy, transfer_to_billing]
graph = StateGraph(MessagesState)
graph.add_node("triage", agent("triage", "You are the triage agent. Be brief.", tools))
graph.add_node("billing", agent("billing", "You are the billing agent. Be brief.", []))
graph.add_node("tools", ToolNode(tools))
for edge in [(START, "triage"), ("triage", "tools"), ("billing", END)]:
    graph.add_edge(*edge)
graph.add_conditional_edges("tools", after_tools)
graph = graph.compile()

def answer(question):
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "QUJD" * 1000}}
    content = [{"type": "text", "text": question}, image]
    return graph.invoke({"messages": [("user", content)]})["messages"][-1].content
"""


def _reply(request):
    if "billing agent" in request.prompt:
        return Reply("Five working days.", input_tokens=410)
    if "Refunds reach" in request.prompt:
        return Reply("", [("transfer_to_billing", {})], input_tokens=480)
    return Reply("", [("find_policy", {"query": "refund"})], input_tokens=400)


def run(project):
    project.write("app.py", APP)
    case = {
        "id": "refund",
        "question": "When is my refund?",
        "expected_answer": "five working days",
    }
    project.write_cases([case])
    with Provider(_reply) as provider:
        project.env |= provider.env
        project.run(status=0)
    return project
