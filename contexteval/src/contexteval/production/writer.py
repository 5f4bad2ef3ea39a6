"""A bounded queue, and the thread that empties it into the store."""

import atexit
import collections
import contextlib
import logging
import os
import sqlite3
import sys
import threading
import time
from collections.abc import Iterator, Mapping

from contexteval.errors import UserError
from contexteval.prices import Price
from contexteval.production import requests
from contexteval.production.keeping import Cleaner, Keeping
from contexteval.production.requests import Captured
from contexteval.project import Project
from contexteval.records.cases import Case
from contexteval.records.runs import Absent
from contexteval.store.database import Database
from contexteval.store.traffic import Traffic
from contexteval_protocol.trace import Trace
from contexteval_worker import ownership

log = logging.getLogger("contexteval")

_MOST_QUEUED_CHARACTERS = 128 * 2**20
_BATCH, _BATCH_CHARACTERS = 200, 4 * 2**20
_GATHER_S = 0.2
_BUSY_S = 0.25
_IDLE_S = 60.0
_SLICE_S = 0.0005
_SWEEP_SHARE = 50
_EXIT_PATIENCE_S = 5.0


class Writer:
    def __init__(
        self, project: Project, app: str, source: str, keeping: Keeping, prices: Mapping[str, Price]
    ) -> None:
        self._project, self._app, self._source = project, app, source
        self._keeping, self._prices = keeping, prices
        self._retired = False
        self._reset()
        atexit.register(self.finish)
        if hasattr(os, "register_at_fork"):
            # SQLite's locks break in a child that inherits an open connection.
            os.register_at_fork(
                before=lambda: self._connected.acquire(),
                after_in_parent=lambda: self._connected.release(),
                after_in_child=self._reset,
            )

    def _reset(self) -> None:
        """A forked child starts empty: its parent stores what was queued."""
        self.stored = 0
        self.absent = Absent()
        self._queue: collections.deque[Captured] = collections.deque()
        self._accepted = self._settled = self._characters = 0
        self._batch: list[tuple[Case, Trace]] = []
        self._reported = Absent()
        self._unswept, self._next_sweep = False, 0.0
        self._flushes = self._served = 0
        self._warned: set[str] = set()
        # Reentrant, since a finaliser or a signal handler may end a trace at any moment.
        self._counting, self._connected = threading.RLock(), threading.RLock()
        self._work, self._hurry = threading.Event(), threading.Event()
        self._thread: threading.Thread | None = None

    @property
    def waiting(self) -> int:
        return self._accepted - self._settled

    def put(self, captured: Captured) -> None:
        """Never waits for the writer, and never raises."""
        with self._counting:
            if not requests.is_sampled(self._keeping.sample):
                self.absent += Absent(sampled_out=1)
            elif (
                self.waiting >= self._keeping.queue_size
                or self._characters > _MOST_QUEUED_CHARACTERS
            ):
                self.absent += Absent(dropped=1)
            else:
                self._queue.append(captured)
                self._accepted += 1
                self._characters += captured.size
            if self._thread is None:
                self.start()
        if not self._work.is_set():
            self._work.set()

    def start(self) -> None:
        self._thread = threading.Thread(target=self._run, name="contexteval-writer", daemon=True)
        try:
            self._thread.start()
        except RuntimeError:  # Out of threads, or the interpreter is ending: `flush` does the work.
            self._thread = None
        # A child of multiprocessing leaves without running exit handlers.
        if util := sys.modules.get("multiprocessing.util"):
            util.Finalize(None, self.finish, exitpriority=0)

    def flush(self, timeout: float) -> bool:
        """Whether everything that was queued or counted before the call is in the store."""
        deadline = time.monotonic() + timeout
        with self._counting:
            self._flushes += 1
            ticket = self._flushes
        while self._served < ticket:
            if time.monotonic() >= deadline or self._retired:
                return False
            self._hurry.set()
            self._work.set()
            if self._thread is None:
                self._drain()
            time.sleep(0.002)
        return True

    def finish(self) -> None:
        """At exit: wait for as long as the writer gets on, and say what is lost."""
        if self._retired:
            return
        requests.end_streams(0)
        settled = -1
        while settled < self._settled:
            settled = self._settled
            if self.flush(_EXIT_PATIENCE_S):
                return
        lost = self.waiting + self.absent.dropped - self._reported.dropped
        if lost:
            self._warn(f"contexteval could not store {lost:,} traces, and dropped them.")

    def retire(self) -> None:
        self.flush(_EXIT_PATIENCE_S)
        self._retired = True
        self._work.set()

    def _run(self) -> None:
        # The user's redact function may call a model. Recording that would never end.
        unrecorded = requests.Request(lambda _: None)
        unrecorded.send = lambda job, event: None  # type: ignore[method-assign]
        ownership.claim.set(ownership.Claim(unrecorded, body=ownership.unit()))
        while not self._retired:
            self._work.wait(max(0.0, min(_IDLE_S, self._until_sweep())))
            self._hurry.wait(_GATHER_S)
            self._work.clear()
            self._hurry.clear()
            requests.end_streams()
            if not self._drain():
                time.sleep(_GATHER_S)
                self._work.set()

    def _until_sweep(self) -> float:
        return self._next_sweep - time.monotonic() if self._unswept else _IDLE_S

    def _drain(self) -> bool:
        """False if the store cannot be written now. What was in hand is kept for the next try."""
        ticket, goal = self._flushes, self._accepted
        while True:
            try:
                self._batch = self._batch or list(self._cleaned())
                last = self._settled + len(self._batch) >= goal
                self._store(sweep=last and ticket > self._served)
                self.stored += len(self._batch)
            except (UserError, OSError, sqlite3.OperationalError) as error:
                if "locked" not in str(error):
                    self._warn(f"contexteval cannot store traces for now: {error}")
                return False
            except Exception as error:
                self._warn(f"contexteval dropped traces that it could not store: {_kind(error)}")
                self._count(Absent(dropped=len(self._batch)))
            self._settled, self._batch = self._settled + len(self._batch), []
            if self._settled >= goal:
                self._served = ticket
                return True

    def _cleaned(self) -> Iterator[tuple[Case, Trace]]:
        cleaner, pause = Cleaner(self._keeping.redact, self._prices), _Pause()
        count = characters = 0
        while self._queue and count < _BATCH and characters < _BATCH_CHARACTERS:
            with self._counting:
                captured = self._queue.popleft()
                self._characters -= captured.size
            count, characters = count + 1, characters + captured.size
            try:
                yield cleaner.clean(captured.case, captured.trace, captured.credentials)
            except Exception as error:
                self._warn(f"contexteval dropped a trace that it could not redact: {_kind(error)}")
                self._count(Absent(dropped=1))
                self._settled += 1
            pause()

    def _store(self, sweep: bool) -> None:
        absent, old, keeping = self.absent, self._reported, self._keeping
        news = Absent(absent.dropped - old.dropped, absent.sampled_out - old.sampled_out)
        ages = keeping.max_age_days and self._project.database_path.exists()
        if not (self._batch or news != Absent() or self._unswept or ages):
            return
        prepared = Traffic.prepare(self._batch, _Pause())
        with self._connected, contextlib.closing(self._open()) as database:
            traffic = Traffic(database)
            with database.transaction():
                run_id = traffic.run_for(self._app, self._source)
                traffic.add(run_id, prepared, news)
                expired = traffic.expire(run_id, keeping.max_traces, keeping.max_age_days)
            self._reported, self._unswept = absent, self._unswept or expired > 0
            if self._unswept and (sweep or self._until_sweep() <= 0):
                self._sweep(traffic)

    def _sweep(self, traffic: Traffic) -> None:
        """It reads every trace in the store, so it gets only a small share of the time."""
        began = time.monotonic()
        with contextlib.suppress(UserError):  # The batch is in, and must not be written again.
            traffic.sweep()
            self._unswept = False
        self._next_sweep = began + max(1.0, (time.monotonic() - began) * _SWEEP_SHARE)

    def _open(self) -> Database:
        if not self._project.folder.is_dir():
            Project.create(self._project.root)
        return Database(self._project.database_path, busy_s=_BUSY_S)

    def _count(self, more: Absent) -> None:
        with self._counting:
            self.absent += more

    def _warn(self, message: str) -> None:
        if message not in self._warned:
            self._warned.add(message)
            log.warning(message)


class _Pause:
    """Hands over the GIL now and then. Python itself would let the app wait 5 ms for it."""

    def __init__(self) -> None:
        self._since = time.perf_counter()

    def __call__(self) -> None:
        if time.perf_counter() - self._since > _SLICE_S:
            time.sleep(1e-5)
            self._since = time.perf_counter()


def _kind(error: Exception) -> str:
    """Not its message, which may quote the text that was to be hidden."""
    return type(error).__name__
