"""Runs, their settings and what they spent."""

import math
from dataclasses import dataclass, field
from typing import Literal

from contexteval.records.cases import Case, Outcome
from contexteval.records.diagnosis import Diagnosis
from contexteval.records.judging import JudgeSettings
from contexteval_protocol.trace import JsonObject, ModelCall

RunStatus = Literal["running", "complete", "stopped", "interrupted"]


@dataclass(frozen=True, slots=True)
class App:
    """The `[app]` table of the config."""

    entry: str = ""
    directory: str = "."
    """Where the app runs, relative to the project."""
    python: str | None = None
    answer_field: str | None = None
    text_field: str | None = None

    def same_as(self, other: "App") -> bool:
        return (self.entry, self.directory) == (other.entry, other.directory)


@dataclass(frozen=True, slots=True)
class Limits:
    """The `[run]` table of the config."""

    workers: int | None = None
    """None: as many as the backlog, the cores and memory repay."""
    per_worker: int = 1
    timeout: float = 120.0
    import_timeout: float = 600.0
    max_memory: int | None = None
    """Bytes for a worker and its children. None: a margin above what the import took."""
    retries: int = 0
    scheduler: str | None = None
    """The address of a Dask cluster. `workers` is then for each of its workers."""


@dataclass(frozen=True, slots=True)
class Prompted:
    """The model that a prompt suite tests, with no app in between."""

    model: str
    temperature: float | None = None
    max_tokens: int | None = None


@dataclass(frozen=True, slots=True)
class RunSettings:
    app: App
    limits: Limits = Limits()
    judge: JudgeSettings = JudgeSettings()
    fail_fast: bool = False
    fail_under: float | None = None
    repeat: int = 1
    knobs: JsonObject = field(default_factory=dict)
    """Of an experiment's row. They apply to every execution under these settings."""
    prompted: Prompted | None = None
    variants: JsonObject = field(default_factory=dict)
    """As the suite defines them. The `variant` knob chooses one."""
    artifacts: tuple[str, ...] = ()
    """Paths in the project."""
    recorded: str | None = None
    """The app's name, in a production run. Its traces were made elsewhere: there is no entry."""

    def tests_the_same_as(self, other: "RunSettings") -> bool:
        return self.app.same_as(other.app) and self.subject == other.subject

    @property
    def subject(self) -> str:
        """What is being tested."""
        if self.prompted:
            return str(self.knobs.get("model", self.prompted.model))
        return self.recorded or self.app.entry


@dataclass(frozen=True, slots=True)
class Spend:
    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    priced_cost: float = 0.0
    """Of the calls whose price is known."""
    unpriced_calls: int = 0
    estimated_calls: int = 0

    @property
    def cost(self) -> float | None:
        return None if self.unpriced_calls else self.priced_cost

    @staticmethod
    def of(call: ModelCall) -> "Spend":
        """A call that never ended may have been billed, so its price is unknown."""
        reply = call.reply
        usage = reply and reply.usage
        cost = reply and reply.cost
        return Spend(
            1,
            usage.input_tokens if usage else 0,
            usage.output_tokens if usage else 0,
            cost or 0.0,
            int(cost is None),
            int(bool(usage and usage.estimated)),
        )

    def __add__(self, other: "Spend") -> "Spend":
        return Spend(
            self.calls + other.calls,
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            self.priced_cost + other.priced_cost,
            self.unpriced_calls + other.unpriced_calls,
            self.estimated_calls + other.estimated_calls,
        )

    def times(self, factor: float) -> "Spend":
        return Spend(
            math.ceil(self.calls * factor - 1e-9),
            round(self.input_tokens * factor),
            round(self.output_tokens * factor),
            self.priced_cost * factor,
            math.ceil(self.unpriced_calls * factor - 1e-9),
            math.ceil(self.estimated_calls * factor - 1e-9),
        )


@dataclass(frozen=True, slots=True)
class Bill:
    app: Spend = Spend()
    judge: Spend = Spend()

    @property
    def total(self) -> Spend:
        return self.app + self.judge

    def __add__(self, other: "Bill") -> "Bill":
        return Bill(self.app + other.app, self.judge + other.judge)

    def times(self, factor: float) -> "Bill":
        return Bill(self.app.times(factor), self.judge.times(factor))


@dataclass(frozen=True, slots=True)
class Tally:
    """`cases` also counts those not yet run."""

    cases: int = 0
    passed: int = 0
    failed: int = 0
    crashed: int = 0
    timed_out: int = 0
    ungraded: int = 0

    @property
    def finished(self) -> int:
        return self.passed + self.failed + self.crashed + self.timed_out + self.ungraded

    @property
    def pass_rate(self) -> float:
        return self.passed / self.cases if self.cases else 0.0


@dataclass(frozen=True, slots=True)
class Absent:
    """The traces that a production run does not hold."""

    dropped: int = 0
    """Lost: the queue was full, or they could not be redacted or written."""
    sampled_out: int = 0
    expired: int = 0
    """Deleted by the retention limit."""

    def __add__(self, other: "Absent") -> "Absent":
        return Absent(
            self.dropped + other.dropped,
            self.sampled_out + other.sampled_out,
            self.expired + other.expired,
        )


@dataclass(frozen=True, slots=True)
class Run:
    id: int
    kind: str
    """`plain` for what `run` makes."""
    status: RunStatus
    test_set: str
    settings: RunSettings
    started_at: str
    ended_at: str | None = None
    git_commit: str | None = None
    fingerprint: JsonObject = field(default_factory=dict)
    """A digest for each of the app's own files, by its path in the project."""
    bill: Bill = Bill()
    message: str | None = None
    """Why it stopped."""
    absent: Absent = Absent()


@dataclass(frozen=True, slots=True)
class Result:
    """One case of a run."""

    id: int
    case: Case
    repeat: int = 0
    outcome: Outcome | None = None
    """None until the case has run."""
    diagnosis: Diagnosis | None = None
