"""The Python API, the pytest plugin and the MCP server."""

import asyncio
import subprocess
import sys

import pytest
from mcp import Client, StdioServerParameters

from support.project import COMMAND
from support.providers import Provider

APP = """
import contexteval, openai
client = openai.OpenAI()
DOCS = ["Parcels ship on Monday.", "Returns are taken for 30 days."]
@contexteval.retriever
def search(query, k=1): return DOCS[:k]
def answer(question):
    messages = [{"role": "user", "content": "\\n".join([*search(question), question])}]
    return client.chat.completions.create(model="m", messages=messages).choices[0].message.content
"""
SUITE = """
entry: app:answer
cases:
  - {id: shipping, input: "When do parcels ship?", expected_answer: Monday}
  - id: returns
    input: Returns?
    expected_answer: 30 days
    evidence: Returns are taken for 30 days.
"""


@pytest.fixture
def provider(project):
    project.write("app.py", APP)
    project.write("suite.yaml", SUITE)
    with Provider(lambda it: "30 days" if "30 days" in it.prompt else "Monday") as provider:
        project.env |= provider.env
        yield provider


def python(project, *arguments):
    command = [sys.executable, *arguments]
    done = subprocess.run(
        command, cwd=project.root, env=project.env, capture_output=True, text=True
    )
    return done.stdout + done.stderr


def test_a_script_with_no_main_guard_evaluates_its_own_function(project):
    project.write(
        "my-script.py",
        """
        import os, contexteval
        def answer(question): return os.abort() if question == "b" else question
        run = contexteval.evaluate(answer, [{"question": it, "expected_answer": it} for it in "ab"])
        print(run.status, run.summary.passed, [it.error and it.error.where for it in run.cases])
        """,
    )
    assert python(project, "my-script.py") == "complete 1 [None, 'my-script.py:2']\n"


def test_evaluate_and_diagnose_work_under_a_running_loop(project, provider):
    project.write(".env", "FROM_DOTENV=1")
    script = """if True:
        import asyncio, os, contexteval
        async def main():
            run = contexteval.diagnose(contexteval.evaluate("suite.yaml"))
            print(run.passed, run.cases[1].diagnosis.label, "FROM_DOTENV" in os.environ)
        asyncio.run(main())
    """
    assert python(project, "-c", script) == "False missing False\n"


@pytest.mark.parametrize(
    ("function", "words"),
    [
        ("lambda q: q", "no top-level name"),
        ("(lambda: lambda q: q)()", "inside another function"),
        ("typed", "notebook or at a prompt"),
    ],
)
def test_a_function_that_workers_cannot_import_is_refused_with_the_reason(project, function, words):
    script = f"import contexteval\ndef typed(q): return q\ncontexteval.evaluate({function}, [])"
    assert words in python(project, "-c", script)


def test_pytest_shows_the_label_and_runs_only_what_is_selected(project, provider):
    output = python(project, "-m", "pytest", "suite.yaml")
    assert "failed (missing)" in output
    assert "1 failed, 1 passed" in output
    provider.requests.clear()
    assert "1 passed, 1 deselected" in python(project, "-m", "pytest", "suite.yaml", "-k", "ship")
    assert len(provider.requests) == 1


def test_other_pytest_runs_load_and_run_nothing(project, provider):
    project.write(
        "test_other.py",
        """
        import sys
        def test_loaded():
            ours = sorted(name for name in sys.modules if name.startswith("contexteval"))
            assert ours == ["contexteval", "contexteval.pytest_plugin"]
        """,
    )
    assert " 1 passed in" in python(project, "-m", "pytest")
    assert provider.requests == []


def test_an_mcp_client_runs_and_diagnoses_within_the_cap(project, provider):
    arguments = ["mcp", "--project", str(project.root), "--max-calls", "12"]
    server = StdioServerParameters(command=COMMAND[0], args=arguments, env=project.env)

    async def converse():
        async with Client(server) as client:

            async def call(name, **arguments):
                return (await client.call_tool(name, arguments)).content[0].text

            assert "1 of 2 passed" in await call("run", app="suite.yaml")
            assert "1 missing not_retrieved" in await call("diagnose")
            assert "Parcels ship on Monday" in await call("show", case="returns")
            assert "Run 1 (app:answer on suite)" in await call("list")
            assert "no run 9" in await call("show", run=9)
            assert "no complete run" in await call("diff")
            project.write("app.py", APP.replace("k=1", "k=2"))
            await call("run", app="suite.yaml")
            changes = await call("diff")
            assert "Run 1 to 2: 1 regression, 1 improvement" in changes
            assert "- improved returns" in changes
            replies = [await call("run", app="suite.yaml") for _ in range(6)]
            assert "Only the user can raise the cap" in replies[-1]

    asyncio.run(converse())
    assert len(provider.requests) == 12
