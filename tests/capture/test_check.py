"""`check`, and with it capture from end to end: the real command, workers and SDKs."""

import subprocess
import sys

import pytest

from support.hooked import FACTS, QUESTION
from support.providers import Error

# Without an SDK a worker starts in a fraction of the time.
ASK = f"""
import os, contexteval, httpx
FACTS = {FACTS!r}

def ask(prompt):
    body = {{"model": "m", "messages": [{{"role": "user", "content": prompt}}]}}
    reply = httpx.post(os.environ["OPENAI_BASE_URL"] + "/chat/completions", json=body).json()
    return reply["choices"][0]["message"]["content"] if "choices" in reply else "Sorry."
"""
SEARCH = """
@contexteval.retriever
def search(query, k=2):
    return [{"id": id, "text": text} for id, text in FACTS.items()][:k]
"""


@pytest.fixture
def check(project, model):
    project.env |= model.env

    def check(source, status=0):
        project.write("app.py", ASK + source)
        return project.cli(
            "check", "app:answer", "-q", QUESTION, "-y", "--json", status=status
        ).json

    return check


def gaps(document):
    found = (it for it in document["findings"] if not it["ok"])
    return {it["topic"]: f"{it['text']} {it['advice']}" for it in found}


def test_a_chroma_and_openai_app_is_seen_whole_and_paid_for_once(project, model):
    project.env |= model.env
    project.write_cases([{"question": QUESTION, "expected_answer": "30 days"}])
    project.write(
        "app.py",
        f"""
        import chromadb, openai
        client = openai.OpenAI()
        def embed(texts):
            return [it.embedding for it in client.embeddings.create(model="e", input=texts).data]
        def ask(prompt):
            messages = [{{"role": "user", "content": prompt}}]
            return client.chat.completions.create(model="m", messages=messages)
        FACTS = {list(FACTS.values())!r}
        facts = chromadb.EphemeralClient().create_collection("facts", embedding_function=None)
        facts.add(list("abcde"), embed(FACTS), documents=FACTS)

        def answer(question):
            query = question + ask("Reword: " + question).choices[0].message.content
            found = facts.query(embed([query]), n_results=2)["documents"][0]
            return ask("\\n".join([*found, question]))
        """,
    )
    started = project.cli("init", status=0).stdout
    assert "App: app:answer" in started
    assert "openai, chromadb" in started
    project.cli("build-tests", "--import", "cases.jsonl", status=0)
    done = project.cli("check", "--yes", status=0)
    for line in (QUESTION, f"1. [a] {FACTS['refund']}", "The prompt holds 2 of 2 chunks."):
        assert line in done.stdout
    assert "An injected chunk reached the prompt of m." in done.stdout
    assert "gap" not in done.stdout
    assert [request.api for request in model.requests] == ["embeddings", "chat"] * 2
    assert "4 calls" in done.stderr


def test_an_app_with_nothing_hooked_is_told_what_to_add(check, project):
    project.write("store.py", "import qdrant_client\nfrom google import genai\n")
    found = gaps(check("def answer(question): return {'said': 'Yes'}"))
    assert set(found) == {"answer", "model", "retrieval"}
    assert "--answer-field" in found["answer"]
    assert "google.genai" in found["model"]
    assert "qdrant_client" in found["retrieval"]
    assert "@contexteval.retriever" in found["retrieval"]


def test_an_app_that_looks_chunks_up_again_cannot_be_intervened_in(check):
    document = check(
        SEARCH + "def answer(q): return ask(' '.join(FACTS[hit['id']] for hit in search(q)))"
    )
    assert (document["ok"], list(gaps(document))) == (False, ["intervention"])
    assert "KeyError" in gaps(document)["intervention"]
    assert "@retriever search" in document["hooked"]


def test_chunks_that_never_reach_the_prompt_are_a_gap_and_the_call_is_not_paid_twice(check, model):
    document = check(SEARCH + "def answer(q): return search(q) and ask(q)")
    assert (list(gaps(document)), len(model.requests)) == (["prompt", "intervention"], 1)


def test_a_cache_of_answers_is_named(check):
    source = "import functools\n@functools.cache\ndef answer(q): return ask(str(search(q)))"
    assert "cache" in gaps(check(SEARCH + source))["intervention"]


def test_a_model_error_that_the_app_hides_is_shown(check, model):
    model.reply = Error(401, "Bad key.")
    assert "HTTP 401" in gaps(check(SEARCH + "def answer(q): return ask(str(search(q)))"))["model"]


def test_a_crash_shows_how_far_the_app_got(check):
    document = check(SEARCH + "def answer(q): return search(q)[9]", status=2)
    assert (document["ok"], len(document["retrievals"])) == (False, 1)
    assert "IndexError" in document["error"]["message"]


def test_nothing_runs_without_a_name_or_consent(project):
    project.write("app.py", "open('ran', 'w')\ndef answer(question): ...")
    assert "Likely, from the source: app:answer" in project.cli("check", status=2).stderr
    assert "--yes" in project.cli("check", "app:answer", status=2).stderr
    assert not (project.root / "ran").exists()


def test_concurrent_cases_each_get_their_own_calls(project, model):
    project.env |= model.env
    model.reply = lambda request: request.prompt
    source = """
from concurrent.futures import ThreadPoolExecutor
pool = ThreadPoolExecutor(4)
def answer(question):
    yield from pool.submit(ask, question).result()
"""
    project.write("app.py", ASK + source)
    project.write_cases([f"word{number}" for number in range(12)])
    for id, case in project.run("--workers", 1, "--per-worker", 6, status=0).cases.items():
        assert [call["output"] for call in case["llm_calls"]] == [id]


def test_the_app_runs_in_its_own_bare_environment(project):
    subprocess.run(
        [sys.executable, "-m", "venv", "--without-pip", project.root / "env"], check=True
    )
    before = set((project.root / "env").rglob("*"))
    project.write(
        "app.py",
        """
        import importlib.util, os, sys, contexteval
        search = contexteval.retriever(lambda query: ["found"])
        def answer(question):
            search(question)
            return f"{os.path.basename(sys.prefix)} {importlib.util.find_spec('click')}"
        """,
    )
    document = project.cli("check", "app:answer", "--python", "env", "-y", "--json", status=0).json
    assert document["answer"] == "env None"
    assert document["retrievals"][0]["chunks"][0]["text"] == "found"
    assert set((project.root / "env").rglob("*")) == before


def test_a_python_that_is_not_there_is_refused(project):
    project.write("app.py", "def answer(question): return question")
    assert (
        "nowhere"
        in project.cli("check", "app:answer", "--python", "nowhere", "-y", status=2).stderr
    )


def test_dotenv_is_loaded_without_overriding_what_is_set(project):
    project.env["ALREADY"] = "shell"
    project.write(".env", '\ufeffexport FRESH="from file"  # comment\r\nALREADY=file\r\n')
    source = "import os\nSEEN = os.environ['FRESH'], os.environ['ALREADY']\n"
    project.write("app.py", source + "def answer(question): return '/'.join(SEEN)")
    assert project.cli("check", "app:answer", "-y", "--json").json["answer"] == "from file/shell"
