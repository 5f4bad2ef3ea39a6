"""Replay one case, and count only the replays that prove something."""

import contextlib
import hashlib
from collections import Counter, deque
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass, replace

from contexteval.diagnosis.prompts import Shown, answering_call, echoes_a_reply
from contexteval.diagnosis.sampling import Counts, Draw, Finding, Sampler
from contexteval.diagnosis.staging import Probe, Recording, Restaging, Route, Tape
from contexteval.records.cases import Outcome
from contexteval.records.diagnosis import Cause, Change, Replay, Step, Via
from contexteval.records.interventions import Intervention
from contexteval_protocol.trace import Trace

Execute = Callable[[Intervention, bool], Awaitable[Outcome]]
"""Run the case and grade it. The flag asks for a worker that has run nothing."""

_PROBE_CHUNKS_KEPT = 20


@dataclass(frozen=True, slots=True)
class Edit:
    change: Change
    description: str
    wanted: tuple[Shown, ...] | None = None
    """The chunks of the answering prompt. None leaves them as recorded."""

    @property
    def key(self) -> str:
        texts = None if self.wanted is None else [item.text for item in self.wanted]
        return hashlib.sha256(ascii(texts).encode()).hexdigest()[:16]


RERUN = Edit("rerun", "unchanged")


class Unproven(Exception):
    """No replay of a change could be made to count."""

    def __init__(self, cause: Cause, detail: str) -> None:
        super().__init__(detail)
        self.cause, self.detail = cause, detail


class Replays:
    def __init__(
        self,
        recording: Recording,
        execute: Execute,
        sampler: Sampler,
        save: Callable[[Replay], None],
        earlier: Iterable[Replay] = (),
    ) -> None:
        """`earlier` are those of an interrupted diagnosis. They are used before any is made."""
        self.recording = recording
        self._execute, self._sampler, self._save = execute, sampler, save
        self._unused: dict[str, deque[Replay]] = {}
        for replay in earlier:
            if replay.void is None:
                self._unused.setdefault(replay.key, deque()).append(replay)
        self._made: dict[str, list[Replay]] = {}
        self._tape: Tape = {}
        self._token = object()
        self._route = Route()

    def of(self, edit: Edit) -> list[Replay]:
        return [replay for replay in self._made.get(edit.key, ()) if replay.void is None]

    def counts(self, edit: Edit) -> Counts:
        statuses = [replay.outcome.status for replay in self.of(edit)]
        return statuses.count("passed"), statuses.count("failed")

    def steps(self) -> tuple[Step, ...]:
        found = []
        for made in self._made.values():
            tally = Counter("void" if it.void else it.outcome.status for it in made)
            counts = tally["passed"], tally["failed"], tally["void"]
            found.append(Step(made[0].change, made[0].description, *counts))
        return tuple(found)

    async def climb(self, ladder: Sequence[Edit]) -> Finding:
        """Raises `Unproven`."""
        while isinstance(advice := self.report(ladder), Draw):
            await self.draw(ladder[advice.rung])
        return advice

    def report(self, ladder: Sequence[Edit]) -> Draw | Finding:
        """Tell the sampler the results so far, and get its advice."""
        return self._sampler.advise(self._token, [self.counts(edit) for edit in ladder])

    async def passes(self, edit: Edit) -> bool:
        """Raises `Unproven`."""
        while (verdict := self._sampler.passes(self.counts(edit))) is None:
            await self.draw(edit)
        return verdict

    async def draw(self, edit: Edit) -> None:
        """Add one replay that counts. Raises `Unproven` when every way to get one has failed."""
        made = self._made.setdefault(edit.key, [])
        if unused := self._unused.get(edit.key):
            made.append(unused.popleft())
            return
        retried = False
        while True:
            made.append(replay := await self._replay(edit))
            if replay.void is None:
                return
            if not self._try_another_way(edit, replay):
                if retried or replay.void != "replay_failed":
                    raise Unproven(replay.void, replay.detail)
                retried = True

    async def probe(self, depth: int) -> Trace | None:
        """The same searches, this deep. None if the app could not be taken through all of them."""
        if self.recording.calls_before_searching and not self._tape:
            self._unused.pop(RERUN.key, None)
            await self.rerun()  # Its replies take the probe to the searches for nothing.
        trace = await self._probe(depth)
        if not trace.retrievals and not self._route.fresh:
            self._route.fresh = True
            trace = await self._probe(depth)
        ended = sum(bool(retrieval.stages) for retrieval in trace.retrievals)
        return trace if ended >= len(self.recording.searches) else None

    async def rerun(self) -> None:
        """One unchanged replay, if it can be had. If not, `climb` will say why."""
        with contextlib.suppress(Unproven):
            await self.draw(RERUN)
            self.report([RERUN])

    async def _probe(self, depth: int) -> Trace:
        outcome = await self._execute(Probe(self.recording, depth, self._tape), self._route.fresh)
        kept = Outcome(_shortened(outcome.trace))
        self._save(Replay("probe", f"a search {depth:,} deep", f"probe {depth}", kept))
        return outcome.trace

    async def _replay(self, edit: Edit) -> Replay:
        staging = Restaging(self.recording, edit.wanted, self._tape, self._route)
        outcome = await self._execute(staging, self._route.fresh)
        void, detail = _flaw(outcome, staging, edit)
        via: Via = "request" if staging.rewritten else "retrieval"
        replay = Replay(edit.change, edit.description, edit.key, outcome, via, void, detail)
        self._save(replay)
        return replay

    def _try_another_way(self, edit: Edit, replay: Replay) -> bool:
        trace = replay.outcome.trace
        can_go_direct = edit.wanted is not None and not self._route.direct
        # Given no chunks, many apps decline without a call. That is no cache.
        if (
            replay.void == "cached"
            and not self._route.fresh
            and not (can_go_direct and not edit.wanted)
        ):
            self._route.fresh = True
        elif can_go_direct and (replay.void != "replay_failed" or _broke_by_itself(trace)):
            self._route.direct = True
        else:
            return False
        return True


