"""Each POSIX worker's parent. It reports the exit, and leaves no process behind.

A worker cannot do this itself: it may be holding the GIL, or dead. The warden's socket closes
when the orchestrator wants the worker gone, and also when the orchestrator is killed.
"""

import contextlib
import ctypes
import os
import select
import signal
import sys
import time
from collections.abc import Iterator

_SET_PARENT_DEATH_SIGNAL = 1
_SET_CHILD_SUBREAPER = 36


def start_worker(orders: int, reports: int, output: int, control: int) -> None:
    """Forks, and returns only in the worker."""
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    # Orphans of the worker, even those in a session of their own, then become our children.
    _prctl(_SET_CHILD_SUBREAPER, 1)
    worker = os.fork()
    if worker == 0:
        os.setsid()
        _prctl(_SET_PARENT_DEATH_SIGNAL, signal.SIGKILL)
        for standard, passed in enumerate((orders, reports, output)):
            os.dup2(passed, standard)
    for passed in (orders, reports, output):
        os.close(passed)
    if worker == 0:
        os.close(control)
        return
    try:
        _tell(control, worker)
        status = _watch(worker, control)
        _tell(control, os.waitstatus_to_exitcode(_end_tree(worker, status)))
    finally:
        os._exit(0)


def _watch(worker: int, control: int) -> int | None:
    """The worker's wait status, or None if the socket closed first."""
    woken, wake = os.pipe()
    os.set_blocking(wake, False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
    while True:
        pid, status = os.waitpid(-1, os.WNOHANG)
        if pid == worker:
            return status
        if pid == 0:
            if control in select.select([control, woken], [], [])[0]:
                return None
            os.read(woken, 4096)


def _end_tree(worker: int, status: int | None) -> int:
    # Without a subreaper, descendants can only be listed while their parents live.
    doomed = [] if sys.platform == "linux" else _descendants()
    for pid in (-worker, *([worker] if status is None else []), *doomed):
        _kill(pid)
    if status is None:
        status = os.waitpid(worker, 0)[1]
    deadline = time.monotonic() + 10
    with contextlib.suppress(ChildProcessError):
        while time.monotonic() < deadline:
            if os.waitpid(-1, os.WNOHANG)[0] == 0:
                for pid in _descendants():
                    _kill(pid)
                time.sleep(0.001)
    return status


def _descendants() -> list[int]:
    children: dict[int, list[int]] = {}
    for pid, parent in _parents():
        children.setdefault(parent, []).append(pid)
    found = [os.getpid()]
    for pid in found:
        found += children.pop(pid, [])
    return found[1:]


def _parents() -> Iterator[tuple[int, int]]:
    if sys.platform == "linux":
        for name in filter(str.isdigit, os.listdir("/proc")):
            with contextlib.suppress(OSError, IndexError), open(f"/proc/{name}/stat", "rb") as stat:
                yield int(name), int(stat.read().rpartition(b")")[2].split()[1])
    else:
        with os.popen("ps -A -o pid= -o ppid=") as table:
            yield from ((int(pid), int(parent)) for pid, parent in map(str.split, table))


def _kill(pid: int) -> None:
    with contextlib.suppress(OSError):
        os.kill(pid, signal.SIGKILL)


def _tell(control: int, number: int) -> None:
    with contextlib.suppress(OSError):
        os.write(control, b"%d\n" % number)


def _prctl(option: int, value: int) -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(option, value, 0, 0, 0)
