"""How often is a label right, and what does it cost? Causes are known by construction.

    python benchmarks/diagnosis.py [--failures 600] [--seed 0] [--samples N]

Each suite is run and diagnosed by the real command, in real workers, through the openai SDK, with
a scripted reader that sees only the prompt. A label is right if its cause is right too, and
`inconclusive` is wrong. Noise begins after the run, so that every planted failure is in it.
"""

import argparse
import collections
import itertools
import resource
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support.planted import Reader, plant, write_project
from support.project import ProjectFolder
from support.providers import Provider

IN_PROMPT = ("ignored", "irrelevant_on_top", "irrelevant", "not_context")
BASIC = ("not_retrieved", "dropped", *IN_PROMPT)
HARDER = ("lookalike", "hop_missing", "hop_misled", "truncated", "resorted")
SUITES = {
    # Kinds, the rate of flips, and the targets: the share of wrong labels and calls per failure.
    "repeatable": (BASIC, 0.0, 0.0, 2.4),
    "harder": ((*BASIC, *HARDER, "chinese_missing", "chinese_ignored"), 0.0, 0.0, None),
    "noisy": ((*IN_PROMPT, "coin"), 0.1, 0.07, 9.0),
}


def cpu_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure(kinds, flips, options):
    """Returns the planted and the given label of each failure, the calls and the CPU seconds."""
    cycle = itertools.islice(itertools.cycle(kinds), options.failures)
    plants = {f"case{at}": plant(kind, (options.seed, at)) for at, kind in enumerate(cycle)}
    reader = Reader()
    with tempfile.TemporaryDirectory() as folder, Provider(reader) as model:
        project = ProjectFolder(Path(folder))
        project.env |= model.env
        write_project(project.root, plants)
        assert project.run().json["summary"]["failed"] == len(plants)
        reader.flips, reader.coin = flips, 0.5
        reader.chance.seed(options.seed)
        model.requests.clear()
        flags, began = ("--samples", options.samples) if options.samples else (), cpu_seconds()
        cases = project.cli("diagnose", "--no-culprits", "--yes", "--json", *flags, status=0).cases
    pairs = [(plants[name], case["diagnosis"]) for name, case in cases.items()]
    return pairs, len(model.requests), cpu_seconds() - began


def print_confusion(pairs):
    given = collections.Counter((it.kind, found["cause"] or found["label"]) for it, found in pairs)
    columns = list(dict.fromkeys(name for _, name in given))
    print("| Planted |", " | ".join(columns), "|\n" + "|---" * (len(columns) + 1) + "|")
    for kind in dict.fromkeys(kind for kind, _ in given):
        print(f"| {kind} |", " | ".join(str(given[kind, name] or "") for name in columns), "|")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--suite", choices=SUITES, action="append")
    parser.add_argument("--failures", type=int, default=600)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--samples", type=int, help="a fixed majority, for comparison")
    options = parser.parse_args()
    missed = False
    for name in options.suite or SUITES:
        kinds, flips, most_wrong, most_calls = SUITES[name]
        pairs, calls, seconds = measure(kinds, flips, options)
        wrong = sum((it.label, it.cause) != (found["label"], found["cause"]) for it, found in pairs)
        claimed = sum(found["confidence"] or 0 for _, found in pairs)
        count = len(pairs)
        print(
            f"\n{name}: {count} failures, {wrong / count:.1%} wrong, {calls / count:.2f} calls, "
            f"mean confidence {claimed / count:.1%}, {seconds / calls * 1000:.1f} CPU ms a call\n"
        )
        print_confusion(pairs)
        missed |= wrong / count > most_wrong or bool(most_calls and calls / count > most_calls)
    raise SystemExit(missed)


if __name__ == "__main__":
    main()
