import math
import random
from fractions import Fraction

import pytest

from contexteval import stats
from contexteval.experiments.comparing import Pairs


def changes(fixed, broken, same=0):
    return [Fraction(1)] * fixed + [Fraction(-1)] * broken + [Fraction(0)] * same


def test_wilson_matches_known_values():
    assert stats.wilson(81 / 263, 263) == pytest.approx((0.2553, 0.3662), abs=1e-4)
    assert stats.wilson(0, 20) == pytest.approx((0, 0.1611), abs=1e-4)


@pytest.mark.parametrize(("fixed", "broken"), [(0, 0), (5, 0), (10, 4), (2, 9), (330, 290)])
def test_the_paired_test_is_the_binomial_tail(fixed, broken):
    count = fixed + broken
    tail = sum(math.comb(count, k) for k in range(fixed, count + 1)) / 2**count
    assert stats.chance_of_gain(changes(fixed, broken, 7)) == pytest.approx(tail, rel=0.01)


def test_holm_keeps_the_order_of_its_input():
    assert stats.holm([0.04, 0.01, 0.03]) == pytest.approx([0.06, 0.03, 0.06])


def test_repeats_do_not_add_cases_and_a_missing_grade_fixes_nothing():
    before = {"a": ["failed"] * 50, "b": ["ungraded"], "c": ["passed"]}
    pairs = Pairs.of(before, {"a": ["passed"] * 50, "b": ["passed"], "c": ["crashed"]})
    assert (pairs.fixed, pairs.broken, len(pairs.differences)) == (("a",), ("c",), 3)
    assert stats.chance_of_difference(pairs.differences) == 1


def test_the_cases_said_to_be_needed_are_about_enough():
    seen, chance = changes(5, 1, 24), random.Random(0)
    needed = stats.cases_needed(seen)
    tries = (stats.chance_of_difference(chance.choices(seen, k=needed)) for _ in range(300))
    assert 0.65 < sum(p <= stats.ALPHA for p in tries) / 300 < 0.95
    assert stats.gain_interval(changes(0, 0, stats.cases_needed(changes(0, 0, 9))))[1] < 0.05
