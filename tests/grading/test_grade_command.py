"""`grade`, through the real command."""

import pytest

from support.judges import is_trial, judging, verdict
from support.providers import Provider

APP = """
    ANSWERS = {"plain": "Paris", "loose": "The City of Light", "wrong": "Lyon"}

    def answer(question):
        with open("calls.log", "a") as log:
            log.write(".")
        return ANSWERS[question]
"""
SOUND = judging(lambda data: verdict("Light" in data["answer"]))


def statuses(done):
    return {name: (it["status"], (it["grade"] or {}).get("by")) for name, it in done.cases.items()}


def choose(project, provider):
    project.write(".contexteval/config.toml", f'[judge]\nprovider = "{provider}"')


@pytest.fixture
def judge(project):
    """After one run with no judge."""
    project.write("app.py", APP)
    names = ("plain", "loose", "wrong", "crash")
    project.write_cases({"id": it, "question": it, "expected": "Paris"} for it in names)
    project.run(status=1)
    with Provider(SOUND) as server:
        project.env |= server.env
        yield server


def grade(project, *flags, status=0):
    return project.cli("grade", "--yes", "--json", *flags, status=status)


def test_a_judge_grades_a_stored_run_without_the_app(project, judge):
    choose(project, "openai")
    assert "Estimate for 2 answers: judge: 6 calls" in project.cli("grade", status=2).stderr
    assert not judge.requests
    done = grade(project)
    assert statuses(done) == {
        "plain": ("passed", "match"),
        "loose": ("passed", "judge"),
        "wrong": ("failed", "judge"),
        "crash": ("crashed", None),
    }
    assert done.json["spend"]["judge"]["calls"] == 6
    assert done.json["settings"]["judge"]["provider"] == "openai"
    assert (project.root / "calls.log").read_text() == "...."
    project.cli("grade", status=0)
    assert len(judge.requests) == 6


def test_a_verdict_outlives_a_broken_or_absent_judge(project, judge):
    choose(project, "openai")
    before = statuses(grade(project))
    judge.reply = judging(lambda data: "Hmm.")
    done = grade(project, "--afresh")
    assert "No verdict on 2 answers" in done.stderr
    assert statuses(done) == before
    choose(project, "fake")
    assert statuses(grade(project)) == before


def test_ungraded_answers_keep_the_raw_reply_and_can_be_graded_later(project, judge):
    choose(project, "openai")
    judge.reply = judging(lambda data: "Hmm.")
    loose = project.run(status=1).cases["loose"]
    assert (loose["status"], loose["grade"]["raw"]) == ("ungraded", "Hmm.")
    judge.reply = SOUND
    assert statuses(grade(project, "--only-ungraded"))["loose"] == ("passed", "judge")


def test_a_budget_stops_grading_and_the_next_command_finishes_it(project, judge):
    choose(project, "openai")
    assert "--max-calls 5" in grade(project, "--max-calls", 5, status=2).json["error"]
    assert statuses(grade(project))["loose"] == ("passed", "judge")
    assert len(judge.requests) == 6


def test_a_judge_that_passes_everything_grades_nothing(project, judge):
    choose(project, "openai")
    judge.reply = verdict(True)
    assert "passes wrong answers" in grade(project, status=2).stderr
    assert all(map(is_trial, judge.requests))


def test_an_overruling_is_reused_for_the_same_answer_until_withdrawn(project, judge):
    done = grade(project, "--case", "loose", "--pass", "--reason", "a nickname")
    assert done.cases["loose"]["grade"]["reason"] == "a nickname"
    grade(project, "--case", "plain", "--fail")
    again = statuses(project.run(status=1))
    assert (again["loose"], again["plain"]) == (("passed", "user"), ("failed", "user"))
    assert statuses(grade(project)) == again
    assert statuses(grade(project, "--case", "plain", "--clear"))["plain"] == ("passed", "match")
    project.write("app.py", APP.replace("The City of Light", "Somewhere"))
    assert statuses(project.run(status=1))["loose"] == ("failed", "unjudged")


def test_repeats_that_differ_are_overruled_one_at_a_time(project):
    project.write("app.py", "import uuid\ndef answer(question): return uuid.uuid4().hex")
    project.write_cases(["one"])
    project.run("--repeat", 2, status=1)
    assert "--repeat" in grade(project, "--case", "one", "--pass", status=2).stderr
    done = grade(project, "--case", "one", "--pass", "--repeat", 2)
    assert [case["status"] for case in done.json["cases"]] == ["failed", "passed"]


def test_what_cannot_be_overruled_is_explained(project, judge):
    assert "gave no answer" in grade(project, "--case", "crash", "--pass", status=2).stderr
    assert "has no case" in grade(project, "--case", "nope", "--pass", status=2).stderr
    assert "one of" in grade(project, "--case", "plain", "--pass", "--fail", status=2).stderr
    assert "--case" in grade(project, "--pass", status=2).stderr
