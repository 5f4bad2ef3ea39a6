"""With `--json`, stdout is exactly one document, even when the command fails."""

import sys
from collections.abc import Iterable

from contexteval.experiments.comparing import accuracy_of
from contexteval.report.document import run_json, to_json
from contexteval.store import Store

printed_json = False


def print_json(document: object) -> None:
    _print((to_json(document), "\n"))


def print_run_json(store: Store, run_id: int, **more: object) -> None:
    run, tally = store.runs.get(run_id), store.runs.tally(run_id)
    more["accuracy"] = accuracy_of(store.results.statuses(run_id))
    _print(
        run_json(
            run,
            tally,
            store.results.of_run(run_id),
            artifacts=list(store.artifacts.sizes(run_id)),
            **more,
        )
    )


def _print(pieces: Iterable[str]) -> None:
    global printed_json
    printed_json = True
    sys.stdout.writelines(pieces)
    sys.stdout.flush()
