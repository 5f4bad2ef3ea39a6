from pathlib import Path

import click

from contexteval.cli import options
from contexteval.cli.diff import side_of
from contexteval.cli.files import prepare_output, write_text
from contexteval.cli.since import since_previous
from contexteval.commands.diff import compare, require_shared
from contexteval.errors import UserError
from contexteval.project import Project
from contexteval.records.changes import Changes
from contexteval.records.runs import Run
from contexteval.report.changes import run_side
from contexteval.report.terminal import note
from contexteval.store import Store

_FORMATS = {".html": "html", ".htm": "html", ".md": "md", ".markdown": "md"}
_MOST_CASES = 300


@click.command("report")
@click.argument("run_id", metavar="[RUN]", type=int, required=False)
@click.option(
    "--output", "-o", type=options.OUTPUT, metavar="FILE", help="Default: Markdown on stdout."
)
@click.option("--format", "form", type=click.Choice(["html", "md"]), help="Default: by FILE.")
@click.option("--since", metavar="RUN|FILE", help="What to compare with. Default: the run before.")
@click.option(
    "--max-cases",
    type=click.IntRange(0),
    default=_MOST_CASES,
    metavar="N",
    help=f"Cases in the HTML, failures first. Default: {_MOST_CASES}.",
)
def command(
    run_id: int | None, output: Path | None, form: str | None, since: str | None, max_cases: int
) -> None:
    """Write a run, by default the latest, as one HTML file, or as Markdown for a pull request."""
    form = form or (report_format(output) if output and str(output) != "-" else "md")
    project = Project.find()
    with Store(project.database_path) as store:
        run = store.runs.get(run_id)
        if output:
            prepare_output(project, store, output)
        if since is None:
            changes = since_previous(store, run)
        else:
            changes = require_shared(compare(side_of(since, lambda: store), run_side(store, run)))
        write_report(store, run, changes, output, form, max_cases)


def report_format(file: Path) -> str:
    if form := _FORMATS.get(file.suffix.lower()):
        return form
    raise UserError(f"A report's name must end with .html or .md, and {file} does not.")


def write_report(
    store: Store,
    run: Run,
    changes: Changes | None,
    file: Path | None,
    form: str,
    max_cases: int = _MOST_CASES,
) -> None:
    if form == "md":
        from contexteval.report.markdown import markdown

        write_text(file, markdown(store, run, changes))
    else:
        from contexteval.dashboard.standalone import standalone

        write_text(file, standalone(store, run, changes, max_cases))
    if file:
        note(f"Wrote the report of run {run.id} to {file}.")
