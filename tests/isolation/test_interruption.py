"""However the orchestrator ends, finished cases are stored and no process is left."""

import json
import signal

import pytest

from support.processes import left_behind, wait_until_none_left
from support.project import wait_until

APP = """
import os, re, subprocess, time
def answer(question):
    if question.startswith("slow") and not os.path.exists("healed"):
        subprocess.Popen(["sleep", "1000"], start_new_session=True)
        open(question, "w").close()
        re.match(r"(a+)+$", "a" * 60 + "b")
    with open("answered", "a") as log: log.write(question + "\\n")
    return question
"""
QUICK = [f"quick {n}" for n in range(6)]
RUN = ("run", "app:answer", "--cases", "cases.jsonl", "--workers", 2, "--yes", "--json")


@pytest.fixture
def stuck(project):
    project.write("app.py", APP)
    project.write_cases([*QUICK, "slow1", "slow2", "last"])
    with project.start(*RUN, "--fail-under", 0.5) as process:
        wait_until(lambda: len(list(project.root.glob("slow*"))) == 2)
        yield process
        process.kill()


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_an_interrupted_run_loses_nothing_and_resumes(project, stuck, how):
    stuck.send_signal(how)
    stdout, stderr = stuck.communicate(timeout=30)
    wait_until_none_left(project)
    if how != signal.SIGKILL:
        assert stuck.returncode == 130
        assert json.loads(stdout)["status"] == "interrupted"
        assert "--resume" in stderr
    shown = project.cli("show", "--json", status=0)
    assert (shown.json["status"], list(shown.cases)) == ("interrupted", QUICK)

    project.write("healed", "")
    resumed = project.cli("run", "--resume", "--yes", "--json", status=0).json
    assert (resumed["run"], resumed["status"], resumed["summary"]["passed"]) == (1, "complete", 9)
    assert resumed["settings"]["fail_under"] == 0.5
    answered = (project.root / "answered").read_text().splitlines()
    assert len(answered) == len(set(answered)) == 9


def test_a_live_run_is_not_resumed_and_other_commands_work_beside_it(project, stuck):
    assert "still going" in project.cli("run", "--resume", "--yes", status=2).stderr
    project.write_cases(["other"], "more.jsonl")
    project.cli("run", "--cases", "more.jsonl", "--yes", status=0)
    runs = project.cli("runs", "--json").json["runs"]
    assert [(run["run"], run["status"]) for run in runs] == [(2, "complete"), (1, "running")]


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_import_leaves_nothing(project, how):
    project.write("app.py", "import time; open('began', 'w').close(); time.sleep(1000)")
    project.write_cases(["only"])
    with project.start(*RUN) as process:
        wait_until((project.root / "began").exists)
        process.send_signal(how)
        process.communicate(timeout=30)
    wait_until_none_left(project)
    assert project.cli("runs", "--json").json == {"runs": []}


def test_a_run_that_is_refused_leaves_nothing_and_never_loads_the_app(project, tmp_path):
    project.write("app.py", "import openai\nopen('loaded', 'w')\ndef answer(question): return ''")
    project.write_cases(["a"])
    (scratch := tmp_path / "scratch").mkdir()
    project.env["TMPDIR"] = str(scratch)
    project.cli("run", "app:answer", "--cases", "cases.jsonl", status=2)
    assert left_behind(project) == []
    assert (list(scratch.iterdir()), (project.root / "loaded").exists()) == ([], False)
