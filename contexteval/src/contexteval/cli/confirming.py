"""`build-tests --from-run`: a person says what each answer should have been."""

import shlex
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import click

from contexteval.cli.output import print_json
from contexteval.commands.from_run import Choice, Harvest, is_confirmed
from contexteval.errors import UserError
from contexteval.project import Project
from contexteval.records.cases import Case
from contexteval.report.sets import set_document
from contexteval.report.terminal import note, one_line, out, styled
from contexteval.store import Store
from contexteval.words import count_of

_KEYS = (
    "Type the right answer, or: = if the app was right, - if it should decline, x to leave the "
    "case out, Enter to decide later, q to decide the rest later."
)


def build_from_run(run_id: int, flags: dict[str, Any], as_json: bool) -> None:
    choice = Choice(flags["ids"], flags["labels"], flags["limit"])
    with Store(Project.find().database_path) as store:
        harvest = Harvest(store, store.runs.get(run_id), flags["name"], choice)
        for reason, count in harvest.skipped.most_common():
            note(f"Left out {count_of(count, 'trace')}: {reason}.")
        if not harvest.drafts:
            raise UserError(
                f"Run {run_id} has no trace to make a new case of. Choose others with --case ID "
                "or --label NAME; --label any takes them all."
            )
        asks = not flags["yes"] and sys.stdin and sys.stdin.isatty()
        cases: list[Case] = []
        try:
            for case in _asked(harvest.drafts) if asks else harvest.drafts:
                cases.append(case)
        finally:  # What was typed before a Ctrl-C is kept.
            saved = harvest.save(cases) if cases else None
    if saved is None:
        raise UserError("Every case was left out, so nothing was saved.")
    if as_json:
        print_json(set_document(saved) | {"added": len(cases), "unconfirmed": harvest.unconfirmed})
    else:
        out(f"Put {count_of(len(cases), 'case')} from run {run_id} in the test set {saved.name!r}.")
    name = shlex.quote(saved.name)
    if harvest.unconfirmed:
        note(
            f"With no expected answer, {count_of(harvest.unconfirmed, 'case')} cannot be graded "
            "yet. Confirm them by running this again on a terminal, or in a spreadsheet:\n"
            f"  contexteval sets export {name} --output review.csv\n"
            f"  contexteval build-tests --import review.csv --name {name}"
        )
    else:
        note(f"Run them with `contexteval run --test-set {name}`.")


def _asked(drafts: Sequence[Case]) -> Iterator[Case]:
    note(_KEYS)
    for number, case in enumerate(drafts, 1):
        reply = "" if is_confirmed(case) else _ask(case, f"{number}/{len(drafts)}")
        if reply == "q":
            yield from drafts[number - 1 :]
            return
        if reply == "-":
            yield replace(case, unanswerable=True)
        elif reply == "=":
            said = case.extra.get("recorded_answer")
            yield replace(case, expected=(said,) if said else ())
        elif reply != "x":
            yield replace(case, expected=(reply,)) if reply else case


def _ask(case: Case, place: str) -> str:
    note("\n", styled(f"{place}  ", dim=True), styled(one_line(case.question, 600), bold=True))
    for name in ("answer", "error", "diagnosis"):
        if text := case.extra.get(f"recorded_{name}"):
            note(styled(f"  {name:<10}", dim=True), one_line(str(text), 600))
    click.echo("  expected  ", err=True, nl=False)
    line = sys.stdin.readline()
    return line.strip() if line else "q"
