"""The worker's end of the pipes."""

import _thread
import contextlib
import io
import itertools
import os
import sys
from collections.abc import Callable
from concurrent.futures import Future, InvalidStateError
from typing import Any, NoReturn

from contexteval_protocol.framing import Decoder, FrameTooLarge, encode
from contexteval_protocol.messages import Context, Directive, Envelope, Question, Report
from contexteval_protocol.trace import Note, Retrieval


class _NoInput(io.RawIOBase):
    def readable(self) -> bool:
        return True

    def fileno(self) -> int:
        return 0

    def readinto(self, buffer: object) -> NoReturn:
        raise EOFError("the app read from stdin, but nobody can type into a worker")


class Channel:
    def __init__(self) -> None:
        """Take the channel off stdio, where stray output would decode as valid msgpack."""
        self._orders, self._reports = os.dup(0), os.dup(1)
        with open(os.devnull, "rb") as nothing:
            os.dup2(nothing.fileno(), 0)
        os.dup2(2, 1)  # C extensions and child processes bypass sys.stdout.
        sys.stdin = io.TextIOWrapper(io.BufferedReader(_NoInput()), encoding="utf-8")
        for stream in (sys.stdout, sys.stderr):
            if isinstance(stream, io.TextIOWrapper):
                stream.reconfigure(encoding="utf-8", errors="backslashreplace")
        self._pid = os.getpid()
        self._lock = _thread.RLock()
        self._outbox: list[bytes] = []
        self._asks = itertools.count(1)
        self._awaited: dict[int, Future[Any]] = {}

    @property
    def forked(self) -> bool:
        """This is a child that the app forked. It must not speak for the worker."""
        return os.getpid() != self._pid

    def listen(self, deliver: Callable[[Envelope | None], None]) -> None:
        """`deliver` gets each order, then None. The thread is hidden from `threading`."""
        _thread.start_new_thread(self._read, (deliver,))

    def send(self, job: int, event: Report) -> None:
        self._write(Envelope(event, job))

    def ask(self, job: int, question: Question) -> "Future[Any]":
        number = next(self._asks)
        reply = self._awaited[number] = Future()
        if not self._write(Envelope(question, job, number)):
            del self._awaited[number]
            reply.set_result(Context() if isinstance(question, Retrieval) else Directive())
        return reply

    def _write(self, envelope: Envelope) -> bool:
        if self.forked:
            return False
        try:
            frame = encode(envelope)
        except FrameTooLarge as error:
            text = f"A {type(envelope.body).__name__} was not recorded: {error}."
            self.send(envelope.job, Note("capture", text))
            return False
        with self._lock:
            # A finaliser or a signal handler can send in the middle of a write. It has to queue.
            self._outbox.append(frame)
            if len(self._outbox) == 1:
                try:
                    for frame in self._outbox:
                        rest = memoryview(frame)
                        while rest:
                            rest = rest[os.write(self._reports, rest) :]
                finally:
                    self._outbox.clear()
        return True

    def _read(self, deliver: Callable[[Envelope | None], None]) -> None:
        decoder = Decoder()
        try:
            while data := os.read(self._orders, 1 << 16):
                for envelope in decoder.feed(data):
                    if envelope.ask:
                        with contextlib.suppress(InvalidStateError):  # The app cancelled its call.
                            self._awaited.pop(envelope.ask).set_result(envelope.body)
                    else:
                        deliver(envelope)
        finally:
            deliver(None)
