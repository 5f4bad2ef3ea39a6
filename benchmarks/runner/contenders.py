"""How each tool is run on a workload. Each function returns a command and a check of its output."""

import json
import re
import subprocess
import sys
from pathlib import Path

LOAD = """
import json, app
rows = [json.loads(line) for line in open("cases.jsonl")]
"""
BARE = """
from concurrent.futures import ThreadPoolExecutor
with ThreadPoolExecutor(AT_ONCE) as pool:
    answers = pool.map(app.answer, [row["question"] for row in rows])
    print(sum(answer == row["expected_answer"] for answer, row in zip(answers, rows)))
"""
PYDANTIC_EVALS = """
import anyio, asyncio
from pydantic_evals import Case, Dataset
from pydantic_evals.evaluators import EqualsExpected
cases = [Case(inputs=row["question"], expected_output=row["expected_answer"]) for row in rows]
async def main():
    anyio.to_thread.current_default_thread_limiter().total_tokens = AT_ONCE
    dataset = Dataset(name="work", cases=cases, evaluators=[EqualsExpected()])
    task = getattr(app, "answer_async", app.answer)
    return await dataset.evaluate(task, max_concurrency=AT_ONCE, progress=False)
report = asyncio.run(main())
print(sum(all(it.value for it in case.assertions.values()) for case in report.cases))
"""
PRISM_EVALS = """
import sys; sys.path.insert(0, ".")
import app
from prism_evals import Contains, Experiment, ModelConfig, TaskOutput, item, text
exp = Experiment(
    name="work", dataset="cases.csv", output_dir="runs", concurrency=AT_ONCE,
    display="quiet", resume=False,
)
exp.model(ModelConfig(key="none", model="none"))
async def workflow(item, model, ctx):
    if hasattr(app, "answer_async"):
        return TaskOutput(text=await app.answer_async(item["question"]))
    return TaskOutput(text=app.answer(item["question"]))
exp.workflow = workflow
exp.eval("right", Contains(container=text(), expected=item("expected_answer")))
"""
PROMPTFOO_PROVIDER = """
import app
def call_api(prompt, options, context):
    return {"output": app.answer(prompt)}
"""


def ours(folder, *flags, entry="app:answer"):
    command = [Path(sys.executable).with_name("contexteval"), "run", entry, *flags]
    return [*command, "--cases", "cases.jsonl", "--yes"], _number_in(r"complete: ([\d,]+) of")


def ours_prepared(folder):
    """With the two earlier steps that the namesake needs, and is not timed on."""
    command = Path(sys.executable).with_name("contexteval")
    _prepare(folder, command, "--app", "app:answer")
    return [command, "run", "--yes"], ours(folder)[1]


def bare(folder, at_once):
    """With one thread, this is the serial loop."""
    return _script(folder, sys.executable, LOAD + BARE, at_once), int


def pydantic_evals(folder, python, at_once):
    return _script(folder, python, LOAD + PYDANTIC_EVALS, at_once), int


def prism_evals(folder, python, at_once):
    script = _script(folder, python, PRISM_EVALS, at_once)[1]

    def passed(_):
        (results,) = folder.glob("runs/*/results.jsonl")
        rows = map(json.loads, results.read_text().splitlines())
        return sum(row["evals"][0]["score"] is True for row in rows)

    return [Path(python).with_name("prism"), "run", script], passed


def namesake(folder, command):
    """Another author's in-process tool, which has the same name as ours."""
    _prepare(folder, command)
    return [command, "run", "app:answer", "--yes"], _number_in(r"(\d+) passed")


def promptfoo(folder, command, at_once, workers):
    (folder / "provider.py").write_text(PROMPTFOO_PROVIDER)
    config = {"pythonExecutable": sys.executable, "workers": workers}
    suite = {
        "prompts": ["{{question}}"],
        "providers": [{"id": "file://provider.py", "config": config}],
        "defaultTest": {"assert": [{"type": "equals", "value": "{{expected_answer}}"}]},
        "tests": "file://cases.csv",
    }
    (folder / "suite.json").write_text(json.dumps(suite))
    flags = ["-j", str(at_once), "--no-cache", "--no-table", "--no-progress-bar"]
    return [command, "eval", "-c", "suite.json", *flags], _number_in(r"([\d,]+) passed")


def _prepare(folder, command, *flags):
    for step in (
        ["init", "--provider", "fake", *flags],
        ["build-tests", "--import", "cases.jsonl"],
    ):
        subprocess.run([command, *step], cwd=folder, check=True, capture_output=True)


def _script(folder, python, source, at_once):
    (folder / "contender.py").write_text(source.replace("AT_ONCE", str(at_once)))
    return [python, "contender.py"]


def _number_in(pattern):
    return lambda output: int(re.search(pattern, output)[1].replace(",", ""))
