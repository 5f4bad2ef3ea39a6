"""Recorders that turn the hooks' events into traces. All of this runs on the request path."""

import contextlib
import itertools
import os
import random
import threading
import time
import weakref
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Any, NoReturn

from contexteval.production.reading import last_reply, question_of
from contexteval.records.assembly import Assembly
from contexteval.records.cases import Case
from contexteval_protocol.messages import NO_CASE, Event, Part, Plan, Question
from contexteval_protocol.trace import (
    Attachment,
    Failure,
    ModelCall,
    ModelReply,
    Note,
    Packing,
    Retrieval,
    Span,
    Trace,
)
from contexteval_worker import ownership
from contexteval_worker.hooks.models.exchange import Exchange
from contexteval_worker.recorder import Recorder

_MOST_HELD = 64
_ABANDONED_S = 600.0
_PLAN = Plan()


@dataclass(frozen=True, slots=True)
class Captured:
    """A trace before redaction."""

    case: Case
    trace: Trace
    credentials: Iterable[str] = ()
    size: int = 0
    """About how many characters it holds."""


Deliver = Callable[[Captured], None]

_chance = random.Random()  # The app may have seeded the shared one.
_streams: dict[Callable[[], None], float] = {}
"""How to end each reply that the app is still reading, and since when."""


def end_streams(older_than_s: float = _ABANDONED_S) -> None:
    """An app may drop a stream unread. Its call was still made, and paid for."""
    for finish, since in list(_streams.items()):
        if time.monotonic() - since >= older_than_s and _streams.pop(finish, 0):
            finish()


class _OwnSink(Recorder):
    def __init__(self, job: int, deliver: Deliver) -> None:
        # Weakly, so that the texts of a request are freed with it and not by a later collection.
        super().__init__(weakref.proxy(self), job, _PLAN)
        self._deliver = deliver

    def ask(self, question: Question) -> NoReturn:
        raise RuntimeError("production traffic is only recorded")

    def at_end(self, finish: Callable[[], None]) -> None:
        _streams[finish] = time.monotonic()

    def forget(self, finish: Callable[[], None]) -> None:
        _streams.pop(finish, None)


class Request(_OwnSink):
    """A marked request. Its trace waits for calls and streams that outlast the mark."""

    def __init__(self, deliver: Deliver) -> None:
        super().__init__(1, deliver)
        self.id = _new_id()
        self._began_at = time.time()
        self._root = self.next_seq()
        self._parts = Assembly()
        self._open: dict[int, ModelCall] = {}
        self._ending: list[tuple[Any, ...]] = []

    def send(self, job: int, event: Event) -> None:
        if isinstance(event, ModelReply):
            if call := self._open.get(event.seq):
                self._parts.add(replace(call, reply=event), len(event.text))
                del self._open[event.seq]
                self._finish_if_ready()
        elif isinstance(event, Part):
            if isinstance(event, ModelCall):
                self._open[event.seq] = event
            self._parts.add(event, _size_of(event))

    def at_end(self, finish: Callable[[], None]) -> None:
        reads_a_reply = isinstance(getattr(finish, "__self__", None), Exchange)
        (_OwnSink if reads_a_reply else Recorder).at_end(self, finish)

    def forget(self, finish: Callable[[], None]) -> None:
        _OwnSink.forget(self, finish)
        Recorder.forget(self, finish)

    def end(
        self,
        question: str | None = None,
        answer: str | None = None,
        failure: Failure | None = None,
        name: str | None = None,
        tags: Iterable[str] = (),
    ) -> None:
        self.close()
        self._ending.append((question, answer, failure, name, tags))
        if self._open:
            _OwnSink.at_end(self, self._finish)
        self._finish_if_ready()

    def _finish_if_ready(self) -> None:
        if not self._open:
            self._finish()

    def _finish(self) -> None:
        try:
            question, answer, failure, name, tags = self._ending.pop()
        except IndexError:  # It has not ended, or another thread was first.
            return
        self.forget(self._finish)
        trace = self._parts.assembled(answer, failure, self.now_ms(), began_at=self._began_at)
        if answer is None and failure is None:
            trace = replace(trace, answer=last_reply(trace))
        question = question_of(trace) if question is None else question
        if any(span.kind == "agent" for span in trace.spans):
            trace = _under(
                trace, Span(self._root, "agent", str(name or "agent"), None, question, trace.answer)
            )
        case = Case(self.id, question, tags=tuple(map(str, tags)))
        size = self._parts.size + len(question) + len(answer or "")
        self._deliver(Captured(case, trace, tuple(self.credentials), size))


