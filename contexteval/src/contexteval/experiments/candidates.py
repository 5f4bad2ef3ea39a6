"""From the diagnoses of the search cases to the settings that are worth trying."""

import hashlib
import itertools
import math
import statistics
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from contexteval.experiments.knobs import tidy
from contexteval.records.diagnosis import Diagnosis
from contexteval.records.experiments import Knobs, Unfixable
from contexteval.records.runs import Result

_DEEPEST_SENT = 30
"""More chunks than this in a prompt is no advice to give."""
_DEEPEST_RERANKED = 100

_BEYOND_SETTINGS = {
    "not_indexed": "Add the missing documents to the index.",
    "out_of_reach": "Improve the search itself: other embeddings, hybrid search or its filter.",
    "dropped": "Check the app's filter, threshold or limit between the search and the prompt.",
    "truncated": "Raise the app's limit on the length of the context.",
    "not_context": "They fail even with only the evidence. Change the prompt or the model.",
    "flaky": "They pass when run again. Try `contexteval experiment temperature=0 --repeat 5`.",
    "inconclusive": "They could not be diagnosed. `contexteval show` says why.",
    "crashed": "The app crashed or hung. `contexteval show` has the stacks.",
}


@dataclass(frozen=True, slots=True)
class Candidate:
    knobs: Knobs
    why: str
    targets: frozenset[str] = frozenset()
    """The failures that suggested it."""


@dataclass(slots=True)
class Findings:
    """All that a sweep knows of the run it starts from."""

    causes: dict[str, str] = field(default_factory=dict)
    """For each case that did not pass."""
    diagnoses: dict[str, Diagnosis] = field(default_factory=dict)
    top_k: int | None = None
    handed: int = 0
    """How many chunks the app usually gets."""
    chunk_size: int = 0

    def cases(self, *causes: str) -> frozenset[str]:
        return frozenset(name for name, cause in self.causes.items() if cause in causes)


def split(questions: Mapping[str, str], share: float, seed: int) -> tuple[list[str], list[str]]:
    """Case ids to search on, and to hold out. Cases that ask the same thing stay together."""
    groups: dict[bytes, list[str]] = {}
    for name, question in questions.items():
        text = ascii((seed, " ".join(question.casefold().split()) or name))
        groups.setdefault(hashlib.sha256(text.encode()).digest(), []).append(name)
    held: set[str] = set()
    for key in sorted(groups)[1:]:
        if len(held) < max(1, round(share * len(questions))):
            held.update(groups[key])
    return [it for it in questions if it not in held], [it for it in questions if it in held]


def gather(results: Iterable[Result]) -> Findings:
    found = Findings()
    top_ks, counts, sizes = Counter[int](), Counter[int](), Counter[int]()
    for result in results:
        assert result.outcome is not None, "only cases that have run are listed"
        for retrieval in result.outcome.trace.retrievals:
            asked = [it.top_k for it in retrieval.stages if it.top_k and it.kind != "reranker"]
            top_ks.update(asked[-1:])
            counts[len(retrieval.chunks)] += 1
            sizes.update(len(chunk.text) for chunk in retrieval.chunks if chunk.text)
        if result.outcome.trace.failure:
            found.causes.setdefault(result.case.id, "crashed")
        elif result.outcome.status == "failed" and (diagnosis := result.diagnosis):
            found.diagnoses[result.case.id] = diagnosis
            found.causes[result.case.id] = _cause(diagnosis)
    found.top_k = statistics.mode(top_ks.elements()) if top_ks else None
    found.handed = statistics.mode(counts.elements()) if counts else 0
    found.chunk_size = _quantile(sorted(sizes.elements()), 0.9) if sizes else 0
    return found


