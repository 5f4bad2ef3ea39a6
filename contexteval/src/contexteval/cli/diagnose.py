import asyncio
from typing import Any

import click

from contexteval.cli import options
from contexteval.cli.consent import confirm_estimate
from contexteval.cli.output import print_run_json
from contexteval.cli.progress import open_session
from contexteval.commands.diagnose import (
    DiagnoseOptions,
    diagnose_run,
    diagnosis_settings,
    estimate_diagnosis,
    summarise_run,
    tools_replayed,
)
from contexteval.commands.settings import Overrides
from contexteval.errors import LimitReached, UserError
from contexteval.project import Project
from contexteval.records.runs import Run, RunSettings
from contexteval.report.diagnosis import print_diagnoses
from contexteval.report.terminal import note
from contexteval.spend import Budget
from contexteval.store import Store


def _odd(_: click.Context, __: click.Parameter, value: int | None) -> int | None:
    if value is not None and value % 2 == 0:
        raise click.BadParameter(f"a majority needs an odd number, such as {value + 1}.")
    return value


@click.command("diagnose")
@click.option("--run", "run_id", type=int, metavar="ID", help="Default: the latest plain run.")
@click.option(
    "--samples",
    type=click.IntRange(1, 99),
    callback=_odd,
    metavar="N",
    help="Decide each step by a majority of N (odd). Default: draw only as often as needed.",
)
@click.option("--force", is_flag=True, help="Diagnose labelled cases again, with new replays.")
@click.option(
    "--culprits/--no-culprits", default=True, help="Search for the chunks that mislead the model."
)
@click.option("--audit-passes", is_flag=True, help="Flag passes that need no context at all.")
@options.limits
@options.spending
@options.as_json
def command(run_id: int | None, yes: bool, as_json: bool, **flags: Any) -> None:
    """Find out why each wrong answer was wrong, by replaying it with changed context.

    After an interruption, run it again: it goes on from the replays that it has stored.
    """
    project, choices = Project.find(), options.take(DiagnoseOptions, flags)
    with Store(project.database_path) as store:
        run = store.runs.get(run_id)
        settings = diagnosis_settings(project, run, options.take(Overrides, flags))
        if estimate := estimate_diagnosis(project, store, run, settings, choices):
            if tools := tools_replayed(store, run, choices):
                note(f"Replays repeat the agent's actions. It may call again: {', '.join(tools)}.")
            confirm_estimate(estimate, yes)
            budget = options.take(Budget, flags)
            try:
                asyncio.run(_diagnose(project, store, run, settings, budget, choices))
            except LimitReached as error:
                _print(store, run, as_json)
                raise UserError(f"{error} {_how_to_resume(run, choices)}") from error
            except KeyboardInterrupt:
                note(f"Labels and replays so far are stored. {_how_to_resume(run, choices)}")
                raise
        elif run.kind == "production":
            note("Every trace with an answer has its label. Add --force to label them again.")
        elif store.runs.tally(run.id).failed:
            note("Every failure has its label. Add --force to diagnose them again.")
        else:
            note(f"Run {run.id} has no wrong answer to diagnose.")
        _print(store, run, as_json)


async def _diagnose(
    project: Project,
    store: Store,
    run: Run,
    settings: RunSettings,
    budget: Budget,
    choices: DiagnoseOptions,
) -> None:
    async with open_session(project, store, settings, budget) as session:
        await diagnose_run(session, run, choices)


def _how_to_resume(run: Run, choices: DiagnoseOptions) -> str:
    """With the same flags, but for --force, which would discard what is stored."""
    flags = f" --samples {choices.samples}" if choices.samples else ""
    flags += " --no-culprits" * (not choices.culprits) + " --audit-passes" * choices.audit_passes
    return f"Continue with `contexteval diagnose --run {run.id}{flags}`."


def _print(store: Store, run: Run, as_json: bool) -> None:
    summary = summarise_run(store, run)
    if as_json:
        print_run_json(store, run.id, diagnosis_summary=summary)
    else:
        print_diagnoses(store.results.of_run(run.id), summary, run.id)
