"""Experiments, model comparisons and sweeps in the terminal."""

from collections.abc import Sequence

from contexteval.experiments.knobs import REQUEST, label
from contexteval.records.cases import Status
from contexteval.records.experiments import Accuracy, Comparison, Conclusion, Row, Table
from contexteval.report.runs import NOT_PASSED, describe_spend
from contexteval.report.terminal import one_line, out, status, styled, table
from contexteval.words import count_of, duration, money, points, some_of

_MOST_CASES = 40
_COLOURS = {"better": "green", "worse": "red", "not_applied": "yellow", "unchanged": "yellow"}
_PER_ANSWER = "Tokens and cost are means for one answer. Latency is the median, without warm-up."


def print_table(found: Table, every_case: bool = False) -> None:
    title = f"{'Sweep' if found.kind == 'sweep' else 'Experiment'} {found.experiment} "
    out(styled(title, bold=True), status(found.status), f": {found.app} on {found.test_set}\n")
    if found.kind == "sweep":
        print_sweep(found)
        return
    if found.kind == "compare":
        _print_grid(found.rows, every_case)
    _print_rows(found.rows)
    _print_changed_cases(found.rows)
    _print_saved(found)
    if found.rows:
        out(f"Each row is a run: `contexteval diagnose --run {found.rows[-1].run}`.")


def print_sweep(found: Table) -> None:
    conclusion = found.conclusion
    if conclusion and conclusion.trials:
        out(styled(f"Search, on {count_of(len(conclusion.search_cases), 'case')}", bold=True))
        runs = {repr(row.knobs): str(row.run) for row in found.rows if row.phase == "search"}
        rows = (
            (runs.get(repr(it.knobs), ""), label(it.knobs), it.why, _fate(it.fate), it.detail)
            for it in conclusion.trials
        )
        table((">run", "setting", "for", "fate", "result"), rows)
        for row in found.rows:
            _print_notes(row, row.notes if row.phase == "search" else ())
        out()
    elif not conclusion:
        answers = count_of(sum(row.summary.finished for row in found.rows), "answer")
        out(f"No conclusion yet, after {answers}.")
    if held := [row for row in found.rows if row.phase == "holdout"]:
        out(styled(f"Held out from the search: {count_of(held[0].cases, 'case')}", bold=True))
        _print_rows(held)
        _print_saved(found)
        out()
    if conclusion:
        _print_conclusion(conclusion)


def print_repeats(accuracy: Accuracy) -> None:
    """For a run with `--repeat`, whose count of answers overstates what it shows."""
    low, high = accuracy.interval
    out(
        f"Counting each of the {count_of(accuracy.cases, 'case')} once: {accuracy.share:.1%} "
        f"(95% interval {100 * low:.0f}-{high:.0%})."
    )
    if unstable := accuracy.unstable:
        out(f"{len(unstable):,} passed only in some repeats: {some_of(unstable)}.")


def _print_rows(rows: Sequence[Row]) -> None:
    columns = [">run", "setting", ">accuracy", ">95%", ">fixed", ">broken", ">p"]
    columns += [">tokens", ">latency", ">cost", "verdict"]
    table(columns, map(_cells, rows))
    out(styled(_PER_ANSWER, dim=True))
    for row in rows:
        _print_notes(row, notes_of(row))


def notes_of(row: Row) -> list[str]:
    notes = list(row.notes)
    lost = [
        f"{n:,} {it.replace('_', ' ')}" for it in NOT_PASSED[1:] if (n := getattr(row.summary, it))
    ]
    if lost:
        notes.append(f"{', '.join(lost)}, counted as not passed.")
    if left := row.summary.cases - row.summary.finished:
        notes.append(f"{left:,} not run.")
    if (it := row.comparison) and it.verdict == "too_few":
        low, high = map(points, it.gain_interval)
        notes.append(
            f"Too few cases to tell: the change is between {low} and {high} points. "
            f"About {it.cases_needed:,} are needed."
        )
    return notes


def _print_notes(row: Row, notes: Sequence[str]) -> None:
    if notes:
        out(styled(f"{row.label}: ", bold=True), one_line(" ".join(notes), 800))