def propose(found: Findings, rerankers: Sequence[str]) -> list[Candidate]:
    """The causes take turns, commonest first, so that a limit on settings cuts none out."""
    makers = {
        "not_retrieved": _deeper,
        "irrelevant": _fewer,
        "ignored": _rearranged,
        "dropped": _promoted,
        "truncated": _shorter,
        "split": _rechunked,
    }
    lists = []
    for cause in sorted(makers, key=lambda it: -len(found.cases(it))):
        if targets := found.cases(cause):
            why = f"{len(targets):,} {cause}"
            lists.append(
                [Candidate(tidy(it), why, targets) for it in makers[cause](found, rerankers)]
            )
    merged: dict[str, Candidate] = {}
    for it in filter(None, itertools.chain(*itertools.zip_longest(*lists))):
        if (known := merged.get(repr(it.knobs))) and not it.targets <= known.targets:
            it = Candidate(it.knobs, f"{known.why}, {it.why}", known.targets | it.targets)
        elif known:
            continue
        merged[repr(it.knobs)] = it
    return list(merged.values())


def unfixable(found: Findings, fixed: Iterable[str]) -> tuple[Unfixable, ...]:
    """`fixed` are those that the recommendation fixed after all."""
    left = {cause: found.cases(cause).difference(fixed) for cause in _BEYOND_SETTINGS}
    return tuple(
        Unfixable(cause, _BEYOND_SETTINGS[cause], tuple(sorted(left[cause])))
        for cause in sorted(left, key=lambda it: -len(left[it]))
        if left[cause]
    )


def _cause(diagnosis: Diagnosis) -> str:
    if diagnosis.label != "missing":
        return diagnosis.label
    if diagnosis.cause == "not_retrieved" and (diagnosis.rank or math.inf) > _DEEPEST_RERANKED:
        return "out_of_reach"
    return diagnosis.cause or "not_retrieved"


def _deeper(found: Findings, rerankers: Sequence[str]) -> Iterator[Knobs]:
    if found.top_k is None:
        return
    known = (found.diagnoses[name].rank for name in found.cases("not_retrieved"))
    # The judge's opinion gives no rank.
    ranks = sorted(rank for rank in known if rank and rank > found.top_k) or [2 * found.top_k]
    sent = [rank for rank in ranks if rank <= _DEEPEST_SENT]
    if sent:
        yield {"top_k": _quantile(sent, 0.8)}
    # Depth before a reranker costs no tokens, so leave room for ranks that were not measured.
    depth = min(_DEEPEST_RERANKED, math.ceil(1.5 * _quantile(ranks, 0.8)))
    for reranker in rerankers:
        yield {"top_k": depth, "rerank": reranker, "max_chunks": found.handed or 1}
    for share in (1.0, 0.5) if sent else ():
        yield {"top_k": _quantile(sent, share)}


def _fewer(found: Findings, rerankers: Sequence[str]) -> Iterator[Knobs]:
    places = sorted(found.diagnoses[name].position or 1 for name in found.cases("irrelevant"))
    counts = [n for n in (_quantile(places, 0.8), found.handed // 2) if 0 < n < found.handed]
    yield from ({"max_chunks": count} for count in counts[:1])
    for reranker in rerankers:
        yield {"rerank": reranker, "max_chunks": max(1, found.handed // 2)}
    yield from ({"max_chunks": count} for count in counts[1:])
    yield {"compress": 2}


def _rearranged(found: Findings, rerankers: Sequence[str]) -> Iterator[Knobs]:
    yield {"order": "reverse"}
    yield from _promoted(found, rerankers)
    yield {"order": "ends"}
    yield {"compress": 2}


def _promoted(_: Findings, rerankers: Sequence[str]) -> Iterator[Knobs]:
    return ({"rerank": reranker} for reranker in rerankers)


def _shorter(found: Findings, rerankers: Sequence[str]) -> Iterator[Knobs]:
    yield {"compress": 2}
    yield from _promoted(found, rerankers)


def _rechunked(found: Findings, _: Sequence[str]) -> Iterator[Knobs]:
    size = max(100, math.ceil(found.chunk_size / 50) * 50)
    yield {"chunk_size": 2 * size, "overlap": size // 2}
    yield {"chunk_size": size, "overlap": size // 2}


def _quantile(ordered: Sequence[int], share: float) -> int:
    return ordered[math.ceil(share * len(ordered)) - 1]
