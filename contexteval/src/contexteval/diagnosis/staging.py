"""The interventions of a diagnosis: each holds the recorded retrieval and changes one thing."""

from collections.abc import Sequence
from dataclasses import dataclass

from rapidfuzz import fuzz

from contexteval.diagnosis.prompts import (
    Shown,
    chunks_of,
    distinct,
    identity,
    place,
    remainder,
    rewrite,
)
from contexteval.diagnosis.words import read
from contexteval.records.interventions import Intervention
from contexteval_protocol.messages import Context, Directive, Plan, RawReply
from contexteval_protocol.trace import Chunk, ModelCall, Retrieval, Trace

Tape = dict[str, RawReply]
"""Replies to the calls that an app makes on its way to a search, by request."""


@dataclass(frozen=True, slots=True)
class Recording:
    """The execution that is being explained."""

    question: str
    trace: Trace
    call: ModelCall | None
    """The call that produced the answer."""
    shown: tuple[Shown, ...]

    @property
    def searches(self) -> list[Retrieval]:
        return [retrieval for retrieval in self.trace.retrievals if retrieval.stages]

    @property
    def calls_before_searching(self) -> bool:
        last = max((retrieval.seq for retrieval in self.searches), default=0)
        return any(call.generates and call.seq < last for call in self.trace.calls)


@dataclass(slots=True)
class Route:
    """How replays get past what a case's app does. It is learnt from those that did not."""

    fresh: bool = False
    """In a worker that has run nothing, and so has cached nothing."""
    direct: bool = False
    """By changing only the request, and not what retrieval returns."""


class _Held(Intervention):
    def __init__(self, recording: Recording) -> None:
        self.recording = recording
        self.begin()

    def begin(self) -> None:
        self._counterparts: dict[int, Retrieval | None] = {}

    def counterpart(self, retrieval: Retrieval) -> Retrieval | None:
        """The recorded search with the same query, or else the next one."""
        if retrieval.seq not in self._counterparts:
            used = [other.seq for other in self._counterparts.values() if other]
            left = [other for other in self.recording.searches if other.seq not in used]
            same = [other for other in left if other.query == retrieval.query]
            self._counterparts[retrieval.seq] = next(iter(same or left), None)
        return self._counterparts[retrieval.seq]

    @staticmethod
    def same_point(retrieval: Retrieval, recorded: Retrieval) -> int:
        """The recorded stage that a search has reached. Rerankers may be yet to come."""
        done = sum(stage.kind != "intervention" for stage in retrieval.stages)
        return min(done, len(recorded.stages)) - 1


class Probe(_Held):
    """Search deeper, and stop before any model call that would be paid for."""

    def __init__(self, recording: Recording, depth: int, tape: Tape) -> None:
        super().__init__(recording)
        self.plan = Plan(top_k=depth, ask_retrievals=True, ask_calls=True)
        self._tape = tape

    async def on_retrieval(self, retrieval: Retrieval) -> Context:
        recorded = self.counterpart(retrieval)
        if recorded is None or len(self._counterparts) >= len(self.recording.searches):
            return Context(halt=True)
        return Context(recorded.stages[self.same_point(retrieval, recorded)].chunks)

    async def on_call(self, call: ModelCall) -> Directive:
        if not call.generates:
            return Directive()
        recorded = self._tape.get(call.key or "")
        return Directive(recorded=recorded, halt=recorded is None)


class Restaging(_Held):
    """Have the answering prompt hold exactly the `wanted` chunks, or with None, change nothing.

    The change is made to what retrieval returns, unless the route is direct. Wherever the prompt
    then turns out differently, the request is rewritten before it is sent.
    """

    plan = Plan(ask_retrievals=True, ask_calls=True)

    def __init__(
        self, recording: Recording, wanted: Sequence[Shown] | None, tape: Tape, route: Route
    ) -> None:
        super().__init__(recording)
        self._wanted, self._tape, self._route = wanted, tape, route

    def begin(self) -> None:
        super().begin()
        self.proven: set[int] = set()
        """The answering calls that went out with the wanted prompt."""
        self.rewritten: dict[int, tuple[str, ...]] = {}
        self.skipped_search = False
        self._seen: list[Chunk] = []

    async def on_retrieval(self, retrieval: Retrieval) -> Context:
        self._seen += retrieval.chunks
        if (recorded := self.counterpart(retrieval)) is None:
            return Context()
        point = self.same_point(retrieval, recorded)
        chunks = recorded.stages[point].chunks
        if (
            self._wanted is not None
            and not self._route.direct
            and point == len(recorded.stages) - 1
        ):
            chunks = self._share_of(recorded, [item.chunk for item in self._wanted])
        unchanged = list(map(identity, chunks)) == list(map(identity, retrieval.chunks))
        return Context(None if unchanged else chunks)

    async def on_call(self, call: ModelCall) -> Directive:
        if not call.generates:
            return Directive()
        if call.seq in self.rewritten:
            if tuple(message.text for message in call.messages) != self.rewritten[call.seq]:
                return Directive(halt=True)
        elif not self._answers(call):
            return Directive(keep=self._wanted is None and self.recording.calls_before_searching)
        elif not (self._counterparts or self._route.fresh):
            # The app remembers search results, perhaps those that an earlier replay changed.
            self.skipped_search = True
            return Directive(halt=True)
        elif self._wanted is not None:
            slots = self._place(call)
            if [item.words for item in slots] != [item.words for item in self._wanted]:
                self.rewritten[call.seq] = rewrite(call, slots, self._wanted)
                return Directive(texts=self.rewritten[call.seq])
        self.proven.add(call.seq)
        return Directive()

    def on_reply(self, reply: RawReply) -> None:
        self._tape[reply.key] = reply

    def _share_of(self, recorded: Retrieval, wanted: list[Chunk]) -> tuple[Chunk, ...]:
        """What one of several searches returns. New chunks join the one that fed the prompt."""
        shown = {identity(item.chunk) for item in self.recording.shown}
        returned = {it.seq: set(map(identity, it.chunks)) for it in self.recording.searches}
        main = max(reversed(returned), key=lambda seq: len(returned[seq] & shown))
        own = returned[recorded.seq]
        if recorded.seq != main and own.isdisjoint(shown):
            return recorded.chunks
        others = set().union(*returned.values()) - own
        chosen = {identity(chunk): chunk for chunk in distinct(wanted)}
        return tuple(
            chunk
            for key, chunk in chosen.items()
            if key in own or (recorded.seq == main and key not in others)
        )

    def _place(self, call: ModelCall) -> tuple[Shown, ...]:
        wanted = [item.chunk for item in self._wanted or ()]
        known = distinct((*wanted, *chunks_of(self.recording.trace), *self._seen))
        return place(known, call, self.recording.question)

    def _answers(self, call: ModelCall) -> bool:
        """Whether, chunks aside, a call is most like the recorded one that gave the answer."""
        answering = self.recording.call
        others = [it for it in self.recording.trace.calls if it.generates and it is not answering]
        if answering is None or not others:
            return True
        outline = self._outline(call)

        def likeness(other: ModelCall) -> tuple[bool, float]:
            roles = [[message.role for message in it.messages] for it in (call, other)]
            return roles[0] == roles[1], fuzz.ratio(outline, self._outline(other))

        return likeness(answering) >= max(map(likeness, others))

    def _outline(self, call: ModelCall) -> list[str]:
        return [
            word for *_, text in remainder(call, self._place(call)) for word in read(text).words
        ]
