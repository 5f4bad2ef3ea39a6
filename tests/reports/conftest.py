import json

import pytest

APP = """
import json
def answer(question):
    said = json.load(open("answers.json", encoding="utf-8")).get(question, question)
    if said == "crash":
        raise ValueError("broke on " + question)
    return said
"""


@pytest.fixture
def answering(project):
    """Runs an app that repeats each question, except for the answers given."""
    project.write("app.py", APP)

    def run(answers, *flags, status=None):
        project.write("answers.json", json.dumps(answers))
        arguments = ("run", "app:answer", "--cases", "cases.jsonl", "--yes")
        return project.cli(*arguments, *flags, status=status)

    return run
