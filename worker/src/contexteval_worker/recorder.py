"""Where hooks report: one recorder for each case, and one for what belongs to no case."""

import itertools
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Any, Protocol, TypeVar

from contexteval_protocol.messages import NO_CASE, Event, Plan, Question
from contexteval_protocol.trace import ModelCall, Packing, Retrieval, Span

T = TypeVar("T")

open_span: "ContextVar[tuple[Recorder, int] | None]" = ContextVar("contexteval_span", default=None)


class Halted(BaseException):
    """The orchestrator ended the case. Not an `Exception`, so that apps do not retry it."""


class Sink(Protocol):
    def send(self, job: int, event: Event) -> None: ...

    def ask(self, job: int, question: Question) -> "Future[Any]": ...


@dataclass(frozen=True, slots=True)
class Settings:
    """What the hooks need to know about the process that they are in."""

    text_field: str | None = None
    ask_throttled: bool = True
    """Leave waiting out a rate limit to the orchestrator. If false, the SDK does as it would."""
    follow_forks: bool = False
    """Keep recording in a forked child. A worker's child must not write to its parent's channel."""


class Recorder:
    """Safe to use from any thread."""

    def __init__(self, sink: Sink, job: int, plan: Plan, question: str | None = None) -> None:
        self.job = job
        self.plan = plan
        self.question = question
        """Stands in for the query when `plan.reranker` meets a search by vector."""
        self.closed = False
        """The case has ended. Calls still made in its name are stragglers."""
        self.halted = False
        self.state: dict[str, Any] = {}
        """For hooks that relate one call of a case to another."""
        self.credentials: set[str] = set()
        """The keys that its calls were made with, which may be in no environment variable."""
        self._sink = sink
        self._counter = itertools.count(1)
        self._parents: dict[int, int] = {}
        self._began = time.perf_counter()
        self._finishers: dict[Callable[[], None], None] = {}

    @property
    def is_case(self) -> bool:
        return self.job != NO_CASE

    def next_seq(self) -> int:
        seq = next(self._counter)
        if (inside := open_span.get()) and inside[0] is self:
            self._parents[seq] = inside[1]
        return seq

    def now_ms(self) -> float:
        return round((time.perf_counter() - self._began) * 1000, 3)

    def emit(self, event: Event) -> None:
        """Once the case has ended, the orchestrator counts the spend and leaves the trace alone."""
        self._sink.send(self.job, self._placed(event))

    def ask(self, question: Question) -> "Future[Any]":
        """Resolves to a `Context` for a retrieval, and otherwise to a `Directive`."""
        return self._sink.ask(self.job, self._placed(question))

    def halt(self) -> Halted:
        """The error to raise. The case counts as halted even if the app swallows it."""
        self.halted = True
        return Halted()

    def at_end(self, finish: Callable[[], None]) -> None:
        """Call `finish`, which must not raise, before the case's result is sent."""
        self._finishers[finish] = None

    def forget(self, finish: Callable[[], None]) -> None:
        """Undo `at_end`, so that a long-lived recorder does not grow."""
        self._finishers.pop(finish, None)

    def close(self) -> None:
        finishers, self._finishers = self._finishers, {}
        for finish in reversed(list(finishers)):
            finish()
        self.closed = True

    def _placed(self, event: T) -> T:
        if self._parents and isinstance(event, ModelCall | Retrieval | Span | Packing):
            return replace(event, parent=self._parents.get(event.seq))
        return event
