"""What `check` found out about an app."""

from dataclasses import dataclass
from typing import Literal

from contexteval_protocol.trace import Trace

Topic = Literal["answer", "model", "retrieval", "text", "prompt", "top_k", "intervention", "trace"]


@dataclass(frozen=True, slots=True)
class Finding:
    topic: Topic
    ok: bool
    text: str
    advice: str | None = None
    """What to add or change, when it is not ok."""


@dataclass(frozen=True, slots=True)
class Check:
    app: str
    question: str
    hooked: tuple[str, ...]
    trace: Trace
    findings: tuple[Finding, ...] = ()
    """Empty if the app crashed or hung."""

    @property
    def ok(self) -> bool:
        return bool(self.findings) and all(finding.ok for finding in self.findings)
