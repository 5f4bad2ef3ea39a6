"""Runs in the terminal: the list, one run's summary, and what was spent."""

from collections.abc import Iterable
from datetime import datetime

from contexteval.experiments.knobs import label
from contexteval.records.cases import Status
from contexteval.records.runs import Bill, Result, Run, Spend, Tally
from contexteval.report.terminal import one_line, out, status, styled, table
from contexteval.words import count_of, money

NOT_PASSED: tuple[Status, ...] = ("failed", "crashed", "timed_out", "ungraded")


def print_runs(runs: Iterable[tuple[Run, Tally]]) -> None:
    rows = (
        (
            str(run.id),
            datetime.fromisoformat(run.started_at).astimezone().strftime("%Y-%m-%d %H:%M"),
            f"{run.kind}: {label(run.settings.knobs)}" if run.kind == "experiment" else run.kind,
            status(run.status),
            run.settings.subject,
            run.test_set,
            describe_traffic(run, tally, brief=True)
            if run.kind == "production"
            else f"{tally.passed:,}/{tally.cases:,}",
            money(run.bill.total.cost),
        )
        for run, tally in runs
    )
    table((">run", "started", "kind", "status", "app", "test set", ">passed", ">cost"), rows)


def print_cases(results: Iterable[Result], total: int) -> None:
    """A few lines for each case. `total` is how many there are, shown or not."""
    shown = 0
    for result in results:
        shown += 1
        _print_brief(result)
    if total > shown:
        out(styled(f"… and {total - shown:,} more. `contexteval show --all` lists all.", dim=True))
    if shown:
        out()


def print_tally(run: Run, tally: Tally) -> None:
    out(styled(f"Run {run.id} ", bold=True), status(run.status), f": {describe_tally(tally)}.")


def describe_tally(tally: Tally) -> str:
    parts = [f"{tally.passed:,} of {tally.cases:,} passed ({tally.pass_rate:.1%})"]
    parts += [
        f"{n:,} {name.replace('_', ' ')}" for name in NOT_PASSED if (n := getattr(tally, name))
    ]
    if left := tally.cases - tally.finished:
        parts.append(f"{left:,} not run")
    return ", ".join(parts)


def describe_traffic(run: Run, tally: Tally, brief: bool = False) -> str:
    counts = {"dropped": run.absent.dropped}
    if not brief:
        counts = {"ended in an error": tally.crashed + tally.timed_out} | counts
        counts |= {"left out by sampling": run.absent.sampled_out, "expired": run.absent.expired}
    parts = (f"{count:,} {what}" for what, count in counts.items() if count)
    return ", ".join([count_of(tally.cases, "trace"), *parts])


def describe_bill(bill: Bill) -> str:
    return f"app: {describe_spend(bill.app)}; judge: {describe_spend(bill.judge)}"


def describe_spend(spend: Spend) -> str:
    if not spend.calls:
        return "no model calls"
    cost = money(spend.cost) if spend.cost is not None else "cost unknown"
    if spend.cost is None and spend.priced_cost:
        cost = f"{money(spend.priced_cost)} and {spend.unpriced_calls:,} of unknown cost"
    about = "about " if spend.estimated_calls else ""
    tokens = f"{about}{spend.input_tokens:,} tokens in and {spend.output_tokens:,} out"
    return f"{count_of(spend.calls, 'call')}, {tokens}, {cost}"


def _print_brief(result: Result) -> None:
    case, outcome = result.case, result.outcome
    if outcome is None:
        return
    name = case.id + (f" (repeat {result.repeat + 1})" if result.repeat else "")
    question = one_line(f"{name}  {case.question}")[len(name) :]
    out(status(outcome.status, 11), styled(name, bold=True), question)
    for heading, text in brief_lines(result):
        out(styled(f"  {heading:<9}", dim=True), text)


def brief_lines(result: Result, longest: int | None = None) -> list[tuple[str, str]]:
    """What became of a case, as headings and text."""
    case, outcome = result.case, result.outcome
    if outcome is None:
        return []
    lines = []
    if failure := outcome.trace.failure:
        lines.append(("error", one_line(failure.message, longest)))
        lines += [("at", failure.where)] if failure.where else []
    elif outcome.trace.answer is not None and outcome.status != "passed":
        lines.append(("answer", one_line(outcome.trace.answer, longest)))
        if expected := " | ".join(case.expected) or "(to decline)" * case.unanswerable:
            lines.append(("expected", one_line(expected, longest)))
    if (grade := outcome.grade) and outcome.status != "passed":
        by = {"unjudged": " (unjudged)", "user": " (overruled)"}.get(grade.by, "")
        lines.append(("grade", one_line(grade.reason + by, max(400, longest or 0))))
    if grade and (pending := [it.label for it in grade.checks if it.verdict == "pending"]):
        lines.append(("pending", one_line("; ".join(pending))))
    if found := result.diagnosis:
        label = found.label + (f", {found.cause}" if found.cause else "")
        lines.append(("label", f"{label}{' (opinion)' * found.opinion}: {found.summary}"))
    return lines
