"""Where hooks report: one recorder for each case, and one for what belongs to no case."""

import itertools
import time
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any, Protocol

from contexteval_protocol.messages import NO_CASE, Event, Plan, Question


class Halted(BaseException):
    """The orchestrator ended the case. Not an `Exception`, so that apps do not retry it."""


class Sink(Protocol):
    def send(self, job: int, event: Event) -> None: ...

    def ask(self, job: int, question: Question) -> "Future[Any]": ...


@dataclass(frozen=True, slots=True)
class Settings:
    """What the hooks need to know about the process that they are in."""

    concurrent: bool = False
    """Several cases may be under way at once."""
    text_field: str | None = None


class Recorder:
    """Safe to use from any thread."""

    def __init__(self, sink: Sink, job: int, plan: Plan) -> None:
        self.job = job
        self.plan = plan
        self.closed = False
        """The case has ended. Calls still made in its name are stragglers."""
        self.halted = False
        self.state: dict[str, Any] = {}
        """For hooks that relate one call of a case to another."""
        self._sink = sink
        self._counter = itertools.count(1)
        self._began = time.perf_counter()
        self._finishers: list[Callable[[], None]] = []

    @property
    def is_case(self) -> bool:
        return self.job != NO_CASE

    def next_seq(self) -> int:
        return next(self._counter)

    def now_ms(self) -> float:
        return round((time.perf_counter() - self._began) * 1000, 3)

    def emit(self, event: Event) -> None:
        """Once the case has ended, the orchestrator counts the spend and leaves the trace alone."""
        self._sink.send(self.job, event)

    def ask(self, question: Question) -> "Future[Any]":
        """Resolves to a `Context` for a retrieval, and otherwise to a `Directive`."""
        return self._sink.ask(self.job, question)

    def halt(self) -> Halted:
        """The error to raise. The case counts as halted even if the app swallows it."""
        self.halted = True
        return Halted()

    def at_end(self, finish: Callable[[], None]) -> None:
        """Call `finish`, which must not raise, before the case's result is sent."""
        self._finishers.append(finish)

    def close(self) -> None:
        while self._finishers:
            self._finishers.pop()()
        self.closed = True
