"""An app that builds its index as it starts gets the same results from many workers as from one."""

import socket
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from support.project import wait_until
from support.providers import Provider

HEAD = """\
import math, os, shutil, time
import chromadb

def vector(n): return [math.cos(n / 100), math.sin(n / 100)]
def fill(docs, write="add", prefix=""):
    rows = range(300)
    getattr(docs, write)(ids=[f"{prefix}{n}" for n in rows], embeddings=[vector(n) for n in rows],
                         documents=[f"doc{n}" for n in rows])
def collection(client): return client.get_or_create_collection("docs", embedding_function=None)
"""
TAIL = """
def answer(question):
    found = index().query(query_embeddings=[vector(int(question[3:]))], n_results=2)
    open(f"worker-{os.getpid()}", "w").close()
    time.sleep(0.15)
    first, second = found["documents"][0]
    return first if first != second else "duplicated"
"""
SETUPS = {
    "upsert": """
        docs = collection(chromadb.PersistentClient("db"))
        fill(docs, "upsert")
        index = lambda: docs
    """,
    "if_empty": """
        docs = collection(chromadb.PersistentClient("db"))
        if not docs.count(): fill(docs)
        index = lambda: docs
    """,
    "delete_collection": """
        client = chromadb.PersistentClient("db")
        if client.list_collections(): client.delete_collection("docs")
        docs = client.create_collection("docs", embedding_function=None)
        fill(docs)
        index = lambda: docs
    """,
    "remove_folder": """
        if os.path.exists("db"): shutil.rmtree("db")
        docs = chromadb.PersistentClient("db").create_collection("docs", embedding_function=None)
        fill(docs)
        index = lambda: docs
    """,
    "random_ids": """
        docs = collection(chromadb.PersistentClient("db"))
        fill(docs, prefix=os.urandom(4).hex())
        index = lambda: docs
    """,
    "first_question": """
        import functools
        @functools.cache
        def index():
            docs = collection(chromadb.PersistentClient("db"))
            fill(docs, "upsert")
            return docs
    """,
}
CHECK = """
docs = collection(chromadb.PersistentClient("db"))
print(docs.count(), docs.query(query_embeddings=[vector(123)], n_results=1)["documents"][0][0])
"""
CASES = [f"doc{n}" for n in range(0, 300, 10)]


def workers_used(project):
    return len(list(project.root.glob("worker-*")))


@pytest.mark.parametrize("setup", SETUPS)
def test_a_store_built_at_start_up_gives_right_results_and_is_left_whole(project, setup):
    project.write("app.py", HEAD + textwrap.dedent(SETUPS[setup]) + TAIL)
    project.write_cases(CASES)
    project.run("--workers", 3, status=0)
    assert workers_used(project) > 1
    check = [sys.executable, "-c", HEAD + CHECK]
    assert subprocess.check_output(check, cwd=project.root, text=True).split() == ["300", "doc123"]


def test_an_app_that_writes_to_a_remote_store_stays_at_one_worker(project, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    chroma = Path(sys.executable).with_name("chroma")
    command = [chroma, "run", "--path", tmp_path / "served", "--host", "127.0.0.1"]
    with subprocess.Popen([*command, "--port", str(port)], stdout=subprocess.DEVNULL) as server:
        try:
            wait_until(lambda: _listens(port))
            setup = SETUPS["delete_collection"].replace(
                'PersistentClient("db")', f'HttpClient("127.0.0.1", {port})'
            )
            project.write("app.py", HEAD + textwrap.dedent(setup) + TAIL)
            project.write_cases(CASES[:12])
            done = project.run(status=0)
        finally:
            server.kill()
    assert "remote store" in done.stderr
    assert workers_used(project) == 1


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.mark.parametrize("workers", [1, 3])
def test_a_corpus_is_embedded_once_for_all_workers_and_restarts(project, workers):
    project.write(
        "app.py",
        """
        import os, time, openai
        client = openai.OpenAI()
        vectors = [
            client.embeddings.create(model="text-embedding-3-small", input=text).data[0].embedding
            for text in ("one two", "three")
        ]
        def answer(question):
            open(f"worker-{os.getpid()}", "w").close()
            if question == "crash": os.abort()
            time.sleep(0.1)
            return question if vectors[0] != vectors[1] and len(vectors[0]) == 64 else "wrong"
        """,
    )
    project.write_cases(["first", "crash", *(f"case {n}" for n in range(12))])
    with Provider() as provider:
        project.env |= provider.env
        result = project.run("--workers", workers, status=1).json
    assert result["summary"]["passed"] == 13
    assert workers_used(project) > 1
    assert len(provider.requests) == result["spend"]["app"]["calls"] == 2
