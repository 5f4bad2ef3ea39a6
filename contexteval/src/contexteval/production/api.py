"""`init`, `trace` and `flush`. A worker imports this too, so the rest is loaded by `init`."""

import os
import threading
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar, overload

from contexteval.production import marking
from contexteval.production.marking import Mark
from contexteval_worker import hooks

if TYPE_CHECKING:
    from contexteval.production.redaction import Choice
    from contexteval.production.writer import Writer

F = TypeVar("F", bound=Callable[..., Any])

_writer: "Writer | None" = None
_starting = threading.Lock()


@dataclass(frozen=True, slots=True)
class Counts:
    """What became of this process's traces."""

    stored: int = 0
    waiting: int = 0
    dropped: int = 0
    sampled_out: int = 0


def init(
    app_name: str | None = None,
    *,
    project: "str | os.PathLike[str] | None" = None,
    redact: "Choice" = None,
    sample: float = 1.0,
    max_traces: int | None = None,
    max_age_days: float | None = None,
    queue_size: int = 10_000,
) -> tuple[str, ...]:
    """Record this process's model calls and searches in a production run.

    Returns the libraries hooked so far. Those imported later are hooked then. Inside a worker it
    does nothing. Raises `UserError` for a wrong argument, and never for the state of the disk.

    Args:
        app_name: Processes that give the same name share a run. Default: the project's folder.
        project: The folder that holds `.contexteval`. Default: the nearest, from here upwards.
        redact: `"hash"`, `"truncate"`, `"drop_content"`, or a function from text to text.
        sample: The share of traces to keep, from 0 to 1.
        max_traces: Delete the run's oldest traces beyond this many.
        max_age_days: Delete the run's traces once they are this old.
        queue_size: How many traces may await the writer. Further ones are dropped and counted.
    """
    global _writer
    if "CONTEXTEVAL_WORKER" in os.environ:
        return ()
    from contexteval.production import startup
    from contexteval.production.keeping import Keeping

    keeping = Keeping(redact, sample, max_traces, max_age_days, queue_size)
    with _starting:
        _writer = startup.start(app_name, project, keeping, _writer)
    return hooks.hooked()


def flush(timeout: float = 30.0) -> Counts:
    """Wait until the traces that have ended are stored, or for `timeout` seconds."""
    if (writer := _writer) is None:
        return Counts()
    writer.flush(timeout)
    return Counts(writer.stored, writer.waiting, writer.absent.dropped, writer.absent.sampled_out)


@overload
def trace(question: F, /) -> F: ...
@overload
def trace(
    question: str | None = None, *, name: str | None = None, tags: Iterable[str] = ()
) -> Mark: ...
def trace(question: Any = None, *, name: str | None = None, tags: Iterable[str] = ()) -> Any:
    """Mark one request, however many calls it makes: in a `with` block, or as a decorator.

    Inside another, it marks an agent that the outer one delegated to. Before `init` it records
    nothing. A decorated function's question is found among its arguments, and its answer in what
    it returns or yields. In a block, the answer is the last model reply, or the `answer` that
    you set on the mark.
    """
    if callable(question):
        return marking.decorated(question, None, name, ())
    return Mark(question, name, (tags,) if isinstance(tags, str) else tuple(tags))
