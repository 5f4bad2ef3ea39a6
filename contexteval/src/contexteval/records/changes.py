"""What changed between two runs."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from contexteval.records.cases import Status
from contexteval_protocol.trace import JsonObject

Kind = Literal["regressions", "improvements", "undecided"]


@dataclass(frozen=True, slots=True)
class Side:
    """A stored run, or an exported one."""

    name: str
    run: int | None
    statuses: Mapping[str, Sequence[Status]]
    """By case id, one for each repeat that has run."""
    finished: bool
    documents: Callable[[Sequence[str]], Mapping[str, list[JsonObject]]]
    """These cases in the shape of `--json`, one for each repeat. Any field may be absent."""


@dataclass(frozen=True, slots=True)
class Changes:
    """Each tuple holds case ids."""

    before: Side
    after: Side
    shared: int
    regressions: tuple[str, ...]
    improvements: tuple[str, ...]
    undecided: tuple[str, ...]
    """They passed before, and now have no grade or are still to be run."""
    added: tuple[str, ...]
    removed: tuple[str, ...]
