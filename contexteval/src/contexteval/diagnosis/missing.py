"""Where a passage that is not in the prompt was lost."""

from dataclasses import dataclass

from contexteval.diagnosis.evidence import Passage, Strength
from contexteval.diagnosis.prompts import Shown, chunks_of, identity, place
from contexteval.diagnosis.staging import Recording
from contexteval.diagnosis.trail import Hit, PassageTrail, Stop, marks_in, stops_of
from contexteval.records.diagnosis import Cause
from contexteval.words import ordinal
from contexteval_protocol.trace import Chunk, Stage, Trace

_APP_CODE = "the app's own code"


@dataclass(frozen=True, slots=True)
class Loss:
    cause: Cause
    summary: str
    """Goes on from "The evidence"."""
    next_step: str
    supply: tuple[Shown, ...]
    """What gives the model the passage: the app's own chunks where there are any."""
    rank: int | None = None
    stage: str | None = None


def uncut(passage: Passage) -> tuple[Shown, ...]:
    return (Shown(Chunk(None, passage.text.source), passage.text.source),)


def split(passage: Passage, summary: str, rank: int | None = None) -> Loss:
    advice = "Use larger chunks or more overlap, or cut at sentence and paragraph ends."
    return Loss("split", summary, advice, uncut(passage), rank)


def truncated(supply: tuple[Shown, ...], rank: int | None, stage: str = _APP_CODE) -> Loss:
    summary = f"was retrieved, but {stage} cut it off"
    advice = "Raise the limit on the context's length, or send fewer or smaller chunks."
    return Loss("truncated", summary, advice, supply, rank, stage)


def lost_after_retrieval(trail: PassageTrail, recording: Recording) -> Loss | None:
    """None if no search returned the passage."""
    held = [stop for stop in trail.stops if stop.holders]
    if not held:
        return None
    handed = [stop for stop in held if stop.index == len(stop.retrieval.stages) - 1]
    stop = (handed or held)[-1]
    supply = _as_shown(stop.holders)
    if not handed:
        return _lost_in_a_stage(stop, supply, trail.rank)
    shown, chunks = recording.shown, [identity(chunk) for chunk in stop.retrieval.chunks]
    in_prompt = {identity(item.chunk) for item in shown}
    cut = [identity(item.chunk) for item in shown if not item.whole]
    shortened = any(identity(hit.chunk) in cut for hit in stop.holders)
    ahead = chunks[: (stop.rank or 1) - 1]
    ran_out = len(cut) == 1 and not shown[-1].whole and cut[0] in ahead
    if shortened or ran_out:
        return truncated(supply, trail.rank)
    stage = _call_that_saw(trail.passage, recording) or _APP_CODE
    sent = sum(chunk in in_prompt for chunk in chunks)
    summary = (
        f"was retrieved {ordinal(stop.rank or 1)} of {len(chunks)}, but {stage} left it out: "
        f"{sent} reached the prompt"
    )
    advice = "Check the filter, threshold or limit between the search and the prompt."
    return Loss("dropped", summary, advice, supply, trail.rank, stage)


def lost_in_search(trail: PassageTrail, deeper: Trace | None, recording: Recording) -> Loss:
    """For a passage that no search returned. `deeper` is the trace of a probe."""
    passage = trail.passage
    found = PassageTrail(passage, stops_of(passage, deeper) if deeper else (), (), ())
    holders = next((it.holders for it in found.stops if it.holders and it.rank == found.rank), ())
    pieces = [hit for stop in (*trail.stops, *found.stops) for hit in _pieces(stop)]
    if pieces and _is_split(passage, trail, found, holders):
        summary = "is cut in two by the chunker"
        if found.rank:
            summary += f", and a piece that is needed ranks {ordinal(found.rank)}"
        return split(passage, summary, found.rank)
    if found.rank:
        return _ranked_too_low(found.rank, _as_shown(holders), recording)
    searches = [stop.stage for stop in found.stops if stop.stage.kind != "intervention"]
    if deeper and _saw_everything(deeper):
        size = max(len(stage.chunks) for stage in searches)
        summary = f"is not in the index: none of its {size:,} chunks holds it"
        advice = "Add the document to the index, or correct the case if the document has changed."
        return Loss("not_indexed", summary, advice, uncut(passage))
    return Loss("not_retrieved", *_not_found(searches, recording), uncut(passage))


def may_be_deeper(probe: Trace, depth: int) -> bool:
    """Whether a still deeper search could find more, and would run no reranker on all of it."""
    stages = [stage for retrieval in probe.retrievals for stage in retrieval.stages]
    full = any(len(stage.chunks) >= depth for stage in stages)
    return full and not any(stage.kind == "reranker" for stage in stages)


