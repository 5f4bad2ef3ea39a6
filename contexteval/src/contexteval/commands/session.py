"""The one operation behind runs, replays and experiments: run a case and grade its answer."""

import asyncio
import contextlib
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Self, TypeVar

from contexteval.commands.allowance import Allowance
from contexteval.commands.grader import PENDING, Grader
from contexteval.fingerprint import changed_files, fingerprint
from contexteval.prices import load_price_list
from contexteval.project import Project
from contexteval.records.cases import Case, Outcome
from contexteval.records.interventions import Intervention
from contexteval.records.runs import Run, RunSettings
from contexteval.spend import Budget, Meter
from contexteval.store import Store
from contexteval.supervisor.launch import PoolSpec
from contexteval.supervisor.pool import Pool

if TYPE_CHECKING:
    from contexteval.judge.judge import Judge

T = TypeVar("T")

_SLOW_IMPORT_S = 0.4


@dataclass(slots=True)
class Progress:
    label: str = "Loading the app"
    total: int = 0
    done: int = 0
    counts: Counter[str] = field(default_factory=Counter)


class Session:
    """A warm pool of the app's workers, a grader and a meter, for as long as a command lasts."""

    def __init__(
        self,
        project: Project,
        store: Store,
        settings: RunSettings,
        budget: Budget | None = None,
        notify: Callable[[str], None] = lambda _: None,
    ) -> None:
        project.load_env(settings.app.directory)
        self.project, self.store, self.settings, self.notify = project, store, settings, notify
        self.meter = Meter(project.config().prices, budget)
        self.grader = Grader(store, settings.judge, self.meter)
        self.pool = Pool(PoolSpec(settings.app, project.root, settings.limits), self.meter, notify)
        self.progress = Progress()
        self._allowance = Allowance(self.meter)
        self._resources = contextlib.AsyncExitStack()

    async def __aenter__(self) -> Self:
        self._resources.push_async_callback(self.grader.close)
        await self._resources.enter_async_context(self.pool)
        return self

    async def __aexit__(self, *error: object) -> None:
        await self._resources.aclose()

    @property
    def judge(self) -> "Judge | None":
        return self.grader.judge

    async def ready(self) -> None:
        """Raises `UserError` if the app does not import or the judge cannot be relied on."""
        loop = asyncio.get_running_loop()
        # An app that is slow to import has an SDK, so prices will be needed. Load them meanwhile.
        warm_up = loop.call_later(_SLOW_IMPORT_S, loop.run_in_executor, None, load_price_list)
        try:
            await self.grader.verify()
            await self.pool.ready()
        finally:
            warm_up.cancel()

    async def execute(
        self,
        case: Case,
        intervention: Intervention | None = None,
        fresh_worker: bool = False,
        before_judge: Callable[[Outcome], None] = lambda _: None,
    ) -> Outcome:
        """Whatever the app or the judge does is in the outcome. Raises only `UserError`.

        `before_judge` can store an answer that is paid for, in case its verdict never comes.
        """
        async with self._allowance.for_a_case():
            for _ in range(self.settings.limits.retries + 1):
                trace = await self.pool.run(case.question, intervention, fresh=fresh_worker)
                if trace.failure is None:
                    break
            grade = self.grader.free_grade(case, trace)
            if grade is PENDING:
                before_judge(Outcome(trace, grade))
                grade = await self.grader.grade(case, trace)
            return Outcome(trace, grade)

    async def each(
        self,
        items: Iterable[T],
        count: int,
        work: Callable[[T], Awaitable[object]],
        label: str = "Running",
    ) -> None:
        """Do `work` on enough items at once to keep the workers and the judge busy.

        A string that `work` returns is counted in the progress line. After an error no further
        case begins, those under way may end, and then the error is raised.
        """
        self.progress = progress = Progress(label, count)
        remaining = enumerate(items, 1)
        errors: list[Exception] = []

        async def lane() -> None:
            try:
                while not errors and (taken := next(remaining, None)):
                    self.pool.backlog = max(0, count - taken[0])
                    if isinstance(kind := await work(taken[1]), str):
                        progress.counts[kind] += 1
                    progress.done += 1
            except Exception as error:
                errors.append(error)
                self.pool.stop(error)

        judging = 2 * self.settings.judge.concurrency if self.judge else 0
        async with asyncio.TaskGroup() as lanes:
            for _ in range(max(1, min(count, self.pool.capacity + judging + 1))):
                lanes.create_task(lane())
        if errors:
            raise errors[0]

    def app_fingerprint(self) -> dict[str, str]:
        env_files = self.project.env_files(self.settings.app.directory)
        files = self.pool.facts.files if self.pool.facts else ()
        return fingerprint(self.project, (*files, *map(str, env_files)))

    def app_changed(self, run: Run) -> list[str]:
        """The app's files that differ from what the run used."""
        return changed_files(self.project, run.fingerprint)
