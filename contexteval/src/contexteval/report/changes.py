"""What changed between two runs, as JSON and in the terminal."""

from collections.abc import Iterator, Sequence

from contexteval.records.cases import Status
from contexteval.records.changes import Changes, Kind, Side
from contexteval.records.runs import Result, Run
from contexteval.report.terminal import one_line, out, styled
from contexteval.store import Store
from contexteval.words import count_of, some_of
from contexteval_protocol.trace import JsonObject

KINDS: dict[Kind, tuple[str, str]] = {
    "regressions": ("regressed", "red"),
    "undecided": ("undecided", "yellow"),
    "improvements": ("improved", "green"),
}
"""The word for one case of each kind, and its colour."""

_BATCH = 500


def run_side(store: Store, run: Run) -> Side:
    ids: dict[str, list[int]] = {}

    def documents(names: Sequence[str]) -> dict[str, list[JsonObject]]:
        if not ids:
            ids.update(store.browsing.ids_by_case(run.id))
        found: dict[str, list[JsonObject]] = {}
        for result in store.results.by_ids([it for name in names for it in ids.get(name, ())]):
            found.setdefault(result.case.id, []).append(_document(result))
        return found

    statuses = store.results.statuses(run.id)
    return Side(f"run {run.id}", run.id, statuses, run.status == "complete", documents)


def describe_statuses(statuses: Sequence[Status]) -> str:
    if len(set(statuses)) > 1:
        return f"{statuses.count('passed')} of {len(statuses)} passed"
    return statuses[0].replace("_", " ") if statuses else "not run"


def describe_changes(changes: Changes) -> str:
    parts = [
        count_of(len(changes.regressions), "regression"),
        count_of(len(changes.improvements), "improvement"),
    ]
    parts += [f"{len(changes.undecided):,} undecided"] * bool(changes.undecided)
    text = f"{', '.join(parts)} in {count_of(changes.shared, 'shared case')}"
    for side, only in ((changes.before, changes.removed), (changes.after, changes.added)):
        text += f"; {len(only):,} only in {side.name}" * bool(only)
    return text


def changed_cases(changes: Changes, kind: Kind, limit: int | None = None) -> Iterator[JsonObject]:
    """Of several repeats, each side shows one that bears out the change."""
    names, better = getattr(changes, kind)[:limit], kind == "improvements"
    for start in range(0, len(names), _BATCH):
        batch = names[start : start + _BATCH]
        old, new = changes.before.documents(batch), changes.after.documents(batch)
        for name in batch:
            before, after = _telling(old.get(name), not better), _telling(new.get(name), better)
            yield {
                "id": name,
                "question": after.get("question") or before.get("question"),
                "before": _state(before, changes.before.statuses.get(name, ())),
                "after": _state(after, changes.after.statuses.get(name, ())),
            }


def changes_document(changes: Changes) -> JsonObject:
    return {
        **{kind: list(changed_cases(changes, kind)) for kind in KINDS},
        "added": changes.added,
        "removed": changes.removed,
        "shared": changes.shared,
        "before": changes.before.run or changes.before.name,
        "after": changes.after.run or changes.after.name,
    }


def since_document(changes: Changes) -> JsonObject:
    """Only ids, for `run --json`."""
    return {"since": changes.before.run, **{kind: getattr(changes, kind) for kind in KINDS}}


def said(state: JsonObject) -> str:
    """What a side answered, or why it did not."""
    return str(state["error"] or state["answer"] or "")


def change_lines(changes: Changes, limit: int | None) -> Iterator[tuple[Kind | None, str]]:
    """A case's first line comes with its kind."""
    for kind, (word, _) in KINDS.items():
        for case in changed_cases(changes, kind, limit):
            yield kind, one_line(f"{case['id']}  {case['question'] or ''}")
            for side, name in ((changes.before, "before"), (changes.after, "after")):
                parts = [describe_statuses(side.statuses.get(case["id"], ())), said(case[name])]
                label = f" [{it}]" if (it := case[name]["label"]) else ""
                yield None, f"  {name:<8} {one_line(': '.join(filter(None, parts)))}{label}"
        if limit and (more := len(getattr(changes, kind)) - limit) > 0:
            yield None, f"… and {more:,} more {word}."


def print_changes(changes: Changes, limit: int | None) -> None:
    lines = list(change_lines(changes, limit))
    for kind, text in lines:
        out(styled(f"{KINDS[kind][0]:<11}", KINDS[kind][1]) if kind else "", text)
    heading = f"From {changes.before.name} to {changes.after.name}: "
    out("\n" * bool(lines), styled(heading, bold=True), f"{describe_changes(changes)}.")


def print_since(changes: Changes) -> None:
    """The last lines of a run."""
    out(styled(f"Since {changes.before.name}: ", bold=True), f"{describe_changes(changes)}.")
    listed = [(it, names) for kind, it in KINDS.items() if (names := getattr(changes, kind))]
    for (word, colour), names in listed:
        out(styled(f"  {word:<11}", colour), one_line(some_of(names)))
    if listed:
        out(f"See the answers with `contexteval diff {changes.before.run} {changes.after.run}`.")


def _document(result: Result) -> JsonObject:
    outcome, found = result.outcome, result.diagnosis
    assert outcome is not None, "only cases that have run are compared"
    return {
        "question": result.case.question,
        "status": outcome.status,
        "answer": outcome.trace.answer,
        "error": outcome.trace.failure and {"message": outcome.trace.failure.message},
        "diagnosis": found and {"label": found.label},
    }


def _telling(repeats: list[JsonObject] | None, passed: bool) -> JsonObject:
    return max(repeats or [{}], key=lambda it: (it.get("status") == "passed") == passed)


def _state(case: JsonObject, statuses: Sequence[Status]) -> JsonObject:
    def inner(name: str, field: str) -> object:
        return it.get(field) if isinstance(it := case.get(name), dict) else None

    return {
        "status": case.get("status"),
        "answer": case.get("answer"),
        "error": inner("error", "message"),
        "label": inner("diagnosis", "label"),
        "passed": statuses.count("passed"),
        "repeats": len(statuses),
    }
