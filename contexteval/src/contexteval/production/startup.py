"""What `init` does: find the project, start the writer, install the hooks."""

import asyncio
import contextlib
import functools
import os
import sys
from pathlib import Path
from typing import Any

import wrapt

from contexteval.config import Config
from contexteval.errors import UserError
from contexteval.prices import load_price_list
from contexteval.production import marking, requests
from contexteval.production.keeping import Keeping, checked_name
from contexteval.production.writer import Writer, log
from contexteval.project import Project
from contexteval_worker import hooks, ownership
from contexteval_worker.recorder import Settings

SOURCE = "live traffic"

_writer: Writer


def start(
    app_name: str | None,
    folder: "str | os.PathLike[str] | None",
    keeping: Keeping,
    earlier: Writer | None,
) -> Writer:
    """A second call replaces the settings of the first."""
    global _writer
    project = _find(folder)
    config = _config(project)
    app = checked_name(app_name, project)
    # Here, not on the writer's thread: two threads that import pydantic at once can break it.
    load_price_list()
    _writer = Writer(project, app, SOURCE, keeping, config.prices)
    marking.new_request = functools.partial(requests.Request, _deliver)
    marking.answer_field = config.app.answer_field
    settings = Settings(config.app.text_field, ask_throttled=False, follow_forks=True)
    outside = requests.strand(_deliver)
    hooks.install(settings, outside)
    ownership.set_outside(outside, functools.partial(requests.strand, _deliver))
    if earlier:
        earlier.retire()
    else:
        wrapt.register_post_import_hook(_follow_pools, "concurrent.futures.thread")
        wrapt.register_post_import_hook(_finish_with_uvicorn, "uvicorn.server")
    _writer.start()
    return _writer


def _deliver(captured: requests.Captured) -> None:
    _writer.put(captured)


def _find(folder: "str | os.PathLike[str] | None") -> Project:
    """With none to be found, the writer makes one here."""
    if folder is not None:
        return Project(Path(folder).resolve())
    # A service manager often starts an app far from its files.
    frame: Any = sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("contexteval."):
        frame = frame.f_back
    caller = Path(frame.f_code.co_filename).absolute().parent
    with contextlib.suppress(OSError):
        return Project.nearest() or Project.nearest(caller) or Project(Path.cwd().resolve())
    return Project(caller)


def _config(project: Project) -> Config:
    try:
        return project.config()
    except (UserError, OSError) as error:
        log.warning("contexteval goes on without its config. %s", error)
        return Config()


def _follow_pools(module: Any) -> None:
    def submit(wrapped: Any, pool: Any, args: Any, kwargs: Any) -> Any:
        if args:
            args = (requests.lent(args[0], _deliver), *args[1:])
        return wrapped(*args, **kwargs)

    wrapt.wrap_function_wrapper(module.ThreadPoolExecutor, "submit", submit)


def _finish_with_uvicorn(module: Any) -> None:
    """After a graceful stop it raises the signal again, and so skips exit handlers."""

    async def shutdown(wrapped: Any, server: Any, args: Any, kwargs: Any) -> None:
        try:
            await wrapped(*args, **kwargs)
        finally:
            await asyncio.to_thread(_writer.finish)

    with contextlib.suppress(AttributeError):
        wrapt.wrap_function_wrapper(module.Server, "shutdown", shutdown)
