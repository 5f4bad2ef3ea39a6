"""The diagnosis of one case: follow the evidence, then change the context until the answer does."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace

from contexteval.diagnosis import limits, missing
from contexteval.diagnosis.culprits import smallest_cause
from contexteval.diagnosis.evidence import Strength, locate_by_answer
from contexteval.diagnosis.missing import Loss
from contexteval.diagnosis.opinion import Ask, opinion
from contexteval.diagnosis.prompts import chunks_of, identity, name_of
from contexteval.diagnosis.replays import RERUN, Edit, Execute, Replays, Unproven, call_error
from contexteval.diagnosis.sampling import Adaptive, Finding, Sampler
from contexteval.diagnosis.staging import Recording
from contexteval.diagnosis.trail import PassageTrail, deepest, follow, stops_of
from contexteval.diagnosis.words import read, terms
from contexteval.records.cases import Case
from contexteval.records.diagnosis import Diagnosis, Replay
from contexteval.words import count_of, ordinal
from contexteval_protocol.trace import Chunk, Trace

_DEPTHS = (100, 1000)
_LIKELY_LOCATION = 0.5
_SURE_LOCATION = 0.8


@dataclass(frozen=True, slots=True)
class Method:
    """What the diagnoses of one run share."""

    sampler: Sampler = field(default_factory=Adaptive)
    ask: Ask | None = None
    culprits: bool = True
    changed_files: tuple[str, ...] = ()


class Inquiry:
    def __init__(
        self,
        case: Case,
        trace: Trace,
        method: Method,
        execute: Execute,
        save: Callable[[Replay], None] = lambda _: None,
        earlier: Iterable[Replay] = (),
    ) -> None:
        self._case, self._trace, self._method = case, trace, method
        self._trail = follow(case, trace)
        self._shown = self._trail.shown
        self._recording = Recording(case.question, trace, self._trail.call, self._shown)
        self._replays = Replays(self._recording, execute, method.sampler, save, earlier)
        self._probes: dict[int, Trace | None] = {}

    async def rerun(self) -> None:
        """Make the first replay early, to teach the sampler how repeatable the app is."""
        if self._trail.passages and not limits.blind_spot(self._recording, self._trail):
            await self._replays.rerun()

    async def diagnose(self) -> Diagnosis:
        """For a case that failed."""
        try:
            found = await (self._explain() if self._trail.passages else self._without_evidence())
        except Unproven as error:
            found = limits.unproven(error)
        return replace(found, steps=self._replays.steps(), rank=found.rank or self._trail.rank)

    async def audit(self) -> Diagnosis:
        """For a case that passed: does the model need the context at all?"""
        bare = Edit("no_context", "with no context", ())
        try:
            found = limits.blind_spot(self._recording, self._trail) or await self._audit(bare)
        except Unproven as error:
            found = limits.unproven(error)
        return replace(found, steps=self._replays.steps(), rank=self._trail.rank)

    async def _audit(self, bare: Edit) -> Diagnosis:
        if self._trail.call is None:
            return limits.unseen_call()
        if not await self._replays.passes(bare):
            return Diagnosis(
                "no_failure", f"Needs its context: wrong without it {self._wrong(bare)}."
            )
        return Diagnosis(
            "no_failure",
            f"Answered from memory: right with no context {self._right(bare)}.",
            "from_memory",
            next_step="This case does not test retrieval. Ask what only your documents can answer.",
        )

    async def _without_evidence(self) -> Diagnosis:
        """Replay if the expected answer shows where the evidence is. Otherwise ask the judge."""
        case = self._case
        located = self._locate(item.text for item in self._shown)
        located = located or self._locate(chunk.text for chunk in chunks_of(self._trace))
        can_probe = case.expected and not case.unanswerable and self._recording.searches
        if not located and can_probe and (deeper := await self._probe(_DEPTHS[0])):
            located = self._locate(chunk.text for chunk in chunks_of(deeper))
        if located:
            share, sentence = located
            self._trail = follow(replace(case, evidence=(sentence,)), self._trace)
            found = await self._explain()
            # A sentence that merely mentions the answer explains nothing unless it fixes it.
            unfixed = found.label == "not_context" or (
                found.label == "missing" and not found.injection_fixes
            )
            if share >= _SURE_LOCATION or not unfixed:
                return replace(found, located=sentence)
            self._trail = replace(self._trail, passages=())
        return await opinion(case, self._trace, self._method.ask)

    def _locate(self, texts: Iterable[str | None]) -> tuple[float, str] | None:
        found = filter(None, (locate_by_answer(self._case, text) for text in texts))
        best = max(found, key=lambda each: each[0], default=None)
        return best if best and best[0] >= _LIKELY_LOCATION else None

    async def _explain(self) -> Diagnosis:
        if blind := limits.blind_spot(self._recording, self._trail):
            return blind
        places = {mark.shown for each in self._trail.passages for mark in each.holders}
        if not self._trail.in_prompt:
            stand_ins = await self._stand_ins()
            if not stand_ins:
                return await self._explain_absence()
            places |= stand_ins
        return await self._explain_presence(sorted(at for at in places if at is not None))

    async def _stand_ins(self) -> set[int]:
        """Chunks that give the answer in other words, if a replay shows that they are enough."""
        absent = [each for each in self._trail.passages if not each.holders]
        mentions = [
            {mark.shown for mark in each.marks if mark.sighting.strength == Strength.MENTION}
            for each in absent
        ]
        if not all(mentions):
            return set()
        held = {mark.shown for each in self._trail.passages for mark in each.holders}
        places = {at for at in held.union(*mentions) if at is not None}
        return places if await self._replays.passes(self._only(sorted(places))) else set()

    async def _explain_absence(self) -> Diagnosis:
        passages = self._trail.passages
        losses = {at: await self._loss(it) for at, it in enumerate(passages) if not it.holders}
        supply = {identity(item.chunk): item for loss in losses.values() for item in loss.supply}
        rest = [item for item in self._shown if identity(item.chunk) not in supply]
        inject = Edit("inject", "with the evidence added", (*supply.values(), *rest))
        # Lead with the passage that is hardest to reach, since its fix covers the others.
        worst = max(losses, key=lambda at: losses[at].rank or math.inf)
        ranks = [losses[at].rank if at in losses else it.rank for at, it in enumerate(passages)]
        found = replace(self._missing(losses[worst], worst), rank=deepest(ranks))
        if others := [f"passage {at + 1}" for at in losses if at != worst]:
            found = replace(found, summary=f"{found.summary} Also missing: {', '.join(others)}.")
        try:
            finding = await self._replays.climb([RERUN, inject])
        except Unproven as error:
            if self._trail.call is None or self._replays.counts(RERUN)[0]:
                raise
            # The recorded prompt is proof enough that the evidence was not in it.
            return replace(found, summary=f"{found.summary} {limits.unproven(error).summary}")
        if finding.rung == 0:
            return replace(self._flaky(finding), rank=found.rank)
        fixes = None if finding.rung is None else finding.rung == 1
        if self._trail.call is None and not fixes:
            return limits.unseen_call()
        effect = f"Adding it fixes the answer {self._right(inject)}."
        if fixes is None:
            effect = f"With it added, the answer is right at times {self._right(inject)}."
        elif not fixes:
            effect = f"With it added, the answer is still wrong {self._wrong(inject)}."
            found = replace(found, next_step=f"{found.next_step} Then diagnose what remains.")
        summary = f"{found.summary} {effect}"
        return replace(found, summary=summary, injection_fixes=fixes, confidence=finding.confidence)

    async def _loss(self, trail: PassageTrail) -> Loss:
        if loss := missing.lost_after_retrieval(trail, self._recording):
            return loss
        for depth in _DEPTHS:
            deeper = await self._probe(depth)
            if not deeper or not missing.may_be_deeper(deeper, depth):
                break
            if any(stop.holders for stop in stops_of(trail.passage, deeper)):
                break
        shallower = self._probes[_DEPTHS[0]]
        return missing.lost_in_search(trail, deeper or shallower, self._recording)

    async def _probe(self, depth: int) -> Trace | None:
        if depth not in self._probes:
            self._probes[depth] = await self._replays.probe(depth)
        return self._probes[depth]

    def _missing(self, loss: Loss, index: int) -> Diagnosis:
        count = len(self._trail.passages)
        subject = f"Passage {index + 1} of {count}" if count > 1 else "The evidence"
        return Diagnosis(
            "missing",
            f"{subject} {loss.summary}.",
            loss.cause,
            loss.rank,
            next_step=loss.next_step,
            stage=loss.stage,
            passage=index + 1 if count > 1 else None,
        )

    async def _explain_presence(self, places: list[int]) -> Diagnosis:
        shown = self._shown
        kept = sorted({*places, *self._other_parts()})
        others = [item for at, item in enumerate(shown) if at not in places]
        to_top = Edit(
            "to_top", "with the evidence on top", (*(shown[at] for at in places), *others)
        )
        only, whole = self._only(places, kept), self._uncut()
        ladder, seen = [RERUN], [shown]
        for edit in (to_top, only, whole):
            if edit and edit.wanted and edit.wanted not in seen:
                ladder.append(edit)
                seen.append(edit.wanted)
        finding = await self._replays.climb(ladder)
        if finding.rung is None:
            found = limits.inconclusive(
                "conflicting",
                f"The replays conflict: {self._all_counts(ladder)}.",
                "Lower the model's temperature, or diagnose with --force --samples 9.",
            )
        elif finding.rung == 0:
            found = self._flaky(finding)
        elif finding.rung == len(ladder):
            found = self._not_context(ladder[-1])
        elif ladder[finding.rung] is to_top:
            found = self._ignored(places, to_top)
        elif ladder[finding.rung] is only:
            found = await self._irrelevant(places, kept, only)
        else:
            found = self._incomplete(ladder[finding.rung])
        confidence = None if found.label == "inconclusive" else finding.confidence
        return replace(found, position=places[-1] + 1, confidence=confidence)

    def _other_parts(self) -> list[int]:
        """Chunks that consist mostly of the rest of a passage. They are evidence too."""
        return [
            mark.shown
            for each in self._trail.passages
            for mark in each.marks
            if mark.shown is not None
            and 2 * len(range(*mark.sighting.covers)) > len(self._shown[mark.shown].words)
        ]

    def _only(self, places: list[int], kept: Sequence[int] = ()) -> Edit:
        order = dict.fromkeys([*places, *kept])
        wanted = tuple(self._shown[at] for at in order)
        return Edit("only_evidence", "with only the evidence", wanted)

    def _partly_shown(self) -> list[int]:
        """The passages of which the prompt does not have every word in one piece."""
        return [
            at
            for at, each in enumerate(self._trail.passages)
            if not any(each.passage.is_complete(mark.sighting) for mark in each.holders)
        ]

    def _uncut(self) -> Edit | None:
        """Until the model has failed on the passages as written, the context may be at fault."""
        if not self._partly_shown():
            return None
        wanted = tuple(item for it in self._trail.passages for item in missing.uncut(it.passage))
        return Edit("inject", "with only the evidence, uncut", wanted)

    def _incomplete(self, whole: Edit) -> Diagnosis:
        index = self._partly_shown()[0]
        trail = self._trail.passages[index]
        pieces = [self._shown[mark.shown] for mark in trail.holders if mark.shown is not None]
        if any(not item.whole for item in pieces):
            loss = missing.truncated(tuple(pieces), trail.rank)
        elif any(mark.sighting.strength >= Strength.CUT for mark in trail.holders):
            loss = missing.split(
                trail.passage, "is spread over chunks, and works only in one piece", trail.rank
            )
        else:
            advice = "Check that its document is indexed, and where it ranks."
            loss = Loss("not_retrieved", "is in the prompt only in other words", advice, ())
        found = self._missing(loss, index)
        summary = f"{found.summary} Alone and uncut, it fixes the answer {self._right(whole)}."
        return replace(found, summary=summary, injection_fixes=True)

    def _flaky(self, finding: Finding) -> Diagnosis:
        passes = f"The unchanged rerun passes {self._right(RERUN)}"
        reruns = self._replays.of(RERUN)
        if change := limits.changed_app(self._method.changed_files, self._recording, reruns):
            summary = f"{passes}, but the app has changed since the run: {change}."
            return limits.inconclusive("app_changed", summary, "Run the tests again.")
        advice = "Lower the temperature, or measure the pass rate with `contexteval run --repeat`."
        if error := call_error(self._trace):
            passes += f". In the run, {' '.join(error.split()).rstrip('.')}"
            advice = "Have the app retry that error or raise it."
        return Diagnosis("flaky", f"{passes}.", confidence=finding.confidence, next_step=advice)

    def _ignored(self, places: list[int], to_top: Edit) -> Diagnosis:
        stood = " and ".join(ordinal(at + 1) for at in places)
        return Diagnosis(
            "ignored",
            f"The evidence stood {stood} of {len(self._shown)} in the prompt. "
            f"Moving it to the top fixes the answer {self._right(to_top)}.",
            next_step="Rerank the chunks, or send fewer.",
        )

    def _not_context(self, last: Edit) -> Diagnosis:
        return Diagnosis(
            "not_context",
            f"The answer is wrong even with only the evidence in the prompt {self._wrong(last)}.",
            next_step="Check the expected answer, then the instructions and the model.",
        )

    async def _irrelevant(self, places: list[int], kept: list[int], only: Edit) -> Diagnosis:
        summary = f"Keeping only the evidence fixes the answer {self._right(only)}."
        advice = "Filter or rerank the chunks, or lower top_k."
        if not self._method.culprits:
            return Diagnosis("irrelevant", summary, next_step=advice)
        try:
            chunks = await self._culprits(places, kept)
        except Unproven as error:
            summary += f" The search for the cause stopped. {limits.unproven(error).summary}"
            return Diagnosis("irrelevant", summary, next_step=advice)
        names = tuple(dict.fromkeys(map(name_of, chunks)))
        if len(names) == 1:
            summary += f" Chunk {names[0]} alone makes it wrong."
            advice = f"Correct or remove {names[0]} if it is outdated. If not, rerank or filter."
        else:
            summary += (
                f" {count_of(len(names), 'chunk')} together make it wrong: {', '.join(names)}."
            )
        return Diagnosis("irrelevant", summary, culprits=names, next_step=advice)

    async def _culprits(self, places: list[int], kept: list[int]) -> list[Chunk]:
        shown = self._shown
        given = terms(read(self._case.question).words).union(
            *(terms(shown[at].words) for at in kept)
        )
        said = terms(read(self._trace.answer or "").words) - given
        # A chunk that has the words of the wrong answer is the likeliest to have caused it.
        echoes = {at: len(said & terms(it.words)) for at, it in enumerate(shown) if at not in kept}
        suspects = sorted(echoes, key=lambda at: -echoes[at])

        async def fails_with(chosen: list[int]) -> bool:
            names = ", ".join(name_of(shown[at].chunk) for at in sorted(chosen))
            wanted = self._only(places, sorted({*kept, *chosen})).wanted
            return not await self._replays.passes(Edit("subset", f"with {names} added", wanted))

        hunch = echoes[suspects[0]] > max((echoes[at] for at in suspects[1:]), default=0)
        return [shown[at].chunk for at in sorted(await smallest_cause(suspects, fails_with, hunch))]

    def _right(self, edit: Edit) -> str:
        passed, failed = self._replays.counts(edit)
        return f"({passed}/{passed + failed})"

    def _wrong(self, edit: Edit) -> str:
        passed, failed = self._replays.counts(edit)
        return f"({failed}/{passed + failed})"

    def _all_counts(self, ladder: list[Edit]) -> str:
        return ", ".join(f"right {self._right(edit)} {edit.description}" for edit in ladder)
