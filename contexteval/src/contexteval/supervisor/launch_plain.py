"""Start workers as ordinary subprocesses served by threads: the way that Windows allows."""

import asyncio
import contextlib
import ctypes
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from queue import SimpleQueue
from typing import IO

import psutil

from contexteval.supervisor.launch import PoolSpec
from contexteval_protocol.stacks import INTERRUPT


class PlainLauncher:
    def __init__(self, spec: PoolSpec) -> None:
        self._spec = spec

    def start(
        self,
        output: IO[bytes],
        on_data: Callable[[bytes], None],
        on_exit: Callable[[int | None], None],
    ) -> "_Spawned":
        child = subprocess.Popen(
            self._spec.command("worker"),
            cwd=self._spec.directory,
            env=self._spec.environment(),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=output,
            bufsize=0,
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )
        return _Spawned(child, on_data, on_exit)

    async def close(self) -> None:
        """Each process cleans up after itself."""


class _Spawned:
    def __init__(
        self,
        child: "subprocess.Popen[bytes]",
        on_data: Callable[[bytes], None],
        on_exit: Callable[[int | None], None],
    ) -> None:
        self.pid: int | None = child.pid
        self.started_at = time.monotonic()
        self._child, self._on_data = child, on_data
        self._end_job = _put_in_job(child.pid)
        self._loop = asyncio.get_running_loop()
        self._outgoing: SimpleQueue[bytes | None] = SimpleQueue()
        self._incoming: SimpleQueue[bytes] = SimpleQueue()
        reader = threading.Thread(target=self._read, daemon=True)
        reader.start()
        threading.Thread(target=self._write, daemon=True).start()
        threading.Thread(target=self._wait, args=(reader, on_exit), daemon=True).start()

    def send(self, data: bytes) -> None:
        self._outgoing.put(data)

    def read_pending(self) -> None:
        for _ in range(self._incoming.qsize()):
            self._on_data(self._incoming.get())

    def interrupt(self) -> None:
        with contextlib.suppress(OSError):
            self._child.send_signal(getattr(signal, "CTRL_BREAK_EVENT", INTERRUPT))

    def close_input(self) -> None:
        self._outgoing.put(None)

    def kill(self) -> None:
        if self._child.returncode is None:
            with contextlib.suppress(psutil.Error):
                for descendant in psutil.Process(self._child.pid).children(recursive=True):
                    descendant.kill()
            self._child.kill()

    def _read(self) -> None:
        assert self._child.stdout is not None
        with self._child.stdout as reports, contextlib.suppress(RuntimeError):  # The loop closed.
            while data := reports.read(1 << 16):
                self._incoming.put(data)
                self._loop.call_soon_threadsafe(self.read_pending)

    def _write(self) -> None:
        assert self._child.stdin is not None
        with contextlib.suppress(OSError), self._child.stdin as orders:
            while data := self._outgoing.get():
                while data:
                    data = data[orders.write(data) :]

    def _wait(self, reader: threading.Thread, on_exit: Callable[[int | None], None]) -> None:
        status = self._child.wait()
        self._end_job()
        self.close_input()
        reader.join(0.5)  # A grandchild may keep the pipe open.
        with contextlib.suppress(RuntimeError):
            self._loop.call_soon_threadsafe(on_exit, status)


def _put_in_job(pid: int) -> Callable[[], object]:
    """Windows ends a job's processes when its last handle closes, so also when we are killed."""
    if sys.platform == "win32":
        kernel = ctypes.WinDLL("kernel32")
        kernel.CreateJobObjectW.restype = kernel.OpenProcess.restype = ctypes.c_void_p
        job = ctypes.c_void_p(kernel.CreateJobObjectW(None, None))
        # JOBOBJECT_EXTENDED_LIMIT_INFORMATION, with LimitFlags = KILL_ON_JOB_CLOSE.
        limits = (ctypes.c_uint32 * (36 if ctypes.sizeof(ctypes.c_void_p) == 8 else 28))()
        limits[4] = 0x2000
        kernel.SetInformationJobObject(job, 9, limits, ctypes.sizeof(limits))
        process = ctypes.c_void_p(kernel.OpenProcess(0x0101, False, pid))  # SET_QUOTA, TERMINATE
        kernel.AssignProcessToJobObject(job, process)
        kernel.CloseHandle(process)
        return lambda: kernel.CloseHandle(job)
    return lambda: None
