import subprocess
import sys
import textwrap

import pytest

from contexteval.store import Store
from support.providers import Provider

# A plain HTTP client, which the hooks also read, starts much sooner than an SDK.
PRELUDE = """
import asyncio, json, os, sys, threading, time
import httpx
import contexteval

URL = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
client = httpx.Client(timeout=120)

@contexteval.retriever
def search(query):
    return [{"id": "doc", "text": f"Notes on {query}."}]

def body(question, chunks):
    system = {"role": "system", "content": "\\n".join(chunk["text"] for chunk in chunks)}
    return {"model": "gpt-4o-mini", "messages": [system, {"role": "user", "content": question}]}

def ask(question, chunks=()):
    reply = client.post(URL, json=body(question, chunks)).raise_for_status()
    return reply.json()["choices"][0]["message"]["content"]

def rag(question):
    return ask(question, search(question))
"""


@pytest.fixture
def model(project):
    with Provider(lambda request: f"Re: {request.messages[-1][1]}") as server:
        project.env |= server.env
        yield server


class Live:
    """An app that records itself, in a process of its own."""

    def __init__(self, project):
        self.project = project
        self.database = project.root / ".contexteval" / "contexteval.db"

    def write(self, code, name="app.py"):
        return self.project.write(name, PRELUDE + textwrap.dedent(code))

    def run(self, code, cwd="."):
        done = subprocess.run(
            [sys.executable, self.write(code)],
            cwd=self.project.root / cwd,
            env=self.project.env,
            capture_output=True,
            encoding="utf-8",
            timeout=240,
        )
        assert done.returncode == 0, done.stderr
        return done

    def runs(self):
        with Store(self.database) as store:
            return store.runs.all()

    def results(self, run=1):
        with Store(self.database) as store:
            return list(store.results.of_run(run))

    def traces(self, run=1):
        """By question."""
        results = self.results(run)
        found = {result.case.question: result.outcome.trace for result in results}
        assert len(found) == len(results), [result.case.question for result in results]
        return found

    def stored_bytes(self):
        return b"".join(path.read_bytes() for path in self.database.parent.iterdir())

    def assert_unmixed(self, questions):
        traces = self.traces()
        assert traces.keys() == set(questions)
        for question, trace in traces.items():
            assert [it.query for it in trace.retrievals] == [question]
            assert [it.messages[-1].text for it in trace.calls] == [question]
            assert (trace.answer, trace.notes) == (f"Re: {question}", ())


@pytest.fixture
def live(project, model):
    return Live(project)
