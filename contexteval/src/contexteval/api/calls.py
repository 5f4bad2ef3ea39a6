"""`contexteval.evaluate` and `contexteval.diagnose`."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from contexteval.api.entry import entry_of
from contexteval.api.operations import Operator, operating, wait_for
from contexteval.api.results import RunResult, read_run
from contexteval.cases.importing import cases_from
from contexteval.cases.rows import Rows
from contexteval.commands.diagnose import DiagnoseOptions
from contexteval.commands.importing import free_name, import_set
from contexteval.commands.planning import Choice, RunPlan, plan_resume, plan_run
from contexteval.commands.settings import Overrides, is_suite
from contexteval.commands.targets import settings_for
from contexteval.config import parse_size
from contexteval.errors import UserError
from contexteval.project import Project
from contexteval.spend import Budget
from contexteval_worker.loader import stop_importing

AnyPath = str | os.PathLike[str]
Cases = AnyPath | Iterable[Mapping[str, Any]] | None

_IN_MEMORY = "(Python)"


def evaluate(
    app: Callable[..., Any] | AnyPath | None = None,
    cases: Cases = None,
    *,
    test_set: str | None = None,
    tags: Sequence[str] = (),
    ids: Sequence[str] = (),
    limit: int | None = None,
    repeat: int | None = None,
    model: str | None = None,
    variant: str | None = None,
    workers: int | None = None,
    per_worker: int | None = None,
    timeout: float | None = None,
    max_memory: str | None = None,
    retries: int | None = None,
    python: str | None = None,
    answer_field: str | None = None,
    max_cost: float | None = None,
    max_calls: int | None = None,
    resume: bool = False,
    project: AnyPath | None = None,
) -> RunResult:
    """Run an app on cases in isolated workers, as `contexteval run --yes` does.

    Args:
        app: A top-level function, `"module:function"`, or the path of a suite.
        cases: A file or folder, or dicts with the fields of a case file or a suite's cases.
        project: Where the results are stored. By default the nearest project, or a new one here.

    The other arguments are the flags of `run`. Raises `UserError` if the run cannot begin. A run
    that stops early is returned, with its `status` and `message`.
    """
    stop_importing()
    _refuse_too_small(1, limit=limit, repeat=repeat, workers=workers, per_worker=per_worker)
    _refuse_too_small(0, timeout=timeout, retries=retries, max_cost=max_cost, max_calls=max_calls)
    try:
        memory = None if max_memory is None else parse_size(str(max_memory))
    except ValueError as error:
        raise UserError(f"max_memory: {error}.") from None
    entry = entry_of(app) if callable(app) else app and os.fspath(app)
    overrides = Overrides(
        entry=entry or None,
        python=python,
        answer_field=answer_field,
        workers=workers,
        per_worker=per_worker,
        timeout=timeout,
        max_memory=memory,
        retries=retries,
        repeat=repeat,
        model=model,
        variant=variant,
    )
    choice = Choice(test_set, _tuple(tags), limit, ids=_tuple(ids))
    place = Project.create(Path(project)) if project else Project.find_or_create()

    async def work() -> RunResult:
        with operating(place, Budget(max_cost, max_calls)) as operator:
            plan = plan_for(operator, overrides, cases, choice, resume)
            return read_run(place.root, operator.store, await operator.run(plan))

    return wait_for(work())


def diagnose(
    run: RunResult | int | None = None,
    *,
    samples: int | None = None,
    force: bool = False,
    culprits: bool = True,
    audit_passes: bool = False,
    replay_tools: bool = False,
    max_cost: float | None = None,
    max_calls: int | None = None,
    project: AnyPath | None = None,
) -> RunResult:
    """Label a run's failures, by default the latest run's, as `contexteval diagnose --yes` does.

    Replays repeat an agent's actions, so failures with tool calls need `replay_tools=True`.
    """
    stop_importing()
    if samples is not None and (samples < 1 or samples % 2 == 0):
        raise UserError("samples must be an odd number, so that there is a majority.")
    if isinstance(run, RunResult):
        project, run = project or run.project, run.id
    place = Project.find(Path(project) if project else None)
    options = DiagnoseOptions(samples, force, culprits, audit_passes)

    async def work() -> RunResult:
        with operating(place, Budget(max_cost, max_calls)) as operator:
            stored = operator.store.runs.get(run)
            stopped = await operator.diagnose(stored, options, replay_tools)
            return read_run(place.root, operator.store, stored.id, stopped)

    return wait_for(work())


def plan_for(
    operator: Operator, overrides: Overrides, cases: Cases, choice: Choice, resume: bool
) -> RunPlan:
    project, store, notify = operator.project, operator.store, operator.notify
    if resume:
        entry = None if is_suite(overrides.entry) else overrides.entry
        return plan_resume(project, store, replace(overrides, entry=entry), notify)
    if isinstance(cases, str | os.PathLike):
        imported = import_set(project, store, Path(cases), choice.test_set, {}, None, notify)
        choice = replace(choice, test_set=imported.name)
    elif cases is not None:
        choice = replace(choice, test_set=_save(operator, list(cases), choice.test_set))
    return plan_run(store, *settings_for(project, store, overrides, choice, notify))


def _save(operator: Operator, rows: list[Mapping[str, Any]], name: str | None) -> str:
    if not rows or not all(isinstance(row, Mapping) for row in rows):
        raise UserError('Give cases as dicts, as in [{"question": …, "expected_answer": …}].')
    imported = cases_from(Rows("cases", list(map(dict, rows)), lambda index: f"item {index}"))
    for notice in imported.notices:
        operator.notify(notice)
    name = name or free_name(operator.store, Path("python"), _IN_MEMORY)
    return operator.store.sets.save(name, _IN_MEMORY, imported.cases, default=False).name


def _tuple(names: Sequence[str]) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names)


def _refuse_too_small(least: int, **numbers: float | None) -> None:
    for name, number in numbers.items():
        if number is not None and not number >= least:
            raise UserError(f"{name} is {number!r}, and must be at least {least}.")
