"""How often does a sweep recommend a useless change, and how often does it find a real one?

    python benchmarks/sweep.py [--tries 100] [--first-seed 0] [SUITE ...]

Each try has 80 new cases and its own split, and goes through the real `run` and `sweep` commands
with a scripted reader. Only the seed differs between tries.

    null   A hash of the prompt makes 60% of answers right. So every setting fixes some cases and
           breaks others, repeatably, as with a real model at temperature 0, and none is better.
    fix    One setting fixes 20 cases: top_k, fewer chunks or the order, in turn. 12 more fail
           whatever is done, or need another setting, so that there are other leads to follow.
    noisy  As `fix`, but one answer in ten is flipped, from right to wrong or wrong to right.
"""

import argparse
import json
import random
import resource
import statistics
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support.depot import read, write_depot
from support.project import ProjectFolder
from support.providers import Provider

CASES, FIXABLE = 80, 20
FIXES = ("deep", "misled", "skimmed")
OTHERS = (*("hard", "deep_and_hard") * 3, "absent", "absent")


def reader_for(suite, project, chance):
    rows = map(json.loads, (project.root / "cases.jsonl").read_text().splitlines())
    expected = {row["question"]: row["expected_answer"] for row in rows}

    salt = chance.random()

    def reply(request):
        right, answer = expected[request.prompt.rpartition("Question: ")[2]], read(request)
        if suite == "null":
            return (
                right
                if random.Random(f"{salt}{request.prompt}").random() < 0.6
                else "I cannot tell."
            )
        if suite == "noisy" and chance.random() < 0.1:
            return "I cannot tell." if answer == right else right
        return answer

    return reply


def attempt(suite, seed):
    """Whether it recommended, and the planted fix; its calls, settings and diagnosis calls."""
    planted = FIXES[seed % len(FIXES)]
    kinds = [planted] * FIXABLE + [*OTHERS] + [it for it in FIXES if it != planted] * 2
    kinds += ["easy"] * (CASES - len(kinds))
    chance = random.Random(seed)
    chance.shuffle(kinds)
    with tempfile.TemporaryDirectory() as folder, Provider() as model:
        project = ProjectFolder(Path(folder))
        project.env |= model.env
        write_depot(project, kinds, seed)
        model.reply = reader_for(suite, project, chance)
        project.run("--workers", 1)
        flags = ("--seed", seed, "--workers", 1, "--yes", "--json")
        table = project.cli("sweep", *flags, status=0).json
        sent = len(model.requests) - CASES
    recommended = table["recommendation"] is not None
    held = [it for it in table["conclusion"]["holdout_cases"] if it.startswith(f"{planted}-")]
    fixed = table["rows"][-1]["comparison"]["fixed"] if recommended else ()
    found = recommended and len(set(held) & set(fixed)) > len(held) / 2
    calls, settings = table["spent"]["app"]["calls"], len(table["conclusion"]["trials"])
    return recommended, found, calls, settings, sent - calls


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("suites", nargs="*", default=["null", "fix", "noisy"], metavar="SUITE")
    parser.add_argument("--tries", type=int, default=100)
    parser.add_argument("--first-seed", type=int, default=0)
    options = parser.parse_args()
    for suite in options.suites:
        tries = []
        for seed in range(options.first_seed, options.first_seed + options.tries):
            tries.append(attempt(suite, seed))
            print(suite, seed, *tries[-1], file=sys.stderr)
        recommended, found, calls, settings, diagnosing = zip(*tries, strict=True)
        grid = CASES * sum(count + 1 for count in settings)
        print(
            f"{suite}: {len(tries)} tries; recommended in {sum(recommended)}"
            + (f", the planted fix in {sum(found)}" if suite != "null" else "")
            + f"; {statistics.fmean(settings):.1f} settings and {statistics.fmean(calls):.0f} calls"
            f" a try, {sum(calls) / grid:.0%} of running them and the baseline on every case;"
            f" {statistics.fmean(diagnosing):.0f} more calls to diagnose"
        )
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    print(f"CPU time of the commands: {usage.ru_utime + usage.ru_stime:.0f} s")


if __name__ == "__main__":
    main()
