"""Find the best setting on the search cases for few calls, and test it on the held-out ones.

The search may be as greedy as it likes. Only the held-out cases decide, and they see one setting.
"""

import math
import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol

from contexteval.experiments.candidates import Candidate, Findings
from contexteval.experiments.comparing import FIRST_LOOK, SECOND_LOOK, Pairs, statuses_of
from contexteval.experiments.knobs import chunking_of, tidy
from contexteval.experiments.screening import Glimpse, loses_evidence, may_fix
from contexteval.experiments.table import unapplied
from contexteval.records.cases import Status
from contexteval.records.experiments import Knobs, Phase, Sample, SweepOptions, Trial
from contexteval.words import count_of

Work = tuple[Knobs, Sequence[str]]
"""A setting, and the ids of the cases to run under it."""

_FIRST_TRIES = 6
_MOST_FINALISTS = 3


class Lab(Protocol):
    async def run(self, phase: Phase, work: Sequence[Work], times: int = 1) -> list[list[Sample]]:
        """What has been run before is not run again. A row that breaks down may lack cases."""

    async def screen(
        self, settings: Sequence[Knobs], cases: Sequence[str]
    ) -> list[Mapping[str, Glimpse]]:
        """Costs no answer. Leaves out the cases that cannot be screened."""


@dataclass(slots=True, eq=False)
class Entrant:
    candidate: Candidate
    hopes: list[str] = field(default_factory=list)
    """The baseline's failures that it may fix, the likeliest first."""
    losses: int = 0
    """The baseline's passes whose evidence it takes out of the prompt."""
    size: int = 0
    pairs: Pairs = field(default_factory=lambda: Pairs({}))
    complete: bool = False
    """It has run every search case."""
    out: str | None = None
    """Why it was screened out or dropped."""

    @property
    def knobs(self) -> Knobs:
        return self.candidate.knobs

    @property
    def gain(self) -> float:
        """In cases. Until it is complete, a forecast."""
        if self.complete:
            return self.pairs.net
        return self.pairs.net * len(self.hopes) / max(1, len(self.pairs.changes)) - self.losses

    @property
    def price(self) -> tuple[int, bool, int]:
        return self.size, self.knobs.get("rerank") == "cross-encoder", len(self.knobs)


@dataclass(frozen=True, slots=True)
class Found:
    trials: tuple[Trial, ...]
    winner: Entrant | None
    baseline: Sequence[Sample] = ()
    """This and the next are of the held-out cases."""
    tuned: Sequence[Sample] = ()


