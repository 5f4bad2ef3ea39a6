"""A file that an app could have drawn on, and what a run did with it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, get_args

SourceKind = Literal["document", "instructions", "secret", "folder"]
SourceStatus = Literal["stale", "included", "considered", "available", "excluded"]

STATUSES: tuple[SourceStatus, ...] = get_args(SourceStatus)
MEANINGS: dict[SourceStatus, str] = {
    "stale": "the app used an older text",
    "included": "reached a model",
    "considered": "retrieved, but never sent",
    "available": "not seen in the run",
    "excluded": "not read",
}


@dataclass(frozen=True, slots=True)
class Source:
    path: str
    """Within the folder."""
    kind: SourceKind
    status: SourceStatus = "available"
    sha256: str | None = None
    tokens: int | None = None
    """Estimated. None if it has no text that can be read."""
    note: str = ""


def describe_sources(counts: Mapping[SourceStatus, int]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in counts.items())
