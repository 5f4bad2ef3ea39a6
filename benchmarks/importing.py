"""How long does `build-tests --import` take, and how does that grow?

    python benchmarks/importing.py xquad.en.json [--cases 100000]

The file's questions and answers are repeated, each with 200 characters of its evidence, and
saved in every format. Each import is a whole process, in a new project. The floor is a bare script
that parses the same cases from JSON Lines and inserts them into SQLite.
"""

import argparse
import itertools
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from contexteval.cases.exporting import FORMATS, exported
from contexteval.cases.importing import read_cases
from contexteval.records.cases import Case

FLOOR = """
import json, sqlite3
rows = [json.loads(line) for line in open("cases.jsonl", encoding="utf-8")]
with sqlite3.connect("floor.db") as db:
    db.execute("CREATE TABLE cases (name, data)")
    db.executemany("INSERT INTO cases VALUES (?, ?)", ((it["id"], json.dumps(it)) for it in rows))
"""
# A child's peak memory starts at its parent's, so a small process stands between.
MEASURE = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(used.ru_utime + used.ru_stime, used.ru_maxrss / (2**20 if sys.platform == "darwin" else 1024))
"""


def measure(cases, form, *arguments):
    """CPU seconds and peak MiB."""
    with tempfile.TemporaryDirectory() as folder:
        os.mkdir(Path(folder, ".contexteval"))
        Path(folder, f"cases.{form}").write_bytes(exported(cases, form))
        command = [sys.executable, "-c", MEASURE, sys.executable, *arguments]
        return [float(figure) for figure in subprocess.check_output(command, cwd=folder).split()]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("file", type=Path, help="any test set")
    parser.add_argument("--cases", type=int, default=100_000)
    parser.add_argument("--formats", nargs="+", default=list(FORMATS))
    arguments = parser.parse_args()
    repeated = zip(range(arguments.cases), itertools.cycle(read_cases(arguments.file).cases))
    cases = [
        Case(f"c{n}", f"{it.question} ({n})", it.expected, tuple(e[:200] for e in it.evidence))
        for n, it in repeated
    ]
    floor, _ = measure(cases, "jsonl", "-c", FLOOR)
    print(f"{len(cases):,} cases. The floor takes {floor:.2f} s of CPU.")
    print("format  CPU s  x floor  peak MiB  x the time for a tenth")
    for form in arguments.formats:
        command = ("-m", "contexteval", "build-tests", "--import", f"cases.{form}")
        tenth, _ = measure(cases[: len(cases) // 10], form, *command)
        seconds, memory = measure(cases, form, *command)
        print(
            f"{form:<6}{seconds:>7.2f}{seconds / floor:>9.1f}{memory:>10.0f}{seconds / tenth:>8.1f}"
        )


if __name__ == "__main__":
    main()
