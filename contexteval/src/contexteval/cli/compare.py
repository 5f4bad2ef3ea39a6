from typing import Any

import click

from contexteval.cli import options
from contexteval.cli.experimenting import run_rows, shared_options
from contexteval.experiments.knobs import combinations


@click.command("compare")
@click.argument("entry", metavar="[APP]", required=False)
@click.option("--models", multiple=True, metavar="A,B,C", help="Set in the app's model calls.")
@click.option("--all", "every_case", is_flag=True, help="List every case in the grid.")
@options.choice
@options.app
@shared_options
def command(models: tuple[str, ...], **flags: Any) -> None:
    """Run the app with each model, and show a grid of cases by models."""
    if bool(models) == (flags["resume"] or flags["show"] is not None):
        raise click.UsageError("Give one of --models a,b,c, --resume and --show ID.")
    run_rows("compare", lambda: combinations(f"model={it}" for it in models), flags)
