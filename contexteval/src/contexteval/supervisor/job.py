"""One execution of a case: its clock, and the trace that its events add up to."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from contexteval.records.interventions import Intervention
from contexteval_protocol.messages import Script
from contexteval_protocol.trace import Attachment, Failure, ModelCall, Note, Retrieval, Span, Trace

LARGEST_TRACE = 64 * 2**20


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
class Attempt:
    """A job in a worker."""

    job: Job
    cold: bool
    began: float = field(default_factory=time.monotonic)
    retrievals: dict[int, Retrieval] = field(default_factory=dict)
    calls: dict[int, ModelCall] = field(default_factory=dict)
    spans: dict[int, Span] = field(default_factory=dict)
    attachments: list[Attachment] = field(default_factory=list)
    notes: dict[Note, None] = field(default_factory=dict)
    size: int = 0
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

    def add(self, event: Retrieval | ModelCall | Span | Attachment | Note, size: int) -> None:
        self.size += size
        if self.size > LARGEST_TRACE:
            event = Note("capture", f"Recording stopped at the {LARGEST_TRACE >> 20} MiB limit.")
        if isinstance(event, Retrieval):
            self.retrievals[event.seq] = event
        elif isinstance(event, ModelCall):
            self.calls[event.seq] = event
        elif isinstance(event, Span):
            self.spans[event.seq] = event
            self.job.intervention.on_span(event)
        elif isinstance(event, Attachment):
            self.attachments.append(event)
        else:
            self.notes[event] = None

    def activity(self) -> str:
        if self._waits:
            return "waiting out a rate limit"
        for call in self.calls.values():
            if call.reply is None:
                return f"waiting for {call.model}"
        if any(not (it.stages or it.error) for it in self.retrievals.values()):
            return "retrieving"
        return "in the app's code"

    def trace(
        self, answer: str | None, failure: Failure | None, latency_ms: float, halted: bool = False
    ) -> Trace:
        return Trace(
            answer,
            failure,
            tuple(self.retrievals[seq] for seq in sorted(self.retrievals)),
            tuple(self.calls[seq] for seq in sorted(self.calls)),
            tuple(self.notes),
            round(max(0.0, latency_ms - self.throttled_s * 1000), 3),
            halted,
            self.cold,
            tuple(self.spans[seq] for seq in sorted(self.spans)),
            tuple(self.attachments),
        )
