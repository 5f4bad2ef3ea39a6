"""A full disk, and input past the stated limits under a memory cap."""

import json
import os
import resource
import shutil
import subprocess

import pytest

from support.processes import wait_until_none_left
from support.project import COMMAND

PRIVATE_MOUNTS = ["unshare", "--map-root-user", "--mount"]
FILL_THEN_GROW = """
mkdir .contexteval && mount -t tmpfs -o size=1500k none .contexteval || exit 99
"$0" run app:answer --cases cases.jsonl --yes; echo "status $?" >&2
mount -o remount,size=50m .contexteval
"$0" show --json > before.json
"$0" run --resume --yes --json > after.json
"""


def test_a_full_disk_stops_the_run_with_the_cause_and_it_resumes(project):
    if not shutil.which("unshare") or subprocess.run([*PRIVATE_MOUNTS, "true"]).returncode:
        pytest.skip("this system gives no private mounts, so there is no small disk to fill")
    project.write("app.py", "def answer(question): return question + ' ' * 20_000")
    project.write_cases(f"case {n}" for n in range(200))
    command = [*PRIVATE_MOUNTS, "sh", "-c", FILL_THEN_GROW, *COMMAND]
    done = subprocess.run(
        command, cwd=project.root, env=project.env, capture_output=True, text=True
    )
    if done.returncode == 99:
        pytest.skip("this system allows no tmpfs")
    assert "Free some space" in done.stderr
    assert "status 2" in done.stderr
    before, after = (
        json.loads((project.root / f"{it}.json").read_text()) for it in ("before", "after")
    )
    assert 0 < len(before["cases"]) < 200
    assert after["cases"][: len(before["cases"])] == before["cases"]
    assert (after["status"], after["summary"]["passed"]) == ("complete", 200)
    wait_until_none_left(project)


def capped(project, *arguments):
    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (500 * 2**20,) * 2)

    with project.start(*arguments, preexec_fn=cap) as process:
        return process.communicate(timeout=120)


def test_a_file_past_the_limit_is_refused_without_being_read(project):
    os.truncate(project.write("huge.csv", "question,expected_answer\n"), 20 * 2**30)
    assert "limit of 256 MiB" in capped(project, "build-tests", "--import", "huge.csv")[1]


def test_an_answer_a_trace_and_output_past_their_limits_cost_only_themselves(project):
    project.write(
        "app.py",
        """
        import os, contexteval
        @contexteval.retriever(top_k=None)
        def search(n): return [f"{n} " + "x" * 5_000_000]
        def answer(question):
            if question == "answer": return "x" * 50_000_000
            if question == "stream": return ("x" * 10_000 for _ in iter(int, 1))
            if question == "trace":
                for n in range(120): search(n)
            if question == "output":
                for _ in range(600): os.write(1, b"x" * 1_000_000)
                raise ValueError
            return question
        """,
    )
    project.write_cases(["answer", "stream", "trace", "output", "last"])
    run = ("run", "app:answer", "--cases", "cases.jsonl", "--workers", 1, "--yes", "--json")
    answer, stream, trace, output, last = json.loads(capped(project, *run)[0])["cases"]
    assert "1,000,000" in answer["grade"]["reason"]
    assert "1,000,000" in stream["grade"]["reason"]
    assert (trace["status"], trace["notes"]) == (
        "passed",
        ["Recording stopped at the 64 MiB limit."],
    )
    assert len(output["error"]["output"]) == 4000
    assert last["status"] == "passed"
