"""Make every way of dying or hanging leave a stack behind."""

import contextlib
import faulthandler
import os
import signal
import sys
import traceback
from collections.abc import Callable
from typing import NoReturn

from contexteval_protocol.stacks import INTERRUPT, STACK_FILE, innermost_app_line
from contexteval_protocol.trace import Failure

_LONGEST_MESSAGE = 2_000
_LONGEST_STACK = 50_000
_OURS = os.path.dirname(__file__)


class Interrupted(BaseException):
    """The case is out of time or memory. Raised so that its `finally` blocks run."""


class Faults:
    def __init__(self, scratch: str, on_interrupt: Callable[[], None]) -> None:
        self._directory = os.getcwd()
        self._file = os.open(os.path.join(scratch, STACK_FILE), os.O_WRONLY | os.O_CREAT)
        self._pid = os.getpid()
        self.leave = os._exit
        faulthandler.enable(self._file)
        signal.signal(INTERRUPT, lambda *_: on_interrupt())
        if sys.platform != "win32":
            # The C handler dumps even while the GIL is held, then passes on to the Python one.
            faulthandler.register(INTERRUPT, self._file, chain=True)
        os._exit = self._dump_and_leave

    def expect_end_within(self, seconds: float) -> None:
        """Windows has no signal that dumps a stack, so a timer does it."""
        if sys.platform == "win32":
            faulthandler.dump_traceback_later(seconds, file=self._file)

    def describe(self, error: BaseException) -> Failure:
        return failure_of(error, self._directory)

    def _dump_and_leave(self, status: int) -> NoReturn:
        if os.getpid() == self._pid:
            with contextlib.suppress(Exception):
                faulthandler.dump_traceback(self._file)
        self.leave(status)


def failure_of(error: BaseException, directory: str) -> Failure:
    report = traceback.TracebackException.from_exception(error)
    report.stack[:] = [
        frame
        for frame in report.stack
        if not frame.filename.startswith((_OURS, "<frozen importlib"))
    ]
    frames = [(frame.filename, frame.lineno) for frame in reversed(report.stack)]
    if isinstance(error, SyntaxError) and error.filename:
        frames.insert(0, (error.filename, error.lineno))
    where = innermost_app_line(frames, directory)
    stack = _shortened("".join(report.format()), _LONGEST_STACK)
    if isinstance(error, SystemExit):
        message = _shortened(f"the app called sys.exit({error.code!r})", _LONGEST_MESSAGE)
        return Failure("exit", message, stack, where)
    message = _shortened(f"{type(error).__name__}: {report}", _LONGEST_MESSAGE)
    message = message.removesuffix(": ")
    return Failure(
        "memory" if isinstance(error, MemoryError) else "exception", message, stack, where
    )


def _shortened(text: str, longest: int) -> str:
    """Cuts between words: half a credential would no longer be recognised and masked."""
    if len(text) <= longest:
        return text
    head, tail = text[: longest // 2], text[-longest // 2 :]
    return f"{head.rpartition(' ')[0]} … {tail.partition(' ')[2]}"
