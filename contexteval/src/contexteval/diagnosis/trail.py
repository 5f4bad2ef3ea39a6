"""Follow a case's evidence through each stage of retrieval into the answering prompt."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace

from contexteval.diagnosis.evidence import Passage, Sighting, Strength, passages_of
from contexteval.diagnosis.prompts import Shown, answering_call, chunks_of, place, remainder
from contexteval.records.cases import Case
from contexteval_protocol.trace import Chunk, ModelCall, Retrieval, Stage, Trace


@dataclass(frozen=True, slots=True)
class Hit:
    """A chunk that shows something of a passage. The sighting's span is in the chunk's text."""

    position: int
    """From 1."""
    chunk: Chunk
    sighting: Sighting


@dataclass(frozen=True, slots=True)
class Stop:
    """A passage at one stage of a retrieval."""

    retrieval: Retrieval
    index: int
    hits: tuple[Hit, ...]
    holders: tuple[Hit, ...]
    """The first chunk that holds the passage, or the pieces that do. Empty if it is absent."""

    @property
    def stage(self) -> Stage:
        return self.retrieval.stages[self.index]

    @property
    def rank(self) -> int | None:
        return max((hit.position for hit in self.holders), default=None)


@dataclass(frozen=True, slots=True)
class Mark:
    """Something of a passage in a prompt. The sighting's span is in the message's text."""

    message: int
    sighting: Sighting
    shown: int | None
    """Which of the prompt's chunks it is in, from 0. None if it is in none of them."""


@dataclass(frozen=True, slots=True)
class PassageTrail:
    passage: Passage
    stops: tuple[Stop, ...]
    marks: tuple[Mark, ...]
    holders: tuple[Mark, ...]
    """The fewest marks that give the model the passage. Empty if it is not in the prompt."""

    @property
    def rank(self) -> int | None:
        """Its best place in a search, before any reranker."""
        searches = [stop for stop in self.stops if stop.stage.kind in ("store", "retriever")]
        # Of nested searches, the outermost is the one whose count the app chooses.
        outermost = {stop.retrieval.seq: stop.rank for stop in searches if stop.rank}
        return min(outermost.values(), default=None)


@dataclass(frozen=True, slots=True)
class Trail:
    call: ModelCall | None
    """The call that produced the answer."""
    shown: tuple[Shown, ...]
    """The chunks in its prompt, in order."""
    passages: tuple[PassageTrail, ...]

    @property
    def retrieved(self) -> bool:
        return all(any(stop.holders for stop in each.stops) for each in self.passages)

    @property
    def in_prompt(self) -> bool:
        return all(each.holders for each in self.passages)

    @property
    def rank(self) -> int | None:
        """The depth of retrieval that reaches every passage."""
        return deepest([each.rank for each in self.passages])


def follow(case: Case, trace: Trace) -> Trail:
    call = answering_call(trace)
    shown = place(chunks_of(trace), call, case.question) if call else ()
    return trail_of(passages_of(case), trace, call, shown)


def trail_of(
    passages: Sequence[Passage], trace: Trace, call: ModelCall | None, shown: tuple[Shown, ...]
) -> Trail:
    trails = []
    for passage in passages:
        marks = marks_in(passage, call, shown) if call else ()
        chosen = _fewest(passage, [mark.sighting for mark in marks])
        holders = tuple(marks[index] for index in chosen)
        trails.append(PassageTrail(passage, stops_of(passage, trace), marks, holders))
    return Trail(call, shown, tuple(trails))


def follow_searches(case: Case, trace: Trace) -> Trail:
    """As far as retrieval, without the work of reading the prompt."""
    return trail_of(passages_of(case), trace, None, ())


def is_sent_verbatim(trail: Trail, call: ModelCall) -> bool:
    """Whether retrieved chunks that hold every passage stand in the prompt letter for letter."""

    def is_sent(hit: Hit) -> bool:
        return any((hit.chunk.text or "") in message.text for message in call.messages)

    return all(
        any(stop.holders and all(map(is_sent, stop.holders)) for stop in each.stops)
        for each in trail.passages
    )


def deepest(ranks: Sequence[int | None]) -> int | None:
    known = [rank for rank in ranks if rank is not None]
    return max(known) if known and len(known) == len(ranks) else None


def stops_of(passage: Passage, trace: Trace) -> tuple[Stop, ...]:
    stops = []
    for retrieval in trace.retrievals:
        for index, stage in enumerate(retrieval.stages):
            hits = tuple(
                Hit(position, chunk, sighting)
                for position, chunk in enumerate(stage.chunks, 1)
                if (sighting := passage.sight(chunk.text))
            )
            first = [hit for hit in hits if hit.sighting.present][:1]
            pieces = (hits[at] for at in _fewest(passage, [hit.sighting for hit in hits]))
            stops.append(Stop(retrieval, index, hits, tuple(first or pieces)))
    return tuple(stops)


def marks_in(passage: Passage, call: ModelCall, shown: Sequence[Shown]) -> tuple[Mark, ...]:
    marks = [
        Mark(item.message, _moved(sighting, item.span[0]), index)
        for index, item in enumerate(shown)
        if (sighting := passage.sight(item.text))
    ]
    if any(mark.sighting.present for mark in marks):
        return tuple(marks)
    for message, offset, text in remainder(call, shown):
        # The question is out here too, and would lend its words to any mention of the answer.
        sighting = passage.sight(text.replace(asked := passage.question.source, " " * len(asked)))
        if sighting and sighting.present:
            marks.append(Mark(message, _moved(sighting, offset), None))
    if any(mark.sighting.present for mark in marks):
        return tuple(marks)
    for message, body in enumerate(call.messages):
        # The app may have joined two chunks again at the very place where the answer was cut.
        sighting = passage.sight(body.text)
        if sighting and sighting.strength == Strength.WHOLE:
            start, end = sighting.span
            inside = [
                index
                for index, item in enumerate(shown)
                if item.message == message and item.span[0] < end and start < item.span[1]
            ]
            spans = (shown[index].span for index in inside)
            seams = (body.text[one[1] : other[0]] for one, other in itertools.pairwise(spans))
            if not any(seam.strip(" ") for seam in seams):
                joined = replace(sighting, strength=Strength.CUT)
                marks += [Mark(message, joined, index) for index in inside]
    return tuple(marks)


def _fewest(passage: Passage, sightings: list[Sighting]) -> list[int]:
    best = max((sighting.strength for sighting in sightings), default=Strength.PART)
    if best in (Strength.WHOLE, Strength.STATED):
        return [next(at for at, sighting in enumerate(sightings) if sighting.strength == best)]
    pieces = [at for at, sighting in enumerate(sightings) if sighting.strength >= Strength.FRAGMENT]
    if best == Strength.CUT or passage.is_pieced_together([sightings[at] for at in pieces]):
        return pieces
    return []


def _moved(sighting: Sighting, offset: int) -> Sighting:
    return replace(sighting, span=(sighting.span[0] + offset, sighting.span[1] + offset))