def call_error(trace: Trace) -> str | None:
    """An error of a provider or a store that the app may have hidden behind an answer."""
    worked = {call.messages for call in trace.calls if call.reply and not call.reply.error}
    for call in trace.calls:
        if call.reply and call.reply.error and call.messages not in worked:
            return f"a call to {call.model} failed: {call.reply.error}"
    searched = {retrieval.query for retrieval in trace.retrievals if retrieval.stages}
    errors = (it.error for it in trace.retrievals if it.error and it.query not in searched)
    return next((f"a search failed: {error}" for error in errors), None)


def _broke_by_itself(trace: Trace) -> bool:
    return trace.failure is not None and call_error(trace) is None


def _flaw(outcome: Outcome, staging: Restaging, edit: Edit) -> tuple[Cause | None, str]:
    trace, recording = outcome.trace, staging.recording
    error = call_error(trace)
    # An optional step that also failed in the run is part of what is being explained.
    if error and not (call_error(recording.trace) and _was_answered(trace)):
        return "replay_failed", error
    if staging.skipped_search:
        return "cached", "the app did not search"
    if trace.failure:
        verb = "timed out" if trace.failure.kind == "timeout" else "crashed"
        return "replay_failed", f"the app {verb}: {trace.failure.message}"
    if trace.halted or (staging.rewritten and not staging.proven):
        return "not_applied", "the app undid the change, and its request could not be edited"
    # An agent may choose not to search. For an unchanged rerun, that is an answer like any other.
    answered_anew = edit.wanted is None and not _took_chunks(trace) and echoes_a_reply(trace)
    if not staging.proven and not answered_anew and (recording.call or not _took_chunks(trace)):
        return "cached", "the app answered without giving the chunks to its model"
    call = answering_call(trace)
    if edit.wanted is not None and call and call.seq not in staging.proven:
        return "not_applied", "the answer came from another model call than the one changed"
    if outcome.status == "ungraded":
        reason = outcome.grade.reason if outcome.grade else "there is no answer"
        return "replay_failed", f"the answer could not be graded: {reason}"
    return None, ""


def _was_answered(trace: Trace) -> bool:
    last = [call.reply for call in trace.calls if call.generates][-1:]
    return any(reply and not reply.error for reply in last)


def _took_chunks(trace: Trace) -> bool:
    return any(retrieval.stages for retrieval in trace.retrievals)


def _shortened(trace: Trace) -> Trace:
    """A probe may return a whole index, which is too much to store for every case."""
    retrievals = tuple(
        replace(
            retrieval,
            stages=tuple(
                replace(stage, chunks=stage.chunks[:_PROBE_CHUNKS_KEPT])
                for stage in retrieval.stages
            ),
        )
        for retrieval in trace.retrievals
    )
    return replace(trace, retrievals=retrievals)