class Strand(_OwnSink):
    """A thread or task outside any marked request. Each of its model calls closes a trace."""

    def __init__(self, deliver: Deliver, unit: object, lender: "Strand | None" = None) -> None:
        super().__init__(NO_CASE, deliver)
        # One clock and one count for all, since a pool's thread hands its searches back.
        self._counter, self._began = _seqs, 0.0
        self.unit = weakref.ref(unit)
        self._lender = lender
        self._held: dict[object, Retrieval | ModelCall | Packing | Note] = {}
        self._open: dict[int, tuple[ModelCall, list[Any]]] = {}

    def send(self, job: int, event: Event) -> None:
        if isinstance(event, ModelCall) and event.generates:
            self._open[event.seq] = event, self._take(event)
        elif isinstance(event, Retrieval | ModelCall | Packing):
            self._hold(event.seq, event)
        elif isinstance(event, Note):
            self._hold(event, event)
        elif not isinstance(event, ModelReply):
            return
        elif opened := self._open.pop(event.seq, None):
            self._close(replace(opened[0], reply=event), event, opened[1])
        elif isinstance(embedding := self._held.get(event.seq), ModelCall):
            self._hold(event.seq, replace(embedding, reply=event))

    def hand_back(self) -> None:
        """Searches that met no model call here belong to whoever gave this thread the work."""
        if self._lender:
            for key, event in list(self._held.items()):
                self._lender._hold(key, event)

    def _hold(self, key: object, event: Retrieval | ModelCall | Packing | Note) -> None:
        self._held[key] = event
        if len(self._held) > _MOST_HELD:
            for oldest in list(self._held)[:-_MOST_HELD]:
                self._held.pop(oldest, None)

    def _take(self, call: ModelCall) -> list[Any]:
        taken = self._pop(_has_ended)
        if self._lender and not any(isinstance(event, Retrieval) for event in taken):
            # The lender may be a server that hands out unrelated requests, so ask for proof.
            taken += self._lender._pop(lambda event: _is_quoted(event, call))
        return taken

    def _pop(self, wanted: Callable[[Any], bool]) -> list[Any]:
        keys = [key for key, event in list(self._held.items()) if wanted(event)]
        return [event for key in keys if (event := self._held.pop(key, None))]

    def _close(self, call: ModelCall, reply: ModelReply, before: list[Any]) -> None:
        events = [*before, call]
        start = min(event.started_ms for event in events if not isinstance(event, Note))
        parts = Assembly()
        for event in events:
            if not isinstance(event, Note):
                event = replace(event, started_ms=round(event.started_ms - start, 3))
            parts.add(event, _size_of(event))
        parts.notes |= dict.fromkeys(self._pop(lambda event: isinstance(event, Note)))
        latency_ms = self.now_ms() - start
        trace = parts.assembled(
            None if reply.error else reply.text,
            Failure("exception", reply.error) if reply.error else None,
            latency_ms,
            began_at=time.time() - latency_ms / 1000,
        )
        credentials = tuple(self.credentials)
        if not self._open:
            self.credentials.clear()
        case = Case(_new_id(), question_of(trace))
        self._deliver(Captured(case, trace, credentials, parts.size + len(reply.text)))


_seqs = itertools.count(1)
_strand: ContextVar[Strand | None] = ContextVar("contexteval_strand", default=None)
_lent = threading.local()


def strand(deliver: Deliver) -> Strand:
    """That of the running task, of the pool's present piece of work, or of the thread."""
    unit = ownership.unit()
    for found in (getattr(_lent, "strand", None), _strand.get()):
        if found and found.unit() is unit:
            return found
    _strand.set(found := Strand(deliver, unit))
    return found


def lent(function: Callable[..., Any], deliver: Deliver) -> Callable[..., Any]:
    """For work that is given to a pool, whose threads serve one request after another."""
    held = ownership.claim.get()
    if held and held.owner and not held.owner.closed:
        return function
    lender = strand(deliver)

    def work(*args: Any, **kwargs: Any) -> Any:
        _lent.strand = mine = Strand(deliver, threading.current_thread(), lender)
        try:
            return function(*args, **kwargs)
        finally:
            _lent.strand = None
            mine.hand_back()

    return work


def _forget_the_parent() -> None:
    _chance.seed()
    _streams.clear()
    _strand.set(None)
    _lent.strand = None


with contextlib.suppress(AttributeError):  # Windows has no fork.
    os.register_at_fork(after_in_child=_forget_the_parent)


def is_sampled(share: float) -> bool:
    return share >= 1 or _chance.random() < share


def _new_id() -> str:
    return f"{_chance.getrandbits(64):016x}"


def _has_ended(event: object) -> bool:
    """A search that itself calls a model belongs to the call that reads its result."""
    if isinstance(event, Retrieval):
        return bool(event.stages or event.error)
    return not isinstance(event, ModelCall) or event.reply is not None


def _is_quoted(event: object, call: ModelCall) -> bool:
    chunks = event.chunks if isinstance(event, Retrieval) else ()
    return any(it.text in message.text for it in chunks if it.text for message in call.messages)


def _under(trace: Trace, root: Span) -> Trace:
    def placed(events: tuple[Any, ...]) -> tuple[Any, ...]:
        return tuple(replace(it, parent=root.seq) if it.parent is None else it for it in events)

    error = trace.failure.message if trace.failure else None
    return replace(
        trace,
        retrievals=placed(trace.retrievals),
        calls=placed(trace.calls),
        packings=placed(trace.packings),
        spans=(replace(root, latency_ms=trace.latency_ms, error=error), *placed(trace.spans)),
    )


def _size_of(event: object) -> int:
    if isinstance(event, ModelCall):
        media = sum([len(file.url) for it in event.messages for file in it.media])
        return 500 * (1 + len(event.tools)) + sum([len(it.text) for it in event.messages]) + media
    if isinstance(event, Packing):
        return sum([200 + len(it.text) for it in event.items])
    if isinstance(event, Retrieval):
        return sum([200 + len(it.text or "") for stage in event.stages for it in stage.chunks])
    if isinstance(event, Span):
        return 200 + len(event.input or "") + len(event.output or "")
    return len(event.url) if isinstance(event, Attachment) else 200
