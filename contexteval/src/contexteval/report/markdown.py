"""A run's summary for a pull request. Users' text is set as code, so that it mentions nobody."""

import itertools
import re
from collections.abc import Iterable, Iterator, Sequence

from contexteval.records.changes import Changes
from contexteval.records.runs import Result, Run
from contexteval.report.changes import KINDS, changed_cases, describe_changes, said
from contexteval.report.diagnosis import MEANINGS
from contexteval.report.runs import NOT_PASSED, describe_bill, describe_tally
from contexteval.report.terminal import one_line, safe
from contexteval.store import Store

_MOST_LISTED = 20
"""In each table. A GitHub comment holds 65,536 characters."""


def markdown(store: Store, run: Run, changes: Changes | None) -> Iterator[str]:
    tally = store.runs.tally(run.id)
    yield f"## contexteval: {describe_tally(tally)}\n\n"
    commit = f", at commit {run.git_commit[:10]}" if run.git_commit else ""
    yield f"Run {run.id} of {_code(run.settings.subject)} on {_code(run.test_set)}{commit}"
    yield f" is {run.status}{f': {_code(run.message, 300)}' if run.message else ''}. "
    yield f"Spent: {describe_bill(run.bill)}.\n".replace("$", "\\$").replace("<", "\\<")
    if changes:
        yield from _changes(changes)
    if causes := store.browsing.causes(run.id):
        yield "\n### Why cases failed\n"
        yield from _table(
            ["Cases", "Label", "Meaning"],
            (
                [f"{count:,}", _label(label, cause), MEANINGS.get(cause or label, "")]
                for label, cause, count in causes
            ),
        )
    if total := tally.finished - tally.passed:
        results = itertools.islice(store.results.of_run(run.id, NOT_PASSED), _MOST_LISTED)
        yield f"\n<details><summary>{total:,} did not pass</summary>\n"
        columns = ["Case", "Status", "Question", "Answer", "Expected", "Why"]
        yield from _table(columns, map(_failure, results), total)
        yield "\n</details>\n"


def _changes(changes: Changes) -> Iterator[str]:
    name = changes.before.name
    text = f"\n### Since {name}\n\n{describe_changes(changes)}.\n"
    yield text.replace(name, _code(name)) if changes.before.run is None else text
    for kind in KINDS:
        if total := len(getattr(changes, kind)):
            rows = (
                [_code(it["id"]), _code(it["question"])]
                + [f"{side['status'] or 'not run'} {_code(said(side))}" for side in sides]
                for it in changed_cases(changes, kind, _MOST_LISTED)
                for sides in [(it["before"], it["after"])]
            )
            yield from _table([kind.capitalize(), "Question", "Before", "After"], rows, total)


def _failure(result: Result) -> list[str]:
    case, outcome, found = result.case, result.outcome, result.diagnosis
    assert outcome is not None, "only cases that have run are listed"
    failure, grade = outcome.trace.failure, outcome.grade
    why = failure.message if failure else grade.reason if grade else ""
    return [
        _code(case.id),
        outcome.status.replace("_", " "),
        _code(case.question),
        _code(outcome.trace.answer),
        _code(" | ".join(case.expected)),
        _label(found.label, found.cause) if found else _code(why),
    ]


def _label(label: str, cause: str | None) -> str:
    return f"{label}: {cause}" if cause else label


def _table(columns: Sequence[str], rows: Iterable[Sequence[str]], total: int = 0) -> Iterator[str]:
    yield "\n"
    for cells in itertools.chain([columns, ["---"] * len(columns)], rows):
        yield "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |\n"
    if total > _MOST_LISTED:
        yield f"\n… and {total - _MOST_LISTED:,} more.\n"


def _code(text: object, longest: int = 100) -> str:
    if not (line := safe(one_line(str(text or ""), longest))):
        return ""
    fence = "`" * (1 + max(map(len, re.findall("`+", line)), default=0))
    pad = " " * ("`" in line)
    return f"{fence}{pad}{line}{pad}{fence}"
