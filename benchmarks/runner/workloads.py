"""The apps that every tool is timed on. Each answers a question by repeating it."""

import asyncio
import contextlib
import json
import multiprocessing
import socket
from dataclasses import dataclass


@dataclass(frozen=True)
class Workload:
    cases: int
    at_once: int
    """The concurrency that an in-process peer is given."""
    source: str


EMPTY = """
def answer(question):
    return question
"""
CPU = """
import time
def answer(question):
    until = time.thread_time() + 0.02
    while time.thread_time() < until:
        sum(range(200))
    return question
"""
WAITING = """
import asyncio, time
def answer(question):
    time.sleep(0.2)
    return question
async def answer_async(question):
    await asyncio.sleep(0.2)
    return question
"""
RAG = """
import ctypes, random
import chromadb, openai

def vector(seed):
    draw = random.Random(seed)
    return [draw.random() for _ in range(64)]

docs = chromadb.EphemeralClient().create_collection("docs", embedding_function=None)
docs.add(
    ids=[str(n) for n in range(200)],
    embeddings=[vector(n) for n in range(200)],
    documents=[f"Passage {n}. " + "Some words to read. " * 20 for n in range(200)],
)
client = openai.OpenAI()

def answer(question):
    passages = docs.query(query_embeddings=[vector(question)], n_results=4)["documents"][0]
    messages = [
        {"role": "system", "content": "\\n".join(passages)},
        {"role": "user", "content": question},
    ]
    reply = client.chat.completions.create(model="gpt-6-luna", messages=messages)
    return reply.choices[0].message.content

def crashing(question):
    if question.endswith("5"):
        ctypes.string_at(0)
    return answer(question)
"""

WORKLOADS = {
    "empty": Workload(2000, 64, EMPTY),
    "cpu": Workload(300, 2, CPU),
    "waiting": Workload(500, 64, WAITING),
    "rag": Workload(500, 64, RAG),
}


def write_workload(workload, folder):
    (folder / "app.py").write_text(workload.source)
    questions = [f"question {n}" for n in range(workload.cases)]
    rows = (json.dumps({"question": it, "expected_answer": it}) + "\n" for it in questions)
    (folder / "cases.jsonl").write_text("".join(rows))
    (folder / "cases.csv").write_text(
        "question,expected_answer\n" + "".join(f"{it},{it}\n" for it in questions)
    )


@contextlib.contextmanager
def loopback_model(delay_s=0.2):
    """A chat model that repeats the last message. It uses little CPU, which the tools need."""
    with socket.create_server(("127.0.0.1", 0), backlog=1024) as listener:
        server = multiprocessing.Process(target=_serve, args=(listener, delay_s), daemon=True)
        server.start()
        try:
            yield {
                "OPENAI_BASE_URL": f"http://127.0.0.1:{listener.getsockname()[1]}/v1",
                "OPENAI_API_KEY": "none",
            }
        finally:
            server.kill()


def _serve(listener, delay_s):
    async def converse(reader, writer):
        with contextlib.suppress(EOFError, ConnectionError), contextlib.closing(writer):
            while head := (await reader.readuntil(b"\r\n\r\n")).lower():
                length = int(head.partition(b"content-length:")[2].split()[0])
                request = json.loads(await reader.readexactly(length))
                await asyncio.sleep(delay_s)
                message = {"role": "assistant", "content": request["messages"][-1]["content"]}
                reply = {
                    "model": request["model"],
                    "choices": [{"index": 0, "message": message, "finish_reason": "stop"}],
                    "usage": {"prompt_tokens": length // 4, "completion_tokens": 3},
                }
                body = json.dumps(reply).encode()
                start = b"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: "
                writer.write(b"%s%d\r\n\r\n%s" % (start, len(body), body))

    async def main():
        await (await asyncio.start_server(converse, sock=listener)).serve_forever()

    asyncio.run(main())
