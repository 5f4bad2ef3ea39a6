"""The search's decisions, against a lab in which each setting's effect is given."""

import asyncio
import random

import pytest

from contexteval.experiments.advice import conclude
from contexteval.experiments.candidates import Candidate, Findings, split
from contexteval.experiments.screening import Glimpse
from contexteval.experiments.search import Search
from contexteval.records.experiments import Reading, Sample, SweepOptions

NAMES = [f"case{number}" for number in range(80)]
SETTINGS = [{"top_k": 8}, {"top_k": 12}, {"order": "ends"}, {"compress": 2}, {"rerank": "lexical"}]


class Lab:
    def __init__(self, passes, evidence=lambda knobs, number: None):
        self.passes, self.evidence, self.made = passes, evidence, {}

    async def run(self, phase, work, times=1):
        return [
            [self._sample(phase, knobs, name, repeat) for name in names for repeat in range(times)]
            for knobs, names in work
        ]

    async def screen(self, settings, cases):
        def glimpse(knobs, name):
            evidence = self.evidence(knobs, NAMES.index(name))
            return Glimpse(repr(knobs), 1, evidence, knobs.get("top_k", 4), True)

        return [{name: glimpse(knobs, name) for name in cases} for knobs in settings]

    def _sample(self, phase, knobs, name, repeat):
        if (key := (phase, repr(knobs), name, repeat)) not in self.made:
            status = "passed" if self.passes(knobs, NAMES.index(name)) else "failed"
            self.made[key] = Sample(name, repeat, status, Reading(100, calls=1))
        return self.made[key]


def sweep(lab, seed=0, **options):
    halves = split(dict(zip(NAMES, NAMES, strict=True)), 0.5, seed)
    failed = [name for name in halves[0] if not lab.passes({}, NAMES.index(name))]
    findings = Findings(dict.fromkeys(failed, "ignored"), top_k=4)
    search = Search(lab, SweepOptions(**options), *halves, findings)
    found = asyncio.run(search.find([Candidate(knobs, "") for knobs in SETTINGS]))
    return conclude(found, findings, 0.5)


def test_noise_alone_is_rarely_recommended():
    chance = random.Random(0)
    tries = [sweep(Lab(lambda *_: chance.random() < 0.6), seed) for seed in range(200)]
    assert sum("led the search" in it.reason for it in tries) > 100
    assert sum(it.recommendation is not None for it in tries) <= 10


def test_a_second_look_finds_a_fix_through_noise():
    chance = random.Random(0)

    def passes(knobs, number):
        return (number >= 20 or "order" in knobs) != (chance.random() < 0.1)

    found = [sweep(Lab(passes), seed).recommendation or {} for seed in range(100)]
    assert sum("order" in knobs for knobs in found) >= 80


def test_winners_are_combined_unless_there_is_one_round():
    def passes(knobs, number):
        return "order" in knobs if number < 20 else "compress" in knobs or number >= 36

    assert sweep(Lab(passes)).recommendation == {"compress": 2, "order": "ends"}
    assert len(sweep(Lab(passes), rounds=1).recommendation) == 1


@pytest.mark.parametrize(("more", "winner"), [(1, 8), (20, 12)])
def test_the_cheaper_setting_wins_only_a_near_tie(more, winner):
    def passes(knobs, number):
        return number < {8: 30, 12: 30 + more}.get(knobs.get("top_k"), 0)

    assert sweep(Lab(passes)).recommendation == {"top_k": winner}


def test_a_setting_that_never_brings_the_evidence_costs_nothing():
    def evidence(knobs, number):
        return number >= 20 or "top_k" in knobs

    lab = Lab(evidence, evidence)
    fates = [it.fate for it in sweep(lab).trials]
    assert fates == ["winner", "dropped", *["screened_out"] * 3]
    assert not any("order" in knobs for _, knobs, *_ in lab.made)


def test_max_settings_is_kept():
    trials = sweep(Lab(lambda knobs, _: bool(knobs)), max_settings=2).trials
    assert sum(it.fate != "not_tried" for it in trials) == 2


def test_cases_that_ask_the_same_thing_stay_on_one_side():
    questions = {f"{number}{copy}": f"Q {number}" for number in range(20) for copy in "ab"}
    search, held = split(questions, 0.3, 1)
    assert len(held) == 12
    assert {questions[it] for it in search}.isdisjoint(questions[it] for it in held)
    assert split(questions, 0.3, 2)[1] != held
