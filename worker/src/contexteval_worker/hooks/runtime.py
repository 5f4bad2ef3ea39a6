"""What every hook shares: the switch, the guard, and one way to write sync and async flows."""

from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, Literal, TypeVar

from contexteval_protocol.messages import Event
from contexteval_protocol.trace import Note
from contexteval_worker.recorder import Recorder, Settings

T = TypeVar("T")

_LONGEST_ERROR = 2000


@dataclass(slots=True)
class _State:
    installed: bool = False
    recording: bool = False
    settings: Settings = field(default_factory=Settings)
    decorated: dict[str, None] = field(default_factory=dict)


state = _State()

enclosing: ContextVar[Any] = ContextVar("contexteval_search", default=None)
"""The search that this code runs inside. It follows work into threads, as ownership does."""


class Guard:
    """Turns an error of ours into a note on the trace, so that it never reaches the app."""

    def __init__(
        self, recorder: Recorder, doing: str, kind: Literal["capture", "intervention"] = "capture"
    ) -> None:
        self._recorder, self._doing, self._kind = recorder, doing, kind

    def __enter__(self) -> None:
        return None

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        if not isinstance(error, Exception):
            return False
        emit(self._recorder, Note(self._kind, f"Could not {self._doing}: {describe(error)}"))
        return True


def emit(recorder: Recorder, event: Event) -> None:
    try:
        recorder.emit(event)
    except Exception as error:
        if not isinstance(event, Note):
            text = f"Could not record a {type(event).__name__}: {describe(error)}"
            emit(recorder, Note("capture", text))


def describe(error: BaseException) -> str:
    try:
        text = str(error)[:_LONGEST_ERROR]
    except Exception:
        text = ""
    return f"{type(error).__name__}: {text}" if text else type(error).__name__


class Mode:
    """Blocking calls. A flow is a coroutine that awaits only its mode, so here it never pauses."""

    is_async = False

    def run(self, flow: Coroutine[Any, Any, T]) -> Any:
        try:
            flow.send(None)
        except StopIteration as end:
            return end.value
        except _Stopped as stopped:
            error = stopped.args[0]
        else:
            error = RuntimeError("a blocking flow awaited something other than its mode")
        raise error

    async def call(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        try:
            return function(*args, **kwargs)
        except StopIteration as error:
            raise _Stopped(error) from None

    async def wait(self, future: "Future[T]") -> T:
        return future.result()


class _Stopped(Exception):
    """Carries the app's own StopIteration, which Python does not let out of a coroutine."""


class _AsyncMode(Mode):
    is_async = True

    def run(self, flow: Coroutine[Any, Any, T]) -> Any:
        return flow

    async def call(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        return await function(*args, **kwargs)

    async def wait(self, future: "Future[T]") -> T:
        import asyncio

        # If the app cancels its task, the channel must still be able to deliver the reply.
        return await asyncio.shield(asyncio.wrap_future(future))


SYNC = Mode()
ASYNC: Mode = _AsyncMode()
