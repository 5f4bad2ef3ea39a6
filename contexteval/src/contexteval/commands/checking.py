"""Run a case's checks, including those that need the judge, a worker or an embedding model."""

import asyncio
import math
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from contexteval.grading.checks.findings import CannotTell, Finding, Subject, found, quoted
from contexteval.grading.checks.verdicts import free_finding, grade_of, result_of
from contexteval.grading.matcher import match
from contexteval.records.cases import Case, Check, CheckResult, Grade
from contexteval.records.trajectory import tool_uses, value_of
from contexteval_protocol.codec import fields_of
from contexteval_protocol.messages import Script
from contexteval_protocol.trace import Trace

if TYPE_CHECKING:
    from contexteval.judge.judge import Judge

PASSING_COSINE = 0.7
JUDGED = ("llm_judge", "rubric")

RunScript = Callable[[Script], Awaitable[Trace]]


class Checker:
    def __init__(self, judge: "Judge | None", run_script: RunScript | None) -> None:
        self._judge, self._run_script = judge, run_script

    def free_grade(self, case: Case, trace: Trace) -> Grade | None:
        """None if some check takes time or money."""
        results = []
        for check in case.checks:
            if isinstance(finding := self._free(check, case, trace), Subject):
                return None
            results.append(result_of(check, finding))
        return grade_of(results)

    async def grade(self, case: Case, trace: Trace, earlier: Grade | None = None) -> Grade:
        """What cannot be decided now keeps its result from `earlier`."""

        async def decide(index: int, check: Check) -> CheckResult:
            if isinstance(finding := self._free(check, case, trace), Subject):
                try:
                    finding = await self._costly(check, finding)
                except CannotTell as doubt:
                    finding = Finding("ungraded", None, str(doubt))
            if finding.verdict in ("ungraded", "pending") and earlier and earlier.checks:
                known = earlier.checks[index]
                if known.verdict in ("passed", "failed"):
                    return known
            return result_of(check, finding)

        tasks = (decide(index, check) for index, check in enumerate(case.checks))
        results = await asyncio.gather(*tasks, return_exceptions=True)
        for result in results:
            if isinstance(result, BaseException):
                raise result
        return grade_of([result for result in results if isinstance(result, CheckResult)])

    def _free(self, check: Check, case: Case, trace: Trace) -> Finding | Subject:
        subject = free_finding(check, case, trace)
        if isinstance(subject, Subject) and check.kind in JUDGED and not self._judge:
            return Finding("pending", None, "there is no judge")
        if isinstance(subject, Subject) and check.kind == "answer" and subject.trace.answer:
            grade = match(_expecting(check, subject), subject.trace.answer, self._judge is not None)
            return subject if self._judge and grade.by == "unjudged" else _finding(grade)
        return subject

    async def _costly(self, check: Check, subject: Subject) -> Finding:
        if check.kind == "python":
            return await self._users_own(check.argument, subject)
        if check.kind == "embed":
            from contexteval.judge.similarity import best_cosine

            cosine = await best_cosine(subject.answer, subject.wanted(check.argument))
            reason = f"cosine {cosine:.2f}, and needs {PASSING_COSINE}"
            return found(cosine >= PASSING_COSINE, reason, round(cosine, 4))
        if check.kind == "answer" and not subject.answer:
            return found(False, "the answer is empty")
        from contexteval.judge import rubrics

        assert self._judge is not None, "with no judge these are decided for free"
        if check.kind == "answer":
            return _finding(await self._judge.grade(_expecting(check, subject), subject.answer))
        if check.kind == "rubric":
            question = rubrics.statement_question(subject.case, subject.trace, check.argument)
            return _finding(await self._judge.decide(*question))
        question = rubrics.rating_question(subject.case, subject.answer, check.argument)
        return _finding(await self._judge.decide(*question, rated=True))

    async def _users_own(self, function: str, subject: Subject) -> Finding:
        if self._run_script is None:
            raise CannotTell("this check runs only with the app. Run the suite again")
        trace = await self._run_script(Script(_offered(subject), function=function))
        if failure := trace.failure:
            place = f" at {failure.where}" if failure.where else ""
            raise CannotTell(f"the check itself broke{place}: {failure.message}")
        return _read_verdict((value_of(trace) or {}).get("verdict"))


def _expecting(check: Check, subject: Subject) -> Case:
    if check.argument is None:
        return subject.case
    return replace(subject.case, expected=subject.wanted(check.argument), unanswerable=False)


def _finding(grade: Grade) -> Finding:
    score = {"passed": 1.0, "failed": 0.0}.get(grade.verdict)
    reason = grade.reason + (f" It replied: {quoted(grade.raw)}" if grade.raw else "")
    reason += " (unjudged)" * (grade.by == "unjudged")
    return Finding(grade.verdict, grade.checks[0].score if grade.checks else score, reason)


def _offered(subject: Subject) -> dict[str, Any]:
    """What a user's check can ask for, by naming a parameter after it."""
    case, trace = subject.case, subject.trace
    return {
        "answer": subject.value if trace.answer is None else trace.answer,
        "value": subject.value,
        "question": case.question,
        "input": case.question if case.input is None else case.input,
        "expected": next(iter(case.expected), None),
        "extra": case.extra,
        "chunks": [chunk.text for it in trace.retrievals for chunk in it.chunks],
        "tool_calls": [{"result": None} | fields_of(use) for use in tool_uses(trace)],
    }


def _read_verdict(verdict: Any) -> Finding:
    match verdict:
        case bool():
            return found(verdict, f"returned {verdict}")
        case [bool() as passed, str() as reason]:
            return found(passed, reason)
        case {"passed": bool() as passed}:
            score = verdict.get("score")
            score = (
                float(score) if isinstance(score, int | float) and math.isfinite(score) else None
            )
            return found(passed, str(verdict.get("reason", f"returned {passed}")), score)
    raise CannotTell(
        f"the check returned {quoted(verdict)}. Return True or False, (passed, reason), or a dict "
        "of passed, score and reason"
    )
