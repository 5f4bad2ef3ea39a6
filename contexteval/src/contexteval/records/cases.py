"""Cases and their grades."""

from dataclasses import dataclass, field
from typing import Any, Literal

from contexteval_protocol.messages import Turn
from contexteval_protocol.trace import JsonObject, Trace

Status = Literal["passed", "failed", "crashed", "timed_out", "ungraded"]


@dataclass(frozen=True, slots=True)
class Check:
    kind: str
    argument: Any = None
    """As `grading.checks` describes it for the kind."""
    step: str | None = None
    turn: int | None = None
    """Among the turns that the app replies to, from 1."""


@dataclass(frozen=True, slots=True)
class CheckResult:
    name: str
    verdict: Literal["passed", "failed", "ungraded", "pending"]
    """`pending`: it needs a judge, and there is none. The other checks decide."""
    score: float | None = None
    reason: str = ""
    step: str | None = None
    turn: int | None = None

    @property
    def label(self) -> str:
        places = {"turn": self.turn, "step": self.step}
        return "".join(f"{kind} {it}, " for kind, it in places.items() if it) + self.name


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
    input: Any = None
    """Structured. The app gets it in place of the question, or as a conversation's context."""
    turns: tuple[Turn, ...] = ()
    checks: tuple[Check, ...] = ()
    """All must pass. With none, the answer is compared with `expected`."""


@dataclass(frozen=True, slots=True)
class Grade:
    verdict: Literal["passed", "failed", "ungraded"]
    by: Literal["match", "judge", "checks", "user", "unjudged", "pending"]
    """`unjudged`: the matcher did not pass it and no judge saw it. `pending`: not judged yet."""
    reason: str = ""
    raw: str | None = None
    """The judge's reply, when it could not be read."""
    checks: tuple[CheckResult, ...] = ()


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
