"""Open a session for a command: live progress on stderr while it lasts, and the spend after."""

import asyncio
import contextlib
import shutil
import sys
from collections.abc import AsyncIterator, Callable

from contexteval.cli.consent import report_spend
from contexteval.commands.session import Session
from contexteval.project import Project
from contexteval.records.runs import RunSettings
from contexteval.report import terminal
from contexteval.spend import Budget
from contexteval.store import Store
from contexteval.supervisor.template import HeadStart
from contexteval.words import duration, money

_SLOW_CASE_S = 5


@contextlib.asynccontextmanager
async def open_session(
    project: Project,
    store: Store,
    settings: RunSettings,
    budget: Budget,
    rerankers: tuple[str, ...] = (),
    head_start: HeadStart | None = None,
) -> AsyncIterator[Session]:
    told: set[str] = set()

    def notify(message: str) -> None:
        if message not in told:
            told.add(message)
            _clear_line()
            terminal.note(message)

    session = Session(project, store, settings, budget, notify, rerankers, head_start)
    try:
        async with session, showing(lambda: _describe(session)):
            yield session
    finally:
        report_spend(session.meter.bill)


@contextlib.asynccontextmanager
async def showing(describe: Callable[[], str]) -> AsyncIterator[None]:
    """On a terminal one line is kept current. A log gets a line now and then."""

    async def show() -> None:
        while sys.stderr.isatty():
            await asyncio.sleep(0.1)
            _clear_line()
            line = terminal.one_line(describe(), shutil.get_terminal_size().columns - 1)
            print(terminal.safe(line), end="", file=sys.stderr, flush=True)
        while True:
            await asyncio.sleep(10)
            terminal.note(describe())

    task = asyncio.create_task(show())
    try:
        yield
    finally:
        task.cancel()
        _clear_line()


def _clear_line() -> None:
    if sys.stderr.isatty():
        print("\r\x1b[K", end="", file=sys.stderr, flush=True)


def _describe(session: Session) -> str:
    progress = session.progress
    parts = [progress.label + (f" {progress.done:,}/{progress.total:,}" if progress.total else "")]
    parts += [f"{n:,} {kind.replace('_', ' ')}" for kind, n in progress.counts.most_common()]
    if cost := session.meter.bill.total.cost:
        parts.append(money(cost))
    if (slowest := session.pool.slowest()) and slowest[1] > _SLOW_CASE_S:
        parts.append(f"slowest: {duration(slowest[1])}, {slowest[0].activity()}")
    return " | ".join(parts)
