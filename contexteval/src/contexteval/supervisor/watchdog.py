"""Hold workers to their time and memory limits."""

import time
from collections.abc import Sequence

from contexteval.records.runs import Limits
from contexteval.supervisor.usage import Tree, find_descendants, machine_memory
from contexteval.supervisor.worker import Worker
from contexteval_protocol.trace import Failure

TICK_S = 0.05
_SCAN_S = 0.25
_MARGIN = 4 * 2**30


class Watchdog:
    def __init__(self, limits: Limits) -> None:
        self.busy_cores = 0.0
        """What the ready workers have lately used."""
        self.total, self.available = machine_memory()
        self._limits = limits
        self._parents: dict[int, int] = {}
        self._ticked = self._scanned = time.monotonic()

    def check(self, workers: Sequence[Worker]) -> None:
        now = time.monotonic()
        elapsed, self._ticked = now - self._ticked, now
        if elapsed > 1:  # We were held up or suspended, and workers may have been waiting for us.
            for worker in workers:
                worker.started_at += elapsed
                for attempt in worker.attempts.values():
                    attempt.began = min(now, attempt.began + elapsed)
        live = [worker for worker in workers if worker.state != "stopping"]
        self._measure(live, now, elapsed)
        for worker in live:
            worker.output.trim()
            self._check_time(worker, now)
            self._check_memory(worker)

    def note_ready(self, worker: Worker) -> None:
        if tree := self._tree(worker):
            tree.sample()
            worker.baseline = tree.rss

    def is_bloated(self, worker: Worker) -> bool:
        """Earlier cases left it so large that the next could be blamed for their leaks."""
        halfway = (worker.baseline + self._memory_limit(worker)) / 2
        return worker.finished > 0 and worker.tree is not None and worker.tree.rss > halfway

    def _tree(self, worker: Worker) -> Tree | None:
        if worker.tree is None and worker.process.pid is not None:
            worker.tree = Tree(worker.process.pid)
        return worker.tree

    def _measure(self, workers: Sequence[Worker], now: float, elapsed: float) -> None:
        trees = {worker: tree for worker in workers if (tree := self._tree(worker))}
        # Reading the process table is the dear part, so do it less while cases come and go.
        slow = any(it.age(now) > _SCAN_S for worker in workers for it in worker.attempts.values())
        if now - self._scanned > (_SCAN_S if slow else 4 * _SCAN_S):
            self._scanned = now
            find_descendants(trees.values(), self._parents)
        self.total, self.available = machine_memory()
        used = sum(tree.sample() * (worker.state == "ready") for worker, tree in trees.items())
        self.busy_cores += (used / max(elapsed, TICK_S) - self.busy_cores) * 0.5
        if trees and self.available < self.total // 32:
            greediest = max(trees, key=lambda worker: trees[worker].rss - worker.baseline)
            if trees[greediest].rss - greediest.baseline > self.total // 32:
                message = f"the machine ran out of memory with the app at {_size(trees[greediest])}"
                greediest.condemn(Failure("memory", message))

    def _check_time(self, worker: Worker, now: float) -> None:
        limit = self._limits.timeout
        if worker.state == "starting":
            if now - worker.started_at > (allowed := self._limits.import_timeout):
                message = f"importing took over {allowed:g} s (--import-timeout)"
                worker.condemn(Failure("timeout", message))
        elif any(attempt.age(now) > limit for attempt in worker.attempts.values()):
            worker.process.read_pending()
            late = [attempt.age(now) > limit for attempt in worker.attempts.values()]
            worker.draining |= any(late)  # Its other cases are paid for, so let them end first.
            if late and all(late):
                worker.condemn(Failure("timeout", f"no answer within {limit:g} s (--timeout)"))

    def _check_memory(self, worker: Worker) -> None:
        limit = self._memory_limit(worker)
        if worker.tree and worker.state != "stopping" and worker.tree.exceeds(limit):
            message = (
                f"used {_size(worker.tree)}, over the {limit >> 20:,} MiB limit (--max-memory)"
            )
            worker.condemn(Failure("memory", message))

    def _memory_limit(self, worker: Worker) -> int:
        if self._limits.max_memory is not None:
            return self._limits.max_memory
        if worker.state == "starting":
            return self.total
        return worker.baseline + min(_MARGIN, self.total // 4)


def _size(tree: Tree) -> str:
    return f"{tree.rss >> 20:,} MiB"
