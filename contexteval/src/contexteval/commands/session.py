"""The one operation behind runs, replays and experiments: run a case and grade its answer."""

import asyncio
import contextlib
import functools
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Self, TypeVar

from contexteval.commands.allowance import Allowance
from contexteval.commands.grader import PENDING, Grader
from contexteval.commands.prompting import script_for
from contexteval.experiments.knobs import Setup, own_reranker
from contexteval.fingerprint import changed_files, fingerprint
from contexteval.prices import load_price_list
from contexteval.project import Project
from contexteval.records.cases import Case, Outcome
from contexteval.records.experiments import Knobs
from contexteval.records.interventions import Intervention
from contexteval.records.runs import Run, RunSettings
from contexteval.spend import Budget, Meter
from contexteval.store import Store
from contexteval.supervisor.launch import PoolSpec
from contexteval.supervisor.pool import Pool
from contexteval.supervisor.queueing import Queueing
from contexteval.supervisor.template import HeadStart
from contexteval_protocol.messages import Script
from contexteval_protocol.trace import Trace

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
        rerankers: tuple[str, ...] = (),
        head_start: HeadStart | None = None,
    ) -> None:
        """`rerankers` are the user's functions that rows will use, to be imported with the app."""
        project.load_env(settings.app.directory)
        self.project, self.store, self.settings, self.notify = project, store, settings, notify
        self.meter = Meter(project.config().prices, budget)
        self.grader = Grader(store, settings.judge, self.meter, self._run_check)
        self._rerankers = (*rerankers, *filter(None, [own_reranker(settings.knobs)]))
        self._setup = Setup.of(settings.knobs)
        self._head_start = head_start
        self._reranked: set[str] = set()
        self.pool = self._new_pool()
        self._workers = contextlib.AsyncExitStack()
        self.progress = Progress()
        self._allowance = Allowance(self.meter)
        self._resources = contextlib.AsyncExitStack()

    async def __aenter__(self) -> Self:
        self._resources.push_async_callback(self.grader.close)
        self._resources.push_async_callback(self._workers.aclose)
        if not self.settings.recorded:
            await self._workers.enter_async_context(self.pool)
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

    async def use_workers_for(self, knobs: Knobs) -> None:
        """Replace the pool if these knobs need another environment or index. Raises as `ready`."""
        if (setup := Setup.of(knobs)) != self._setup:
            await self._workers.aclose()
            self._setup, self.progress = setup, Progress()
            self.pool = self._new_pool()
            await self._workers.enter_async_context(self.pool)
        await self.pool.ready()

    async def load_cross_encoder(self) -> None:
        """Before any case, whose latency it would spoil. Raises `UserError`."""
        from contexteval.commands import reranking

        self.progress = Progress("Loading the cross-encoder")
        await reranking.score("The first scoring", ["is the slowest."])

    async def execute(
        self,
        case: Case,
        intervention: Intervention | None = None,
        fresh_worker: bool = False,
        before_judge: Callable[[Outcome], None] = lambda _: None,
        knobs: Knobs | None = None,
    ) -> Outcome:
        """Whatever the app or the judge does is in the outcome. Raises only `UserError`.

        `before_judge` can store an answer that is paid for, in case its verdict never comes.
        `knobs` are for a row that shares this session. By default the settings' own apply.
        """
        knobs = self.settings.knobs if knobs is None else knobs
        intervention = self._tuned(case, intervention or Intervention(), knobs)
        script = script_for(case, self.settings, knobs)
        # An app that keeps its one conversation to itself would carry it into the next case.
        if case.turns and not (self.pool.facts and self.pool.facts.separates_conversations):
            fresh_worker = True
        run = functools.partial(
            self.pool.run, case.question, intervention, fresh=fresh_worker, script=script
        )
        async with self._allowance.for_a_case():
            for _ in range(self.settings.limits.retries + 1):
                trace = await intervention.carry_out(run)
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

    async def _run_check(self, script: Script) -> Trace:
        return await self.pool.run("", script=script)

    def app_fingerprint(self) -> dict[str, str]:
        env_files = self.project.env_files(self.settings.app.directory)
        files = self.pool.facts.files if self.pool.facts else ()
        return fingerprint(self.project, (*files, *map(str, env_files)))

    def app_changed(self, run: Run) -> list[str]:
        """The app's files that differ from what the run used."""
        return changed_files(self.project, run.fingerprint)

    def _new_pool(self) -> Queueing:
        app, limits, setup = self.settings.app, self.settings.limits, self._setup
        spec = PoolSpec(
            app, self.project.root, limits, setup.env, setup.chunking or None, self._rerankers
        )
        if limits.scheduler not in (None, "none"):
            from contexteval.supervisor.cluster.pool import ClusterPool

            return ClusterPool(spec, self.meter, self.notify)
        return Pool(spec, self.meter, self.notify, self._head_start)

    def _tuned(self, case: Case, inner: Intervention, knobs: Knobs) -> Intervention:
        if not knobs:
            return inner
        from contexteval.commands import reranking
        from contexteval.experiments.tuning import Tuned
        from contexteval.experiments.variants import Varied

        arguments = (knobs, case.question, inner, reranking.score, self._reranked)
        if "variant" in knobs:
            return Varied(*arguments).vary(self.settings.variants[knobs["variant"]])
        return Tuned(*arguments)
