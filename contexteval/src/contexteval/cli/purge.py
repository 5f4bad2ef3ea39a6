import click

from contexteval.cli import options
from contexteval.cli.consent import confirm
from contexteval.cli.output import print_json
from contexteval.project import Project
from contexteval.report.terminal import out
from contexteval.store import Store
from contexteval.store.erasing import erase_everything
from contexteval.words import count_of


@click.command("purge")
@options.yes
@options.as_json
def command(yes: bool, as_json: bool) -> None:
    """Erase every run, test set and verdict of the project for good. Its config stays."""
    project = Project.find()
    with Store(project.database_path) as store:
        runs, sets = [it.id for it in store.runs.all()], [it.name for it in store.sets.all()]
        what = f"{count_of(len(runs), 'run')}, {count_of(len(sets), 'test set')} and all verdicts"
        confirm(f"Erase {what} in {project.folder}? This cannot be undone.", yes)
        erase_everything(store.database)
    print_json({"erased": {"runs": runs, "sets": sets}}) if as_json else out(f"Erased {what}.")
