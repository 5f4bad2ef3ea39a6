"""What changed since the previous run of the same app and test set."""

from contexteval.commands.diff import compare, previous_run
from contexteval.records.changes import Changes
from contexteval.records.runs import Run
from contexteval.report.changes import run_side
from contexteval.store import Store


def since_previous(store: Store, run: Run) -> Changes | None:
    if (previous := previous_run(store, run)) is None:
        return None
    return compare(run_side(store, previous), run_side(store, run))
