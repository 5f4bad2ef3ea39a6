"""What a check looks at, and what it can find."""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from contexteval.records.cases import Case
from contexteval_protocol.trace import Trace


class Finding(NamedTuple):
    verdict: Literal["passed", "failed", "ungraded", "pending"]
    score: float | None
    reason: str


class CannotTell(Exception):
    """The check is `ungraded`, for this reason."""


@dataclass(frozen=True, slots=True)
class Subject:
    """A whole case, or one of its turns or steps."""

    case: Case
    trace: Trace
    value: Any = None

    @property
    def answer(self) -> str:
        if self.trace.answer is None:
            reasons = (note.text for note in self.trace.notes if note.kind == "answer")
            raise CannotTell(next(reasons, "there is no output to check"))
        return self.trace.answer

    def wanted(self, argument: Any) -> tuple[str, ...]:
        """The check's own text, or else the case's expected answers."""
        if argument is None and not self.case.expected:
            raise CannotTell("the case has no expected answer")
        return self.case.expected if argument is None else texts(argument)


def texts(argument: Any) -> tuple[str, ...]:
    return tuple(map(str, argument)) if isinstance(argument, list) else (str(argument),)


def found(passed: bool, reason: str, score: float | None = None) -> Finding:
    return Finding(
        "passed" if passed else "failed", float(passed) if score is None else score, reason
    )


def quoted(value: object) -> str:
    text = repr(value)
    return text if len(text) <= 120 else text[:119] + "…"
