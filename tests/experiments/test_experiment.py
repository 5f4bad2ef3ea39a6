import itertools
import sqlite3
import textwrap
import threading
import time

import pytest

from support.depot import APP, read, write_depot
from support.judges import honest_judge
from support.providers import Error


def experiment(project, *arguments, status=0, command="experiment"):
    flags = ("app:answer", "--cases", "cases.jsonl", "--yes", "--json", "--workers", 1)
    return project.cli(command, *flags, *arguments, status=status)


def rows_of(done):
    return {row["label"]: row for row in done.json["rows"]}


def verdicts(done):
    return {name: it["comparison"]["verdict"] for name, it in list(rows_of(done).items())[1:]}


def app_with(code):
    return APP + textwrap.dedent(code)


def test_each_knob_fixes_its_own_cases_and_a_request_is_paid_for_once(project, model):
    write_depot(project, ["deep"] * 8 + ["misled", "skimmed", "easy", "hard"])
    done = experiment(project, "top_k=4,8", "order=as_is,reverse", "--workers", 2)
    rows = rows_of(done)
    assert list(rows)[:3] == ["baseline", "top_k=4", "top_k=4 order=reverse"]
    assert rows["top_k=4 order=reverse"]["comparison"]["fixed"] == ["skimmed-9"]
    assert rows["top_k=8"]["comparison"]["fixed"] == [f"deep-{n}" for n in range(8)]
    assert rows["top_k=8"]["accuracy"] == 9 / 12
    assert verdicts(done)["top_k=4"] == "unchanged"
    assert verdicts(done)["top_k=8"] == "better"
    assert verdicts(done)["top_k=4 order=reverse"] == "too_few"
    assert rows["top_k=4 order=reverse"]["comparison"]["cases_needed"] > 12

    prompts = [request.prompt for request in model.requests]
    assert len(prompts) == len(set(prompts)) == 48 == done.json["spent"]["app"]["calls"]
    assert done.json["saved"]["calls"] == 12
    assert rows["top_k=4"]["input_tokens"] == rows["baseline"]["input_tokens"] > 0
    bills = {it["run"]: it["spend"]["app"] for it in project.cli("runs", "--json").json["runs"]}
    assert bills[rows["top_k=8"]["run"]]["calls"] == 12
    assert bills[rows["top_k=8"]["run"]]["input_tokens"] == round(
        12 * rows["top_k=8"]["input_tokens"]
    )
    assert project.cli("experiment", "--show", 1, "--json").json == done.json
    shown = project.cli("experiment", "--show", 1).stdout
    assert "too few cases to tell" in shown
    assert "Saved by paying once for the same request: 12 calls" in shown


def test_a_reused_reply_keeps_its_latency_and_repeats_and_fresh_pay_again(project, model):
    model.reply = lambda request: time.sleep(0.05) or read(request)
    twice = "once = answer\ndef answer(question):\n    once(question)\n    return once(question)"
    write_depot(project, ["easy"] * 2, app=app_with(twice))
    done = experiment(project, "top_k=4", "--repeat", 2)
    assert len(model.requests) == done.json["saved"]["calls"] == 2 * 2 * 2
    reused = rows_of(done)["top_k=4"]
    assert reused["latency_ms"] >= 100
    assert (reused["cases"], reused["summary"]["cases"]) == (2, 4)
    assert reused["interval"][0] == pytest.approx(0.342, abs=0.001)  # Of 2 cases, not 4.
    assert experiment(project, "top_k=4", "--fresh").json["saved"]["calls"] == 0
    assert len(model.requests) == 8 + 8


def test_rows_that_ask_at_the_same_moment_share_one_request(project, model):
    model.reply = lambda request: time.sleep(0.3) or read(request)
    write_depot(project, ["easy"])
    experiment(project, "max_chunks=5,6,7", "--per-worker", 4)
    assert len(model.requests) == 1