def _cells(row: Row) -> list[str]:
    ending = _verdict(row.comparison) if row.status == "complete" else status(row.status)
    return [*cells_of(row), ending]


def cells_of(row: Row) -> list[str]:
    """Run, setting, accuracy, interval, fixed, broken, p, tokens, latency and cost."""
    cells = [str(row.run), row.label, "", "", "", "", ""]
    comparison = row.comparison
    if row.accuracy is not None and row.interval:
        cells[2:4] = f"{row.accuracy:.1%}", f"{100 * row.interval[0]:.0f}-{row.interval[1]:.0%}"
    if comparison and comparison.verdict in ("not_applied", "unchanged"):
        # The app's own model was really used, so its accuracy stands.
        first = 4 if comparison.verdict == "unchanged" and set(row.knobs) <= set(REQUEST) else 2
        cells[first:] = ["-"] * (len(cells) - first)
    elif comparison:
        p_value = "<0.001" if comparison.p_value < 0.001 else f"{comparison.p_value:.3f}"
        cells[4:] = f"{len(comparison.fixed):,}", f"{len(comparison.broken):,}", p_value
    return [
        *cells,
        "-" if row.input_tokens is None else f"{row.input_tokens:,.0f}",
        "-" if row.latency_ms is None else duration(row.latency_ms / 1000),
        money(row.cost),
    ]


def _verdict(comparison: Comparison | None) -> str:
    if comparison is None:
        return ""
    return styled(describe_verdict(comparison), _COLOURS.get(comparison.verdict))


def describe_verdict(comparison: Comparison) -> str:
    words = {"too_few": "too few cases to tell", "same": "within 5 points"}
    return words.get(comparison.verdict, comparison.verdict.replace("_", " "))


def _fate(fate: str) -> str:
    return styled(fate.replace("_", " "), "green" if fate == "winner" else None)


def _print_changed_cases(rows: Sequence[Row]) -> None:
    for row in rows:
        if (it := row.comparison) and it.verdict not in ("not_applied", "unchanged"):
            changes = (("Fixed", it.fixed), ("Broke", it.broken))
            _print_notes(row, [f"{verb} {some_of(ids)}." for verb, ids in changes if ids])


def _print_grid(rows: Sequence[Row], every_case: bool) -> None:
    """The cases on which the models differ come first."""
    names = list(dict.fromkeys(name for row in rows for name in row.statuses))
    if len(names) > _MOST_CASES and not every_case:
        names.sort(key=lambda name: len({row.statuses.get(name) for row in rows}) == 1)
    shown = names if every_case else names[:_MOST_CASES]
    columns = ["case", *(row.knobs.get("model", row.label) for row in rows)]
    table(columns, ([it, *(_cell(row, row.statuses.get(it, ())) for row in rows)] for it in shown))
    if more := len(names) - len(shown):
        out(styled(f"… and {more:,} more. --all lists every case.", dim=True))
    out()


def _cell(row: Row, statuses: Sequence[Status]) -> str:
    if not statuses or (row.comparison and row.comparison.verdict == "not_applied"):
        return "-"
    if len(set(statuses)) == 1:
        return status(statuses[0])
    return styled(f"{statuses.count('passed')}/{len(statuses)} passed", "yellow")


def _print_saved(found: Table) -> None:
    if found.saved.calls:
        out(f"Saved by paying once for the same request: {describe_spend(found.saved)}.")


def _print_conclusion(conclusion: Conclusion) -> None:
    if conclusion.unfixable:
        out(styled("Search cases that need a change other than a setting", bold=True))
    for it in conclusion.unfixable:
        out(f"  {len(it.cases):,} {it.cause} ({some_of(it.cases)}). {it.advice}")
    for hint in conclusion.hints:
        out(hint)
    if conclusion.unfixable or conclusion.hints:
        out()
    if conclusion.recommendation is None:
        out(styled("Keep your settings. ", bold=True), conclusion.reason)
        return
    out(styled(f"Recommendation: {label(conclusion.recommendation)}", "green", bold=True))
    out(conclusion.reason)
    out("To change in the app:")
    for change in conclusion.changes:
        out(f"  - {change}")
