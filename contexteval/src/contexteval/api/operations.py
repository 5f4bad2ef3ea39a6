"""A run and a diagnosis with nobody to ask: for Python, pytest and MCP."""

import asyncio
import contextlib
import logging
import os
from collections.abc import Callable, Coroutine, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any, TypeVar

from contexteval.commands.diagnose import (
    DiagnoseOptions,
    diagnose_run,
    diagnosis_settings,
    tools_replayed,
)
from contexteval.commands.planning import RunPlan
from contexteval.commands.run import begin_run, finish_run
from contexteval.commands.session import Session
from contexteval.errors import LimitReached, UserError
from contexteval.project import Project
from contexteval.records.runs import Bill, Run, RunSettings
from contexteval.spend import Budget
from contexteval.store import Store

T = TypeVar("T")


@dataclass(slots=True)
class Operator:
    project: Project
    store: Store
    budget: Budget
    notify: Callable[[str], None] = logging.getLogger("contexteval").warning
    spent: Bill = field(default_factory=Bill)

    async def run(self, plan: RunPlan) -> int:
        """The run's id. Once it has begun, why it stopped early is its `message`."""
        with self._session(plan.settings) as session:
            async with session:
                run = await begin_run(session, plan)
                with contextlib.suppress(UserError):
                    await finish_run(session, run)
        return run.id

    async def diagnose(self, run: Run, options: DiagnoseOptions, replay_tools: bool) -> str | None:
        """Why it stopped early, if it did."""
        if not replay_tools and (tools := tools_replayed(self.store, run, options)):
            raise UserError(
                f"Diagnosis replays the agent, which would call {', '.join(tools)} again. "
                "If that is safe, allow it with replay_tools."
            )
        with self._session(diagnosis_settings(self.project, run)) as session:
            async with session:
                try:
                    await diagnose_run(session, run, options)
                except LimitReached as error:
                    return str(error)
        return None

    @contextlib.contextmanager
    def _session(self, settings: RunSettings) -> Iterator[Session]:
        session = Session(
            self.project, self.store, settings, self.budget.less(self.spent.total), self.notify
        )
        try:
            yield session
        finally:
            self.spent += session.meter.bill


@contextlib.contextmanager
def operating(project: Project, budget: Budget) -> Iterator[Operator]:
    """The caller's process does not keep what `.env` adds to the environment."""
    before = set(os.environ)
    try:
        with Store(project.database_path) as store:
            yield Operator(project, store, budget)
    finally:
        for name in set(os.environ) - before:
            del os.environ[name]


def wait_for(work: Coroutine[Any, Any, T]) -> T:
    """On a loop of its own in another thread, so the caller's loop, if any, is left alone."""
    begun: Future[asyncio.Task[Any] | None] = Future()

    async def announced() -> T:
        begun.set_result(asyncio.current_task())
        return await work

    with ThreadPoolExecutor(1) as thread:
        ended = thread.submit(asyncio.run, announced())
        try:
            return ended.result()
        finally:
            if not ended.done() and (task := begun.result()):  # Ctrl-C: stop the workers too.
                task.get_loop().call_soon_threadsafe(task.cancel)
