"""What `evaluate` and `diagnose` return."""

from dataclasses import dataclass, field
from pathlib import Path

from contexteval.records.cases import CheckResult, Grade, Status
from contexteval.records.diagnosis import Diagnosis
from contexteval.records.runs import Bill, Result, RunStatus, Tally
from contexteval.store import Store
from contexteval_protocol.trace import Failure, Trace


@dataclass(frozen=True, slots=True)
class CaseResult:
    id: str
    question: str
    answer: str | None
    status: Status
    expected: tuple[str, ...]
    error: Failure | None
    grade: Grade | None
    checks: tuple[CheckResult, ...]
    diagnosis: Diagnosis | None
    repeat: int
    trace: Trace = field(repr=False)


@dataclass(frozen=True, slots=True)
class RunResult:
    id: int
    status: RunStatus
    summary: Tally
    spend: Bill
    message: str | None
    """Why the run or its diagnosis stopped early, if it did."""
    project: Path
    cases: tuple[CaseResult, ...] = field(repr=False)
    """Those that ran, in order."""

    @property
    def passed(self) -> bool:
        return self.summary.passed == self.summary.cases

    @property
    def pass_rate(self) -> float:
        return self.summary.pass_rate


def read_run(root: Path, store: Store, run_id: int, message: str | None = None) -> RunResult:
    run, tally = store.runs.get(run_id), store.runs.tally(run_id)
    cases = tuple(map(_case, store.results.of_run(run_id)))
    return RunResult(run.id, run.status, tally, run.bill, message or run.message, root, cases)


def _case(result: Result) -> CaseResult:
    case, outcome = result.case, result.outcome
    assert outcome is not None, "only cases that have run are listed"
    trace, grade = outcome.trace, outcome.grade
    return CaseResult(
        case.id,
        case.question,
        trace.answer,
        outcome.status,
        case.expected,
        trace.failure,
        grade,
        grade.checks if grade else (),
        result.diagnosis,
        result.repeat,
        trace,
    )
