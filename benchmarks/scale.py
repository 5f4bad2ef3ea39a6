"""Time every command at several sizes, with the orchestrator's own peak memory.

    python benchmarks/scale.py [--sizes 100 10000 100000] [--wide 200]

The last column is for an app with 100 chunks and a 200 KB prompt in each case.
"""

import argparse
import contextlib
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
from runner.workloads import loopback_model

COMMAND = str(Path(sys.executable).with_name("contexteval"))
PLAIN = """
def answer(question):
    return "wrong" if question.endswith("77") else question
"""
WIDE = """
import random
import contexteval, openai
client = openai.OpenAI()
WORDS = [f"word{n}" for n in range(5000)]
DOCS = [f"Passage {n}. " + " ".join(random.Random(n).choices(WORDS, k=225)) for n in range(1000)]
@contexteval.retriever
def search(query, k=100):
    ranking = random.Random(query).sample(range(1000), 1000)
    return [{"id": str(n), "text": DOCS[n]} for n in ranking[:k]]
def answer(question):
    said = "wrong" if question.endswith("7") else question
    context = "\\n\\n".join(chunk["text"] for chunk in search(question))
    messages = [{"role": "system", "content": context}, {"role": "user", "content": said}]
    reply = client.chat.completions.create(model="gpt-6-luna", messages=messages)
    return reply.choices[0].message.content
"""
EVALUATE = "import contexteval; contexteval.evaluate({})"
STEPS = {
    "build-tests --import": ["build-tests", "--import", "cases.jsonl"],
    "run": ["run", "app:answer", "--yes"],
    "run --cases": ["run", "app:answer", "--cases", "again.jsonl", "--yes"],
    "run SUITE": ["run", "suite.yaml", "--yes"],
    "evaluate(app, file)": [sys.executable, "-c", EVALUATE.format("'app:answer', 'python.jsonl'")],
    "evaluate(suite)": [sys.executable, "-c", EVALUATE.format("'python.yaml'")],
    "runs": ["runs"],
    "show": ["show", "1"],
    "show --case": ["show", "1", "--case", "case 50"],
    "show --json": ["show", "1", "--json"],
    "diagnose": ["diagnose", "--run", "1", "--yes"],
    "grade": ["grade", "1", "--yes"],
    "diff": ["diff", "1", "2"],
    "export .csv": ["export", "1", "--output", "out.csv"],
    "report .html": ["report", "1", "--output", "out.html"],
    "sets export": ["sets", "export", "cases", "--output", "set.jsonl"],
    "rm": ["rm", "2", "--yes"],
}


def write_project(folder, app, count):
    (folder / "app.py").write_text(app)
    names = [f"case {n}" for n in range(count)]
    evidence = {"evidence": "Passage 3."} if app is WIDE else {}
    rows = ({"id": it, "question": it, "expected_answer": it, **evidence} for it in names)
    text = "".join(json.dumps(row) + "\n" for row in rows)
    entry = "  - id: {0}\n    input: {0}\n    expected: {0}\n    checks: [non_empty]\n"
    suite = "entry: app:answer\ncases:\n" + "".join(map(entry.format, names))
    for name in ("cases.jsonl", "again.jsonl", "python.jsonl", "suite.yaml", "python.yaml"):
        (folder / name).write_text(suite if name.endswith("yaml") else text)


def measure(arguments, folder, environment):
    """Seconds, and the peak resident MiB of the command without its workers."""
    command = arguments if arguments[0] == sys.executable else [COMMAND, *arguments]
    began, peak = time.perf_counter(), 0
    with tempfile.TemporaryFile() as errors:
        process = psutil.Popen(
            command, cwd=folder, env=environment, stdout=subprocess.DEVNULL, stderr=errors
        )
        while process.poll() is None:
            with contextlib.suppress(psutil.Error):
                peak = max(peak, process.memory_info().rss)
            time.sleep(0.01)
        errors.seek(0)
        said = errors.read().decode()
    assert process.returncode in (0, 1), f"{command}: {said}"
    assert "Traceback" not in said, said
    return time.perf_counter() - began, peak / 2**20


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="*", default=[100, 10_000, 100_000])
    parser.add_argument("--wide", type=int, default=200, help="Cases with a large context.")
    options = parser.parse_args()
    columns = {f"{size:,}": (PLAIN, size) for size in options.sizes}
    columns |= {f"{options.wide} wide": (WIDE, options.wide)} if options.wide else {}
    table = {name: [] for name in (*STEPS, "store after one run")}
    with loopback_model(delay_s=0) as model:
        environment = os.environ | model
        environment.pop("PYTHONDONTWRITEBYTECODE", None)
        for app, count in columns.values():
            with tempfile.TemporaryDirectory() as temporary:
                write_project(folder := Path(temporary), app, count)
                for name, arguments in STEPS.items():
                    table[name].append(
                        "{:.2f} s, {:.0f} MiB".format(*measure(arguments, folder, environment))
                    )
                    if name == "run":
                        size = sum(it.stat().st_size for it in folder.glob(".contexteval/*.db*"))
                        table["store after one run"].append(f"{size / 2**20:.1f} MiB")
    print(f"| Cases | {' | '.join(columns)} |\n|---|{'---|' * len(columns)}")
    for name, cells in table.items():
        print(f"| {name} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
