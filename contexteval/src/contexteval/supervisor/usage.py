"""Measure the memory and CPU time of workers' process trees."""

import contextlib
import os
from collections.abc import Iterable

import psutil


class Tree:
    def __init__(self, pid: int) -> None:
        self.pid = pid
        self.rss = 0
        self._members: dict[int, psutil.Process] = {}
        self._cpu: dict[int, float] = {}
        self._adopt([pid])

    def sample(self) -> float:
        """Update `rss`. Returns the CPU seconds used since the last sample."""
        self.rss, used = 0, 0.0
        for pid, process in list(self._members.items()):
            try:
                self.rss += process.memory_info().rss
                total = sum(process.cpu_times()[:2])
            except psutil.Error:
                del self._members[pid]
                continue
            used += total - self._cpu.get(pid, 0.0)
            self._cpu[pid] = total
        return used

    def exceeds(self, limit: int) -> bool:
        if self.rss <= limit or len(self._members) == 1:
            return self.rss > limit
        # Forked children share most pages with their parent, and the sum counts those again.
        total = 0
        for pid, process in self._members.items():
            with contextlib.suppress(psutil.Error):
                total += process.memory_info().rss if pid == self.pid else _own(process)
        return total > limit

    def kill_stragglers(self) -> None:
        """Where no warden adopts orphans, those seen earlier can still be ended."""
        for pid, process in self._members.items():
            if pid != self.pid:
                with contextlib.suppress(psutil.Error):
                    process.kill()  # psutil refuses if the id now belongs to another process.

    def _adopt(self, pids: Iterable[int]) -> None:
        for pid in pids:
            if pid not in self._members:
                with contextlib.suppress(psutil.Error):
                    self._members[pid] = psutil.Process(pid)


def find_descendants(trees: Iterable[Tree], parents: dict[int, int]) -> None:
    """One pass over the process table serves every tree. `parents` lasts from pass to pass."""
    listed = set(psutil.pids())
    for pid in parents.keys() - listed:
        del parents[pid]
    children: dict[int, list[int]] = {}
    for pid in listed:
        with contextlib.suppress(psutil.Error):
            if parents.get(pid, -1) not in listed:  # It is new, or an orphan.
                parents[pid] = psutil.Process(pid).ppid()
            children.setdefault(parents[pid], []).append(pid)
    ours = os.getpid()
    for tree in trees:
        warden = parents.get(tree.pid)
        # A warden's other children are the worker's orphans.
        found = [tree.pid] if warden in (None, ours, 1) else list(children.get(warden or 0, []))
        for pid in found:
            found += children.pop(pid, [])
        tree._adopt(found)


def machine_memory() -> tuple[int, int]:
    """Total and available bytes, within a container's limit if there is one."""
    memory = psutil.virtual_memory()
    with contextlib.suppress(OSError, ValueError):  # No such file, or "max".
        with open("/sys/fs/cgroup/memory.max") as file:
            limit = int(file.read())
        with open("/sys/fs/cgroup/memory.stat") as file:
            used = int(dict(map(str.split, file)).get("anon", 0))
        return min(memory.total, limit), min(memory.available, limit - used)
    return memory.total, memory.available


def cores() -> int:
    affinity = getattr(psutil.Process(), "cpu_affinity", None)
    return len(affinity()) if affinity else psutil.cpu_count() or 1


def _own(process: psutil.Process) -> int:
    return process.memory_full_info().uss
