"""Which case a call belongs to.

A case's claim lives in a context variable, so asyncio tasks inherit it. `hooks.handoffs` carries it
into threads and pools, and along queues. A call that no claim reaches belongs to no case.
"""

import contextlib
import sys
import threading
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Literal, NoReturn

from contexteval_protocol.messages import NO_CASE, Event, Plan, Question
from contexteval_protocol.trace import Note
from contexteval_worker.recorder import Halted, Recorder

Work = Literal["retrieval", "model call", "embedding"]


@dataclass(slots=True)
class Claim:
    """For whom a thread or task works, and how that is known."""

    owner: Recorder | None = None
    body: object = None
    """The thread or task that runs the case itself. Nothing changes the owner there."""
    feed: int | None = None
    """The id of the queue whose item named the owner."""
    batch: tuple[Recorder, ...] = ()
    """The owners of items that were taken from `feed` and not yet acted on."""
    taken: tuple[tuple[int, int], ...] = ()
    """Ids of the latest queues and items, to tell a borrowed resource from a new job."""
    awaiting: int | None = None
    """The id of the asyncio queue whose next item will fill in this claim."""


class HaltedInHelper(Halted, Exception):
    """A consumer loop passes on an `Exception`. Anything else kills it, and its callers hang."""


class _Nowhere:
    def send(self, job: int, event: Event) -> None:
        """Until hooks are installed there is no one to tell."""

    def ask(self, job: int, question: Question) -> NoReturn:
        raise RuntimeError("hooks are not installed")


claim: ContextVar[Claim | None] = ContextVar("contexteval_claim", default=None)

_outside = Recorder(_Nowhere(), NO_CASE, Plan())
_under_way: dict[Recorder, None] = {}
_unclaimed: Callable[[], Recorder] | None = None


def set_outside(recorder: Recorder, unclaimed: Callable[[], Recorder] | None = None) -> None:
    """`unclaimed` takes over from `recorder`, and from ended cases, with one for each caller."""
    global _outside, _unclaimed
    _outside, _unclaimed = recorder, unclaimed


@contextlib.contextmanager
def running(recorder: Recorder) -> Iterator[None]:
    """Enter around a case, in the thread or task that runs it."""
    token = claim.set(Claim(recorder, body=unit()))
    _under_way[recorder] = None
    try:
        yield
    finally:
        _under_way.pop(recorder, None)
        claim.reset(token)


def current() -> Recorder:
    """The case that this code works for, even if it has ended, or else the outside recorder."""
    held = claim.get()
    owner = held.owner if held else None
    if _unclaimed and (owner is None or owner.closed):
        return _unclaimed()
    return owner or _outside


def attribute(work: Work) -> Recorder:
    """`current`, for a call about to be recorded. Tells the cases that may be missing it."""
    recorder = current()
    acted()
    if recorder.is_case and not recorder.closed:
        recorder.state[work] = True
        return recorder
    # An embedding proves nothing about an answer, so a trace is whole without it.
    for case in () if work == "embedding" else list(_under_way):
        if not recorder.is_case:
            _warn(case, work)
        elif ("doubt " + work) not in case.state:
            case.state["doubt " + work] = True
            _warn_if_idle(case, work)
    return recorder


def acted() -> None:
    """The items taken so far were worked on, so the next one does not join a batch with them."""
    if held := claim.get():
        held.batch = ()


def passed_on() -> Claim:
    """The claim for work that is handed to another thread."""
    acted()
    held = claim.get()
    return Claim(held.owner if held else None)


def own_claim() -> Claim:
    """Give this context a claim that it can change: tasks share the one that they inherit."""
    held = claim.get() or Claim()
    fresh = replace(held, body=held.body if held.body is unit() else None, awaiting=None)
    claim.set(fresh)
    return fresh


def halt(recorder: Recorder) -> Halted:
    """The error that ends a case from the calling thread or task."""
    error = recorder.halt()
    held = claim.get()
    return error if held and held.body is unit() else HaltedInHelper("the case was ended early")


def unit() -> object:
    """The task that is running, or else the thread."""
    asyncio = sys.modules.get("asyncio")
    with contextlib.suppress(RuntimeError, AttributeError):  # No loop runs, or asyncio is loading.
        if asyncio and (task := asyncio.current_task()):
            return task
    return threading.current_thread()


def _warn_if_idle(case: Recorder, work: Work) -> None:
    """A thread from an ended case is a straggler, or a service that now works for this one."""
    case.at_end(lambda: None if work in case.state else _warn(case, work))


def _warn(case: Recorder, work: Work) -> None:
    if ("warned " + work) not in case.state and not case.closed:
        case.state["warned " + work] = True
        text = (
            f"A {work} ran during this case in a thread or task that could not be tied to it, and "
            "is not in its trace. Hand such work over one item at a time, through a queue, an "
            "executor or contextvars.copy_context()."
        )
        case.emit(Note("ownership", text))
