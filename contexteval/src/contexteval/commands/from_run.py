"""Turn traces into cases. What the app said is kept with each, and never taken as right."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from contexteval.errors import UserError
from contexteval.production.redaction import CUT
from contexteval.records.cases import Case
from contexteval.records.runs import Result, Run
from contexteval.store import Store
from contexteval.store.sets import CaseSet
from contexteval_protocol.trace import Trace

FAILURES = ("missing", "irrelevant", "ignored", "not_context", "flaky")
LABELS = (*FAILURES, "inconclusive", "no_failure", "crashed", "any")


@dataclass(frozen=True, slots=True)
class Choice:
    ids: tuple[str, ...] = ()
    labels: tuple[str, ...] = ()
    """With neither: the failures of a run that has labels, and every trace of any other."""
    limit: int | None = None


class Harvest:
    """Adds to its set, so that answers which a person has confirmed are never lost."""

    def __init__(self, store: Store, run: Run, name: str | None, choice: Choice) -> None:
        self._store, self._run = store, run
        self.name = name or f"run-{run.id}"
        self._existing = next((it for it in store.sets.all() if it.name == self.name), None)
        had = store.sets.cases(self._existing.id) if self._existing else []
        self._cases = {case.id: case for case in had}
        self.skipped: Counter[str] = Counter()
        self.drafts = self._draft(self._chosen(choice))[: choice.limit]

    def save(self, cases: Iterable[Case]) -> CaseSet:
        """A set with no answer to grade by does not become the one that `run` uses."""
        self._cases |= {case.id: case for case in cases}
        source = self._existing.source if self._existing else f"run {self._run.id}"
        gradable = any(map(is_confirmed, self._cases.values()))
        return self._store.sets.save(self.name, source, self._cases.values(), gradable)

    @property
    def unconfirmed(self) -> int:
        return sum(not is_confirmed(case) for case in self._cases.values())

    def _chosen(self, choice: Choice) -> Iterable[Result]:
        results, run_id = self._store.results, self._run.id
        labels = choice.labels
        if not (labels or choice.ids):
            labelled = any(_is_settled(result) for result in results.of_run(run_id))
            labels = (*FAILURES, "crashed") if labelled else ()
        found = self._named(choice.ids) if choice.ids else results.of_run(run_id)
        return (it for it in found if not labels or "any" in labels or _label(it) in labels)

    def _named(self, ids: Sequence[str]) -> list[Result]:
        found = {name: self._store.results.of_case(self._run.id, name) for name in ids}
        for name in (name for name in found if not found[name]):
            raise UserError(
                f"Run {self._run.id} has no trace {name!r}. "
                f"`contexteval show {self._run.id} --all` lists them."
            )
        return [result for results in found.values() for result in results]

    def _draft(self, results: Iterable[Result]) -> list[Case]:
        known = {_key(case): case for case in self._cases.values()}
        drafts: dict[str, Case] = {}
        for result in results:
            if result.outcome is None:
                continue
            key, trace = _key(result.case), result.outcome.trace
            if not _has_question(result.case, trace):
                self.skipped["their question is redacted, or was not recorded"] += 1
            elif key in drafts:
                self.skipped["they repeat a question"] += 1
            elif key in known and is_confirmed(known[key]):
                self.skipped[f"{self.name!r} already has their question"] += 1
            else:
                drafts[key] = known.get(key) or self._case(result, trace)
        return list(drafts.values())

    def _case(self, result: Result, trace: Trace) -> Case:
        case, label = result.case, _label(result)
        extra = {
            "from_run": self._run.id,
            "recorded_answer": trace.answer,
            "recorded_error": trace.failure and trace.failure.message,
            "recorded_diagnosis": result.diagnosis and result.diagnosis.summary,
        }
        return replace(
            case,
            id=f"{case.id}-{self._run.id}" if case.id in self._cases else case.id,
            tags=tuple(dict.fromkeys(filter(None, (*case.tags, label)))),
            extra=case.extra | {name: value for name, value in extra.items() if value},
        )


def is_confirmed(case: Case) -> bool:
    return bool(case.expected or case.unanswerable or case.checks)


def _label(result: Result) -> str | None:
    if result.outcome and result.outcome.trace.failure:
        return "crashed"
    return result.diagnosis.label if result.diagnosis else None


def _is_settled(result: Result) -> bool:
    return result.diagnosis is not None and result.diagnosis.label != "inconclusive"


def _key(case: Case) -> str:
    return repr((case.question.casefold().split(), case.input, case.turns))


def _has_question(case: Case, trace: Trace) -> bool:
    whole = trace.is_readable or (trace.redaction == "truncate" and not case.question.endswith(CUT))
    return whole and bool(case.question.strip())
