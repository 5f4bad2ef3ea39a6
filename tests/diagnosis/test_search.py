"""Sampling and the search for culprits, against simulated verdicts."""

import asyncio
import itertools
import random

import pytest

from contexteval.diagnosis.culprits import smallest_cause
from contexteval.diagnosis.sampling import Adaptive, Draw, Majority


def climb(sampler, case, rates, chance):
    counts = [(0, 0)] * len(rates)
    while isinstance(advice := sampler.advise(case, counts), Draw):
        passed = chance.random() < rates[advice.rung]
        counts[advice.rung] = (counts[advice.rung][0] + passed, counts[advice.rung][1] + 1 - passed)
    return advice, sum(map(sum, counts))


def test_a_repeatable_app_comes_to_one_draw_a_step():
    sampler, chance = Adaptive(), random.Random(0)
    results = [climb(sampler, case, (0, 0, 1), chance) for case in range(40)]
    assert {finding.rung for finding, _ in results} == {2}
    assert results[0][1] > results[-1][1] == 3


def test_noise_gets_more_draws_and_an_honest_confidence():
    sampler, chance = Adaptive(), random.Random(1)
    kinds = [(0.5, 0.5, 0.5), (0.1, 0.9, 0.9), (0.1, 0.1, 0.9), (0.1, 0.1, 0.1)]
    findings = [climb(sampler, case, kinds[case % 4], chance)[0] for case in range(300)]
    right = sum(finding.rung == case % 4 for case, finding in enumerate(findings))
    assert right / 300 > 0.9
    assert right == pytest.approx(sum(it.confidence or 0 for it in findings), rel=0.05)


def test_a_conflict_in_a_repeatable_app_is_drawn_again():
    sampler, chance = Adaptive(), random.Random(0)
    for case in range(60):
        climb(sampler, case, (0, 1), chance)
    assert isinstance(sampler.advise("odd", [(1, 1), (1, 0)]), Draw)


@pytest.mark.parametrize(("counts", "verdict"), [((2, 2), None), ((3, 0), True), ((2, 3), False)])
def test_a_majority_stops_as_soon_as_it_is_reached(counts, verdict):
    assert Majority(5).passes(counts) is verdict


def search(count, fails, hunch=False):
    asked = []

    async def fails_with(chosen):
        asked.append(chosen)
        return fails(set(chosen))

    return asyncio.run(smallest_cause(range(count), fails_with, hunch)), len(asked)


@pytest.mark.parametrize("culprit", range(16))
def test_one_culprit_takes_about_log2_replays(culprit):
    found, replays = search(16, lambda chosen: culprit in chosen)
    assert found == [culprit]
    assert replays <= 5


def test_chunks_that_mislead_only_together():
    for pair in itertools.combinations(range(7), 2):
        assert search(7, set(pair).issubset, hunch=True)[0] == list(pair)


def test_a_right_hunch_takes_one_replay():
    assert search(16, lambda chosen: 0 in chosen, hunch=True) == ([0], 1)


def test_sheer_bulk_does_not_make_the_search_long():
    found, replays = search(64, lambda chosen: len(chosen) >= 40)
    assert len(found) == 40
    assert replays <= 21
