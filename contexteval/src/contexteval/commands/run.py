"""Run the cases of a run, and store each as it ends."""

import asyncio
import contextlib
import functools
import re
import time
from collections.abc import Callable, Iterator

from contexteval.commands.planning import RunPlan
from contexteval.commands.session import Session
from contexteval.errors import UserError
from contexteval.records.cases import Outcome
from contexteval.records.experiments import Knobs
from contexteval.records.interventions import Intervention
from contexteval.records.runs import Result, Run, RunStatus

_ALIKE_TO_STOP = 10
_VARYING = re.compile(r"0x[0-9a-fA-F]+|\b(?=[\w-]*\d)[\w-]{16,}")
"""Addresses and request ids, which differ between two reports of one error."""


class FailedFast(UserError):
    """The run did its job: `--fail-fast` asked for this stop."""


async def begin_run(session: Session, plan: RunPlan) -> Run:
    """An app that does not import leaves no run behind."""
    commit = await asyncio.to_thread(session.project.git_commit)
    await session.ready()
    runs = session.store.runs
    if plan.resumes:
        return runs.claim(plan.resumes.id, plan.settings)
    with session.store.database.transaction():
        run = runs.create(plan.settings, plan.test_set, plan.cases, commit)
        for name in plan.settings.artifacts:
            content = session.pool.secrets.mask_bytes((session.project.root / name).read_bytes())
            session.store.artifacts.save(run.id, name, content)
    return run


async def finish_run(
    session: Session,
    run: Run,
    intervention_for: Callable[[Result], Intervention | None] = lambda _: None,
) -> None:
    """Run what is left. Raises `UserError` if the run stops early, with its progress stored."""
    results = session.store.results
    count = results.count_unfinished(run.id)
    breaker = Breaker(count)

    async def complete(numbered: tuple[int, Result]) -> str:
        position, result = numbered
        save = functools.partial(results.save, result.id)
        outcome = await complete_result(session, result, save, intervention_for(result))
        checkpoint()
        if run.settings.fail_fast and outcome.status != "passed":
            raise FailedFast(f"Stopped at {result.case.id}, which did not pass (--fail-fast).")
        breaker.note(position, outcome)
        return outcome.status

    with _bookkeeping(session, run) as checkpoint:
        await session.each(enumerate(results.unfinished(run.id)), count, complete)


async def complete_result(
    session: Session,
    result: Result,
    save: Callable[[Outcome], None],
    intervention: Intervention | None,
    knobs: Knobs | None = None,
    fresh_worker: bool = False,
) -> Outcome:
    """Run a case, or only judge it if its answer is already stored."""
    if answered := result.outcome:
        outcome = Outcome(answered.trace, await session.grader.grade(result.case, answered.trace))
    else:
        outcome = await session.execute(result.case, intervention, fresh_worker, save, knobs=knobs)
    save(outcome)
    return outcome


@contextlib.contextmanager
def _bookkeeping(session: Session, run: Run) -> Iterator[Callable[[], None]]:
    """Keeps the bill and the fingerprint current, and records how the run ended."""
    runs = session.store.runs
    files = dict(run.fingerprint)
    facts, saved_at = None, 0.0

    def checkpoint(every_s: float = 0.5) -> None:
        nonlocal facts, files, saved_at
        if facts is not session.pool.facts:
            facts, files = session.pool.facts, session.app_fingerprint() | files
            runs.save_fingerprint(run.id, files)
        if time.monotonic() - saved_at >= every_s:
            saved_at = time.monotonic()
            runs.add_to_bill(run.id, session.meter.take_unbilled())

    status: RunStatus = "interrupted"
    message = None
    try:
        checkpoint()
        yield checkpoint
        status = "complete"
    except Exception as error:
        status, message = "stopped", str(error)
        if isinstance(error, FailedFast) and not session.store.results.count_unfinished(run.id):
            status, message = "complete", None
        raise
    finally:
        checkpoint(every_s=0)
        runs.finish(run.id, status, message)


class Breaker:
    """Stops a run whose first cases all break in one way. Wrong answers never trip it."""

    def __init__(self, count: int) -> None:
        self._armed = count > _ALIKE_TO_STOP
        self._causes: list[str] = []

    def note(self, position: int, outcome: Outcome) -> None:
        if not self._armed or position >= _ALIKE_TO_STOP:
            return
        trace, cause = outcome.trace, None
        if trace.failure and outcome.status == "crashed":
            cause = trace.failure.message + (f" (at {it})" if (it := trace.failure.where) else "")
        elif outcome.grade and outcome.status == "ungraded" and trace.answer is None:
            cause = outcome.grade.reason
        if cause is None or _VARYING.sub("", cause) != _VARYING.sub("", [*self._causes, cause][0]):
            self._armed = False
            return
        self._causes.append(cause)
        if len(self._causes) == _ALIKE_TO_STOP:
            raise UserError(
                f"Stopped, because the first {_ALIKE_TO_STOP} cases all ended the same way: "
                f"{cause}\nFix that, and run again."
            )