class Search:
    def __init__(
        self,
        lab: Lab,
        options: SweepOptions,
        search_cases: Sequence[str],
        holdout_cases: Sequence[str],
        findings: Findings,
    ) -> None:
        self._lab, self._options, self._findings = lab, options, findings
        self._hopeless = findings.cases("not_context", "not_indexed")
        self._cases, self._holdout = search_cases, holdout_cases
        self._entrants: list[Entrant] = []
        self._baseline: dict[str, tuple[Status, ...]] = {}
        self._before: Mapping[str, Glimpse] = {}

    async def find(self, candidates: Sequence[Candidate]) -> Found:
        [samples] = await self._lab.run("search", [({}, self._cases)])
        self._baseline = statuses_of(samples)
        answered = [name for name, it in self._baseline.items() if {"passed", "failed"} & set(it)]
        [self._before] = await self._lab.screen([{}], answered)
        most = self._options.max_settings
        # Leave room for combinations.
        first = candidates[: most - most // 6 if self._options.rounds > 1 else most]
        rebuilds = [it for it in first if chunking_of(it.knobs)]
        await self._race([it for it in first if it not in rebuilds], len(rebuilds))
        for _ in range(self._options.rounds - 1):
            await self._race(self._combinations(), len(rebuilds))
        if rebuilds:
            await self._try_rebuilding(rebuilds)
        trials = self._trials(candidates)
        if (winner := self._leader()) is None:
            return Found(trials, None)
        # After `build`, the baseline could no longer be run on the index that it began with.
        again = self._answers_vary() and not rebuilds
        return Found(trials, winner, *await self._confirm(winner.knobs, again))

    def _answers_vary(self) -> bool:
        """Whether the baseline came out otherwise than in the run that was diagnosed."""
        failing = {name for name, it in self._baseline.items() if set(it) != {"passed"}}
        return failing != set(self._findings.causes)

    async def _try_rebuilding(self, rebuilds: Sequence[Candidate]) -> None:
        """`build` may overwrite the index, so whatever needs the old one is run first, unread."""
        leader = self._leader()
        settings = [{}, leader.knobs] if leader else [{}]
        await self._lab.run("holdout", [(knobs, self._holdout) for knobs in settings])
        for done, candidate in enumerate(rebuilds, 1):
            both = [_merged(leader.candidate, candidate)] if leader else []
            await self._race([candidate, *both[: self._options.rounds - 1]], len(rebuilds) - done)

    async def _race(self, candidates: Sequence[Candidate], reserved: int) -> None:
        """`reserved` is how many of the allowed settings are to come later."""
        room = max(0, self._options.max_settings - len(self._entrants) - reserved)
        field = [Entrant(it) for it in candidates[:room]]
        self._entrants += field
        field = await self._screen(field)
        await self._try(field, [it.hopes[: max(_FIRST_TRIES, len(it.hopes) // 3)] for it in field])
        field = self._keep(field, max(_MOST_FINALISTS, math.ceil(len(field) / 2)))
        await self._try(field, [it.hopes for it in field])
        # The failures show all that a setting can gain. The passes cost more, and only subtract.
        for entrant in self._keep(field, _MOST_FINALISTS):
            if self._may_lead(entrant):
                await self._try([entrant], [self._cases])
                entrant.complete = True
            else:
                entrant.out = _tally(entrant)

    async def _screen(self, field: list[Entrant]) -> list[Entrant]:
        failing = [name for name, it in self._baseline.items() if "failed" in it]
        # Test sets are often sorted by topic, and a setting is judged on its first few tries.
        random.Random(self._options.seed).shuffle(failing)
        screened = await self._lab.screen([it.knobs for it in field], list(self._before))
        for entrant, after in zip(field, screened, strict=True):
            hopes = [
                it for it in failing if it not in after or may_fix(self._before[it], after[it])
            ]
            hopes = [name for name in hopes if name not in self._hopeless]
            entrant.hopes = sorted(hopes, key=lambda it: it not in entrant.candidate.targets)
            passing = (name for name in after if "failed" not in self._baseline[name])
            entrant.losses = sum(loses_evidence(self._before[it], after[it]) for it in passing)
            entrant.size = sum(it.size for it in after.values())
            if after and not any(it.applied for it in after.values()):
                entrant.out = "it does not apply to this app"
            elif after and all(it.context == self._before[n].context for n, it in after.items()):
                entrant.out = "it changes no prompt"
            elif not hopes:
                entrant.out = "it gives no failure a new prompt that holds the evidence"
            elif len(hopes) <= entrant.losses:
                entrant.out = (
                    f"it could fix {len(hopes):,} at most, and takes the evidence from "
                    f"{count_of(entrant.losses, 'pass', 'passes')}"
                )
        return [it for it in field if not it.out]

    async def _try(self, field: Sequence[Entrant], cases: Sequence[Sequence[str]]) -> None:
        work = [(it.knobs, names) for it, names in zip(field, cases, strict=True)]
        for entrant, samples in zip(field, await self._lab.run("search", work), strict=True):
            entrant.pairs = Pairs.of(self._baseline, statuses_of(samples))
            if not samples or unapplied(entrant.knobs, samples):
                entrant.out = "it does not apply to this app"

    def _keep(self, field: Sequence[Entrant], count: int) -> list[Entrant]:
        ranked = sorted((it for it in field if not it.out), key=lambda it: (-it.gain, it.price))
        if ranked and (pick := _cheapest_of_the_best(ranked)):
            ranked.sort(key=lambda it: it is not pick)
        for place, entrant in enumerate(ranked):
            if place >= count or entrant.gain <= 0:
                entrant.out = _tally(entrant)
        return [it for it in ranked if not it.out]

    def _may_lead(self, entrant: Entrant) -> bool:
        return _cheapest_of_the_best([*self._finalists(), entrant]) is entrant

    def _finalists(self) -> list[Entrant]:
        return [it for it in self._entrants if it.complete and not it.out]

    def _leader(self) -> Entrant | None:
        return _cheapest_of_the_best(self._finalists())

    def _combinations(self) -> list[Candidate]:
        """The leader with each setting that fixed cases which it does not."""
        if (leader := self._leader()) is None:
            return []

        def adds(other: Entrant) -> int:
            more = set(other.pairs.fixed) - set(leader.pairs.fixed)
            return len(more) - len(other.pairs.broken)

        found: list[Candidate] = []
        for other in sorted(self._entrants, key=adds, reverse=True):
            both = _merged(leader.candidate, other.candidate)
            known = [it.knobs for it in self._entrants] + [it.knobs for it in found]
            if adds(other) > _slack(leader.gain) and both.knobs not in known:
                found.append(both)
        return found[:_MOST_FINALISTS]

    async def _confirm(self, knobs: Knobs, again: bool) -> list[list[Sample]]:
        """If one pass leaves doubt, both rows repeat every case that either got wrong.

        That separates real changes from a model's noise, and treats the two rows alike.
        """
        first = await self._lab.run("holdout", [({}, self._holdout), (knobs, self._holdout)])
        pairs = Pairs.of(*map(statuses_of, first))
        disputed = {it.case for samples in first for it in samples if it.status == "failed"}
        could_confirm = 0.5 ** len(disputed) <= SECOND_LOOK and pairs.net > 0
        if not (again and could_confirm and pairs.confirmation().p_value > FIRST_LOOK):
            return first
        names = sorted(disputed)
        second = await self._lab.run("holdout", [({}, names), (knobs, names)], times=3)
        return [
            [*(it for it in once if it.case not in disputed), *thrice]
            for once, thrice in zip(first, second, strict=True)
        ]

    def _trials(self, candidates: Sequence[Candidate]) -> tuple[Trial, ...]:
        trials, leader = [], self._leader()
        for it in self._entrants:
            trial = Trial(it.knobs, it.candidate.why, "finalist", it.out or _tally(it))
            if it.out:
                trial = replace(trial, fate="dropped" if it.pairs.changes else "screened_out")
            trials.append(replace(trial, fate="winner") if it is leader else trial)
        tried = [it.knobs for it in trials]
        left = (it for it in candidates if it.knobs not in tried)
        return (*trials, *(Trial(it.knobs, it.why, "not_tried", "--max-settings") for it in left))


def _cheapest_of_the_best(entrants: Sequence[Entrant]) -> Entrant | None:
    best = max((it.gain for it in entrants), default=0)
    near = [it for it in entrants if it.gain > 0 and it.gain >= best - _slack(best)]
    return min(near, key=lambda it: (it.price, -it.gain), default=None)


def _slack(gain: float) -> float:
    """A lead of this many cases is a near tie."""
    return max(1, gain / 10) if gain >= 4 else 0


def _merged(leader: Candidate, other: Candidate) -> Candidate:
    knobs = tidy(other.knobs | leader.knobs)
    return Candidate(knobs, "two winners", leader.targets | other.targets)


def _tally(entrant: Entrant) -> str:
    pairs = entrant.pairs
    if entrant.complete:
        cases = count_of(len(pairs.changes), "case")
        return f"fixed {len(pairs.fixed):,} and broke {len(pairs.broken):,} of {cases}"
    lost = f", and takes the evidence from {count_of(entrant.losses, 'pass', 'passes')}"
    tried = count_of(len(pairs.changes), "failure")
    return f"fixed {len(pairs.fixed):,} of {tried} tried{lost * bool(entrant.losses)}"
