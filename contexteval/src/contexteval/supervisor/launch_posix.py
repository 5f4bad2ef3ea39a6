"""Start workers through a template process, each under a warden (see `contexteval_worker`)."""

import asyncio
import contextlib
import os
import signal
import socket
import subprocess
import time
from collections.abc import Callable
from typing import IO

from contexteval.supervisor.launch import PoolSpec
from contexteval.supervisor.template import Template
from contexteval_protocol.stacks import INTERRUPT


class TemplateLauncher:
    def __init__(self, spec: PoolSpec, template: Template) -> None:
        self._spec, self._templates = spec, [template]

    def start(
        self,
        output: IO[bytes],
        on_data: Callable[[bytes], None],
        on_exit: Callable[[int | None], None],
    ) -> "_Forked":
        if (template := self._templates[-1]).process.poll() is not None:
            self._templates.append(template := Template(self._spec, template.scratch))
        their_orders, orders = os.pipe()
        reports, their_reports = os.pipe()
        control, their_control = socket.socketpair()
        passed = [their_orders, their_reports, output.fileno(), their_control.fileno()]
        with contextlib.suppress(ConnectionError):  # Shows as an exit before any process id.
            socket.send_fds(template.requests, [b"w"], passed)
        os.close(their_orders)
        os.close(their_reports)
        their_control.close()

        def exited(status: int | None) -> None:
            if process.pid is None:  # The template failed, and only its log says why.
                os.write(output.fileno(), os.pread(template.log.fileno(), 1 << 16, 0))
            on_exit(status)

        process = _Forked(orders, reports, control, on_data, exited, template.process)
        return process

    async def close(self) -> None:
        for template in self._templates:
            template.end()


class _Forked:
    def __init__(
        self,
        orders: int,
        reports: int,
        control: socket.socket,
        on_data: Callable[[bytes], None],
        on_exit: Callable[[int | None], None],
        template: "subprocess.Popen[bytes]",
    ) -> None:
        self.pid: int | None = None
        self.started_at = time.monotonic()
        self._orders: int | None = orders
        self._reports: int | None = reports
        self._control, self._template = control, template
        self._on_data, self._on_exit = on_data, on_exit
        self._told = b""
        self._unsent = bytearray()
        self._loop = asyncio.get_running_loop()
        os.set_blocking(orders, False)
        os.set_blocking(reports, False)
        control.setblocking(False)
        self._loop.add_reader(reports, self._read)
        self._loop.add_reader(control, self._hear_warden)

    def send(self, data: bytes) -> None:
        waiting = bool(self._unsent)
        self._unsent += data
        if not waiting and self._orders is not None:
            self._write(self._orders)
            if self._unsent:
                self._loop.add_writer(self._orders, self._write_more, self._orders)

    def read_pending(self) -> None:
        for _ in range(64):  # A worker that never pauses must not hold up the others.
            if not self._read():
                return

    def interrupt(self) -> None:
        if self.pid is not None:
            with contextlib.suppress(OSError):
                os.kill(self.pid, INTERRUPT)

    def close_input(self) -> None:
        if self._orders is not None:
            self._loop.remove_writer(self._orders)
            os.close(self._orders)
            self._orders = None

    def kill(self) -> None:
        with contextlib.suppress(OSError):
            self._control.shutdown(socket.SHUT_WR)
        if self.pid is None:  # The template may hang in an import, and never take the request.
            self._loop.call_later(0.2, lambda: None if self.pid else self._template.kill())

    def _write(self, orders: int) -> None:
        try:
            del self._unsent[: os.write(orders, self._unsent)]
        except BlockingIOError:
            pass
        except BrokenPipeError:
            self._unsent.clear()

    def _write_more(self, orders: int) -> None:
        self._write(orders)
        if not self._unsent:
            self._loop.remove_writer(orders)

    def _read(self) -> bool:
        if self._reports is None:
            return False
        try:
            data = os.read(self._reports, 1 << 16)
        except BlockingIOError:
            return False
        if data:
            self._on_data(data)
        else:
            self._close_reports()
        return bool(data)

    def _close_reports(self) -> None:
        if self._reports is not None:
            self._loop.remove_reader(self._reports)
            os.close(self._reports)
            self._reports = None

    def _hear_warden(self) -> None:
        """It sends the worker's id, and its status once the whole tree is gone."""
        try:
            more = self._control.recv(64)
        except BlockingIOError:
            return
        except ConnectionError:
            more = b""
        self._told += more
        numbers = [int(line) for line in self._told.split(b"\n")[:-1]]
        if numbers and self.pid is None:
            self.pid, self.started_at = numbers[0], time.monotonic()
        if more and len(numbers) < 2:
            return
        if len(numbers) == 1:  # The warden was killed before it could clean up.
            with contextlib.suppress(OSError):
                os.killpg(numbers[0], signal.SIGKILL)
        self._loop.remove_reader(self._control)
        self._control.close()
        self.read_pending()
        self._close_reports()
        self.close_input()
        self._on_exit(numbers[1] if len(numbers) > 1 else None)
