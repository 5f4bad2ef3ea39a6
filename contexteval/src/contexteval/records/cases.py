"""Cases and their grades."""

from dataclasses import dataclass, field
from typing import Literal

from contexteval_protocol.trace import JsonObject, Trace

Status = Literal["passed", "failed", "crashed", "timed_out", "ungraded"]


@dataclass(frozen=True, slots=True)
class Case:
    id: str
    question: str
    expected: tuple[str, ...] = ()
    """Any one of these is a right answer."""
    evidence: tuple[str, ...] = ()
    """All of these passages are needed to answer."""
    unanswerable: bool = False
    """The app should decline."""
    tags: tuple[str, ...] = ()
    extra: JsonObject = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Grade:
    verdict: Literal["passed", "failed", "ungraded"]
    by: Literal["match", "judge", "user", "unjudged", "pending"]
    """`unjudged`: the matcher did not pass it and no judge saw it. `pending`: not judged yet."""
    reason: str = ""
    raw: str | None = None
    """The judge's reply, when it could not be read."""


@dataclass(frozen=True, slots=True)
class Outcome:
    """One execution of a case: in a run, a replay or an experiment row."""

    trace: Trace
    grade: Grade | None = None
    """None after a crash, a timeout or a halt."""

    @property
    def status(self) -> Status:
        if self.trace.failure is not None:
            return "timed_out" if self.trace.failure.kind == "timeout" else "crashed"
        return self.grade.verdict if self.grade else "ungraded"
