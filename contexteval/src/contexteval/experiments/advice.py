"""Put the end of a sweep into words."""

import math
import statistics
from collections.abc import Iterator, Sequence

from contexteval.experiments.candidates import Findings
from contexteval.experiments.comparing import Pairs, accuracy, statuses_of
from contexteval.experiments.knobs import chunking_of, label
from contexteval.experiments.search import Found
from contexteval.records.experiments import Conclusion, Knobs, Sample
from contexteval.words import count_of, points

_RERANK = {
    "lexical": "Sort the retrieved chunks by their BM25 score for the question.",
    "cross-encoder": "Sort the retrieved chunks with a cross-encoder, such as "
    "cross-encoder/ms-marco-MiniLM-L6-v2 from sentence-transformers.",
}
_ORDER = {
    "reverse": "Put the best chunk last in the prompt: chunks[::-1].",
    "ends": "Put the best chunks first and last in the prompt: chunks[::2] + chunks[1::2][::-1].",
}


def conclude(found: Found, findings: Findings, holdout: float) -> Conclusion:
    if not found.trials:
        reason = "No failure among the search cases has a cause that a setting addresses."
        if findings.cases("split"):
            reason = "Only new chunking addresses the failures among the search cases."
        return Conclusion(None, reason if findings.causes else "No search case failed.")
    if found.winner is None:
        tried = count_of(sum(it.fate != "not_tried" for it in found.trials), "setting")
        reason = f"Of {tried} tried, none fixed more search cases than it broke."
        return Conclusion(None, reason, trials=found.trials)
    knobs = found.winner.knobs
    before, after = statuses_of(found.baseline), statuses_of(found.tuned)
    if len(after) < len(before):
        reason = f"{label(knobs)} led the search, but broke down on the held-out cases."
        return Conclusion(None, reason, trials=found.trials)
    test = Pairs.of(before, after).confirmation()
    result = (
        f"fixed {len(test.fixed):,} and broke {len(test.broken):,} of "
        f"{count_of(test.cases, 'held-out case')}"
    )
    if test.verdict == "better":
        low, high = test.gain_interval
        reason = (
            f"It {result}: accuracy goes from {accuracy(before):.0%} to {accuracy(after):.0%} "
            f"({points(test.gain)} points; 95% interval {points(low)} to {points(high)})."
            f"{_token_cost(found.baseline, found.tuned)}"
        )
        return Conclusion(knobs, reason, tuple(_changes(knobs, findings)), found.trials)
    reason = f"{label(knobs)} led the search, but {result}."
    if len(test.fixed) > 1.5 * len(test.broken) and test.cases_needed:
        needed = math.ceil(test.cases_needed / holdout / 10) * 10
        reason += f" That is too few cases to tell: a test set of about {needed:,} would."
    return Conclusion(None, reason, trials=found.trials)


def chunking_hint(findings: Findings, has_build: bool, rebuild: bool) -> tuple[str, ...]:
    if not (count := len(findings.cases("split"))) or (has_build and rebuild):
        return ()
    step = "Add" if has_build else "Write a build(chunking) beside the entry point, and add"
    return (
        f"The chunker cut the evidence of {count_of(count, 'search case')} in two, so other "
        f"chunking may help. {step} --rebuild. It calls build, which may overwrite a live index.",
    )


def _token_cost(baseline: Sequence[Sample], tuned: Sequence[Sample]) -> str:
    before, after = (
        statistics.fmean([it.reading.input_tokens for it in samples if it.reading.calls] or [0])
        for samples in (baseline, tuned)
    )
    if not (before and after):
        return " Its token cost is unknown, because no model call was captured."
    change = f"{after / before - 1:+.0%}"
    return f" Input tokens per answer go from {before:,.0f} to {after:,.0f} ({change})."


def _changes(knobs: Knobs, findings: Findings) -> Iterator[str]:
    if chunking := chunking_of(knobs):
        arguments = ", ".join(f"{name}={value}" for name, value in chunking.items())
        yield f"Index the documents as build(Chunking({arguments})) does."
    if "top_k" in knobs:
        yield f"Ask the search for {knobs['top_k']} chunks, where it now asks for {findings.top_k}."
    if "rerank" in knobs:
        yield _RERANK[knobs["rerank"]]
    if "max_chunks" in knobs:
        yield f"Keep only the first {count_of(knobs['max_chunks'], 'chunk')}."
    if "compress" in knobs:
        sentences = count_of(knobs["compress"], "sentence")
        yield f"Shorten each chunk to the {sentences} with the best BM25 score for the question."
    if "order" in knobs:
        yield _ORDER[knobs["order"]]
