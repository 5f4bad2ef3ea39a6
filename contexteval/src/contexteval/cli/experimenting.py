"""What `experiment`, `compare` and `sweep` share: consent, resuming and showing."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import click

from contexteval.cli import options
from contexteval.cli.choosing import chosen_plan
from contexteval.cli.consent import confirm_estimate
from contexteval.cli.output import print_json
from contexteval.cli.progress import open_session
from contexteval.commands.experiment import (
    estimate_experiment,
    plan_experiment,
    plan_resumption,
    run_experiment,
    table_of,
)
from contexteval.commands.settings import Overrides, remember_app
from contexteval.commands.sweep import estimate_sweep, run_sweep
from contexteval.errors import LimitReached, UserError
from contexteval.experiments.knobs import own_reranker
from contexteval.project import Project
from contexteval.records.experiments import Design, Experiment, Kind, Knobs
from contexteval.report.document import table_document
from contexteval.report.experiments import print_table
from contexteval.report.terminal import note
from contexteval.spend import Budget
from contexteval.store import Store

shared_options = options.together(
    options.repeat,
    click.option("--fresh", is_flag=True, help="Send every request, even one already answered."),
    click.option("--resume", is_flag=True, help="Continue the newest unfinished one."),
    click.option("--show", type=int, metavar="ID", help="Print an earlier one, and run nothing."),
    options.limits,
    options.spending,
    options.as_json,
)


def run_rows(kind: Kind, rows: Callable[[], Sequence[Knobs]], flags: dict[str, Any]) -> None:
    """`rows` reads the knobs, which `--resume` and `--show` do without."""
    if flags["resume"] or flags["show"] is not None:
        revisit(kind, flags)
        return
    settings = rows()
    project = options.project_for(flags)
    with Store(project.database_path) as store:
        plan = chosen_plan(project, store, flags)
        carry_out(project, store, plan_experiment(kind, plan, settings, flags["fresh"]), flags)
        if plan.remembers_app and not project.config().app.entry:
            remember_app(project, plan.settings.app)


def revisit(kind: Kind, flags: dict[str, Any]) -> None:
    project = Project.find()
    with Store(project.database_path) as store:
        if flags["show"] is not None:
            _print(store, store.experiments.get(flags["show"]).id, flags)
            return
        experiment = plan_resumption(project, store, kind, options.take(Overrides, flags), note)
        design = replace(experiment.design, fresh=experiment.design.fresh or flags["fresh"])
        carry_out(project, store, design, flags, replace(experiment, design=design))


def carry_out(
    project: Project,
    store: Store,
    design: Design,
    flags: dict[str, Any],
    resumes: Experiment | None = None,
) -> None:
    if design.sweep:
        confirm_estimate(estimate_sweep(project, store, design), flags["yes"])
    else:
        confirm_estimate(estimate_experiment(project, store, design, resumes), flags["yes"])
    begun: list[Experiment] = []
    resume = f"Continue with `contexteval {design.kind} --resume`."

    async def run() -> None:
        budget, work = options.take(Budget, flags), run_sweep if design.sweep else run_experiment
        rerankers = tuple(dict.fromkeys(filter(None, map(own_reranker, design.rows))))
        async with open_session(project, store, design.settings, budget, rerankers) as session:
            await work(session, design, resumes, begun.append)

    try:
        asyncio.run(run())
    except LimitReached as error:
        raise UserError(f"{error} {resume}" if begun else str(error)) from error
    except KeyboardInterrupt:
        if begun:
            note(f"Finished cases are stored. {resume}")
        raise
    finally:
        for experiment in begun:
            _print(store, experiment.id, flags)


def _print(store: Store, experiment_id: int, flags: dict[str, Any]) -> None:
    table = table_of(store, experiment_id)
    if flags["as_json"]:
        print_json(table_document(table))
    else:
        print_table(table, flags.get("every_case", False))