def test_a_row_is_diagnosed_under_its_own_knobs(project, model):
    write_depot(project, ["deep", "misled", "skimmed", "deep_and_hard"], seed=3)
    done = experiment(project, "top_k=8", "max_chunks=4", "order=ends", "model=other")
    model.requests.clear()
    cases = project.cli("diagnose", "--run", done.json["rows"][1]["run"], "-y", "--json").cases
    found = {name: it["diagnosis"] for name, it in cases.items()}
    assert (found["deep-0"]["label"], found["deep-0"]["cause"]) == ("missing", "dropped")
    assert "max_chunks=4" in found["deep-0"]["summary"]
    assert found["misled-1"]["label"] == "irrelevant"
    assert found["skimmed-2"]["label"] == "ignored"
    assert {request.model for request in model.requests} == {"other"}


def test_rerankers_and_compression_reach_the_prompt(project, model):
    write_depot(project, ["deep"] * 2)
    project.write("rank.py", "def stamped(query, texts): return ['stamped' in t for t in texts]")
    done = experiment(project, "top_k=8", "rerank=none,rank:stamped", "max_chunks=1")
    assert [row["accuracy"] for row in done.json["rows"]] == [0, 0, 1]

    padded = """
    RANKINGS = {q: ["It rained. " + t + " We left." for t in ts] for q, ts in RANKINGS.items()}
    """
    write_depot(project, ["easy"], app=app_with(padded))
    _, short = experiment(project, "compress=1").json["rows"]
    assert short["accuracy"] == 1
    assert "rained" not in model.requests[-1].prompt


def test_chunks_are_cut_after_the_apps_own_reranker(project, model):
    reranking = """
    from langchain_core.documents import BaseDocumentCompressor, Document
    class Stamps(BaseDocumentCompressor):
        def compress_documents(self, documents, query, callbacks=None):
            return sorted(documents, key=lambda it: "stamped" not in it.page_content)
    def answer(question):
        found = [Document(it["text"]) for it in search(question)]
        best = Stamps().compress_documents(found, question)
        return ask(prompt_for(question, [it.page_content for it in best]))
    """
    write_depot(project, ["skimmed"] * 2, app=app_with(reranking))
    assert experiment(project, "max_chunks=1").json["rows"][1]["accuracy"] == 1
    assert [request.prompt.count("- ") for request in model.requests] == [4, 4, 1, 1]


@pytest.mark.parametrize(
    ("code", "knob", "reason"),
    [
        ("search = search.__wrapped__", "order=ends", "no retrieval was captured"),
        (
            "inner = search.__wrapped__\nsearch = contexteval.retriever(lambda q: inner(q))",
            "top_k=8",
            "no count to set",
        ),
        ("inner = search\nsearch = lambda q: inner(q)[:4]", "top_k=8", "did not reach the prompt"),
        (
            "inner = search\nsearch = lambda q: sorted(inner(q), key=lambda it: it['id'])",
            "order=reverse",
            "an order of its own",
        ),
        ("ask = lambda prompt: 'No.'", "model=other", "no model call was captured"),
    ],
)
def test_a_setting_that_misses_the_prompt_is_no_tie(project, model, code, knob, reason):
    write_depot(project, ["deep", "easy"], app=app_with(code))
    done = experiment(project, knob)
    assert verdicts(done) == {knob: "not_applied"}
    assert reason in " ".join(rows_of(done)[knob]["notes"])


def test_an_app_that_remembers_answers_does_not_pass_them_between_rows(project, model):
    write_depot(
        project, ["deep"] * 2, app=app_with("import functools\nanswer = functools.cache(answer)")
    )
    assert [row["accuracy"] for row in experiment(project, "top_k=8").json["rows"]] == [0, 1]


def test_env_rows_get_their_own_workers_and_break_down_alone(project, model):
    code = """
    inner, k = search, int(os.environ.get("K", 4))
    search = lambda question: inner(question, k)
    """
    write_depot(project, ["deep"] * 2, app=app_with(code))
    done = experiment(project, "env.K=many,8,4")
    rows = rows_of(done)
    assert rows["env.K=many"]["status"] == "stopped"
    assert "invalid literal" in rows["env.K=many"]["notes"][-1]
    assert rows["env.K=8"]["accuracy"] == 1
    assert rows["env.K=4"]["comparison"]["verdict"] == "unchanged"


