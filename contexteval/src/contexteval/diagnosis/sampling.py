"""How many replays a label takes.

A diagnosis climbs a ladder of changes, of which the first is the unchanged rerun. Its finding is
the first rung that fixes the answer: 0 means flaky, and the ladder's length that nothing does.
"""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

Counts = tuple[int, int]
"""Passed and failed."""

_FLIP_RATES = {0.002: 0.55, 0.02: 0.1, 0.05: 0.1, 0.1: 0.15, 0.2: 0.1}
_CHANCE_SHARES = (0.005, 0.05, 0.2, 0.5)
_WORLDS = {
    (flip, chance): weight * (0.7 if (flip < 0.01) == (chance < 0.01) else 0.1)
    for flip, weight in _FLIP_RATES.items()
    for chance in _CHANCE_SHARES
}
"""Kinds of app, with their prior weights: how often a settled verdict flips, and what share of the
failures are coin tosses."""

_SURE = 0.93
_SURE_AT_FIRST = 0.98
_CASES_TO_LEARN = 30
_LEAST_FOR_A_LABEL = 0.7
_MOST_DRAWS_A_RUNG = 11


@dataclass(frozen=True, slots=True)
class Draw:
    rung: int


@dataclass(frozen=True, slots=True)
class Finding:
    rung: int | None
    """None if the replays conflict."""
    confidence: float | None = None


class Sampler(Protocol):
    def advise(self, case: object, counts: Sequence[Counts]) -> Draw | Finding:
        """What to do next for a ladder with these results so far."""

    def passes(self, counts: Counts) -> bool | None:
        """Whether one change gives the right answer. None asks for another draw."""


@dataclass(frozen=True, slots=True)
class Majority:
    """Each step stops once most of `samples` draws would agree."""

    samples: int

    def advise(self, case: object, counts: Sequence[Counts]) -> Draw | Finding:
        for rung, each in enumerate(counts):
            if (passes := self.passes(each)) is not False:
                return Finding(rung) if passes else Draw(rung)
        return Finding(len(counts))

    def passes(self, counts: Counts) -> bool | None:
        return counts[0] > counts[1] if max(counts) > self.samples // 2 else None


class Adaptive:
    """Bayes' rule over the findings of a case and, from all cases, over the kind of app."""

    def __init__(self) -> None:
        self._belief = {world: math.log(weight) for world, weight in _WORLDS.items()}
        self._lessons: dict[object, dict[tuple[float, float], float]] = {}

    def advise(self, case: object, counts: Sequence[Counts]) -> Draw | Finding:
        stories = self._learn(case, counts)
        odds = _by_finding(stories, len(counts))
        best = max(range(len(odds)), key=odds.__getitem__)
        for rung, each in enumerate(counts[: best + 1]):
            if not sum(each):
                return Draw(rung)
        shown = best == len(counts) or counts[best][0] > (counts[best][1] if best else 0)
        # Few cases cost little to draw again, and say little about the app.
        learning = max(0.0, 1 - len(self._lessons) / _CASES_TO_LEARN)
        if odds[best] >= _SURE + (_SURE_AT_FIRST - _SURE) * learning and shown:
            return Finding(best, odds[best])
        if sum(map(sum, counts)) >= _MOST_DRAWS_A_RUNG * len(counts):
            enough = shown and odds[best] >= _LEAST_FOR_A_LABEL
            return Finding(best, odds[best]) if enough else Finding(None)
        if not shown and odds[best] >= _SURE:
            return Draw(best)
        return Draw(min(range(len(counts)), key=lambda at: _doubt_after(stories, at, len(counts))))

    def passes(self, counts: Counts) -> bool | None:
        lead = abs(counts[0] - counts[1])
        flip = sum(world[0] * weight for world, weight in self._weights().items())
        # A search asks several times in a row, so each answer must be surer than a label.
        sure = 1 / (1 + (flip / (1 - flip)) ** lead) >= 0.95
        return counts[0] > counts[1] if sure or sum(counts) >= _MOST_DRAWS_A_RUNG else None

    def _weights(self) -> dict[tuple[float, float], float]:
        top = max(self._belief.values())
        weights = {world: math.exp(log - top) for world, log in self._belief.items()}
        total = sum(weights.values())
        return {world: weight / total for world, weight in weights.items()}

    def _learn(self, case: object, counts: Sequence[Counts]) -> list["_Story"]:
        """Take in a case's results in place of its earlier ones. Returns what may explain them."""
        fits = {
            world: [story.given(counts) for story in _stories(*world, len(counts))]
            for world in _WORLDS
        }
        totals = {world: sum(story.weight for story in fit) for world, fit in fits.items()}
        if any(map(sum, counts)):
            before = self._lessons.get(case, {})
            self._lessons[case] = {world: math.log(total) for world, total in totals.items()}
            for world, lesson in self._lessons[case].items():
                self._belief[world] += lesson - before.get(world, 0.0)
        return [
            _Story(story.finding, story.rates, story.weight / totals[world] * weight)
            for world, weight in self._weights().items()
            if weight > 1e-6
            for story in fits[world]
        ]


@dataclass(frozen=True, slots=True)
class _Story:
    """One account of a case: how often each rung passes."""

    finding: int
    rates: tuple[float, ...]
    weight: float

    def given(self, counts: Sequence[Counts]) -> "_Story":
        fit = math.prod(
            rate**passed * (1 - rate) ** failed
            for rate, (passed, failed) in zip(self.rates, counts, strict=True)
        )
        return _Story(self.finding, self.rates, self.weight * fit)


@functools.cache
def _stories(flip: float, chance: float, rungs: int) -> tuple[_Story, ...]:
    unlucky = max(0.02, flip / 2)
    """The case usually passes, and the run met one of its rare failures."""
    share = (1 - chance - unlucky) / rungs
    found = [_Story(0, (0.5,) * rungs, chance), _Story(0, (1 - flip,) * rungs, unlucky)]
    for first in range(1, rungs + 1):
        # What one rung fixes, the later ones usually fix as well.
        for later, weight in ((1 - flip, 0.95), (flip, 0.05)):
            rates = (flip,) * first + (1 - flip,) + (later,) * rungs
            found.append(_Story(first, rates[:rungs], share * weight))
    return tuple(found)


def _by_finding(stories: Sequence[_Story], rungs: int) -> list[float]:
    odds = [0.0] * (rungs + 1)
    for story in stories:
        odds[story.finding] += story.weight
    return odds


def _doubt_after(stories: Sequence[_Story], rung: int, rungs: int) -> float:
    """The entropy of the finding that is to be expected after one more draw on this rung."""
    passed, failed = [0.0] * (rungs + 1), [0.0] * (rungs + 1)
    for story in stories:
        passed[story.finding] += story.weight * story.rates[rung]
        failed[story.finding] += story.weight * (1 - story.rates[rung])
    return -sum(
        weight * math.log(weight / sum(odds))
        for odds in (passed, failed)
        for weight in odds
        if weight
    )
