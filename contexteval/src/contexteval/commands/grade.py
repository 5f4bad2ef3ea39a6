"""Grade a run's stored answers again, or overrule a grade. The app is never run."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace

from contexteval.commands.calls import repeats_of
from contexteval.commands.checking import JUDGED
from contexteval.commands.grader import PENDING, Grader
from contexteval.commands.judging import in_lanes
from contexteval.errors import UserError
from contexteval.grading.matcher import match
from contexteval.project import Project
from contexteval.records.cases import Case, Grade, Status
from contexteval.records.runs import Result, Run, Spend
from contexteval.spend import Budget, Meter
from contexteval.store import Store
from contexteval_protocol.trace import Trace

ANSWERED: tuple[Status, ...] = ("passed", "failed", "ungraded")


@dataclass(frozen=True, slots=True)
class _Answer:
    """A result without its trace, which may be large."""

    result_id: int
    case: Case
    text: str
    grade: Grade | None
    trace: Trace | None = None
    """Only for a case with checks."""

    @property
    def is_judged(self) -> bool:
        return bool(self.grade and self.grade.by == "judge" and self.grade.verdict != "ungraded")


def finished_run(store: Store, run_id: int | None) -> Run:
    run = store.runs.get(run_id)
    if run.status == "running":
        raise UserError(f"Run {run.id} is still going in another process. Let it end.")
    return run


class Regrading:
    """With the project's judge of today. A verdict is only ever replaced by another verdict."""

    def __init__(self, project: Project, store: Store, run: Run, budget: Budget) -> None:
        project.load_env(run.settings.app.directory)
        self._store, self._run, self._config = store, run, project.config()
        if not self._config.judge_is_chosen:  # The run's suite may have named one.
            self._config = replace(self._config, judge=run.settings.judge)
        self.meter = Meter(self._config.prices, budget)
        self._grader = Grader(store, self._config.judge, self.meter)
        self._free: list[tuple[_Answer, Grade]] = []
        self._afresh = False
        self.for_judge: list[_Answer] = []
        self.judged = 0
        self.changes: Counter[tuple[str, str]] = Counter()
        """From one verdict to another."""
        self.failures: Counter[str] = Counter()

    def plan(self, results: Iterable[Result], afresh: bool = False) -> None:
        """Sort the answers into free and paid. Nothing is written."""
        self._afresh, judge = afresh, self._grader.judge
        for result in results:
            outcome = result.outcome
            if outcome and outcome.grade and result.case.checks:
                self._plan_checks(result.id, result.case, outcome.trace, outcome.grade)
            if outcome is None or outcome.trace.answer is None or result.case.checks:
                continue
            answer = _Answer(result.id, result.case, outcome.trace.answer, outcome.grade)
            grade = self._grader.free_grade(answer.case, outcome.trace)
            if grade is PENDING and judge:
                grade = None if afresh else judge.remembered(answer.case, answer.text)
                if grade is None:
                    self.for_judge.append(answer)
            if (
                grade
                and grade != answer.grade
                and not (grade.by == "unjudged" and answer.is_judged)
            ):
                self._free.append((answer, grade))

    def _plan_checks(self, result_id: int, case: Case, trace: Trace, before: Grade) -> None:
        answer = _Answer(result_id, case, trace.answer or "", before, trace)
        grade = self._grader.free_grade(case, trace)
        if grade is PENDING and (self._grader.judge or not before.checks):
            self.for_judge.append(answer)
        elif grade and grade is not PENDING and (grade.by == "user" or not before.checks):
            self._free.append((answer, grade))

    def estimate(self) -> Spend:
        from contexteval.judge.models import typical_spend

        judge = self._grader.judge
        plain = [it for it in self.for_judge if not it.trace]
        calls = len({(it.case.question, it.case.expected, it.text) for it in plain})
        kinds = (check.kind for it in self.for_judge for check in it.case.checks)
        calls += sum(kind in (*JUDGED, "answer") for kind in kinds)
        calls += judge.trial_calls if judge else 0
        return typical_spend(self._config.judge, self._config.prices).times(calls)

    def save_free_grades(self) -> None:
        with self._store.database.transaction():
            for answer, grade in self._free:
                self._save(answer, grade)

    def leave_unjudged(self) -> None:
        for answer in self.for_judge:
            undecided = Grade("ungraded", "checks", "its checks have to be run again")
            self._save(answer, undecided if answer.trace else match(answer.case, answer.text))

    async def judge(self) -> None:
        """Raises `UserError` if it stops early. Each verdict is stored as it comes."""
        judge, runs = self._grader.judge, self._store.runs
        if judge is None:
            return

        async def grade(answer: _Answer) -> None:
            if answer.trace:
                checked = await self._grader.grade(answer.case, answer.trace, answer.grade)
                verdict = checked or PENDING
            else:
                verdict = await judge.grade(answer.case, answer.text, afresh=self._afresh)
            if verdict.verdict == "ungraded":
                self.failures[verdict.reason] += 1
            if verdict.verdict != "ungraded" or not answer.is_judged:
                self._save(answer, verdict)
            runs.add_to_bill(self._run.id, self.meter.take_unbilled())
            self.judged += 1

        try:
            if self.for_judge:
                await judge.verify()
            # Replays are compared with these grades, so they must meet the same judge.
            runs.save_settings(self._run.id, replace(self._run.settings, judge=self._config.judge))
            await in_lanes(self.for_judge, self._config.judge.concurrency, grade)
        finally:
            await judge.close()
            runs.add_to_bill(self._run.id, self.meter.take_unbilled())

    def _save(self, answer: _Answer, grade: Grade) -> None:
        self._store.results.save_grade(answer.result_id, grade)
        before = answer.grade.verdict if answer.grade else "ungraded"
        if before != grade.verdict:
            self.changes[before, grade.verdict] += 1


def overrule(
    store: Store, run: Run, case_id: str, repeat: int | None, grade: Grade | None
) -> list[Result]:
    """Set the user's verdict on a case's answer, or with None withdraw it.

    Returns the repeats that gave that answer. After a withdrawal they need grading again.
    """
    results = repeats_of(store, run.id, case_id)
    answers = {
        result.repeat + 1: result.outcome.trace.answer.strip()
        for result in results
        if result.outcome and result.outcome.grade and result.outcome.trace.answer is not None
    }
    chosen = {text for number, text in answers.items() if repeat in (None, number)}
    if not chosen:
        which = f"Repeat {repeat} of case" if repeat else "Case"
        raise UserError(f"{which} {case_id!r} gave no answer, so there is no grade to overrule.")
    if len(chosen) > 1:
        raise UserError(f"The repeats of {case_id!r} answered differently. Add --repeat N.")
    (text,) = chosen
    alike = [result for result in results if answers.get(result.repeat + 1) == text]
    with store.database.transaction():
        store.verdicts.overrule(alike[0].case, text, grade)
        if grade:
            for result in alike:
                store.results.save_grade(result.id, grade)
    return alike


def withdraw(project: Project, store: Store, run: Run, case_id: str, repeat: int | None) -> bool:
    """Take the user's verdict back, and grade for free. True if the judge has yet to see it."""
    job = Regrading(project, store, run, Budget())
    with store.database.transaction():
        job.plan(overrule(store, run, case_id, repeat, None))
        job.save_free_grades()
        job.leave_unjudged()
    return bool(job.for_judge)
