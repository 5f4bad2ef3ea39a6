"""Intervals and tests for accuracies. The unit is always the case, however often it was run."""

import math
from collections import Counter
from collections.abc import Sequence
from fractions import Fraction
from statistics import NormalDist

ALPHA = 0.05
MARGIN = 0.05
"""A difference in accuracy that is surely smaller than this counts as none."""

_NORMAL = NormalDist()
_Z = _NORMAL.inv_cdf(1 - ALPHA / 2)
_Z_POWER = _NORMAL.inv_cdf(0.8)
_MOST_EXACT_STEPS = 200_000


def wilson(share: float, cases: int) -> tuple[float, float]:
    """The 95% interval. For a mean of repeated cases it errs on the wide side."""
    spread = _Z**2 / cases
    centre = (share + spread / 2) / (1 + spread)
    half = math.sqrt(spread * share * (1 - share) + spread**2 / 4) / (1 + spread)
    return (0.0 if share == 0 else centre - half), (1.0 if share == 1 else centre + half)


def chance_of_gain(differences: Sequence[Fraction]) -> float:
    """The one-sided p-value of a sign-flip test. For single runs it is McNemar's exact test."""
    scale = math.lcm(*(it.denominator for it in differences))
    steps = [int(it * scale) for it in differences if it]
    observed = sum(steps)
    if len(steps) * sum(map(abs, steps)) > _MOST_EXACT_STEPS:
        deviation = math.sqrt(sum(step**2 for step in steps))
        return _NORMAL.cdf((math.gcd(*steps) - observed) / deviation)
    ways = Counter({0: 1})
    for step in steps:
        before, ways = ways, Counter()
        for total, count in before.items():
            ways[total + step] += count
            ways[total - step] += count
    return sum(count for total, count in ways.items() if total >= observed) / ways.total()


def chance_of_difference(differences: Sequence[Fraction]) -> float:
    """The two-sided p-value."""
    sign = 1 if sum(differences) >= 0 else -1
    return min(1.0, 2 * chance_of_gain([sign * it for it in differences]))


def holm(p_values: Sequence[float]) -> list[float]:
    """Adjusted so that the chance of any false finding among them all stays at the level."""
    adjusted, highest = list(p_values), 0.0
    for done, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        highest = max(highest, min(1.0, (len(p_values) - done) * p_values[index]))
        adjusted[index] = highest
    return adjusted


def gain_interval(differences: Sequence[Fraction]) -> tuple[float, float]:
    """Bonett and Price's 95% interval for a paired difference."""
    mean, variance = _moments(differences)
    half = _Z * math.sqrt(variance / (len(differences) + 2))
    return max(-1.0, mean - half), min(1.0, mean + half)


def cases_needed(differences: Sequence[Fraction], level: float = ALPHA) -> int:
    """About how many cases would show this difference, or show that it is within the margin."""
    count = len(differences)
    mean = abs(float(sum(differences))) / count
    square = float(sum(it * it for it in differences)) / count
    needs = []
    if mean:
        z = _NORMAL.inv_cdf(1 - level / 2) + _Z_POWER
        needs.append(z**2 * square / mean**2)
    if mean < MARGIN:
        # Solves z * sqrt(square * n + 2) / n = room, as `gain_interval` would have it.
        ratio = (_Z / (MARGIN - mean)) ** 2
        needs.append((ratio * square + math.sqrt((ratio * square) ** 2 + 8 * ratio)) / 2)
    needed = max(min(needs), 1.2 * count)
    unit = 10 ** max(1, int(math.log10(needed)) - 1)
    return int(math.ceil(needed / unit) * unit)


def _moments(differences: Sequence[Fraction]) -> tuple[float, float]:
    """With one imagined gain and one loss, so that a few equal cases do not look certain."""
    count = len(differences) + 2
    mean = float(sum(differences)) / count
    return mean, (float(sum(it * it for it in differences)) + 2) / count - mean**2
