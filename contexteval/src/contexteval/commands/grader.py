"""Grade an answer: by the user's own verdict, or else by its checks, or the matcher and judge."""

import functools
from typing import TYPE_CHECKING

from contexteval.grading.matcher import match
from contexteval.records.cases import Case, Grade
from contexteval.records.judging import JudgeSettings
from contexteval.spend import Meter
from contexteval.store import Store
from contexteval_protocol.trace import Trace

if TYPE_CHECKING:
    from contexteval.commands.checking import Checker, RunScript
    from contexteval.judge.judge import Judge

PENDING = Grade("ungraded", "pending", "not judged yet")


class Grader:
    def __init__(
        self,
        store: Store,
        settings: JudgeSettings,
        meter: Meter,
        run_script: "RunScript | None" = None,
    ) -> None:
        self._verdicts = store.verdicts
        self._run_script = run_script
        self.judge: Judge | None = None
        if settings.provider != "fake":
            from contexteval.judge import judge

            self.judge = judge.Judge(settings, meter, store.verdicts)

    def free_grade(self, case: Case, trace: Trace) -> Grade | None:
        """`PENDING` if it takes the judge. None if the case ended before it could answer."""
        if trace.failure or trace.halted:
            return None
        if trace.answer is not None and (own := self._verdicts.overruling(case, trace.answer)):
            return own
        if case.checks:
            return self._checker.free_grade(case, trace) or PENDING
        if trace.answer is None:
            reasons = (note.text for note in trace.notes if note.kind == "answer")
            return Grade("ungraded", "match", next(reasons, "the app gave no answer"))
        grade = match(case, trace.answer, strict=self.judge is not None)
        return PENDING if self.judge and grade.by == "unjudged" else grade

    async def grade(self, case: Case, trace: Trace, earlier: Grade | None = None) -> Grade | None:
        """Raises `LimitReached`. Any other trouble with the judge is an `ungraded` grade."""
        grade = self.free_grade(case, trace)
        if grade is PENDING and case.checks:
            return await self._checker.grade(case, trace, earlier)
        if grade is PENDING and self.judge and trace.answer is not None:
            return await self.judge.grade(case, trace.answer)
        return grade

    @functools.cached_property
    def _checker(self) -> "Checker":
        from contexteval.commands.checking import Checker

        return Checker(self.judge, self._run_script)

    async def verify(self) -> None:
        if self.judge:
            await self.judge.verify()

    async def close(self) -> None:
        if self.judge:
            await self.judge.close()
