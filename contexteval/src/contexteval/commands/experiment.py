"""Run every row of an experiment, and read its table."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import replace

from contexteval.commands import reranking
from contexteval.commands.estimate import Estimate, estimate
from contexteval.commands.planning import RunPlan
from contexteval.commands.rows import Rows
from contexteval.commands.session import Session
from contexteval.commands.settings import Overrides, overridden
from contexteval.commands.targets import check_variant
from contexteval.errors import UserError
from contexteval.experiments.knobs import beyond, chunking_of
from contexteval.experiments.table import Measured, build_table
from contexteval.fingerprint import changed_files
from contexteval.project import Project
from contexteval.records.experiments import Design, Experiment, Kind, Knobs, Table
from contexteval.store import Store
from contexteval.words import count_of

Begun = Callable[[Experiment], None]
"""Told as soon as the experiment is stored, so that a stopped one can still be shown."""


def table_of(store: Store, experiment_id: int) -> Table:
    """The whole of an experiment, a comparison or a sweep. It loads no trace."""
    experiments = store.experiments
    experiment, measured = experiments.get(experiment_id), []
    for phase, run in experiments.rows(experiment_id):
        knobs = beyond(experiment.design.settings.knobs, run.settings.knobs)
        tally, samples = store.runs.tally(run.id), experiments.samples(run.id)
        measured.append(Measured(phase, run, knobs, tally, samples))
    return build_table(experiment, measured)


def plan_experiment(kind: Kind, plan: RunPlan, rows: Sequence[Knobs], fresh: bool) -> Design:
    if any(knobs.get("rerank") == "cross-encoder" for knobs in rows):
        reranking.MODEL.require()
    for variant in (knobs["variant"] for knobs in rows if "variant" in knobs):
        check_variant(plan.settings, variant)
    own = (beyond(plan.settings.knobs, knobs) for knobs in rows)
    distinct = tuple({repr(knobs): knobs for knobs in own}.values())
    return Design(kind, plan.settings, plan.test_set, tuple(plan.cases), distinct, fresh)


def plan_resumption(
    project: Project, store: Store, kind: Kind, overrides: Overrides, notify: Callable[[str], None]
) -> Experiment:
    """The newest unfinished one of its kind, with this command's limits."""
    left = [it for it in store.experiments.all() if it.design.kind == kind and not it.ended_at]
    experiment = next((it for it in left if it.status != "running"), None)
    if experiment is None:
        if left:
            raise UserError(f"Experiment {left[0].id} is still going in another process.")
        raise UserError(f"There is no unfinished {kind}. Leave out --resume to start one.")
    before = experiment.design.settings
    settings = overridden(project, before, overrides)
    if not settings.app.same_as(before.app) or settings.repeat != before.repeat:
        raise UserError("Resuming cannot change the app or --repeat. Use --resume alone.")
    for _, run in store.experiments.rows(experiment.id)[:1]:
        if changed := changed_files(project, run.fingerprint):
            notify(f"{changed[0]} changed since it began, so its rows will mix two versions.")
    return replace(experiment, design=replace(experiment.design, settings=settings))


def estimate_experiment(
    project: Project, store: Store, design: Design, resumes: Experiment | None
) -> Estimate:
    count = len(design.rows) * len(design.cases) * design.settings.repeat
    what = f"{count_of(len(design.rows), 'row')} of {count_of(len(design.cases), 'case')}"
    if resumes:
        rows = store.experiments.rows(resumes.id)
        count = sum(store.results.count_unfinished(run.id) for _, run in rows)
        what = f"the remaining {count_of(count, 'answer')} of experiment {resumes.id}"
    if builds := {repr(it) for knobs in design.rows if (it := chunking_of(knobs))}:
        what += f" (and {count_of(len(builds), 'call')} of build, which may overwrite an index)"
    what += ", at the baseline's tokens and prices"
    return estimate(project, store, design.settings, count, what)


async def run_experiment(
    session: Session, design: Design, resumes: Experiment | None, begun: Begun
) -> None:
    """Raises `UserError` if it stops early, with its progress stored."""
    commit = await asyncio.to_thread(session.project.git_commit)
    await session.pool.ready()
    if any(map(chunking_of, design.rows)) and not has_build(session):
        target = design.settings.app.entry.rpartition(":")[0]
        raise UserError(
            f"chunk_size, overlap and title need a function build(chunking) in {target}. It "
            "indexes the documents, with chunking.split(text, title) or a splitter of its own, "
            "and returns the answer function."
        )
    if any(knobs.get("rerank") == "cross-encoder" for knobs in design.rows):
        await session.load_cross_encoder()
    await session.ready()
    experiments = session.store.experiments
    experiment = resumes or experiments.create(design)
    with Rows(session, experiment, commit) as rows:
        runs = [rows.row("all", knobs) for knobs in design.rows]
        for run in runs:
            experiments.enlist(run.id, design.cases, design.settings.repeat)
        begun(experiment)
        await rows.finish(runs, "Running")
    experiments.finish(experiment.id)


def has_build(session: Session) -> bool:
    return bool(session.pool.facts and session.pool.facts.has_build)
