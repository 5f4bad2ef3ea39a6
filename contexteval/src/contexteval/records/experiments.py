"""Experiments and sweeps: what was asked for, what each row measured, and what follows."""

from dataclasses import dataclass, field
from typing import Literal

from contexteval.records.cases import Status
from contexteval.records.runs import Bill, RunSettings, RunStatus, Spend, Tally
from contexteval_protocol.trace import JsonObject

Knobs = JsonObject
"""One setting, such as `{"top_k": 8, "env.STYLE": "terse"}`. The baseline has no knobs."""

Kind = Literal["experiment", "compare", "sweep"]

Phase = Literal["all", "search", "holdout"]
"""Which cases a row runs. Only a sweep splits them."""

Verdict = Literal["better", "worse", "same", "too_few", "not_applied", "unchanged"]
"""`same`: any difference is under 5 points. `unchanged`: the app did just what it did before."""


@dataclass(frozen=True, slots=True)
class SweepOptions:
    holdout: float = 0.5
    seed: int = 0
    rounds: int = 2
    max_settings: int = 12
    rebuild: bool = False
    cross_encoder: bool = True
    """Whether to try one, where its library is installed. Its first use downloads a model."""


@dataclass(frozen=True, slots=True)
class Design:
    """What an experiment was asked to do. It is all that resuming needs."""

    kind: Kind
    settings: RunSettings
    test_set: str
    cases: tuple[int, ...]
    """Row ids."""
    rows: tuple[Knobs, ...] = ()
    """The baseline first. A sweep chooses its own."""
    fresh: bool = False
    source_run: int | None = None
    """The run whose diagnoses a sweep reads."""
    sweep: SweepOptions | None = None


@dataclass(frozen=True, slots=True)
class Trial:
    """A setting that a sweep considered."""

    knobs: Knobs
    why: str
    fate: Literal["screened_out", "dropped", "finalist", "winner", "not_tried"]
    detail: str = ""


@dataclass(frozen=True, slots=True)
class Unfixable:
    """Failures among a sweep's search cases that no setting addresses."""

    cause: str
    advice: str
    cases: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Conclusion:
    """How a sweep ended."""

    recommendation: Knobs | None
    """None means "keep your settings"."""
    reason: str
    changes: tuple[str, ...] = ()
    """What to change in the app."""
    trials: tuple[Trial, ...] = ()
    unfixable: tuple[Unfixable, ...] = ()
    hints: tuple[str, ...] = ()
    search_cases: tuple[str, ...] = ()
    holdout_cases: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Experiment:
    id: int
    design: Design
    status: RunStatus
    started_at: str
    ended_at: str | None = None
    conclusion: Conclusion | None = None


@dataclass(frozen=True, slots=True)
class Reading:
    """What a table needs of one trace, so that it never has to load the trace."""

    input_tokens: int = 0
    """Of the calls that generate, whether paid for or answered from the record."""
    cost: float | None = 0.0
    latency_ms: float | None = None
    """None for a worker's first case, and after a crash or a timeout."""
    saved: Spend = Spend()
    searches: int = 0
    calls: int = 0
    top_k: int | None = None
    """What the search asked for. None unless there was just one, with a count."""
    depth: int = 0
    """The lowest rank, in that search, of a chunk in a prompt."""
    handed: str = ""
    """A digest of the chunks that the app was handed."""
    context: str = ""
    """A digest of the chunks in the prompts, with the model and the temperature."""
    whole: str = ""
    """A digest of every request and the answer."""
    missed: JsonObject = field(default_factory=dict)
    """For each knob that did not take effect, why not."""


@dataclass(frozen=True, slots=True)
class Sample:
    """One finished execution in a row."""

    case: str
    repeat: int
    status: Status
    reading: Reading


@dataclass(frozen=True, slots=True)
class Accuracy:
    """Of one run. Each case counts once, by the share of its repeats that passed."""

    cases: int
    share: float
    interval: tuple[float, float]
    unstable: tuple[str, ...]
    """The cases that passed in some repeats and not in others."""


@dataclass(frozen=True, slots=True)
class Comparison:
    """A row against its baseline, on the cases that both have run."""

    verdict: Verdict
    cases: int
    fixed: tuple[str, ...]
    broken: tuple[str, ...]
    gain: float
    """In accuracy, from -1 to 1."""
    gain_interval: tuple[float, float]
    p_value: float
    """Two-sided and adjusted for the number of rows. On held-out cases, one-sided."""
    cases_needed: int | None = None
    """About how many cases would settle a `too_few`."""


@dataclass(frozen=True, slots=True)
class Row:
    run: int
    label: str
    knobs: Knobs
    phase: Phase
    status: RunStatus
    summary: Tally
    """Of executions, so each repeat counts."""
    cases: int
    """Distinct cases that have run."""
    accuracy: float | None
    """Each case counts once. None if none has run, or if a sweep ran only a chosen few."""
    interval: tuple[float, float] | None
    comparison: Comparison | None
    """None for a baseline."""
    input_tokens: float | None
    """The mean for one answer. This, latency and cost are as if nothing had been reused."""
    latency_ms: float | None
    """The median, without warm-up."""
    cost: float | None
    """The mean for one answer, in US dollars. None means unknown."""
    saved: Spend
    notes: tuple[str, ...]
    statuses: dict[str, tuple[Status, ...]]
    """By case id, one for each repeat."""


@dataclass(frozen=True, slots=True)
class Table:
    """All of an experiment or a sweep, for the terminal, `--json` and the dashboard."""

    experiment: int
    kind: Kind
    status: RunStatus
    app: str
    test_set: str
    started_at: str
    rows: tuple[Row, ...]
    """Within each phase the baseline comes first."""
    spent: Bill
    saved: Spend
    recommendation: Knobs | None
    """Only a sweep recommends."""
    conclusion: Conclusion | None
