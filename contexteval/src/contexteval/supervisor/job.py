"""One execution of a case: its clock, and the trace that its events add up to."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from contexteval.records.assembly import Assembly
from contexteval.records.interventions import Intervention
from contexteval_protocol.messages import Part, Script
from contexteval_protocol.trace import Failure, Span, Trace


@dataclass(slots=True, eq=False)
class Job:
    question: str
    intervention: Intervention
    result: "asyncio.Future[Trace]"
    fresh: bool = False
    """Needs a worker that has run nothing."""
    alone: bool = False
    """Needs a worker that runs one case at a time."""
    script: Script | None = None


@dataclass(slots=True, eq=False)
class Attempt(Assembly):
    """A job in a worker."""

    job: Job
    cold: bool
    began: float = field(default_factory=time.monotonic)
    excused_s: float = 0.0
    """Time that was not the app's doing, and does not count toward its limit."""
    throttled_s: float = 0.0
    error: Exception | None = None
    """Ours, not the app's: raised to whoever awaits the job."""
    _waits: int = 0
    _waiting_since: float = 0.0

    def age(self, now: float) -> float:
        return (self._waiting_since if self._waits else now) - self.began - self.excused_s

    @contextmanager
    def clock_stopped(self) -> Iterator[None]:
        if not self._waits:
            self._waiting_since = time.monotonic()
        self._waits += 1
        try:
            yield
        finally:
            self._waits -= 1
            if not self._waits:
                self.excused_s += time.monotonic() - self._waiting_since

    def add(self, event: Part, size: int) -> None:
        Assembly.add(self, event, size)
        if isinstance(event, Span):
            self.job.intervention.on_span(event)

    def activity(self) -> str:
        if self._waits:
            return "waiting for a rate limit, a reranker or a shared reply"
        for call in self.calls.values():
            if call.reply is None:
                return f"waiting for {call.model}"
        if any(not (it.stages or it.error) for it in self.retrievals.values()):
            return "retrieving"
        return "in the app's code"

    def trace(
        self, answer: str | None, failure: Failure | None, latency_ms: float, halted: bool = False
    ) -> Trace:
        latency_ms -= self.throttled_s * 1000
        return self.assembled(answer, failure, latency_ms, halted, self.cold)
