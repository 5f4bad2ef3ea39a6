"""What does an experiment cost beyond its model calls, and how does that grow?

    python benchmarks/experiment.py [--cases 100 1000]

The model replies at once, so this is all overhead. Times are CPU seconds of the whole command.
"""

import argparse
import resource
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support.depot import read, write_depot
from support.project import ProjectFolder
from support.providers import Provider


def cpu_seconds(project, *arguments):
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    project.cli(*arguments)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--cases", type=int, nargs="+", default=[100, 1000])
    for count in parser.parse_args().cases:
        with tempfile.TemporaryDirectory() as folder, Provider(read) as model:
            project = ProjectFolder(Path(folder))
            project.env |= model.env
            write_depot(project, ["easy", "deep"] * (count // 2))
            flags = ("--cases", "cases.jsonl", "--workers", 1, "--yes")
            run = cpu_seconds(project, "run", "app:answer", *flags)
            rows = cpu_seconds(project, "experiment", "top_k=8", "order=as_is,ends", *flags)
            shown = cpu_seconds(project, "experiment", "--show", 1)
        print(
            f"{count:,} cases: a run {run:.1f} s; three rows {rows:.1f} s, "
            f"{rows / 3 / run:.2f} times three runs; showing the table {shown:.2f} s"
        )


if __name__ == "__main__":
    main()
