"""Carry a case's claim wherever the standard library hands work to another thread or task."""

import collections
import contextlib
import functools
from collections.abc import Callable
from typing import Any

import wrapt

from contexteval_worker import ownership
from contexteval_worker.hooks import runtime
from contexteval_worker.recorder import Recorder, open_span

_LEDGER = "_contexteval_owners"
_REMEMBERED = 8


def patch_threads(threading: Any) -> None:
    def start(wrapped: Any, thread: Any, args: Any, kwargs: Any) -> Any:
        if thread.ident is None:
            _bind_run(thread)
        return wrapped(*args, **kwargs)

    wrapt.wrap_function_wrapper(threading.Thread, "start", start)


def patch_executor(module: Any) -> None:
    wrapt.wrap_function_wrapper(module.ThreadPoolExecutor, "submit", _bind_first)


def patch_thread_pool(module: Any) -> None:
    # The other methods call these. Process pools share the base class, and must not be touched.
    for name in ("apply_async", "_map_async", "imap", "imap_unordered"):
        inherited = getattr(module.ThreadPool, name)
        setattr(module.ThreadPool, name, wrapt.FunctionWrapper(inherited, _bind_first))


def patch_queues(queue: Any) -> None:
    _follow_items(queue.Queue, queue.PriorityQueue)
    original: Any = queue.SimpleQueue

    class SimpleQueue(original):  # type: ignore[misc]
        """The original is written in C, and cannot be patched."""

        def put(self, item: Any, block: bool = True, timeout: float | None = None) -> None:
            super().put((_sender(self, item), item))

        def get(self, block: bool = True, timeout: float | None = None) -> Any:
            sender, item = super().get(block, timeout)
            _receive(self, item, sender)
            return item

        def put_nowait(self, item: Any) -> None:
            self.put(item)

        def get_nowait(self) -> Any:
            return self.get(False)

    SimpleQueue.__module__, SimpleQueue.__qualname__ = original.__module__, original.__qualname__
    queue.SimpleQueue = SimpleQueue


def patch_asyncio(asyncio: Any) -> None:
    def get(wrapped: Any, queue: Any, args: Any, kwargs: Any) -> Any:
        # `wait_for` may run the coroutine in another task, whose context the caller never sees.
        ownership.own_claim().awaiting = id(queue)
        return wrapped(*args, **kwargs)

    def create_task(wrapped: Any, loop: Any, args: Any, kwargs: Any) -> Any:
        held = ownership.claim.get()
        if held and held.awaiting is None:
            ownership.acted()
        return wrapped(*args, **kwargs)

    def run(wrapped: Any, runner: Any, args: Any, kwargs: Any) -> Any:
        # A runner keeps the context of its first use, and with it that case's claim.
        if (context := getattr(runner, "_context", None)) is not None:
            with contextlib.suppress(RuntimeError):  # It is running, and is about to say so.
                context.run(ownership.claim.set, ownership.passed_on())
                context.run(runtime.enclosing.set, runtime.enclosing.get())
                context.run(open_span.set, open_span.get())
        return wrapped(*args, **kwargs)

    wrapt.wrap_function_wrapper(asyncio.Runner, "run", run)
    _follow_items(asyncio.Queue, asyncio.PriorityQueue)
    wrapt.wrap_function_wrapper(asyncio.Queue, "get", get)
    wrapt.wrap_function_wrapper(asyncio.BaseEventLoop, "create_task", create_task)


def _bind(function: Callable[..., Any]) -> Callable[..., Any]:
    claim, search, span = ownership.passed_on(), runtime.enclosing.get(), open_span.get()

    def bound(*args: Any, **kwargs: Any) -> Any:
        claimed, enclosed = ownership.claim.set(claim), runtime.enclosing.set(search)
        opened = open_span.set(span)
        try:
            return function(*args, **kwargs)
        finally:
            open_span.reset(opened)
            runtime.enclosing.reset(enclosed)
            ownership.claim.reset(claimed)

    return bound


def _bind_first(wrapped: Any, pool: Any, args: Any, kwargs: Any) -> Any:
    if args:
        args = (_bind(args[0]), *args[1:])
    elif "func" in kwargs:
        kwargs = {**kwargs, "func": _bind(kwargs["func"])}
    return wrapped(*args, **kwargs)


def _bind_run(thread: Any) -> None:
    bound = _bind(thread.run)

    def run() -> None:
        try:
            bound()
        finally:
            vars(thread).pop("run", None)  # It refers to the thread, and would keep it alive.

    thread.run = run


def _follow_items(*classes: Any) -> None:
    """`_put` and `_get` run under the queue's lock. LIFO queues hold connections, not jobs."""
    for kind in classes:
        kind._put, kind._get = _noting_sender(kind._put), _adopting_sender(kind._get)

    def task_done(wrapped: Any, queue: Any, args: Any, kwargs: Any) -> Any:
        ownership.acted()
        return wrapped(*args, **kwargs)

    wrapt.wrap_function_wrapper(classes[0], "task_done", task_done)


def _noting_sender(put: Callable[[Any, Any], None]) -> Callable[[Any, Any], None]:
    @functools.wraps(put)
    def _put(queue: Any, item: Any) -> None:
        if not getattr(queue, "queue", True):
            vars(queue).pop(_LEDGER, None)  # Apps also empty a queue with `.queue.clear()`.
        put(queue, item)
        ledger = vars(queue).setdefault(_LEDGER, {})
        ledger.setdefault(id(item), collections.deque()).append(_sender(queue, item))

    return _put


def _adopting_sender(get: Callable[[Any], Any]) -> Callable[[Any], Any]:
    @functools.wraps(get)
    def _get(queue: Any) -> Any:
        item = get(queue)
        ledger = vars(queue).get(_LEDGER, {})
        senders = ledger.get(id(item))
        sender = senders.popleft() if senders else None
        if not senders:
            ledger.pop(id(item), None)
        _receive(queue, item, sender)
        return item

    return _get


def _sender(queue: object, item: object) -> Recorder | None:
    held = ownership.claim.get()
    if held is None or (id(queue), id(item)) in held.taken:
        return None  # A borrowed client going back to its pool says nothing about its next user.
    ownership.acted()
    return held.owner


def _receive(queue: object, item: object, sender: Recorder | None) -> None:
    held = ownership.claim.get()
    if held is None or held.awaiting != id(queue):
        held = ownership.own_claim()
    held.awaiting = None
    held.taken = (*held.taken[1 - _REMEMBERED :], (id(queue), id(item)))
    same_feed = held.feed == id(queue)
    if held.body is not None or (sender is None and not same_feed):
        return
    others = [case for case in held.batch if same_feed and case is not sender and not case.closed]
    held.feed = id(queue)
    held.batch = (*others, sender) if sender else tuple(others)
    # With several cases' items in hand, the next call may serve any of them.
    held.owner = None if others else sender
