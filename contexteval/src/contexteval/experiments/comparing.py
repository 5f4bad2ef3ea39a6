"""Compare two rows case by case."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction

from contexteval import stats
from contexteval.records.cases import Status
from contexteval.records.experiments import Accuracy, Comparison, Sample, Verdict

Statuses = Mapping[str, Sequence[Status]]
"""By case, one for each repeat."""

FIRST_LOOK, SECOND_LOOK = 0.01, 0.04
"""Held-out cases are tested at most twice, so the levels add up to 5%."""


def statuses_of(samples: Iterable[Sample]) -> dict[str, tuple[Status, ...]]:
    found: dict[str, tuple[Status, ...]] = {}
    for sample in samples:
        found[sample.case] = (*found.get(sample.case, ()), sample.status)
    return found


def accuracy(statuses: Statuses) -> float:
    """Whatever did not pass counts against it."""
    return sum(it.count("passed") / len(it) for it in statuses.values()) / len(statuses)


def accuracy_of(statuses: Statuses) -> Accuracy | None:
    """None if no case has run."""
    if not statuses:
        return None
    share = accuracy(statuses)
    unstable = tuple(name for name, it in statuses.items() if 0 < it.count("passed") < len(it))
    return Accuracy(len(statuses), share, stats.wilson(share, len(statuses)), unstable)


@dataclass(frozen=True, slots=True)
class Pairs:
    """For each case that both rows have run, the change in its share of passes."""

    changes: dict[str, Fraction]

    @staticmethod
    def of(baseline: Statuses, row: Statuses) -> "Pairs":
        return Pairs({name: _change(baseline[name], row[name]) for name in row if name in baseline})

    @property
    def differences(self) -> list[Fraction]:
        return list(self.changes.values())

    @property
    def fixed(self) -> tuple[str, ...]:
        return tuple(name for name, change in self.changes.items() if change > 0)

    @property
    def broken(self) -> tuple[str, ...]:
        return tuple(name for name, change in self.changes.items() if change < 0)

    @property
    def net(self) -> float:
        return float(sum(self.differences))

    def comparison(self, p_value: float, level: float, rows: int = 1) -> Comparison:
        """`rows` is how many rows share the level."""
        low, high = interval = stats.gain_interval(self.differences)
        verdict: Verdict = "too_few"
        if p_value <= level:
            verdict = "better" if self.net > 0 else "worse"
        elif max(-low, high) < stats.MARGIN:
            verdict = "same"
        needed = None
        if verdict == "too_few":
            needed = stats.cases_needed(self.differences, stats.ALPHA / rows)
        count = len(self.changes)
        gain = self.net / count
        return Comparison(verdict, count, self.fixed, self.broken, gain, interval, p_value, needed)

    def confirmation(self) -> Comparison:
        """For the one setting that a sweep takes to its held-out cases. Only a gain counts."""
        return self.comparison(stats.chance_of_gain(self.differences), SECOND_LOOK)


def _change(before: Sequence[Status], after: Sequence[Status]) -> Fraction:
    """A crash is the setting's doing as much as a wrong answer. A missing grade is not."""
    before, after = ([it for it in each if it != "ungraded"] for each in (before, after))
    if not (before and after):
        return Fraction(0)
    return Fraction(after.count("passed"), len(after)) - Fraction(
        before.count("passed"), len(before)
    )
