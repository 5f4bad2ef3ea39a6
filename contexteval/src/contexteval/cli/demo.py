import asyncio
import contextlib
import tempfile
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import click

from contexteval.cli import options
from contexteval.cli.output import print_run_json
from contexteval.cli.progress import open_session
from contexteval.commands.demo import create_demo
from contexteval.commands.diagnose import diagnose_run, summarise_run
from contexteval.commands.experiment import table_of
from contexteval.commands.importing import import_set
from contexteval.commands.planning import Choice, plan_run
from contexteval.commands.run import begin_run, finish_run
from contexteval.commands.settings import Overrides, new_settings
from contexteval.commands.sweep import plan_sweep, run_sweep
from contexteval.project import Project
from contexteval.records.experiments import Design, SweepOptions
from contexteval.records.runs import Result, Run
from contexteval.report.diagnosis import print_summary
from contexteval.report.document import table_document
from contexteval.report.experiments import print_sweep
from contexteval.report.runs import NOT_PASSED, print_cases, print_tally
from contexteval.report.terminal import note, out, styled
from contexteval.spend import Budget
from contexteval.store import Store


@click.command("demo")
@click.option(
    "--copy",
    "folder",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="Keep the app and its results in this new folder, as a starting point.",
)
@options.as_json
def command(folder: Path | None, as_json: bool) -> None:
    """Run, diagnose and fix a sample app, offline and with no key."""
    with contextlib.ExitStack() as stack:
        project = create_demo(folder or Path(stack.enter_context(tempfile.TemporaryDirectory())))
        store = stack.enter_context(Store(project.database_path))
        note("A support bot on real chromadb and the real openai SDK. Its model is scripted.")
        run = asyncio.run(_demonstrate(project, store))
        sweep = table_of(store, store.experiments.all()[0].id)
        if as_json:
            print_run_json(store, run.id, sweep=table_document(sweep))
            return
        out("\n", styled("One failure of each kind", bold=True))
        print_cases(_one_of_each(store.results.of_run(run.id, NOT_PASSED)), 0)
        print_tally(store.runs.get(run.id), store.runs.tally(run.id))
        print_summary(replace(summarise_run(store, run), next_command=None), run.id)
        out("\n", styled("A sweep for the fix, on the cases that got an answer", bold=True), "\n")
        print_sweep(sweep)
    if folder:
        out(f"\nThe app and its results are in {folder}. Its README.md says what to try.")
    else:
        out("\nTo keep this app and look around: contexteval demo --copy my-demo")


async def _demonstrate(project: Project, store: Store) -> Run:
    import_set(project, store, project.root / "cases.jsonl", None, {}, None, note)
    plan = plan_run(store, new_settings(project, Overrides()), Choice())
    async with open_session(project, store, plan.settings, Budget()) as session:
        run = await begin_run(session, plan)
        await finish_run(session, run)
        await diagnose_run(session, store.runs.get(run.id))
        await run_sweep(session, _sweep_of(project, store, run), None, lambda _: None)
    return run


def _sweep_of(project: Project, store: Store, run: Run) -> Design:
    """Without the cases that crash or hang, which would do so again in every row."""
    design = plan_sweep(project, store, run, Overrides(), SweepOptions(cross_encoder=False))
    cases = store.experiments.cases(design.cases)
    answered = store.results.of_run(run.id, ("passed", "failed"))
    return replace(design, cases=tuple(cases[result.case.id][0] for result in answered))


def _one_of_each(results: Iterable[Result]) -> Iterable[Result]:
    firsts: dict[object, Result] = {}
    for result in results:
        found, outcome = result.diagnosis, result.outcome
        kind = (found.label, found.cause) if found else outcome and outcome.status
        firsts.setdefault(kind, result)
    return firsts.values()
