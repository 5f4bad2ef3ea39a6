"""Compare two runs, either of which may be a file that `export` wrote."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, get_args

from contexteval.errors import UserError
from contexteval.experiments.comparing import Pairs
from contexteval.records.cases import Status
from contexteval.records.changes import Changes, Side
from contexteval.records.runs import Run
from contexteval.store import Store
from contexteval_protocol.trace import JsonObject

_MAKE_ONE = "Write one with `contexteval export RUN --format baseline --output FILE`."


def compare(before: Side, after: Side) -> Changes:
    old, new = before.statuses, after.statuses
    differing = {name: it for name, it in new.items() if old.get(name, it) != it}
    pairs = Pairs.of(old, differing)
    absent = [name for name in old if name not in new]
    unknown = [name for name, it in differing.items() if set(it) == {"ungraded"}]
    unknown += [] if after.finished else absent
    undecided = dict.fromkeys(name for name in unknown if "passed" in old[name])
    return Changes(
        before,
        after,
        len(old) - len(absent),
        pairs.broken,
        pairs.fixed,
        tuple(undecided),
        tuple(name for name in new if name not in old),
        tuple(name for name in absent if name not in undecided),
    )


def previous_run(store: Store, run: Run) -> Run | None:
    """The last complete one of the same app and test set."""
    earlier = store.runs.earlier(run) if run.kind == "plain" else ()
    return next((it for it in earlier if it.settings.tests_the_same_as(run.settings)), None)


def require_previous(store: Store, run: Run) -> Run:
    if previous := previous_run(store, run):
        return previous
    raise UserError(
        f"Run {run.id} has no complete run of the same app and test set before it. "
        "Name the two runs to compare."
    )


def require_shared(changes: Changes) -> Changes:
    """A gate that compared nothing must not pass."""
    if not changes.shared:
        raise UserError(
            f"No case id is in both {changes.before.name} and {changes.after.name}, so there is "
            "nothing to compare. Use two runs of the same test set."
        )
    return changes


def file_side(path: Path) -> Side:
    document = _read(path)
    cases: dict[str, list[JsonObject]] = {}
    for number, case in enumerate(document["cases"], 1):
        match case:
            case {"id": str(name), "status": status} if status in get_args(Status):
                cases.setdefault(name, []).append(case)
            case _:
                raise UserError(
                    f"{path} is not an exported run: its case {number} lacks an id or a known "
                    f"status. {_MAKE_ONE}"
                )
    statuses = {name: [it["status"] for it in repeats] for name, repeats in cases.items()}

    def documents(names: Sequence[str]) -> dict[str, list[JsonObject]]:
        return {name: cases[name] for name in names if name in cases}

    return Side(
        str(path), None, statuses, document.get("status", "complete") == "complete", documents
    )


def _read(path: Path) -> Any:
    try:
        data = path.read_bytes()
        if path.suffix.lower() == ".jsonl":
            lines = data.decode(json.detect_encoding(data)).split("\n")
            document = {"cases": [json.loads(line) for line in lines if line.strip()]}
        else:
            document = json.loads(data)
    except OSError as error:
        raise UserError(
            f"Cannot read {path}: {error.strerror}. Give a run's number, or an exported run."
        ) from error
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path} is not JSON: {error}. {_MAKE_ONE}") from error
    if not (isinstance(document, dict) and isinstance(document.get("cases"), list)):
        raise UserError(f"{path} is not an exported run: it has no list of cases. {_MAKE_ONE}")
    return document
