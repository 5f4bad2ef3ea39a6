from pathlib import Path

import click

from contexteval.cli import options
from contexteval.cli.output import print_json
from contexteval.commands.traffic import import_traces, redaction_named
from contexteval.project import Project
from contexteval.report.document import run_document
from contexteval.report.terminal import note, out
from contexteval.store import Store
from contexteval.words import count_of


@click.command("import-traces")
@click.argument(
    "files",
    metavar="FILE...",
    nargs=-1,
    required=True,
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
)
@options.app_name
@options.redact
@options.as_json
def command(
    files: tuple[Path, ...], app_name: str | None, redact: str | None, as_json: bool
) -> None:
    """Import OpenTelemetry traces as a production run.

    A FILE is OTLP, as JSON, JSON Lines or protobuf, and may be gzipped. Spans are read by their
    GenAI or OpenInference attributes.
    """
    policy, project = redaction_named(redact), Project.find_or_create()
    with Store(project.database_path) as store:
        run = store.runs.get(import_traces(project, store, files, app_name, policy, note))
        tally = store.runs.tally(run.id)
    if as_json:
        print_json(run_document(run, tally))
    else:
        out(f"Imported {count_of(tally.cases, 'trace')} as run {run.id}.")
        out(f"Have the judge label them with `contexteval diagnose --run {run.id}`.")
