import itertools
import sys

import click

from contexteval.cli import options
from contexteval.cli.output import print_json, print_run_json
from contexteval.errors import UserError
from contexteval.experiments.comparing import accuracy_of
from contexteval.project import Project
from contexteval.records.sources import describe_sources
from contexteval.report.document import case_document, run_document
from contexteval.report.experiments import print_repeats
from contexteval.report.runs import NOT_PASSED, describe_bill, print_cases, print_tally
from contexteval.report.terminal import out, styled
from contexteval.report.traffic import print_traffic
from contexteval.store import Store
from contexteval.words import count_of

_MOST_LISTED = 20


@click.command("show")
@click.argument("run_id", metavar="[RUN]", type=int, required=False)
@click.option("--case", "case_id", metavar="ID", help="Show this case's whole trace.")
@options.call
@click.option("--all", "everything", is_flag=True, help="List every case, passed ones too.")
@click.option("--artifact", metavar="NAME", help="Print this file as the run kept it.")
@options.as_json
def command(
    run_id: int | None,
    case_id: str | None,
    call: int | None,
    repeat: int | None,
    everything: bool,
    artifact: str | None,
    as_json: bool,
) -> None:
    """Show a run, by default the latest, one of its cases, or the context of one model call."""
    if case_id is None and (call or repeat):
        raise click.UsageError("--call and --repeat choose within a case. Add --case ID.")
    with Store(Project.find().database_path) as store:
        run = store.runs.get(run_id)
        if artifact is not None:
            _print_artifact(store, run.id, artifact)
        elif case_id is not None:
            _show_case(store, run.id, case_id, repeat, call, as_json)
        elif as_json:
            print_run_json(store, run.id)
        else:
            commit = f", at commit {run.git_commit[:10]}" if run.git_commit else ""
            out(f"{run.settings.subject} on {run.test_set}{commit}")
            out(styled(f"Spent: {describe_bill(run.bill)}.", dim=True))
            if kept := store.artifacts.sizes(run.id):
                out(styled(f"Artifacts: {', '.join(kept)}.", dim=True))
            if sources := store.sources.counts(run.id):
                out(styled(f"Sources: {describe_sources(sources)}.", dim=True))
            out(f"{run.message}\n" if run.message else "")
            print_run(store, run.id, everything)


def print_run(store: Store, run_id: int, everything: bool = False) -> None:
    """The cases that did not pass, the totals, and what to do next."""
    tally = store.runs.tally(run_id)
    if (run := store.runs.get(run_id)).kind == "production":
        newest = store.results.newest(run_id, tally.cases if everything else _MOST_LISTED)
        print_traffic(run, tally, newest)
        return
    if everything:
        print_cases(store.results.of_run(run_id), tally.finished)
    else:
        listed = itertools.islice(store.results.of_run(run_id, NOT_PASSED), _MOST_LISTED)
        print_cases(listed, tally.finished - tally.passed)
    print_tally(run, tally)
    if run.settings.repeat > 1 and (accuracy := accuracy_of(store.results.statuses(run_id))):
        print_repeats(accuracy)
    if pending := store.results.count_with_pending_checks(run_id):
        out(
            f"Checks are pending in {count_of(pending, 'case')}, with no judge. Choose one with ",
            f"`contexteval init --provider NAME`, then run `contexteval grade {run_id}`.",
        )
    first = next(store.results.of_run(run_id, ["failed"]), None)
    if first and not (first.diagnosis or run.settings.prompted):
        out(f"Find out why with `contexteval diagnose --run {run_id}`.")
    if tally.crashed or tally.timed_out:
        out(f"See a stack and output with `contexteval show {run_id} --case ID`.")


def _show_case(
    store: Store, run_id: int, case_id: str, repeat: int | None, call: int | None, as_json: bool
) -> None:
    from contexteval.commands.calls import chosen_call, one_repeat, repeats_of
    from contexteval.context.pack import context_pack
    from contexteval.report.case import print_case
    from contexteval.report.context import print_context

    results = repeats_of(store, run_id, case_id)
    if repeat or call:
        results = [one_repeat(results, repeat or 1)]
    if call and as_json:
        print_json(context_pack(run_id, results[0], *chosen_call(results[0], call)))
    elif call:
        print_context(*chosen_call(results[0], call))
    elif as_json:
        cases = [case_document(result) for result in results if result.outcome]
        print_json(
            run_document(store.runs.get(run_id), store.runs.tally(run_id)) | {"cases": cases}
        )
    else:
        for result in results:
            print_case(result)
            out()


def _print_artifact(store: Store, run_id: int, name: str) -> None:
    if (content := store.artifacts.content(run_id, name)) is None:
        kept = ", ".join(store.artifacts.sizes(run_id)) or "none"
        raise UserError(f"Run {run_id} has no artifact {name!r}. It has: {kept}.")
    out(content.decode(errors="replace")) if sys.stdout.isatty() else click.echo(content, nl=False)
