"""Name the cause of a worker's death, from its exit status and its faulthandler dump."""

import re
import signal
from dataclasses import dataclass

from contexteval_protocol.stacks import CASE_FRAME, innermost_app_line
from contexteval_protocol.trace import Failure

_THREAD = re.compile(r"^(Current thread|Thread|Stack) .*\n((?:  .*\n?)*)", re.MULTILINE)
_FRAME = re.compile(r'File "(.*)", line (\d+) in (.*)')
_SIGNALS = {
    "SIGSEGV": "segmentation fault",
    "SIGABRT": "aborted",
    "SIGKILL": "killed, by the app itself or by the system for lack of memory",
}
_WINDOWS_FAULTS = {
    0xC0000005: "segmentation fault (access violation)",
    0xC00000FD: "stack overflow",
    0xC0000409: "aborted",
}

Frames = list[tuple[str, int, str]]


@dataclass(frozen=True, slots=True)
class Dump:
    stack: str | None
    where: str | None
    elsewhere: bool
    """The fault was in a thread that runs no case. An earlier case may have left it running."""


def read_dump(text: str, directory: str, *, faulted: bool) -> Dump:
    """After a fault the current thread is the one that matters; after a hang, the case's."""
    threads = [
        (kind != "Thread", [(path, int(line), name) for path, line, name in _FRAME.findall(body)])
        for kind, body in _THREAD.findall(text)
    ]
    current = [frames for is_current, frames in threads if is_current and frames]
    in_case = [frames for _, frames in threads if _runs_a_case(frames)]
    ranked = [*(current + in_case if faulted else in_case + current), *(it for _, it in threads)]
    lines = ((path, line) for frames in ranked for path, line, _ in frames)
    stack = "\n".join(_format(frames) for frames in _distinct(ranked)[:8] if _shown(frames))
    elsewhere = faulted and bool(threads) and not any(map(_runs_a_case, current))
    return Dump(stack or None, innermost_app_line(lines, directory), elsewhere)


def describe_exit(status: int | None) -> Failure:
    if status is None:
        return Failure("exit", "the worker ended with no exit status")
    if status in _WINDOWS_FAULTS:
        return Failure("signal", _WINDOWS_FAULTS[status])
    if status >= 0:
        return Failure("exit", f"the process exited with status {status}")
    name = next((known.name for known in signal.Signals if known == -status), f"signal {-status}")
    return Failure("signal", f"{name}: {_SIGNALS.get(name) or signal.strsignal(-status)}")


def _runs_a_case(frames: Frames) -> bool:
    return any(name.startswith(CASE_FRAME) or name == "_run_until" for _, _, name in frames)


def _distinct(threads: list[Frames]) -> list[Frames]:
    return [list(frames) for frames in dict.fromkeys(map(tuple, threads))]


def _shown(frames: Frames) -> Frames:
    return [it for it in frames if "contexteval_worker" not in it[0] and "<frozen" not in it[0]]


def _format(frames: Frames) -> str:
    lines = (f'  File "{path}", line {line}, in {name}\n' for path, line, name in _shown(frames))
    return "Stack (most recent call last):\n" + "".join(reversed(list(lines)))
