"""From real traffic, through the judge's labels, to cases that can be replayed."""

import csv
import json
import os
import sys

import pytest

from support.judges import judging
from support.providers import Provider

APP = """
    contexteval.init()
    answer = rag
    if __name__ == "__main__":
        for question in ("bad one", "good", "bad two", "BAD  one"):
            rag(question)
        contexteval.init(redact="hash")
        rag("bad but hidden")
"""


def label(data):
    found = "missing" if "bad" in data["question"].lower() else "no_failure"
    return json.dumps({"reason": "So.", "label": found, "evidence": [], "misleading": []})


def test_labelled_failures_become_cases_that_a_person_confirms(project, live):
    live.run(APP)
    project.cli("diagnose", "--run", 1, "--yes", status=0)  # With no judge, nothing is settled.
    with Provider(judging(label)) as judge:
        config = f'[judge]\nprovider = "openai"\nbase_url = "{judge.openai_url}"\n'
        project.write(".contexteval/config.toml", config)
        done = project.cli("diagnose", "--run", 1, "--yes", status=0)
    assert "3 failures in 5 labelled traces" in done.stdout
    assert "build-tests --from-run 1" in done.stdout
    assert not any("sha256" in request.prompt for request in judge.requests)
    project.write(".contexteval/config.toml", "")

    built = project.cli("build-tests", "--from-run", 1, "--json", status=0).json
    assert (built["name"], built["size"], built["unconfirmed"]) == ("run-1", 2, 2)
    project.cli("sets", "export", "run-1", "-o", "review.csv", status=0)
    with open(project.root / "review.csv", encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [(it["question"], it["expected_answer"], it["tags"]) for it in rows] == [
        ("bad one", "[]", "missing"),
        ("bad two", "[]", "missing"),
    ]
    rows[0]["expected_answer"] = "42"
    with open(project.root / "review.csv", "w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([rows[0], *(row.values() for row in rows)])
    project.cli("build-tests", "--import", "review.csv", "--name", "run-1", status=0)

    again = project.cli("build-tests", "--from-run", 1, "--label", "any", "--json", status=0)
    assert (again.json["size"], again.json["unconfirmed"]) == (3, 2)
    assert "redacted" in again.stderr
    ran = project.cli("run", "app:answer", "--yes", "--json", status=1).json
    assert [case["status"] for case in ran["cases"]] == ["failed", "ungraded", "ungraded"]
    assert ran["cases"][0]["extra"]["recorded_answer"] == "Re: bad one"
    assert project.cli("diagnose", "--yes", "--json").json["cases"][0]["diagnosis"]["label"]
    assert "no trace 'x'" in project.cli("build-tests", "--from-run", 1, "--case", "x").stderr


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
def test_a_terminal_is_asked_for_each_answer(project, live):
    live.run("contexteval.init()\nfor question in 'abcdef': rag(question)")
    keyboard, terminal = os.openpty()
    os.write(keyboard, b"Forty-two\n=\n-\nx\nq\n")
    with project.start("build-tests", "--from-run", 1, stdin=terminal) as process:
        stderr = process.communicate(timeout=240)[1]
    os.close(keyboard), os.close(terminal)
    assert process.returncode == 0, stderr
    cases = project.cli("sets", "show", "--json").json["cases"]
    assert [(it["question"], it["expected_answer"], "unanswerable" in it) for it in cases] == [
        ("a", "Forty-two", False),
        ("b", "Re: b", False),
        ("c", [], True),
        ("e", [], False),
        ("f", [], False),
    ]
