"""Where cases run: the main thread, a set of threads, or the worker's one event loop."""

import contextlib
import functools
import threading
import warnings
from collections.abc import Callable, Coroutine
from queue import SimpleQueue
from typing import TYPE_CHECKING, Any, TypeVar

from contexteval_protocol.messages import Envelope
from contexteval_worker.faults import Interrupted

if TYPE_CHECKING:
    import asyncio

T = TypeVar("T")
Inbox = SimpleQueue[Envelope | None]


class Lanes:
    """With one lane, a case has the main thread. With more, the main thread runs the loop."""

    def __init__(self, count: int) -> None:
        self._count = count
        self._task: asyncio.Task[Any] | None = None

    def serve(
        self,
        inbox: Inbox,
        run: Callable[[Envelope], None],
        run_async: Callable[[Envelope], Coroutine[Any, Any, None]],
        is_async: bool,
    ) -> None:
        """Returns when the orders end."""
        if self._count == 1:
            _consume(inbox, (lambda order: self.wait_for(run_async(order))) if is_async else run)
            return
        import asyncio

        loop = self._loop
        ended = loop.create_future()
        running: set[object] = set()  # The loop holds its tasks only weakly.

        def start(order: Envelope) -> None:
            case = asyncio.run_coroutine_threadsafe(run_async(order), loop)
            running.add(case)
            case.add_done_callback(running.discard)

        def lane() -> None:
            _consume(inbox, start if is_async else run)
            loop.call_soon_threadsafe(lambda: None if ended.done() else ended.set_result(None))

        for _ in range(1 if is_async else self._count):
            threading.Thread(target=lane, daemon=True).start()
        self._run_until(ended)

    def wait_for(self, work: Coroutine[Any, Any, T]) -> T:
        """Run `work` on the worker's loop, from a lane."""
        import asyncio

        if self._count > 1:
            return asyncio.run_coroutine_threadsafe(work, self._loop).result()
        self._task = task = self._loop.create_task(work)
        try:
            self._run_until(task)
            return task.result()
        finally:
            self._task = None

    def interrupt(self) -> None:
        """Called by a signal handler, on the main thread."""
        if self._task is not None:
            import asyncio

            if asyncio.current_task(self._loop) is None:  # The case is waiting, not blocking.
                self._loop.call_soon_threadsafe(self._task.cancel)
                return
        raise Interrupted

    @functools.cached_property
    def _loop(self) -> "asyncio.AbstractEventLoop":
        """The loop that the app used at import, if any: its clients may be bound to it."""
        import asyncio

        with contextlib.suppress(RuntimeError), warnings.catch_warnings(action="ignore"):
            if not (loop := asyncio.get_event_loop()).is_closed():
                return loop
        loop = asyncio.new_event_loop()
        asyncio.set_event_loop(loop)
        return loop

    def _run_until(self, future: "asyncio.Future[Any]") -> None:
        while not future.done():
            # These escape the loop from any task. The case that awaits the task gets them too.
            with contextlib.suppress(SystemExit, KeyboardInterrupt):
                self._loop.run_until_complete(future)


def _consume(inbox: Inbox, run: Callable[[Envelope], None]) -> None:
    while True:
        try:
            order = inbox.get()
        except BaseException:  # One of the app's signal handlers raised between two cases.
            continue
        if order is None:
            return
        run(order)
