"""Run cases in a pool of workers that grows with the backlog and replaces its dead."""

import asyncio
import itertools
import shutil
import sys
import time
from collections.abc import Callable
from typing import Self

from contexteval.errors import UserError
from contexteval.spend import Meter
from contexteval.supervisor.gate import Gate
from contexteval.supervisor.job import Attempt, Job
from contexteval.supervisor.launch import Launcher, PoolSpec, has_template, new_scratch
from contexteval.supervisor.queueing import ImportFailed, Queueing
from contexteval.supervisor.scaling import Load, is_too_late, workers_wanted
from contexteval.supervisor.startup import Startup
from contexteval.supervisor.template import HeadStart, Template
from contexteval.supervisor.usage import cores
from contexteval.supervisor.watchdog import TICK_S, Watchdog
from contexteval.supervisor.worker import Worker
from contexteval.throttle import Throttle
from contexteval_protocol import messages
from contexteval_protocol.messages import AppFacts, Ready, StoreState, StoreUse
from contexteval_protocol.trace import Failure, Trace

_LAZY_SETUP_S = 0.5
_MOST_FAILED_RESTARTS = 3


class Pool(Queueing):
    def __init__(
        self,
        spec: PoolSpec,
        meter: Meter,
        notify: Callable[[str], None] = lambda _: None,
        head_start: HeadStart | None = None,
    ) -> None:
        super().__init__(spec, meter, notify)
        self._head_start = head_start
        self.directory = str(spec.directory)
        self.workers: list[Worker] = []
        self._numbers = itertools.count(1)
        self._cores = cores()
        self._watchdog = Watchdog(spec.limits)
        self._settled = False
        self._failed_starts = 0
        self._startup_s = 0.0
        self._active = self._ended = 0
        self._ended_s = 0.0
        self._last_begun = time.monotonic()

    async def __aenter__(self) -> Self:
        if not self._spec.directory.is_dir():
            raise UserError(f"The app's folder {self.directory} is gone. Name the app again.")
        template = self._head_start.take(self._spec) if self._head_start else None
        self._scratch = template.scratch if template else new_scratch()
        try:
            self._launcher = self._open_launcher(template)
        except BaseException:
            self._scratch.rmdir()
            raise
        self._startup = Startup(self._scratch, self._notify)
        throttle = Throttle(self.capacity, self._on_rate_limit)
        self.gate = Gate(self._meter, throttle, self._startup.tape, lambda: self._active)
        self._start_worker(self._limits.per_worker)
        self._ticker = asyncio.create_task(self._tick())
        return self

    async def __aexit__(self, *error: object) -> None:
        self._ticker.cancel()
        self.stop(UserError("The pool is closed."))
        workers = list(self.workers)
        for worker in workers:
            if worker.idle:
                worker.retire()
            elif worker.state == "ready" or (worker.state == "starting" and worker.first):
                worker.condemn(Failure("timeout", "interrupted"))
            elif worker.state == "starting":
                worker.dismiss()
        if workers:
            await asyncio.wait([worker.gone for worker in workers], timeout=15)
        await self._launcher.close()
        shutil.rmtree(self._scratch, ignore_errors=True)

    def _open_launcher(self, template: Template | None) -> Launcher:
        if sys.platform != "win32" and has_template():  # mypy skips a platform only in this form.
            from contexteval.supervisor.launch_posix import TemplateLauncher

            return TemplateLauncher(self._spec, template or Template(self._spec, self._scratch))
        from contexteval.supervisor.launch_plain import PlainLauncher

        return PlainLauncher(self._spec)

    @property
    def must_be_alone(self) -> bool:
        """The app writes to a remote store, so no other copy of it may run."""
        return self._startup.writes_remotely

    def _attempts(self) -> list[Attempt]:
        return [attempt for worker in self.workers for attempt in worker.attempts.values()]

    def on_news(self, worker: Worker, news: Ready | AppFacts | StoreUse | StoreState) -> None:
        if isinstance(news, AppFacts):
            self.secrets.add(news.secrets)
            if worker.first:
                self.facts = news
        elif isinstance(news, StoreUse):
            # --workers vouches for writes made while answering, which may only be a log.
            vouched = self._limits.workers and worker.state == "ready"
            if not (vouched and news.action == "remote_write"):
                self._startup.on_use(news, worker.load.stores)
        elif isinstance(news, StoreState):
            if not self._startup.on_state(news, worker.load.stores, starting=not worker.finished):
                worker.dismiss()
        elif worker.state == "ready":
            self._on_ready(worker)

    def on_done(self, attempt: Attempt, trace: Trace) -> None:
        self._active -= 1
        self._ended += 1
        self._ended_s += trace.latency_ms / 1000
        if not (result := attempt.job.result).done():
            result.set_exception(attempt.error) if attempt.error else result.set_result(trace)
        # After whoever awaits the result, who may want the run stopped.
        asyncio.get_running_loop().call_soon(self._dispatch)
        if self._ended == 1:
            asyncio.get_running_loop().call_soon(self._grow)

    def on_rerun(self, job: Job) -> None:
        self._active -= 1
        self._queue.appendleft(job)
        if self._error:
            self.stop(self._error)

    def on_gone(self, worker: Worker) -> None:
        self.workers.remove(worker)
        if worker.first:
            self._startup.building, self._startup.tape.inherited = False, True
        if worker.import_failure and not self._error:
            self._on_failed_start(worker, worker.import_failure)
        self._dispatch()
        self._grow()

    def _on_ready(self, worker: Worker) -> None:
        self._watchdog.note_ready(worker)
        # From when the process existed: the template's own imports are not paid again.
        self._startup_s = time.monotonic() - worker.process.started_at
        self._failed_starts = 0
        self._last_begun = time.monotonic()
        if worker.paid_at_import and not worker.first:
            self._startup.hold_at(
                len(self.workers),
                "each one pays for model calls at import, which differ from the first one's.",
            )
        self._loaded.set()
        self._dispatch()
        self._grow()

    def _on_failed_start(self, worker: Worker, failure: Failure) -> None:
        self._failed_starts += 1
        policy = worker.load.stores
        if self._loaded.is_set() and policy.paths and not worker.first:
            self._failed_starts = 0
            self._startup.on_bad_copy(policy)
        elif others := sum(other.state == "ready" for other in self.workers):
            self._startup.hold_at(others, f"another could not import the app: {failure.message}")
        elif not self._loaded.is_set() or self._failed_starts >= _MOST_FAILED_RESTARTS:
            self.stop(_import_error(self._spec.app.entry, failure))

    def _on_rate_limit(self) -> None:
        self._notify("The app met a rate limit. Slowing down, and retrying the refused requests.")

    async def _tick(self) -> None:
        try:
            while True:
                await asyncio.sleep(TICK_S)
                self._watchdog.check(list(self.workers))
                self._dispatch()
                self._grow()
        except Exception as error:  # With no watchdog a hung case would hang the run.
            self.stop(error)
            for worker in self.workers:
                worker.dismiss()

    def _dispatch(self) -> None:
        throttle = self.gate.throttle
        while self._queue and self._active < throttle.limit and not throttle.paused:
            job = self._queue[0]
            if job.result.done():
                self._queue.popleft()
            elif worker := self._worker_for(job):
                self._queue.popleft()
                self._active += 1
                self._last_begun = time.monotonic()
                worker.begin(job, self._limits.timeout)
            else:
                return

    def _worker_for(self, job: Job) -> Worker | None:
        best = None
        for worker in self.workers:
            if worker.state != "ready" or len(worker.attempts) >= worker.load.per_worker:
                continue
            if self._is_spent(worker, job):
                if worker.idle:
                    worker.retire()
            elif worker.suits(job) and (not best or len(worker.attempts) < len(best.attempts)):
                best = worker
                if worker.idle:
                    break
        return best

    def _is_spent(self, worker: Worker, job: Job) -> bool:
        """A worker started for reruns makes way for a full one when they are over."""
        undersized = worker.load.per_worker < self._limits.per_worker and not job.alone
        outdated = self._startup.in_place_only and not worker.first
        return worker.draining or undersized or outdated or self._watchdog.is_bloated(worker)

    def _grow(self) -> None:
        if self._error or not self._queue:
            return
        head = self._queue[0]
        wanted = self._workers_wanted()
        if head.fresh or head.alone:
            waiting = sum(job.fresh or job.alone for job in self._queue)
            coming = sum(it.state != "ready" for it in self.workers)
            spare = [it for it in self.workers if it.idle and not it.suits(head)]
            for worker in spare[: max(0, waiting - coming)]:
                worker.retire()
        starting = sum(worker.state == "starting" for worker in self.workers)
        # Imports are CPU-bound: more at once than this only delays the first of them.
        for _ in range(min(wanted - len(self.workers), 2 * self._cores - starting)):
            self._start_worker(1 if head.alone else self._limits.per_worker)

    def _workers_wanted(self) -> int:
        if not self.workers:
            return 1
        if not self._has_settled() or self._startup.building:
            return 0
        head, backlog = self._queue[0], len(self._queue) + self.backlog
        per_worker = 1 if head.alone else self._limits.per_worker
        if self._limits.workers:
            busy = sum(not worker.idle and worker.state != "starting" for worker in self.workers)
            wanted = min(self._limits.workers, busy + -(-backlog // per_worker))
            if wanted > len(self.workers) and is_too_late(self._load(backlog, per_worker)):
                wanted = 0
        elif self._active >= self.gate.throttle.limit or self.gate.throttle.paused:
            wanted = 0
        else:
            wanted = workers_wanted(self._load(backlog, per_worker))
        return min(wanted, self._startup.cap or wanted)

    def _has_settled(self) -> bool:
        """Some apps open their store on the first question, so see how that begins."""
        if not self._settled:
            now = time.monotonic()
            self._settled = self._ended > 0 or any(
                attempt.age(now) > _LAZY_SETUP_S
                or attempt.retrievals
                or any(call.generates for call in attempt.calls.values())
                for worker in self.workers
                for attempt in worker.attempts.values()
            )
        return self._settled

    def _load(self, backlog: int, per_worker: int) -> Load:
        now = time.monotonic()
        ready = [worker for worker in self.workers if worker.state == "ready"]
        running_s = sum(it.age(now) for worker in ready for it in worker.attempts.values())
        size = max((worker.tree.rss for worker in self.workers if worker.tree), default=1)
        starting = len(self.workers) - len(ready)
        room = (self._watchdog.available - self._watchdog.total // 8) // max(size, 1) - starting
        return Load(
            workers=len(self.workers),
            ready=len(ready),
            per_worker=per_worker,
            backlog=backlog,
            case_s=(self._ended_s + running_s) / max(1, self._ended + self._active),
            startup_s=self._startup_s,
            stalled_s=now - self._last_begun,
            busy_cores=self._watchdog.busy_cores,
            cores=self._cores,
            room=max(0, min(room, self._startup.room_for_copies())),
        )

    def _start_worker(self, per_worker: int) -> None:
        app = self._spec.app
        load = messages.Load(
            messages.VERSION,
            app.entry,
            str(self._scratch / f"worker-{next(self._numbers)}"),
            per_worker,
            app.answer_field,
            app.text_field,
            self._spec.chunking,
            self._startup.policy(alone=not self.workers),
            rerankers=self._spec.rerankers,
        )
        self.workers.append(Worker(self, self._launcher, load))


def _import_error(entry: str, failure: Failure) -> ImportFailed:
    place = f" at {failure.where}" if failure.where else ""
    printed = failure.output.strip() and f"It printed:\n{failure.output.strip()}"
    parts = [f"Could not load {entry}{place}: {failure.message}", failure.stack, printed]
    if "ModuleNotFoundError" in failure.message:
        parts.append("If the app has its own environment, pass --python PATH.")
    return ImportFailed("\n\n".join(part.rstrip() for part in parts if part))
