"""Why a case failed, and the replays that show it."""

from dataclasses import dataclass
from typing import Literal

from contexteval.records.cases import Outcome

Label = Literal[
    "missing", "irrelevant", "ignored", "not_context", "flaky", "inconclusive", "no_failure"
]

Cause = Literal[
    # Of `missing`.
    "not_retrieved",
    "not_indexed",
    "dropped",
    "truncated",
    "split",
    # Of `no_failure`, from the audit of passing cases.
    "from_memory",
    # Of `inconclusive`.
    "not_captured",
    "no_evidence",
    "not_applied",
    "cached",
    "replay_failed",
    "judge_failed",
    "app_changed",
    "conflicting",
]

Change = Literal["rerun", "probe", "inject", "to_top", "only_evidence", "subset", "no_context"]

Via = Literal["retrieval", "request"]


@dataclass(frozen=True, slots=True)
class Step:
    """The replays of one change to the context."""

    change: Change
    description: str
    passed: int = 0
    failed: int = 0
    void: int = 0
    """Replays that prove nothing: a crash, a judge error, a change that missed the prompt."""


@dataclass(frozen=True, slots=True)
class Diagnosis:
    label: Label
    summary: str
    """One line of evidence, with its counts."""
    cause: Cause | None = None
    rank: int | None = None
    """Where retrieval ranks the evidence, from 1. Of several passages, the deepest."""
    culprits: tuple[str, ...] = ()
    """Ids of the smallest set of chunks that causes an `irrelevant` failure."""
    steps: tuple[Step, ...] = ()
    confidence: float | None = None
    """The probability of the label given the replays. None where no sampling decided it."""
    opinion: bool = False
    """The judge's view of the trace. No replay backs it."""
    next_step: str | None = None
    stage: str | None = None
    """What dropped or cut the evidence."""
    position: int | None = None
    """Where the evidence stood among the prompt's chunks, from 1."""
    passage: int | None = None
    """Which of several required passages is missing, from 1."""
    injection_fixes: bool | None = None
    """Whether the answer is right once the missing evidence is added. None if not shown."""
    near_miss: bool = False
    """No judge read the answer, and it is so like the expected one that it may be right."""
    located: str | None = None
    """For a case without evidence: the sentence in which the expected answer was found."""

    @property
    def worth_retrying(self) -> bool:
        """What stood in the way may have passed."""
        return self.cause in ("replay_failed", "judge_failed")


@dataclass(frozen=True, slots=True)
class Replay:
    """One execution of a case for its diagnosis."""

    change: Change
    description: str
    key: str
    """Names the exact change, so that a resumed diagnosis finds the replays it has paid for."""
    outcome: Outcome
    via: Via = "retrieval"
    """`request`: the app undid the change, so it was made to the outgoing request."""
    void: Cause | None = None
    """Why this replay proves nothing."""
    detail: str = ""
