"""Apply a check to its part of a trace, and add the results up to a grade."""

from collections.abc import Sequence
from dataclasses import replace

from contexteval.grading.checks.findings import CannotTell, Finding, Subject, found
from contexteval.grading.checks.table import KINDS
from contexteval.records.cases import Case, Check, CheckResult, Grade
from contexteval.records.trajectory import part_of, turns_of, value_of
from contexteval_protocol.trace import Trace


def subject_of(check: Check, case: Case, trace: Trace) -> Subject | Finding:
    """A finding if the turn or step never came. Of a step that ran twice, the last counts."""
    value = value_of(trace)
    if check.turn is not None:
        if len(turns := turns_of(trace)) < check.turn:
            reasons = (note.text for note in trace.notes if note.kind == "answer")
            return Finding("ungraded", None, next(reasons, f"there was no turn {check.turn}"))
        turn = turns[check.turn - 1]
        trace, value = part_of(trace, turn), turn.value
        case = replace(case, question=turn.input or case.question)
    if check.step is not None:
        steps = {span.name: span for span in trace.spans if span.kind in ("step", "agent")}
        if check.step not in steps:
            return found(False, f"the step did not run; steps: {', '.join(steps) or 'none'}")
        trace, value = part_of(trace, steps[check.step]), steps[check.step].value
    return Subject(case, trace, value)


def free_finding(check: Check, case: Case, trace: Trace) -> Finding | Subject:
    """The subject, if deciding takes more than the trace."""
    subject, decide = subject_of(check, case, trace), KINDS[check.kind].decide
    if decide is None or isinstance(subject, Finding):
        return subject
    try:
        return decide(check.argument, subject)
    except CannotTell as doubt:
        return Finding("ungraded", None, str(doubt))


def result_of(check: Check, finding: Finding) -> CheckResult:
    named = check.kind in ("rubric", "python")
    name = f"{check.kind}: {check.argument}" if named else check.kind
    return CheckResult(name, *finding, check.step, check.turn)


def grade_of(results: Sequence[CheckResult]) -> Grade:
    """One failure fails the case. Otherwise one doubt leaves it ungraded."""
    checks = tuple(results)
    for verdict in ("failed", "ungraded"):
        if alike := [result for result in checks if result.verdict == verdict]:
            reason = "; ".join(f"{it.label}: {it.reason}" for it in alike[:3])
            return Grade(verdict, "checks", reason + "; …" * (len(alike) > 3), None, checks)
    pending = sum(result.verdict == "pending" for result in checks)
    if pending == len(checks):
        return Grade(
            "ungraded", "checks", "its checks need a judge, and there is none", None, checks
        )
    waiting = f"; {pending} pending, with no judge" * bool(pending)
    return Grade("passed", "checks", f"{len(checks) - pending} passed{waiting}", None, checks)
