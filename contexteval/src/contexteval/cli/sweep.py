from typing import Any

import click

from contexteval.cli import options
from contexteval.cli.experimenting import carry_out, revisit, shared_options
from contexteval.commands.settings import Overrides
from contexteval.commands.sweep import plan_sweep
from contexteval.project import Project
from contexteval.records.experiments import SweepOptions
from contexteval.store import Store

_DEFAULT = SweepOptions()


@click.command("sweep", context_settings={"show_default": True})
@click.option("--run", "run_id", type=int, metavar="ID", help="Default: the latest plain run.")
@click.option(
    "--holdout",
    type=options.Number(0, 1, min_open=True, max_open=True),
    default=_DEFAULT.holdout,
    metavar="F",
    help="The share of cases that only confirm the winner.",
)
@click.option("--seed", type=int, default=_DEFAULT.seed, help="Decides which cases those are.")
@click.option(
    "--rounds",
    type=click.IntRange(1, 20),
    default=_DEFAULT.rounds,
    metavar="N",
    help="Each round after the first combines winners.",
)
@click.option(
    "--max-settings",
    type=options.COUNT,
    default=_DEFAULT.max_settings,
    metavar="N",
    help="The most settings to try.",
)
@click.option(
    "--rebuild", is_flag=True, help="Try other chunking. The app's build may overwrite its index."
)
@click.option(
    "--cross-encoder/--no-cross-encoder",
    default=_DEFAULT.cross_encoder,
    help="Try one as a reranker, if sentence-transformers is installed.",
)
@shared_options
def command(run_id: int | None, **flags: Any) -> None:
    """Try the settings that a run's diagnoses call for, and confirm the best on held-out cases.

    Failures that have no diagnosis yet get one first.
    """
    if flags["resume"] or flags["show"] is not None:
        revisit("sweep", flags)
        return
    project = Project.find()
    with Store(project.database_path) as store:
        overrides, chosen = options.take(Overrides, flags), options.take(SweepOptions, flags)
        run = store.runs.get(run_id)
        design = plan_sweep(project, store, run, overrides, chosen, flags["fresh"])
        carry_out(project, store, design, flags)
