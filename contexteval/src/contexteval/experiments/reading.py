"""Measure one trace for a table, and check that each knob took effect in it."""

import hashlib
from collections.abc import Iterator, Sequence

from contexteval.diagnosis.prompts import Shown, answering_call, chunks_of, identity, place
from contexteval.experiments.knobs import CONTEXT, REQUEST, own_reranker
from contexteval.experiments.tuning import overrides_for
from contexteval.records.experiments import Knobs, Reading
from contexteval.records.runs import Spend
from contexteval_protocol.trace import Retrieval, Trace


def reading_of(knobs: Knobs, question: str, trace: Trace) -> Reading:
    calls = [call for call in trace.calls if call.generates]
    searches = [retrieval for retrieval in trace.retrievals if retrieval.stages]
    known = chunks_of(trace)
    shown = {call.seq: place(known, call, question) if known else () for call in calls}
    handed = [[identity(chunk) for chunk in retrieval.chunks] for retrieval in searches]
    requests = [(call.host, call.model, call.messages, call.tools, call.params) for call in calls]
    context: object = requests or (handed, trace.answer)
    if any(shown.values()):  # The rest of a prompt may hold the time, which always differs.
        context = [
            (call.model, call.params.get("temperature"), [it.words for it in shown[call.seq]])
            for call in calls
        ]
    answering = answering_call(trace)
    missed = _missed(knobs, trace, searches, shown[answering.seq] if answering else ())
    return Reading(
        sum(Spend.of(call).input_tokens for call in calls),
        sum(map(Spend.of, trace.calls), Spend()).cost,
        None if trace.cold or trace.failure else trace.latency_ms,
        sum((Spend.of(it) for it in trace.calls if it.reply and it.reply.reused), Spend()),
        len(searches),
        len(calls),
        *_reach(searches, [item for items in shown.values() for item in items]),
        _digest(handed),
        _digest(context),
        _digest((requests, trace.answer, trace.failure and trace.failure.kind)),
        {} if trace.failure else dict(missed),
    )


def _reach(searches: list[Retrieval], shown: list[Shown]) -> tuple[int | None, int]:
    counted = [it for each in searches for it in each.stages if it.top_k and it.kind != "reranker"]
    if len(searches) != 1 or not counted:
        return None, 0
    ids, texts = {it.chunk.id for it in shown} - {None}, {it.chunk.text for it in shown}
    ranked = enumerate(counted[-1].chunks, 1)
    ranks = (rank for rank, chunk in ranked if chunk.id in ids or chunk.text in texts)
    return counted[-1].top_k, max(ranks, default=0)


def _missed(
    knobs: Knobs, trace: Trace, searches: list[Retrieval], shown: Sequence[Shown]
) -> Iterator[tuple[str, str]]:
    troubles = [note.text.rstrip(".") for note in trace.notes if note.kind == "intervention"]
    for name in knobs:
        reason = None
        if name in REQUEST:
            reason = _missed_in_requests(name, knobs, trace, troubles)
        elif name == "variant":
            reason = next((it for it in troubles if "variant" in it), None)
        elif name in CONTEXT and not searches:
            reason = "no retrieval was captured (`contexteval check` says what to add)"
        elif name in CONTEXT:
            reason = _missed_in_search(name, knobs, searches, troubles)
            reason = reason or _undone(name, knobs, searches, shown)
        if reason:
            yield name, reason


def _missed_in_requests(name: str, knobs: Knobs, trace: Trace, troubles: list[str]) -> str | None:
    if not any(call.generates for call in trace.calls):
        return "no model call was captured"
    if any(name in overrides_for(knobs, call) for call in trace.calls):
        return next((it for it in troubles if "request" in it), "the request could not be changed")
    return None


def _missed_in_search(
    name: str, knobs: Knobs, searches: list[Retrieval], troubles: list[str]
) -> str | None:
    if name == "top_k":
        if any(stage.top_k == knobs[name] for it in searches for stage in it.stages):
            return None
        fixed = 'the search has no count to set (name it: @contexteval.retriever(top_k="limit"))'
        return next((it for it in troubles if "top_k" in it), fixed)
    doing = "rerank with" if name == "rerank" and own_reranker(knobs) else None
    for trouble in troubles:
        if "change the result" in trouble or (doing and doing in trouble):
            return trouble
    texts = [chunk.text for retrieval in searches for chunk in retrieval.chunks]
    if name in ("rerank", "compress") and texts and not any(texts):
        return "the search returns no text"
    return None


def _undone(
    name: str, knobs: Knobs, searches: list[Retrieval], shown: Sequence[Shown]
) -> str | None:
    """Whether the app's own code took the change back on the way to the prompt."""
    handed = [[identity(chunk) for chunk in retrieval.chunks] for retrieval in searches]
    sent = list(dict.fromkeys(identity(item.chunk) for item in shown if item.whole))
    if name in ("max_chunks", "compress"):
        if name == "max_chunks" and max(map(len, handed)) > knobs[name]:
            return "the app's own reranker, which the setting waits for, did not run"
        if set(sent).difference(*handed):
            return "the prompt holds text that the setting had removed"
    elif name == "order" or (name == "rerank" and "max_chunks" not in knobs):
        places = [handed[0].index(it) for it in sent if it in handed[0]]
        # An app that puts its best chunk last still follows a ranking.
        followed = (sorted(places), sorted(places, reverse=name == "rerank"))
        if len(handed) == 1 and places not in followed:
            return "the app puts the chunks in an order of its own"
    return None


def _digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:16]
