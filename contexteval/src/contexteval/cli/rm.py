import click

from contexteval.cli import options
from contexteval.cli.consent import confirm
from contexteval.cli.output import print_json
from contexteval.project import Project
from contexteval.report.terminal import note, out
from contexteval.store import Store
from contexteval.store.erasing import erase_runs
from contexteval.words import count_of


@click.command("rm")
@click.argument("run_ids", metavar="RUN...", type=int, nargs=-1)
@click.option(
    "--experiment",
    "experiments",
    type=int,
    multiple=True,
    metavar="ID",
    help="Erase this experiment or sweep, with all its runs.",
)
@options.yes
@options.as_json
def command(
    run_ids: tuple[int, ...], experiments: tuple[int, ...], yes: bool, as_json: bool
) -> None:
    """Erase runs for good, with their traces, replays and verdicts. Test sets stay."""
    if not (run_ids or experiments):
        raise click.UsageError("Name the runs to erase. `contexteval runs` lists them.")
    with Store(Project.find().database_path) as store:
        ids = {store.runs.get(it).id for it in run_ids}
        for experiment in map(store.experiments.get, experiments):
            ids |= {run.id for _, run in store.experiments.rows(experiment.id)}
        owners = store.experiments.owners()
        broken = sorted({owners[it] for it in ids if it in owners} - set(experiments))
        for number in broken:
            note(f"The table of experiment {number} goes with its row. Its other runs stay.")
        names = [f"experiment {it}" for it in experiments] + [f"run {it}" for it in sorted(ids)]
        cases = count_of(sum(store.runs.tally(it).finished for it in ids), "answer")
        confirm(f"Erase {', '.join(names)}, with {cases}? This cannot be undone.", yes)
        erase_runs(store.database, ids, experiments)
    if as_json:
        print_json({"erased": {"runs": sorted(ids), "experiments": [*experiments, *broken]}})
    else:
        out(f"Erased {', '.join(names)}.")
