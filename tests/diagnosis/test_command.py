"""What gets in a diagnosis's way, and the command's flags."""

import contextlib
import json
import signal
import sqlite3
import sys
import threading

import pytest

from support.judges import honest_judge, judging
from support.planted import Plant, Reader, plant, write_project
from support.project import wait_until
from support.providers import Error, Provider, Reply


@pytest.fixture
def model(project):
    with Provider(Reader()) as provider:
        project.env |= provider.env
        yield provider


def run(project, model, **plants):
    write_project(project.root, plants)
    project.run("--workers", 1)
    model.requests.clear()


def diagnose(project, *flags):
    done = project.cli("diagnose", "--yes", "--json", *flags, status=0)
    return {name: case["diagnosis"] for name, case in done.cases.items()}


def test_provider_errors_are_not_wrong_answers(project, model):
    run(
        project,
        model,
        raised=plant("irrelevant"),
        hidden=plant("irrelevant", style="apologises"),
        missing=plant("not_retrieved"),
    )
    reader, model.reply = model.reply, Error(429, "No quota.", "insufficient_quota")
    found = diagnose(project)
    for name in ("raised", "hidden"):
        assert (found[name]["label"], found[name]["cause"]) == ("inconclusive", "replay_failed")
        assert "No quota" in found[name]["summary"]
    assert (found["missing"]["label"], found["missing"]["injection_fixes"]) == ("missing", None)
    model.reply = reader
    assert diagnose(project)["hidden"]["label"] == "irrelevant"


def test_a_fix_to_the_app_is_not_flakiness(project, model):
    run(project, model, fixed=plant("truncated"), still=plant("ignored"))
    app = project.root / "app.py"
    app.write_text(app.read_text().replace("text[:60]", "text"))
    done = project.cli("diagnose", "--yes", "--json", status=0)
    assert "app.py" in done.stderr
    assert done.cases["fixed"]["diagnosis"]["cause"] == "app_changed"
    assert done.cases["still"]["diagnosis"]["label"] == "ignored"


def test_a_late_thread_does_not_lend_its_retrieval_to_another_case(project, model):
    others = {f"late{seed}": plant("ignored", seed, "straggler") for seed in range(6)}
    run(project, model, **others, victim=plant("not_retrieved"))
    found = diagnose(project)
    assert found.pop("victim")["cause"] == "not_retrieved"
    assert {it["label"] for it in found.values()} == {"ignored"}


def test_a_cached_search_does_not_carry_one_replay_into_the_next(project, model):
    run(project, model, case=plant("ignored", style="search_cache"))
    rerun, to_top = diagnose(project, "--samples", 3)["case"]["steps"]
    assert (rerun["failed"], to_top["passed"], len(model.requests)) == (2, 2, 4)


def test_fixed_samples_and_force(project, model):
    run(project, model, case=plant("irrelevant"))
    found = diagnose(project, "--samples", 3, "--no-culprits")["case"]
    assert (len(model.requests), found["culprits"]) == (6, [])
    assert "(2/2)" in found["summary"]
    model.requests.clear()
    assert diagnose(project, "--force", "--samples", 1)["case"]["culprits"]
    assert len(model.requests) == 4
    assert "odd" in project.cli("diagnose", "--samples", 2, status=2).stderr


def test_a_deeper_search_costs_no_call(project, model):
    run(project, model, plain=plant("not_retrieved"), led=plant("not_retrieved", style="rewrite"))
    assert all(it["rank"] > 5 for it in diagnose(project, "--samples", 1).values())
    assert len(model.requests) == 2 + 2 * 2


@pytest.mark.skipif(sys.platform == "win32", reason="sends SIGINT")
def test_an_interrupted_diagnosis_repeats_no_replay(project, model):
    run(project, model, case=plant("not_context"))
    reader, release = model.reply, threading.Event()
    model.reply = lambda request: (len(model.requests) < 3 or release.wait()) and reader(request)
    with project.start("diagnose", "--yes", "--samples", 1) as process:
        wait_until(lambda: len(model.requests) == 3)
        process.send_signal(signal.SIGINT)
        assert "Continue with" in process.communicate()[1]
    release.set()
    assert process.returncode == 130
    assert diagnose(project, "--samples", 1)["case"]["label"] == "not_context"
    assert len(model.requests) == 4


def test_nothing_is_spent_without_consent_or_past_the_limit(project, model):
    run(project, model, case=plant("not_context"))
    assert "--yes" in project.cli("diagnose", status=2).stderr
    assert not model.requests
    stopped = project.cli("diagnose", "--yes", "--json", "--max-calls", 2, status=2)
    assert len(model.requests) == 2
    assert stopped.json["diagnosis_summary"]["undiagnosed"] == 1


def test_the_audit_flags_answers_from_memory(project, model):
    fact = "The capital of France is Paris."
    known = Plant("", "What is the capital of France?", "Paris", [fact], [fact], None)
    known.style = "declines"
    run(project, model, known=known, needed=plant("passes"))
    found = diagnose(project, "--audit-passes")
    assert (found["known"]["cause"], found["needed"]["cause"]) == ("from_memory", None)
    assert not any("is Paris" in request.prompt for request in model.requests)


