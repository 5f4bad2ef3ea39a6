"""The process from which a pool's workers are forked, on POSIX. It never imports the app."""

import contextlib
import gc
import os
import shutil
import signal
import socket
import sys
import warnings

from contexteval_worker import warden

# Elsewhere, system libraries are not safe in a child that has not called exec.
_FORKS = sys.platform == "linux" and os.environ.get("CONTEXTEVAL_START") != "spawn"


def serve_forks(descriptor: int, scratch: str, app: list[str]) -> None:
    """Returns only in a new worker, with the channel on its standard descriptors."""
    if _FORKS:
        gc.disable()
        import contexteval_worker.main  # noqa: F401

        if app and not _preloaded(app[0]):
            _become("template", str(descriptor), scratch)
        gc.freeze()  # Otherwise each worker's collector writes to, and so copies, every page.
        gc.enable()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    with socket.socket(fileno=descriptor) as requests:
        while descriptors := _next_request(requests):
            if _fork() == 0:
                break
            for passed in descriptors:
                os.close(passed)
        else:
            with contextlib.suppress(ChildProcessError):
                os.wait()  # With SIGCHLD ignored, this waits for every warden.
            shutil.rmtree(scratch, ignore_errors=True)
            os._exit(0)
    warden.start_worker(*descriptors)
    if not _FORKS:
        _become("worker")
    if numpy_random := sys.modules.get("numpy.random"):
        numpy_random.seed()  # `random` reseeds itself after a fork; numpy does not.


def _next_request(requests: socket.socket) -> list[int]:
    with contextlib.suppress(ConnectionError):
        return list(socket.recv_fds(requests, 1, 4)[1])
    return []


def _preloaded(app: str) -> bool:
    """Import the app's first libraries. False if that left this process unfit to fork."""
    from contexteval_worker.preload import import_leading_libraries

    try:
        if not import_leading_libraries(app):
            return True
    except BaseException:
        return False  # The worker meets the same error, and reports it as the app's.
    # A library that is ready for forks, such as OpenBLAS, ends its threads at the first one.
    if (probe := _fork()) == 0:
        os._exit(0)
    os.waitpid(probe, 0)
    return len(os.listdir("/proc/self/task")) == 1


def _fork() -> int:
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        return os.fork()


def _become(*arguments: str) -> None:
    os.execv(sys.executable, [sys.executable, "-u", sys.argv[0], *arguments])
