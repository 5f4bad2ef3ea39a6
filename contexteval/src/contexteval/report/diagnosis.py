"""A run's diagnoses in the terminal: the labels, what they add up to, and what to do next."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

from contexteval.diagnosis.summary import Recall, Summary
from contexteval.records.cases import Case
from contexteval.records.diagnosis import Diagnosis
from contexteval.records.runs import Result
from contexteval.report.terminal import one_line, out, styled, table
from contexteval.words import count_of

_LISTED_PER_CAUSE = 3
_USUAL_KS = (1, 3, 5, 10, 20, 50, 100)

MEANINGS: dict[str, str] = {
    "not_retrieved": "the search ranks the evidence too low",
    "not_indexed": "the evidence is not in the index",
    "dropped": "retrieved, then left out of the prompt",
    "truncated": "retrieved, then cut off",
    "split": "the chunker cuts the evidence apart",
    "irrelevant": "other chunks mislead the model",
    "ignored": "the model overlooks the evidence where it stands",
    "not_context": "wrong even with only the evidence",
    "flaky": "passes or fails by chance",
    "no_failure": "the judge sees nothing wrong",
    "not_captured": "the trace does not show enough",
    "no_evidence": "the case has no evidence, and there is no judge",
    "not_applied": "a change could not be made to reach the model",
    "cached": "the app answers from a cache",
    "replay_failed": "replays crashed, timed out or could not be graded",
    "judge_failed": "the judge gave no opinion",
    "app_changed": "passes now, but the app has changed",
    "conflicting": "the replays disagree",
    "inconclusive": "the judge cannot tell",
}
"""By cause, or by label where there is no cause."""


def print_diagnoses(results: Iterable[Result], summary: Summary, run_id: int) -> None:
    """A few cases of each cause, then the summary."""
    seen = Counter[str]()
    for result in results:
        found = result.diagnosis
        if found and result.outcome and result.outcome.status != "passed":
            seen[name := _name(found.label, found.cause)] += 1
            if seen[name] <= _LISTED_PER_CAUSE:
                _print_case(result.case, found)
    if more := sum(max(0, count - _LISTED_PER_CAUSE) for count in seen.values()):
        out(f"… and {more:,} more. `contexteval show {run_id} --all` lists them.")
    print_summary(summary, run_id)


def print_summary(summary: Summary, run_id: int) -> None:
    left = f", {summary.undiagnosed:,} not diagnosed yet" if summary.undiagnosed else ""
    if summary.labelled_traces is not None:
        left += f" in {count_of(summary.labelled_traces, 'labelled trace')}"
    out(
        "\n" * bool(summary.causes),
        styled(f"Run {run_id}: ", bold=True),
        count_of(summary.failed, "failure") + left,
    )
    if summary.causes:
        rows = (
            (
                f"{each.cases:,}",
                _name(each.label, each.cause),
                MEANINGS[each.cause or each.label]
                + f" ({count_of(each.opinions, 'opinion')})" * bool(each.opinions),
            )
            for each in summary.causes
        )
        table([">Cases", "Label", "Meaning"], rows)
    if summary.near_misses:
        out(
            f"{summary.near_misses:,} of these may be right in other words. No judge read them: "
            "choose one with `contexteval init --provider`."
        )
    if summary.recall:
        out("\n", styled("Recall", bold=True), f" over {count_of(summary.with_evidence, 'case')}")
        out("  " + "   ".join(_recall(each, summary.top_k) for each in _worth_showing(summary)))
    if summary.misleaders:
        out("\n", styled("Chunks that mislead most often", bold=True))
        for chunk in summary.misleaders[:5]:
            out("  ", one_line(f"{count_of(len(chunk.cases), 'case')}  {chunk.id}: {chunk.text}"))
    if summary.audited:
        names = one_line(": " + ", ".join(summary.from_memory)) if summary.from_memory else "."
        passes = count_of(summary.audited, "audited pass", "audited passes")
        out(f"\n{len(summary.from_memory):,} of {passes} came from memory{names}")
    if summary.next_command:
        out("\nNext: ", styled(summary.next_command, bold=True))


def _print_case(case: Case, found: Diagnosis) -> None:
    out(_heading(found), "  ", styled(case.id, bold=True), "  ", one_line(case.question, 70))
    out(f"  {found.summary}", styled(_confidence(found), dim=True))
    if found.next_step:
        out(styled(f"  {found.next_step}", dim=True))


def _name(label: str, cause: str | None) -> str:
    return f"{label}: {cause}" if cause else label


def _heading(found: Diagnosis) -> str:
    colour = "yellow" if found.label in ("inconclusive", "flaky", "no_failure") else "red"
    return styled(_name(found.label, found.cause) + " (opinion)" * found.opinion, colour)


def _confidence(found: Diagnosis) -> str:
    # No finite number of replays makes a label certain.
    return "" if found.confidence is None else f" Confidence {min(found.confidence, 0.99):.0%}."


def _worth_showing(summary: Summary) -> list[Recall]:
    """Each k if they are few. Otherwise the usual ones, and the first that reaches the most."""
    recall = summary.recall
    if len(recall) <= 8:
        return list(recall)
    ks = {k for k in (*_USUAL_KS, summary.top_k or 1) if k <= recall[-1].k} | {recall[-1].k}
    return [replace([it for it in recall if it.k <= k][-1], k=k) for k in sorted(ks)]


def _recall(recall: Recall, top_k: int | None) -> str:
    return f"@{recall.k} {recall.share:.1%}" + " (now)" * (recall.k == top_k)
