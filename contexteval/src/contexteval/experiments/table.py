"""Turn the stored rows of an experiment into its table."""

import statistics
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from contexteval import stats
from contexteval.experiments.comparing import Pairs, accuracy_of, statuses_of
from contexteval.experiments.knobs import CHUNKING, CONTEXT, REQUEST, label
from contexteval.records.experiments import (
    Comparison,
    Experiment,
    Knobs,
    Phase,
    Reading,
    Row,
    Sample,
    Table,
)
from contexteval.records.runs import Bill, Run, Spend, Tally
from contexteval.words import count_of


@dataclass(frozen=True, slots=True)
class Measured:
    """A row as the store has it."""

    phase: Phase
    run: Run
    knobs: Knobs
    """Those in which it differs from the baseline."""
    tally: Tally
    samples: Sequence[Sample]


def build_table(experiment: Experiment, measured: Sequence[Measured]) -> Table:
    rows: list[Row] = []
    for phase in ("all", "search", "holdout"):
        group = [it for it in measured if it.phase == phase]
        rows += _rows(sorted(group, key=lambda it: bool(it.knobs)))
    return Table(
        experiment.id,
        experiment.design.kind,
        experiment.status,
        experiment.design.settings.subject,
        experiment.design.test_set,
        experiment.started_at,
        tuple(rows),
        sum((it.run.bill for it in measured), Bill()),
        sum((row.saved for row in rows), Spend()),
        experiment.conclusion.recommendation if experiment.conclusion else None,
        experiment.conclusion,
    )


def unapplied(knobs: Knobs, samples: Sequence[Sample]) -> list[str]:
    """The knobs that took effect in no case."""
    answered = [it.reading for it in samples if it.status not in ("crashed", "timed_out")]
    return [name for name in knobs if answered and all(name in it.missed for it in answered)]


def _rows(group: list[Measured]) -> list[Row]:
    rows = [_row(it) for it in group]
    pairs = {at: Pairs.of(rows[0].statuses, row.statuses) for at, row in enumerate(rows) if at}
    pairs = {at: it for at, it in pairs.items() if it.changes}
    tested = [at for at in pairs if not _flaw(group[at], group[0])]
    chances = stats.holm([stats.chance_of_difference(pairs[at].differences) for at in tested])
    p_values = dict(zip(tested, chances, strict=True))
    for at, paired in pairs.items():
        row, measured = rows[at], group[at]
        if row.phase == "holdout":
            comparison = paired.confirmation()
        else:
            comparison = paired.comparison(p_values.get(at, 1), stats.ALPHA, max(1, len(tested)))
        comparison, notes = _qualified(comparison, measured, group[:at])
        rows[at] = row = replace(row, comparison=comparison, notes=(*notes, *row.notes))
        if row.phase == "search" and row.cases < rows[0].cases:
            rows[at] = replace(row, accuracy=None, interval=None)
    return rows


def _row(measured: Measured) -> Row:
    run, statuses = measured.run, statuses_of(measured.samples)
    found = accuracy_of(statuses)
    # A case that broke off used fewer tokens than an answer takes.
    readings = [it.reading for it in measured.samples if it.status not in ("crashed", "timed_out")]
    warm = [it.latency_ms for it in readings if it.latency_ms is not None]
    costs = [it.cost for it in readings if it.cost is not None]
    inherited = f" ({label(run.settings.knobs)})" if run.settings.knobs else ""
    seen = any(it.calls for it in readings)
    return Row(
        run.id,
        label(measured.knobs) + inherited * (not measured.knobs),
        measured.knobs,
        measured.phase,
        run.status,
        measured.tally,
        len(statuses),
        found.share if found else None,
        found.interval if found else None,
        None,
        statistics.fmean(it.input_tokens for it in readings) if seen else None,
        statistics.median(warm) if warm else None,
        statistics.fmean(costs) if seen and len(costs) == len(readings) else None,
        sum((it.reading.saved for it in measured.samples), Spend()),
        _notes(run, readings),
        statuses,
    )


def _notes(run: Run, readings: list[Reading]) -> tuple[str, ...]:
    missed = Counter(item for reading in readings for item in reading.missed.items())
    notes = [
        f"{name} did not apply to {count:,} of {count_of(len(readings), 'answer')}: {reason}."
        for (name, reason), count in missed.most_common(3)
    ]
    shapes = not run.settings.knobs.keys().isdisjoint(CONTEXT)
    if shapes and any(it.searches for it in readings) and not any(it.calls for it in readings):
        notes.append("No model call was captured, so the prompt could not be checked.")
    return (*notes, *filter(None, [run.message]))


def _flaw(row: Measured, baseline: Measured) -> str | None:
    if unapplied(row.knobs, row.samples):
        return "not_applied"
    if _alike(row, baseline):
        return "unchanged" if _alike(row, baseline, "handed") else "undone"
    # Approximate search can break ties differently each time, so these go by counts.
    both = [(a.reading, b.reading) for a, b in _side_by_side(row, baseline) if a.reading.top_k]
    if both and list(row.knobs) == ["top_k"]:
        if all(new.top_k == old.top_k for new, old in both):
            return "unchanged"
        deepest = max(old.depth for _, old in both)
        if 0 < deepest == max(new.depth for new, _ in both) < row.knobs["top_k"]:
            return "undone"
    return None


def _qualified(
    comparison: Comparison, row: Measured, earlier: list[Measured]
) -> tuple[Comparison, list[str]]:
    """A row that did not do what its label says is no tie."""
    flaw = _flaw(row, earlier[0])
    if flaw is None:
        twins = (label(it.knobs) for it in earlier[1:] if _alike(row, it))
        return comparison, [f"Its prompts were the same as those of {it}." for it in twins][:1]
    notes = {
        "undone": [
            "It did not reach the prompt: the app was handed other chunks, and sent the model "
            "the same ones as in the baseline."
        ],
        "unchanged": [
            "It changed nothing that the model read: the app has this setting already, or "
            "ignores it."
        ],
    }.get(flaw, [])
    if flaw == "unchanged":
        return replace(comparison, verdict="unchanged", cases_needed=None), notes
    return replace(comparison, verdict="not_applied", cases_needed=None), notes


def _side_by_side(one: Measured, other: Measured) -> list[tuple[Sample, Sample]]:
    theirs = {(it.case, it.repeat): it for it in other.samples}
    return [(it, theirs[key]) for it in one.samples if (key := (it.case, it.repeat)) in theirs]


def _alike(one: Measured, other: Measured, digest: str | None = None) -> bool:
    """Whether two rows did the same in every execution that both have."""
    differing = {name for name, _ in one.knobs.items() ^ other.knobs.items()}
    digest = digest or ("context" if differing <= {*CONTEXT, *CHUNKING, *REQUEST} else "whole")
    both = _side_by_side(one, other)
    broke = [{a.status, b.status} & {"crashed", "timed_out"} for a, b in both]
    return not all(broke) and all(
        a.status == b.status if broken else getattr(a.reading, digest) == getattr(b.reading, digest)
        for (a, b), broken in zip(both, broke, strict=True)
    )
