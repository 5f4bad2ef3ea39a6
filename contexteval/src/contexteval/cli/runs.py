import click

from contexteval.cli import options
from contexteval.cli.output import print_json
from contexteval.project import Project
from contexteval.report.document import run_document
from contexteval.report.runs import print_runs
from contexteval.report.terminal import note
from contexteval.store import Store


@click.command("runs")
@options.as_json
def command(as_json: bool) -> None:
    """List the runs, newest first."""
    with Store(Project.find().database_path) as store:
        runs = [(run, store.runs.tally(run.id)) for run in store.runs.all()]
    if as_json:
        print_json({"runs": [run_document(run, tally) for run, tally in runs]})
    elif runs:
        print_runs(runs)
    else:
        note("There is no run yet. Make one with `contexteval run`.")
