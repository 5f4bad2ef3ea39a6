"""What a command is likely to spend, from the traces of the app's last run."""

import itertools
from dataclasses import dataclass

from contexteval.project import Project
from contexteval.records.cases import Grade, Outcome
from contexteval.records.runs import Bill, RunSettings, Spend
from contexteval.store import Store

_SAMPLE = 50


@dataclass(frozen=True, slots=True)
class Estimate:
    what: str
    """The work, as in "40 cases"."""
    app: Spend | None = None
    """None when the app has not been measured."""
    judge: Spend = Spend()
    measured_on: int | None = None
    """The id of a run."""

    @staticmethod
    def of(what: str, bill: Bill) -> "Estimate":
        return Estimate(what, bill.app, bill.judge)


def estimate(
    project: Project, store: Store, settings: RunSettings, executions: float, what: str
) -> Estimate:
    """For running the app this many times, and judging its answers."""
    run_id, sample = _measured(store, settings)
    judge = Spend()
    if settings.judge.provider != "fake":
        from contexteval.judge.models import typical_spend
        from contexteval.judge.questions import KNOWN_PAIRS

        unmatched = [_judge_calls(it.grade) for it in sample if it.grade] or [1]
        one_call = typical_spend(settings.judge, project.config().prices)
        trial = 0 if store.verdicts.any_cached() else len(KNOWN_PAIRS)
        judge = one_call.times(executions * sum(unmatched) / len(unmatched) + trial)
    if not sample:
        return Estimate(what, None, judge)
    spent = sum((Spend.of(call) for it in sample for call in it.trace.calls), Spend())
    return Estimate(what, spent.times(executions / len(sample)), judge, run_id)


def _measured(store: Store, settings: RunSettings) -> tuple[int | None, list[Outcome]]:
    for run in store.runs.all():
        if run.kind == "plain" and run.settings.tests_the_same_as(settings):
            results = itertools.islice(store.results.of_run(run.id, ("passed", "failed")), _SAMPLE)
            if sample := [result.outcome for result in results if result.outcome]:
                return run.id, sample
    return None, []


def _judge_calls(grade: Grade) -> int:
    judged = ("llm_judge", "rubric", "answer")
    if grade.checks:
        return sum(check.name.startswith(judged) for check in grade.checks)
    return grade.by != "match"
