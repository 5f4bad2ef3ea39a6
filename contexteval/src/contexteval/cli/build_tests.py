import asyncio
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from contexteval.cli import options
from contexteval.cli.confirming import build_from_run
from contexteval.cli.output import print_json
from contexteval.commands.from_run import LABELS
from contexteval.commands.importing import import_set
from contexteval.errors import UserError
from contexteval.project import Project
from contexteval.report.document import bill_document
from contexteval.report.sets import set_document
from contexteval.report.terminal import note, out
from contexteval.store import Store
from contexteval.store.sets import CaseSet
from contexteval.words import count_of

if TYPE_CHECKING:
    from contexteval.commands.build_tests import Generation

_EXISTING = click.Path(exists=True, path_type=Path)
_RESUME = "What was written is stored: run the same command to continue."


@click.command("build-tests")
@click.argument("documents", metavar="[DOCS_DIR]", type=_EXISTING, required=False)
@click.option("--import", "source", type=_EXISTING, help="Read cases from this file or folder.")
@click.option("--from-run", type=int, metavar="ID", help="Make cases of this run's traces.")
@click.option("--case", "ids", multiple=True, metavar="ID", help="With --from-run: this trace.")
@click.option(
    "--label",
    "labels",
    multiple=True,
    type=click.Choice(LABELS),
    help="With --from-run: traces with this label. Default: the failures, or all if unlabelled.",
)
@click.option("--name", metavar="NAME", help="The set's name. Default: that of the file or folder.")
@options.reading
@click.option(
    "--per-passage",
    type=click.IntRange(1, 20),
    metavar="N",
    help="Write up to N cases from each passage. Default: 2.",
)
@click.option("--limit", type=options.COUNT, metavar="N", help="Write N cases in all.")
@options.spending
@options.as_json
def command(source: Path | None, from_run: int | None, as_json: bool, **flags: Any) -> None:
    """Make a test set: import cases, have a model write them, or take them from real traffic.

    --import reads CSV, TSV, xlsx, JSON, JSONL and YAML, including what other evaluation tools
    export. DOCS_DIR holds .md, .txt and PDF files. --from-run asks you for each expected answer,
    unless --yes leaves that for later.
    """
    if [source, flags["documents"], from_run].count(None) != 2:
        raise click.UsageError("Give either DOCS_DIR or --import FILE or --from-run ID.")
    if from_run is None and (flags["ids"] or flags["labels"]):
        raise click.UsageError("--case and --label choose among the traces of --from-run.")
    if flags["name"] is not None and not (flags["name"].strip() and flags["name"].isprintable()):
        raise click.UsageError("--name must be a line of text.")
    if source is None:
        if flags["mapping"]:
            raise click.UsageError("--map describes the file given with --import.")
        if from_run is None:
            _generate(flags, as_json)
        elif flags["per_passage"]:
            raise click.UsageError("--per-passage is for DOCS_DIR.")
        else:
            build_from_run(from_run, flags, as_json)
        return
    if flags["limit"] or flags["per_passage"]:
        raise click.UsageError(
            "--limit and --per-passage are for DOCS_DIR. To use part of a set, give --limit to run."
        )
    project = Project.find_or_create()
    with Store(project.database_path) as store:
        saved = import_set(
            project, store, source, flags["name"], flags["mapping"], flags["encoding"], note
        )
    if as_json:
        print_json(set_document(saved))
    else:
        out(f"Imported {count_of(saved.size, 'case')} as the test set {saved.name!r}.")


def _generate(flags: dict[str, Any], as_json: bool) -> None:
    from contexteval.cli.consent import confirm, report_spend
    from contexteval.commands.build_tests import Generation, Order
    from contexteval.report.runs import describe_spend
    from contexteval.spend import Budget

    project, order = Project.find(), options.take(Order, flags)
    with Store(project.database_path) as store:
        job = Generation(project, store, order, options.take(Budget, flags), note)
        if job.wanted:
            passages = count_of(len(job.wanted), "passage")
            note(f"Estimate for {passages}: {describe_spend(job.estimate())}.")
            if job.spare_passages:
                note(f"Up to {job.spare_passages:,} more are used if drafts are discarded.")
            confirm("Go ahead?", flags["yes"])
        status = "stopped"
        try:
            asyncio.run(_write(job))
            status = "complete"
        except UserError as error:
            raise UserError(f"{error} {_RESUME}") from error
        except KeyboardInterrupt:
            status = "interrupted"
            note(_RESUME)
            raise
        finally:
            saved = job.save()
            report_spend(job.meter.bill)
            _report(job, saved, status, as_json)
    if saved is None:
        raise UserError("No case was kept. Check the documents, or choose a stronger model.")
    if order.limit and saved.size < order.limit:
        note(f"That is fewer than --limit {order.limit}. Raise --per-passage, or add documents.")


async def _write(job: "Generation") -> None:
    from contexteval.cli.progress import showing

    async with showing(lambda: f"Writing cases: {count_of(job.asked, 'passage')} done"):
        await job.write()


def _report(job: "Generation", saved: CaseSet | None, status: str, as_json: bool) -> None:
    for reason, count in job.sieve.discarded.most_common():
        note(f"Discarded {count:,}: {reason}.")
    for cause, count in job.failures.most_common():
        note(f"Got nothing for {count_of(count, 'passage')}: {cause}.")
    if saved and as_json:
        print_json(
            set_document(saved)
            | {
                "status": status,
                "passages": job.passages_used,
                "discarded": job.sieve.discarded,
                "failed_passages": job.failures,
                "spend": bill_document(job.meter.bill),
            }
        )
    elif saved:
        cases, passages = count_of(saved.size, "case"), count_of(job.passages_used, "passage")
        out(f"Wrote {cases} from {passages} as the test set {saved.name!r}.")
        out("A model wrote them, so read them over with `contexteval sets show`.")
