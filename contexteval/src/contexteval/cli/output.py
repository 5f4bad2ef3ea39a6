"""With `--json`, stdout is exactly one document, even when the command fails."""

import sys
from collections.abc import Iterable

from contexteval.cli.since import since_previous
from contexteval.report.changes import since_document
from contexteval.report.document import to_json
from contexteval.store import Store

printed_json = False


def print_json(document: object) -> None:
    _print((to_json(document), "\n"))


def print_run_json(store: Store, run_id: int, **more: object) -> None:
    from contexteval.report.exports import stored_run_json

    run = store.runs.get(run_id)
    changes = since_previous(store, run)
    _print(stored_run_json(store, run, changes=changes and since_document(changes), **more))


def _print(pieces: Iterable[str]) -> None:
    global printed_json
    printed_json = True
    sys.stdout.writelines(pieces)
    sys.stdout.flush()