def test_without_evidence_the_answer_locates_it_or_the_judge_is_asked(project, model):
    plants = {kind: plant(kind) for kind in ("ignored", "not_retrieved", "absent")}
    for each in plants.values():
        each.evidence = []
    run(project, model, **plants)
    found = diagnose(project)
    assert found["ignored"]["label"] == "ignored"
    assert found["not_retrieved"]["rank"] == plants["not_retrieved"].facts["rank"]
    assert found["absent"]["cause"] == "no_evidence"

    def judge(request):
        if "misleading" in request.prompt:
            return json.dumps(
                {"reason": "No", "label": "missing", "evidence": [], "misleading": []}
            )
        return honest_judge(request)

    with Provider(judge) as server:
        project.cli("init", "--provider", "openai", "--base-url", server.openai_url, "--model", "j")
        found = diagnose(project, "--force")
    assert (found["absent"]["label"], found["absent"]["opinion"]) == ("missing", True)
    assert (found["ignored"]["label"], found["ignored"]["opinion"]) == ("ignored", False)


def test_production_traces_go_to_the_judge_and_are_not_replayed(project, model):
    run(project, model, live=plant("ignored"))
    [database] = (project.root / ".contexteval").glob("*.db")
    with contextlib.closing(sqlite3.connect(database)) as db, db:
        db.execute("UPDATE runs SET kind = 'production'")
    (project.root / "app.py").unlink()
    reply = json.dumps({"reason": "Fine", "label": "no_failure", "evidence": [], "misleading": []})
    with Provider(judging(lambda _: reply)) as server:
        project.cli("init", "--provider", "openai", "--base-url", server.openai_url, "--model", "j")
        found = diagnose(project, "--run", 1)["live"]
    assert (found["label"], found["opinion"], model.requests) == ("no_failure", True, [])


CHROMA_APP = """
import json, chromadb, openai

RANKINGS = json.load(open("rankings.json"))
store, client = chromadb.EphemeralClient(), openai.OpenAI()
collections = {}
for number, (question, (_, texts)) in enumerate(RANKINGS.items()):
    ranks = range(1, len(texts) + 1)
    collections[question] = store.create_collection(f"docs{number}", embedding_function=None)
    collections[question].add(
        ids=[str(rank) for rank in ranks], documents=texts,
        embeddings=[[float(rank), 0.0] for rank in ranks],
        metadatas=[{"page": rank} for rank in ranks],
    )

def answer(question):
    where = {"page": {"$lt": 99}} if RANKINGS[question][0] == "where" else None
    found = collections[question].query(query_embeddings=[[0.0, 0.0]], n_results=5, where=where)
    rows = zip(found["documents"][0], found["metadatas"][0], found["distances"][0])
    context = "\\n".join(f"{text} (page {meta['page']})" for text, meta, far in rows if far < 26)
    messages = [{"role": "user", "content": f"Context:\\n{context}\\nQuestion: {question}"}]
    return client.chat.completions.create(model="m", messages=messages).choices[0].message.content
"""


def test_a_store_shows_what_is_not_indexed(project, model):
    plants = {kind: plant(kind) for kind in ("absent", "not_retrieved", "irrelevant")}
    write_project(project.root, plants | {"filtered": plant("absent", style="where")})
    project.write("app.py", CHROMA_APP)
    project.run("--workers", 1, status=1)
    found = diagnose(project)
    assert (found["absent"]["cause"], found["absent"]["injection_fixes"]) == ("not_indexed", True)
    assert found["filtered"]["cause"] == "not_retrieved"
    assert "filter" in found["filtered"]["next_step"]
    assert found["not_retrieved"]["rank"] == plants["not_retrieved"].facts["rank"]
    assert found["irrelevant"]["label"] == "irrelevant"
    assert not any(step["void"] for it in found.values() for step in it["steps"])


AGENT = """
import anthropic
from planted import search

client = anthropic.Anthropic()

def answer(question):
    messages = [{"role": "user", "content": question}]
    while True:
        reply = client.messages.create(model="m", max_tokens=9, messages=messages)
        if (use := reply.content[-1]).type != "tool_use":
            return use.text
        texts = [it["text"] for it in sorted(search(question), key=lambda it: it["source"])]
        blocks = [{"type": "text", "text": "\\n".join(texts)}]
        result = {"type": "tool_result", "tool_use_id": use.id, "content": blocks}
        messages += [{"role": "assistant", "content": reply.content}]
        messages += [{"role": "user", "content": [result]}]
"""


def test_an_agent_is_diagnosed_in_its_tool_results(project, model):
    plants = {kind: plant(kind) for kind in ("ignored", "irrelevant", "not_retrieved")}
    write_project(project.root, plants)
    (project.root / "app.py").rename(project.root / "planted.py")
    project.write("app.py", AGENT)
    reader = model.reply

    def agent(request):
        (_, question), *rest = request.messages
        if not rest:
            return Reply(tool_calls=[("search", {"query": question})])
        return reader.read(f"Context:\n{rest[-1][1]}\nQuestion: {question}")

    model.reply = agent
    project.run("--workers", 1, status=1)
    found = diagnose(project)
    assert {kind: it["cause"] or it["label"] for kind, it in found.items()} == {
        k: k for k in plants
    }
    assert found["not_retrieved"]["rank"] == plants["not_retrieved"].facts["rank"]
