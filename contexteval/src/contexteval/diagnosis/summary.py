"""What the diagnoses of a run add up to."""

import shlex
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from contexteval.diagnosis.prompts import chunks_of, name_of
from contexteval.diagnosis.trail import follow_searches
from contexteval.records.cases import Case
from contexteval.records.diagnosis import Cause, Diagnosis, Label
from contexteval.records.runs import Result, Run
from contexteval_protocol.trace import Trace

_MOST_MISLEADERS = 10
_SETTINGS_MAY_FIX = {
    *(("missing", cause) for cause in ("not_retrieved", "split")),
    *((label, None) for label in ("ignored", "irrelevant")),
}


@dataclass(frozen=True, slots=True)
class CauseCount:
    label: Label
    cause: Cause | None
    cases: int
    opinions: int
    """How many of them are only the judge's view."""


@dataclass(frozen=True, slots=True)
class Recall:
    k: int
    cases: int
    """Those whose every passage ranks within the first k."""
    share: float


@dataclass(frozen=True, slots=True)
class Misleader:
    id: str
    text: str
    cases: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Summary:
    failed: int
    undiagnosed: int
    causes: tuple[CauseCount, ...]
    """Of the failed cases, commonest first."""
    near_misses: int
    """Failures that no judge read, and that may be right."""
    with_evidence: int
    """The graded cases, passed ones too, that recall is measured on."""
    top_k: int | None
    """The count that the app usually asks for."""
    recall: tuple[Recall, ...]
    """At 1, at `top_k` and wherever it rises. Past `top_k` only failed cases were searched."""
    misleaders: tuple[Misleader, ...]
    audited: int
    from_memory: tuple[str, ...]
    next_command: str | None
    labelled_traces: int | None = None
    """For a production run, where `causes` covers every trace and only some of them failed."""


def summarise(run: Run, results: Iterable[Result]) -> Summary:
    """One pass over the results, of which none is kept."""
    tally = _Tally()
    for result in results:
        # A production trace has a label but no grade.
        if (it := result.outcome) and (it.status in ("passed", "failed") or result.diagnosis):
            tally.add(result, it.trace, it.status != "passed")
    causes = tuple(
        CauseCount(label, cause, cases, tally.opinions[label, cause])
        for (label, cause), cases in tally.causes.most_common()
    )
    top_k = next((k for k, _ in tally.top_ks.most_common(1)), None)
    worst = sorted(tally.misled, key=lambda name: -len(tally.misled[name]))[:_MOST_MISLEADERS]
    undiagnosed = tally.failed - tally.causes.total()
    production = run.kind == "production"
    sound = sum(it.cases for it in causes if it.label in ("no_failure", "inconclusive"))
    return Summary(
        tally.failed - sound * production,
        undiagnosed,
        causes,
        tally.near_misses,
        tally.ranks.total(),
        top_k,
        recall_of(tally.ranks, top_k),
        tuple(Misleader(name, tally.texts[name], tuple(tally.misled[name])) for name in worst),
        tally.audited,
        tuple(tally.from_memory),
        f"contexteval diagnose --run {run.id}" if undiagnosed else _next_command(run, tally),
        tally.failed if production else None,
    )


class _Tally:
    def __init__(self) -> None:
        self.failed = self.audited = self.near_misses = 0
        self.causes = Counter[tuple[Label, Cause | None]]()
        self.opinions = Counter[tuple[Label, Cause | None]]()
        self.examples: dict[tuple[Label, Cause | None], str] = {}
        self.ranks = Counter[int | None]()
        self.top_ks = Counter[int]()
        self.misled: dict[str, list[str]] = {}
        self.texts: dict[str, str] = {}
        self.from_memory: list[str] = []

    def add(self, result: Result, trace: Trace, failed: bool) -> None:
        case, found = result.case, result.diagnosis
        self.failed += failed
        if has_recall(case, trace):
            self.ranks[found.rank if found else follow_searches(case, trace).rank] += 1
        self.top_ks.update(top_ks_of(trace))
        if found and failed:
            self._add_failure(case.id, found, trace)
        elif found and found.label == "no_failure":
            self.audited += 1
            self.from_memory += [case.id] * (found.cause == "from_memory")

    def _add_failure(self, case_id: str, found: Diagnosis, trace: Trace) -> None:
        kind = found.label, found.cause
        self.causes[kind] += 1
        self.near_misses += found.near_miss
        self.opinions[kind] += found.opinion
        self.examples.setdefault(kind, case_id)
        for name in found.culprits:
            self.misled.setdefault(name, []).append(case_id)
            texts = (chunk.text or "" for chunk in chunks_of(trace) if name_of(chunk) == name)
            self.texts.setdefault(name, next(texts, ""))


def has_recall(case: Case, trace: Trace) -> bool:
    """Whether there is evidence to look for, and text to look for it in."""
    return bool(case.evidence) and any(chunk.text is not None for chunk in chunks_of(trace))


def top_ks_of(trace: Trace) -> Iterator[int]:
    """The count that the app asked each search for."""
    for retrieval in trace.retrievals:
        yield from [it.top_k for it in retrieval.stages if it.top_k and it.kind != "reranker"][-1:]


def recall_of(ranks: Counter[int | None], top_k: int | None) -> tuple[Recall, ...]:
    reached, found = 0, []
    for k in sorted({1, *filter(None, (top_k, *ranks))}) if ranks else ():
        reached += ranks[k]
        found.append(Recall(k, reached, reached / ranks.total()))
    return tuple(found)


def _next_command(run: Run, tally: _Tally) -> str | None:
    kinds = [kind for kind, _ in tally.causes.most_common() if kind[0] != "no_failure"]
    if not kinds:
        return None
    if ("inconclusive", "app_changed") in kinds:
        return "contexteval run"
    if kinds[0][1] in ("replay_failed", "judge_failed"):
        return f"contexteval diagnose --run {run.id}"
    if run.kind == "production" and any(label != "inconclusive" for label, _ in kinds):
        return f"contexteval build-tests --from-run {run.id}"
    if run.kind == "plain" and not _SETTINGS_MAY_FIX.isdisjoint(kinds):
        return "contexteval sweep"
    if kinds[0][0] == "flaky":
        return "contexteval run --only-failed --repeat 5"
    return f"contexteval show {run.id} --case {shlex.quote(tally.examples[kinds[0]])}"
