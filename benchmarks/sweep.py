"""How often does a sweep recommend a useless change, and how often does it find a real one?

    python benchmarks/sweep.py [--tries 100] [--first-seed 0] [--in-memory] [SUITE ...]

Each try has 80 new cases and its own split, and goes through the real `run` and `sweep` commands
with a scripted reader. That takes seconds. With --in-memory it takes milliseconds: see
sweep_model.py.

    null   A hash of the prompt makes 60% of answers right. So every setting fixes some cases and
           breaks others, repeatably, as with a real model at temperature 0, and none is better.
    coin   Each call is right with probability 0.6, whatever the prompt.
    fix    One setting fixes 20 cases and breaks none: top_k, fewer chunks or the order, in turn.
           12 more fail whatever is done, or need another setting, so there are other leads.
    noisy  As `fix`, but one answer in ten is flipped, from right to wrong or wrong to right.
"""

import argparse
import asyncio
import random
import statistics
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from sweep_model import Model

from contexteval.experiments.comparing import Pairs, statuses_of
from support.depot import depot, reply_to, write_depot
from support.project import ProjectFolder
from support.providers import Provider

CASES, FIXABLE = 80, 20
SUITES = ("null", "coin", "fix", "noisy")
FIXES = ("deep", "misled", "skimmed")
OTHERS = (*("hard", "deep_and_hard") * 3, "absent", "absent")
WRONG = "I cannot tell."


def reader_for(suite, cases, chance):
    expected = {case["question"]: case["expected_answer"] for case in cases}
    salt = chance.random()

    def reply(prompt):
        right, answer = expected[prompt.rpartition("Question: ")[2]], reply_to(prompt)
        if suite in ("null", "coin"):
            source = chance if suite == "coin" else random.Random(f"{salt}{prompt}")
            return right if source.random() < 0.6 else WRONG
        if suite == "noisy" and chance.random() < 0.1:
            return WRONG if answer == right else right
        return answer

    return reply


def by_commands(kinds, seed, reply):
    """The held-out cases, those that the recommendation fixed, the calls, and the trials' fates."""
    with tempfile.TemporaryDirectory() as folder, Provider(lambda it: reply(it.prompt)) as model:
        project = ProjectFolder(Path(folder))
        project.env |= model.env
        write_depot(project, kinds, seed)
        project.run("--workers", 1)
        flags = ("--seed", seed, "--workers", 1, "--no-cross-encoder", "--yes", "--json")
        table = project.cli("sweep", *flags, status=0).json
    end = table["conclusion"]
    fixed = table["rows"][-1]["comparison"]["fixed"] if table["recommendation"] else ()
    fates = [trial["fate"] for trial in end["trials"]]
    return end["holdout_cases"], fixed, table["spent"]["app"]["calls"], fates


def in_memory(kinds, seed, reply):
    model = Model(*depot(kinds, seed), reply)
    end, found, held = asyncio.run(model.sweep(seed))
    pairs = Pairs.of(statuses_of(found.baseline), statuses_of(found.tuned))
    fixed = pairs.fixed if end.recommendation else ()
    return held, fixed, len(model.paid), [trial.fate for trial in end.trials]


def attempt(suite, seed, sweep):
    """Whether it recommended anything, whether that is the planted fix, its calls and settings."""
    planted = FIXES[seed % len(FIXES)]
    kinds = [planted] * FIXABLE + [*OTHERS] + [it for it in FIXES if it != planted] * 2
    kinds += ["easy"] * (CASES - len(kinds))
    chance = random.Random(seed)
    chance.shuffle(kinds)
    held, fixed, calls, fates = sweep(kinds, seed, reader_for(suite, depot(kinds, seed)[1], chance))
    fixable = {name for name in held if name.startswith(f"{planted}-")}
    found = len(fixable.intersection(fixed)) > len(fixable) / 2
    return bool(fixed), found, calls, len(fates) - fates.count("not_tried")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("suites", nargs="*", default=SUITES, metavar="SUITE")
    parser.add_argument("--tries", type=int, default=100)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--in-memory", action="store_true")
    options = parser.parse_args()
    for suite in options.suites:
        if suite not in SUITES:
            parser.error(f"the suites are {', '.join(SUITES)}")
        tries = []
        for seed in range(options.first_seed, options.first_seed + options.tries):
            tries.append(attempt(suite, seed, in_memory if options.in_memory else by_commands))
            print(suite, seed, *tries[-1], file=sys.stderr)
        recommended, found, calls, settings = zip(*tries, strict=True)
        grid = CASES * sum(count + 1 for count in settings)
        print(
            f"{suite}: {len(tries)} tries; recommended in {sum(recommended)}"
            + (f", the planted fix in {sum(found)}" if suite in ("fix", "noisy") else "")
            + f"; {statistics.fmean(settings):.1f} settings and {statistics.fmean(calls):.0f} calls"
            f" a try, {sum(calls) / grid:.0%} of running them and the baseline on every case"
        )


if __name__ == "__main__":
    main()
