"""Each chunk's path from the store to the prompt, and the prompts with their chunks marked."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from contexteval.context.sections import Layout, Layouts
from contexteval.dashboard.marking import Piece, marked
from contexteval.diagnosis.evidence import Strength, passages_of
from contexteval.diagnosis.prompts import (
    Shown,
    answering_call,
    chunks_of,
    distinct,
    identity,
    name_of,
    place,
)
from contexteval.diagnosis.summary import has_recall
from contexteval.diagnosis.trail import Hit, Trail, follow, marks_in, stops_of, trail_of
from contexteval.diagnosis.words import Range
from contexteval.records.diagnosis import Replay
from contexteval.records.runs import Result
from contexteval_protocol.trace import Chunk, ModelCall, Retrieval, Trace

_CLOSE_READING = 100_000
"""Characters. Past this, comparing every word, as diagnosis does, would make the page slow."""
_MOST_CHUNKS = 100


@dataclass(frozen=True, slots=True)
class ChunkPath:
    chunk: Chunk
    pieces: list[Piece]
    positions: list[int | None]
    """At each stage, from 1."""
    in_prompt: int | None = None
    """Among the chunks of the prompt that gave the answer, from 1."""
    cut: bool = False
    role: str = ""
    """`evidence`, `part of evidence`, `culprit` or nothing."""


@dataclass(frozen=True, slots=True)
class Search:
    number: int
    retrieval: Retrieval
    paths: list[ChunkPath]


class Context:
    """What the model was given for one case, seen against the case's evidence."""

    def __init__(self, result: Result, layouts: Layouts) -> None:
        case, found, trace = result.case, result.diagnosis, layouts.trace
        if found and found.located and not case.evidence:
            case = replace(case, evidence=(found.located,))
        self.case, self._trace = case, trace
        call = answering_call(trace)
        size = sum(map(len, layouts.materials)) + sum(
            len(it.text) for it in (call.messages if call else ())
        )
        if call and size > _CLOSE_READING:
            layout = next(it for it in layouts.all if it.call is call)
            passages = [it.skimming() for it in passages_of(case)]
            self.trail: Trail = trail_of(passages, trace, call, tuple(_shown_in(layout)))
        else:
            self.trail = follow(case, trace)
        self.has_text = has_recall(case, trace)
        self._culprits = found.culprits if found else ()

    def searches(self) -> list[Search]:
        """Of very many, those that found evidence, and the last."""
        stops = (stop for each in self.trail.passages for stop in each.stops)
        kept, room = {stop.retrieval.seq for stop in stops if stop.holders}, _MOST_CHUNKS
        for it in reversed(self._trace.retrievals):
            if room > 0:
                kept.add(it.seq)
                room -= len(it.chunks)
        numbered = enumerate(self._trace.retrievals, 1)
        return [Search(at, it, self._paths(it)) for at, it in numbered if it.seq in kept]

    def deeper(self, replays: Sequence[Replay]) -> list[ChunkPath]:
        """Evidence that the app's search missed and a diagnosis's deeper one found."""
        probes = [it.outcome.trace for it in replays if it.change == "probe"]
        missed = [it for it in self.trail.passages if not any(stop.holders for stop in it.stops)]
        found = []
        for each in missed:
            stops = (stop for probe in probes for stop in stops_of(each.passage, probe))
            for hit in next((stop.holders for stop in stops if stop.holders), ()):
                pieces = marked(hit.chunk.text or "", _highlights([hit]))
                found.append(ChunkPath(hit.chunk, pieces, [hit.position], role="evidence"))
        return found

    def prompt(self, call: ModelCall, trace: Trace | None = None) -> list[list[Piece]]:
        """Each message of a call, which may be that of a replay's `trace`."""
        shown = self.trail.shown
        if call is not self.trail.call:
            chunks = chunks_of(self._trace) + (chunks_of(trace) if trace else [])
            shown = place(distinct(chunks), call, self.case.question)
        spans: list[list[tuple[Range, str]]] = [[] for _ in call.messages]
        for item in shown:
            kind = "culprit" if name_of(item.chunk) in self._culprits else "chunk"
            spans[item.message].append((item.span, kind))
        for each in self.trail.passages:
            for mark in marks_in(each.passage, call, shown):
                if mark.sighting.strength >= Strength.FRAGMENT:
                    spans[mark.message].append((mark.sighting.span, "evidence"))
        return [marked(it.text, own) for it, own in zip(call.messages, spans, strict=True)]

    def _paths(self, retrieval: Retrieval) -> list[ChunkPath]:
        stages = [_places(stage.chunks) for stage in retrieval.stages]
        shown = _places([item.chunk for item in self.trail.shown])
        stops = [it for each in self.trail.passages for it in each.stops]
        hits = [hit for stop in stops if stop.retrieval is retrieval for hit in stop.hits]
        paths = []
        for chunk in distinct(it for stage in retrieval.stages[::-1] for it in stage.chunks):
            key = identity(chunk)
            own = [hit for hit in hits if identity(hit.chunk) == key]
            at, highlights = shown.get(key), _highlights(own)
            role = "part of evidence" if highlights else ""
            if any(hit.sighting.present for hit in own):
                role = "evidence"
            paths.append(
                ChunkPath(
                    chunk,
                    marked(chunk.text or "", highlights),
                    [stage.get(key) for stage in stages],
                    at,
                    at is not None and not self.trail.shown[at - 1].whole,
                    "culprit" if name_of(chunk) in self._culprits else role,
                )
            )
        return paths


def _shown_in(layout: Layout) -> Iterator[Shown]:
    for at, cut in enumerate(layout.cuts):
        for it in cut.marked:
            if it.material:
                span = it.start, it.end
                yield Shown(it.material.chunk, cut.text[it.start : it.end], it.whole, at, span)


def _places(chunks: Sequence[Chunk]) -> dict[tuple[str | None, str | None], int]:
    return {identity(chunk): at for at, chunk in reversed(list(enumerate(chunks, 1)))}


def _highlights(hits: Sequence[Hit]) -> list[tuple[Range, str]]:
    sightings = (hit.sighting for hit in hits)
    return [(it.span, "evidence") for it in sightings if it.strength >= Strength.FRAGMENT]