def test_compare_shows_cases_by_models_with_their_crashes(project, model):
    replies = {"small": lambda _: "No idea.", "gone": lambda _: Error(404, "No such model.")}
    model.reply = lambda request: replies.get(request.model, read)(request)
    write_depot(project, ["easy"] * 30)
    done = experiment(project, "--models", "large,small,gone", command="compare")
    rows = rows_of(done)
    assert rows["model=small"]["statuses"]["easy-0"] == ["failed"]
    assert verdicts(done)["model=small"] == "worse"
    assert rows["model=gone"]["status"] == "stopped"
    assert 10 <= rows["model=gone"]["summary"]["crashed"] < 30
    grid = project.cli("compare", "--show", 1).stdout.splitlines()
    assert grid[2].split() == ["case", "baseline", "large", "small", "gone"]
    assert grid[3].split() == ["easy-0", "passed", "passed", "failed", "crashed"]


def test_temperature_is_set_in_the_request(project, model):
    write_depot(project, ["easy"])
    experiment(project, "temperature=0,0.7")
    assert [request.body.get("temperature") for request in model.requests] == [None, 0, 0.7]


def test_a_stopped_experiment_resumes_without_paying_again(project, model):
    write_depot(project, ["easy"] * 4)
    stopped = experiment(project, "top_k=4,8", "--max-calls", 3, status=2)
    assert "experiment --resume" in stopped.stderr
    assert stopped.json["status"] == "stopped"
    done = project.cli("experiment", "--resume", "--yes", "--json", status=0)
    assert [row["summary"]["passed"] for row in done.json["rows"]] == [4, 4, 4]
    assert len(model.requests) == 8 == done.json["spent"]["app"]["calls"]
    assert "no unfinished" in project.cli("experiment", "--resume", status=2).stderr
    [path] = project.root.glob(".contexteval/*.db")
    assert sqlite3.connect(path).execute("SELECT * FROM shared_replies").fetchall() == []


def test_a_killed_experiment_keeps_what_it_finished(project, model):
    write_depot(project, ["easy"] * 3)
    count, reached, release = itertools.count(1), threading.Event(), threading.Event()

    def reply(request):
        if next(count) == 5:
            reached.set()
            release.wait(60)
        return read(request)

    model.reply = reply
    flags = ("--cases", "cases.jsonl", "--workers", 1, "--yes")
    with project.start("experiment", "app:answer", "top_k=8", *flags) as process:
        assert reached.wait(60)
        assert "still going" in project.cli("experiment", "--resume", status=2).stderr
        process.kill()
    release.set()
    done = project.cli("experiment", "--resume", "--yes", "--json", status=0)
    assert [row["accuracy"] for row in done.json["rows"]] == [1, 1]
    assert len(model.requests) == 6 + 1


@pytest.mark.parametrize(
    ("knob", "message"),
    [("rerank=nowhere:score", "no module 'nowhere'"), ("chunk_size=200", "build(chunking)")],
)
def test_what_the_app_lacks_is_refused_before_any_call(project, model, knob, message):
    write_depot(project, ["easy"])
    assert message in experiment(project, knob, status=2).stderr
    assert model.requests == []
    assert project.cli("runs", "--json").json["runs"] == []


def test_a_repeated_run_counts_each_case_once(project, model):
    count = itertools.count()
    model.reply = lambda request: read(request) if next(count) else "No idea."
    write_depot(project, ["easy"] * 2)
    accuracy = project.run("--repeat", 4, "--workers", 1).json["accuracy"]
    assert (accuracy["cases"], accuracy["share"], accuracy["unstable"]) == (2, 7 / 8, ["easy-0"])
    assert accuracy["interval"][0] < 0.3
    assert "each of the 2 cases once" in project.cli("show").stdout


def test_each_row_is_billed_for_its_own_verdicts(project, model):
    def reply(request):
        if request.model == "judge":
            return honest_judge(request)
        return f"Ask about {request.prompt[-14:]}" if request.model == "vague" else read(request)

    model.reply = reply
    write_depot(project, ["easy"] * 3)
    project.cli("init", "--provider", "openai", "--model", "judge", status=0)
    done = experiment(project, "model=vague,exact")
    runs = {it["run"]: it["spend"] for it in project.cli("runs", "--json").json["runs"]}
    assert [runs[row["run"]]["judge"]["calls"] for row in done.json["rows"][1:]] == [3, 0]
    assert [runs[row["run"]]["app"]["calls"] for row in done.json["rows"]] == [3, 3, 3]
