"""Run the rows of an experiment side by side, each as a run of its own."""

import functools
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Self

from contexteval.commands.run import Breaker, complete_result
from contexteval.commands.session import Session
from contexteval.errors import UserError
from contexteval.experiments.knobs import beyond, by_setup, chunking_of, label
from contexteval.experiments.reading import reading_of
from contexteval.experiments.sharing import Record, Sharing
from contexteval.records.cases import Outcome
from contexteval.records.experiments import Experiment, Knobs, Phase
from contexteval.records.runs import Bill, Result, Run, RunStatus, Spend
from contexteval.spend import judge_tab
from contexteval.supervisor.queueing import ImportFailed
from contexteval_protocol.messages import RawReply


class Rows:
    """The rows belong to this process until it leaves the block."""

    def __init__(self, session: Session, experiment: Experiment, git_commit: str | None) -> None:
        self._session, self._experiment, self._commit = session, experiment, git_commit
        self._store, self._base = session.store, session.settings.knobs
        self.record = Record(
            functools.partial(self._store.experiments.find_reply, experiment.id),
            session.settings.limits.timeout,
        )
        self._runs: dict[tuple[Phase, str], Run] = {}
        self._broken: dict[int, str] = {}
        self._billed = Bill()
        self._activity: dict[str, tuple[bool, bool]] = {}
        self._built: Knobs = {}

    def __enter__(self) -> Self:
        with self._store.database.transaction():
            for phase, run in self._store.experiments.rows(self._experiment.id):
                settings = replace(self._session.settings, knobs=run.settings.knobs)
                own = beyond(self._base, settings.knobs)
                self._runs[phase, repr(own)] = self._store.runs.claim(run.id, settings)
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._bill_the_rest(list(self._runs.values()))
        for run in self._runs.values():
            message = self._broken.get(run.id)
            status: RunStatus = "stopped" if message else "complete"
            if not message and self._store.results.count_unfinished(run.id):
                stopped = isinstance(error, Exception)
                status, message = ("stopped", str(error)) if stopped else ("interrupted", None)
            self._store.runs.finish(run.id, status, message)
        if self._built:
            self._session.notify(
                f"build was last called with {label(self._built)}. If it writes to the index "
                "that the app reads, build that index again with the settings that you keep."
            )

    def row(self, phase: Phase, knobs: Knobs) -> Run:
        if (phase, repr(knobs)) not in self._runs:
            settings = replace(self._session.settings, knobs=self._base | knobs)
            run = self._store.experiments.add_row(self._experiment, phase, settings, self._commit)
            self._runs[phase, repr(knobs)] = run
        return self._runs[phase, repr(knobs)]

    async def prepare(self, knobs: Knobs) -> None:
        """Have workers for this setting. Raises `ImportFailed`."""
        self._built = chunking_of(knobs) or self._built
        await self._session.use_workers_for(self._base | knobs)

    async def finish(self, runs: Sequence[Run], title: str) -> None:
        """A row that breaks down is stopped alone, unless it is the baseline."""
        results = self._store.results
        left = [it for it in runs if it.id not in self._broken and results.count_unfinished(it.id)]
        for settings in by_setup([run.settings.knobs for run in left]):
            group = [run for run in left if run.settings.knobs in settings]
            try:
                await self.prepare(settings[0])
            except ImportFailed as error:
                for run in group:
                    self._break(run, error)
            else:
                await self._finish_together(group, title)
            finally:
                self._bill_the_rest(group)

    async def _finish_together(self, runs: Sequence[Run], title: str) -> None:
        counts = {run.id: self._store.results.count_unfinished(run.id) for run in runs}
        breakers = {run_id: Breaker(count) for run_id, count in counts.items()}

        async def complete(item: tuple[Run, int, Result]) -> str | None:
            run, position, result = item
            if run.id in self._broken:
                return None
            outcome = await self._complete(run, result)
            try:
                breakers[run.id].note(position, outcome)
            except UserError as error:
                self._break(run, error)
            return outcome.status

        try:
            await self._session.each(self._in_turns(runs), sum(counts.values()), complete, title)
        finally:
            files = self._session.app_fingerprint()
            for run in runs:
                earlier = self._store.runs.get(run.id).fingerprint
                self._store.runs.save_fingerprint(run.id, files | earlier)

    def _in_turns(self, runs: Sequence[Run]) -> Iterator[tuple[Run, int, Result]]:
        """A few cases of each row in turn.

        The rows then meet the same load and stop at the same cases. Yet one has usually been
        answered before the next asks the same thing, so that no worker waits.
        """
        queues = [(run, enumerate(self._store.results.unfinished(run.id))) for run in runs]
        turn = self._session.pool.capacity
        while items := [(run, *it) for run, left in queues for it in itertools.islice(left, turn)]:
            yield from items

    async def _complete(self, run: Run, result: Result) -> Outcome:
        knobs, name = run.settings.knobs, result.case.id
        spent, from_cache = Spend(), False

        def save(outcome: Outcome) -> None:
            nonlocal from_cache
            reading = reading_of(knobs, result.case.question, outcome.trace)
            now = (reading.searches > 0, reading.calls > 0)
            before = self._activity.get(name, now)
            self._activity[name] = usual = (now[0] or before[0], now[1] or before[1])
            from_cache = now != usual and not outcome.trace.failure
            self._store.experiments.save(result.id, outcome, reading)

        sharing = None
        if not self._experiment.design.fresh:
            keep = functools.partial(self._keep, result.id)
            sharing = Sharing(self.record, name, result.repeat, keep)
        with judge_tab() as judged:
            # An app that remembers its answers would give this row another row's.
            for fresh in (False, True):
                outcome = await complete_result(self._session, result, save, sharing, knobs, fresh)
                if result.outcome:
                    break
                paid = (it for it in outcome.trace.calls if not (it.reply and it.reply.reused))
                spent += sum(map(Spend.of, paid), Spend())
                if not from_cache:
                    break
        self._bill(run, Bill(spent, sum(judged, Spend())))
        return outcome

    def _keep(self, result_id: int, key: str, reply: RawReply, ended: float) -> None:
        if not self._session.pool.secrets.occur_in(reply.body):
            self._store.experiments.keep_reply(self._experiment.id, result_id, key, reply, ended)

    def _break(self, run: Run, error: UserError) -> None:
        if run.settings.knobs == self._base:
            raise error
        self._broken[run.id] = str(error)

    def _bill(self, run: Run, bill: Bill) -> None:
        self._store.runs.add_to_bill(run.id, bill)
        self._billed += bill

    def _bill_the_rest(self, runs: Sequence[Run]) -> None:
        """Calls that belong to no answer, such as those at import, go to the first of the rows."""
        if runs:
            rest = self._session.meter.take_unbilled() + self._billed.times(-1)
            self._billed = Bill()
            if rest.total.calls:
                self._store.runs.add_to_bill(runs[0].id, rest)
