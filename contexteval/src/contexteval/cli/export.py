from pathlib import Path

import click

from contexteval.cli.files import OUTPUT, prepare_output, write_text
from contexteval.errors import UserError
from contexteval.project import Project
from contexteval.report.exports import FORMATS
from contexteval.report.rows import ROWS
from contexteval.report.terminal import note
from contexteval.store import Store


@click.command("export")
@click.argument("run_id", metavar="[RUN]", type=int, required=False)
@click.option("--output", "-o", type=OUTPUT, metavar="FILE", help="Default: stdout.")
@click.option("--format", "form", type=click.Choice(FORMATS), help="Default: by FILE, or json.")
@click.option("--rows", type=click.Choice(ROWS), help="Write a flat row for each of these.")
def command(run_id: int | None, output: Path | None, form: str | None, rows: str | None) -> None:
    """Write a run, by default the latest, for a spreadsheet, a script or `diff`.

    `baseline` holds only what `diff` needs, and is made to be kept in git.
    """
    chosen = FORMATS[form or _format_of(output)]
    if rows and not chosen.flat:
        flat = ", ".join(name for name, it in FORMATS.items() if it.flat)
        raise UserError(f"--rows needs one of these formats: {flat}.")
    project = Project.find()
    with Store(project.database_path) as store:
        run = store.runs.get(run_id)
        if output:
            prepare_output(project, store, output)
        with store.database.snapshot():
            if rows and chosen.flat:
                write_text(output, chosen.flat(store, run, ROWS[rows]))
            else:
                write_text(output, chosen.whole(store, run))
    if output:
        note(f"Wrote run {run.id} to {output}.")


def _format_of(file: Path | None) -> str:
    if file is None or str(file) == "-":
        return "json"
    names = {it.suffix: name for name, it in FORMATS.items() if it.suffix}
    if name := names.get(file.suffix.lower()):
        return name
    raise UserError(f"End {file} with one of {', '.join(names)}, or give --format.")
