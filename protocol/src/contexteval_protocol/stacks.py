"""How a worker is made to leave a stack, and how to find the app's own lines in it."""

import re
import signal
import sys
from collections.abc import Iterable

if sys.platform == "win32":
    INTERRUPT = signal.SIGBREAK
else:
    # One that apps are unlikely to handle themselves.
    INTERRUPT = getattr(signal, "SIGRTMAX", signal.SIGUSR2)

STACK_FILE = "stack"
"""Where faulthandler writes, in the worker's scratch folder."""

CASE_FRAME = "_answer_case"
"""The worker's function under which a case runs. It marks the case's thread in a dump."""

_NOT_THE_APP = re.compile(
    r"^<|[/\\](site-packages|dist-packages|lib(64)?[/\\]python3\.\d+t?|Lib|contexteval_worker"
    r"|contexteval_protocol|src[/\\]contexteval)[/\\]"
)


def is_app_file(path: str) -> bool:
    return not _NOT_THE_APP.search(path)


def innermost_app_line(frames: Iterable[tuple[str, int | None]], directory: str) -> str | None:
    """`frames` are paths and line numbers, innermost first."""
    for path, line in frames:
        if is_app_file(path):
            inside = path.startswith((directory + "/", directory + "\\"))
            return f"{path[len(directory) + 1 :] if inside else path}:{line}"
    return None
