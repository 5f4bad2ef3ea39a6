"""A production run in the terminal. Its traces have no grade, and that is no fault."""

from collections.abc import Iterable
from datetime import datetime

from contexteval.records.runs import Result, Run, Tally
from contexteval.report.runs import brief_lines, describe_traffic
from contexteval.report.terminal import one_line, out, styled


def print_traffic(run: Run, tally: Tally, results: Iterable[Result]) -> None:
    shown = labelled = 0
    for result in results:
        shown, labelled = shown + 1, labelled + bool(result.diagnosis)
        _print_brief(result)
    if tally.cases > shown:
        more = f"… and {tally.cases - shown:,} older. `contexteval show {run.id} --all` lists all."
        out(styled(more, dim=True))
    out(
        "\n" * bool(shown), styled(f"Run {run.id}", bold=True), f": {describe_traffic(run, tally)}."
    )
    if labelled:
        out(f"Turn its failures into tests with `contexteval build-tests --from-run {run.id}`.")
    elif shown:
        out(f"Have the judge label them with `contexteval diagnose --run {run.id}`.")


def _print_brief(result: Result) -> None:
    assert result.outcome is not None, "a production trace is stored when it has ended"
    case, trace = result.case, result.outcome.trace
    when = datetime.fromtimestamp(trace.began_at or 0).strftime("%m-%d %H:%M  ")
    question = one_line(f"{case.id}  {case.question}")[len(case.id) :]
    out(styled(when, dim=True), styled(case.id, bold=True), question)
    policy = [("redacted", trace.redaction)] if trace.redaction != "none" else []
    for heading, text in (*brief_lines(result), *policy):
        out(styled(f"  {heading:<9}", dim=True), text)
