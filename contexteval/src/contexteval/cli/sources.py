from collections import Counter
from pathlib import Path

import click

from contexteval.cli import options
from contexteval.cli.output import print_json
from contexteval.project import Project
from contexteval.records.sources import STATUSES
from contexteval.report.sources import print_sources
from contexteval.report.terminal import note
from contexteval.sources.inventory import inventory
from contexteval.sources.usage import Usage, usage_of
from contexteval.sources.walking import Walk
from contexteval.store import Store
from contexteval.words import count_of


@click.command("sources")
@click.argument("folder", metavar="DIR", type=click.Path(True, file_okay=False, path_type=Path))
@click.option("--run", "run_id", type=int, metavar="ID", help="Default: the latest, if any.")
@click.option("--include", multiple=True, metavar="GLOB", help="Also list these, as in '*.json'.")
@click.option("--no-ignore", is_flag=True, help="Also read what ignore files list.")
@click.option("--all", "everything", is_flag=True, help="Print every file, not the first few.")
@options.as_json
def command(
    folder: Path,
    run_id: int | None,
    include: tuple[str, ...],
    no_ignore: bool,
    everything: bool,
    as_json: bool,
) -> None:
    """List the documents and agent instructions in DIR, and what a run did with each.

    `.env` and key files are never read.
    """
    root = folder.resolve()
    listed, usage = Walk(root, include, not no_ignore).sources(), Usage()
    if project := Project.nearest() if run_id is None else Project.find():
        with Store(project.database_path) as store:
            if run_id is not None or any(it.kind == "plain" for it in store.runs.all()):
                run_id = store.runs.get(run_id).id
                usage = usage_of(store.results.of_run(run_id))
    found = inventory(root, listed, usage)
    if project and run_id is not None:
        with Store(project.database_path) as store:
            store.sources.save(run_id, found.sources)
    if usage.redacted:
        hidden = count_of(usage.redacted, "trace is", "traces are")
        note(f"{hidden} redacted. In those, a file is known only if a chunk's id names it.")
    if as_json:
        counts = Counter(it.status for it in found.sources)
        summary = {it: counts[it] for it in STATUSES}
        print_json(
            {
                "run": run_id,
                "summary": summary,
                "sources": found.sources,
                "elsewhere": found.elsewhere,
            }
        )
    else:
        print_sources(run_id, found, everything)