def _as_shown(hits: tuple[Hit, ...]) -> tuple[Shown, ...]:
    return tuple(Shown(hit.chunk, hit.chunk.text or "") for hit in hits)


def _lost_in_a_stage(stop: Stop, supply: tuple[Shown, ...], rank: int | None) -> Loss:
    later = stop.retrieval.stages[stop.index + 1 :]
    # The stages in between may be the other searches of an ensemble.
    stage = next((it for it in later if it.kind == "reranker"), later[-1])
    ids = {hit.chunk.id for hit in stop.holders} - {None}
    if ids and ids <= {chunk.id for chunk in stage.chunks}:
        return truncated(supply, rank, stage.name)
    summary = (
        f"was retrieved {ordinal(stop.rank or 1)} of {len(stop.stage.chunks)}, but {stage.name} "
        f"left it out of the {len(stage.chunks)} it kept"
    )
    advice = f"Have {stage.name} keep more chunks, or replace it."
    return Loss("dropped", summary, advice, supply, rank, stage.name)


def _call_that_saw(passage: Passage, recording: Recording) -> str | None:
    calls = [call for call in recording.trace.calls if call.generates]
    for number, call in enumerate(calls, 1):
        if call is recording.call:
            break
        shown = place(chunks_of(recording.trace), call, recording.question)
        if any(mark.sighting.present for mark in marks_in(passage, call, shown)):
            return f"model call {number} ({call.model})"
    return None


def _pieces(stop: Stop) -> list[Hit]:
    return [hit for hit in stop.hits if hit.sighting.strength == Strength.FRAGMENT]


def _is_split(
    passage: Passage, trail: PassageTrail, deeper: PassageTrail, holders: tuple[Hit, ...]
) -> bool:
    """Whether the cut explains the miss: the words that a search goes by are in another piece."""
    if not holders:
        return True
    hits = [hit for stop in deeper.stops for hit in stop.hits]
    if any(hit.sighting.strength in (Strength.WHOLE, Strength.STATED) for hit in hits):
        return False
    if any(_pieces(stop) for stop in trail.stops):
        return True
    with_answer = max(len(passage.asked_terms(hit.sighting)) for hit in holders)
    others = [hit for stop in deeper.stops for hit in _pieces(stop)]
    return any(len(passage.asked_terms(hit.sighting)) > with_answer for hit in others)


def _ranked_too_low(rank: int, supply: tuple[Shown, ...], recording: Recording) -> Loss:
    stages = [stage for retrieval in recording.searches for stage in retrieval.stages]
    asked = [stage.top_k for stage in stages if stage.top_k and stage.kind != "reranker"]
    if not asked or rank <= min(asked):
        summary = f"was not retrieved, though the same search now ranks it {ordinal(rank)}"
        advice = "The index has changed, or the search is not repeatable. Run the tests again."
    else:
        summary = f"was not retrieved: it ranks {ordinal(rank)}; top_k={rank} reaches it"
        advice = f"Raise top_k to {rank}."
        if rank > 20:
            advice = "Improve the ranking: try hybrid search, other embeddings or a reranker."
    return Loss("not_retrieved", summary, advice, supply, rank)


def _saw_everything(probe: Trace) -> bool:
    """Only an unfiltered store that ran out of chunks shows that: a function may have a cut-off."""

    def ran_out(stage: Stage) -> bool:
        readable = all(chunk.text is not None for chunk in stage.chunks)
        return readable and not stage.filtered and len(stage.chunks) < (stage.top_k or 0)

    stores = [[it for it in each.stages if it.kind == "store"] for each in probe.retrievals]
    return all(stages and all(map(ran_out, stages)) for stages in stores)


def _not_found(searches: list[Stage], recording: Recording) -> tuple[str, str]:
    if not any(stage.top_k for stage in searches):
        return (
            "was not retrieved, and the search could not be taken deeper",
            "Check that its document is indexed. To learn its rank, name the parameter that sets "
            'the count: @contexteval.retriever(top_k="limit").'
            if searches
            else "Check that its document is indexed, and where it ranks.",
        )
    depth = max(len(stage.chunks) for stage in searches)
    summary = f"was not retrieved, and is not among the {depth:,} chunks of a deeper search"
    if depth <= max(len(retrieval.chunks) for retrieval in recording.searches):
        summary = "was not retrieved, and asking for more chunks brings no more"
    if any(stage.filtered for stage in searches):
        return summary, "Check that the search's filter lets it through, and that it is indexed."
    return summary, "Check that its document is indexed. If it is, improve the ranking."
