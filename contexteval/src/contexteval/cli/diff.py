import contextlib
import functools
from collections.abc import Callable
from pathlib import Path

import click

from contexteval.cli import options
from contexteval.cli.output import print_json
from contexteval.commands.diff import compare, file_side, require_previous, require_shared
from contexteval.errors import UserError
from contexteval.project import Project
from contexteval.records.changes import Side
from contexteval.report.changes import changes_document, print_changes, run_side
from contexteval.store import Store
from contexteval.words import count_of

_MOST_LISTED = 20


@click.command("diff")
@click.argument("before", metavar="[A]", required=False)
@click.argument("after", metavar="[B]", required=False)
@click.option("--all", "everything", is_flag=True, help=f"Not just {_MOST_LISTED} of each kind.")
@options.as_json
def command(before: str | None, after: str | None, everything: bool, as_json: bool) -> int:
    """List the cases that got worse and better from A to B. Exit with 1 if any got worse.

    Each is a run's number, or a file that `export` wrote. B defaults to the latest run, and A to
    the run before it of the same app and test set.
    """
    with contextlib.ExitStack() as stack:

        @functools.cache
        def store() -> Store:
            """Two files need no project."""
            return stack.enter_context(Store(Project.find().database_path))

        if before is None:
            before = str(require_previous(store(), store().runs.get(None)).id)
        old, new = side_of(before, store), side_of(after, store)
        if after is None and old.run == new.run:
            raise UserError(f"Run {new.run} is the latest. Name the run to compare it with.")
        changes = require_shared(compare(old, new))
        if as_json:
            print_json(changes_document(changes))
        else:
            print_changes(changes, None if everything else _MOST_LISTED)
    if changes.undecided and not changes.regressions:
        raise UserError(
            f"{count_of(len(changes.undecided), 'case')} passed in {old.name} with no grade in "
            f"{new.name}, which may hide a regression. Use `contexteval grade` or `run --resume`."
        )
    return int(bool(changes.regressions))


def side_of(name: str | None, store: Callable[[], Store]) -> Side:
    if name is None or (name.isdecimal() and len(name) < 20):
        return run_side(store(), store().runs.get(None if name is None else int(name)))
    return file_side(Path(name))
