"""The trace that a stream of events adds up to, for a worker's case or a production request."""

from dataclasses import dataclass, field

from contexteval_protocol.messages import Part
from contexteval_protocol.trace import (
    Attachment,
    Failure,
    ModelCall,
    Note,
    Packing,
    Retrieval,
    Span,
    Trace,
)

LARGEST_TRACE = 64 * 2**20


@dataclass(slots=True, eq=False, kw_only=True)
class Assembly:
    retrievals: dict[int, Retrieval] = field(default_factory=dict)
    calls: dict[int, ModelCall] = field(default_factory=dict)
    spans: dict[int, Span] = field(default_factory=dict)
    attachments: list[Attachment] = field(default_factory=list)
    packings: list[Packing] = field(default_factory=list)
    notes: dict[Note, None] = field(default_factory=dict)
    size: int = 0

    def add(self, event: Part, size: int) -> None:
        self.size += size
        if self.size > LARGEST_TRACE:
            event = Note("capture", f"Recording stopped at the {LARGEST_TRACE >> 20} MiB limit.")
        if isinstance(event, Retrieval):
            self.retrievals[event.seq] = event
        elif isinstance(event, ModelCall):
            self.calls[event.seq] = event
        elif isinstance(event, Span):
            self.spans[event.seq] = event
        elif isinstance(event, Packing):
            self.packings.append(event)
        elif isinstance(event, Attachment):
            self.attachments.append(event)
        else:
            self.notes[event] = None

    def assembled(
        self,
        answer: str | None,
        failure: Failure | None,
        latency_ms: float,
        halted: bool = False,
        cold: bool = False,
        began_at: float | None = None,
    ) -> Trace:
        return Trace(
            answer,
            failure,
            tuple(self.retrievals[seq] for seq in sorted(self.retrievals)),
            tuple(self.calls[seq] for seq in sorted(self.calls)),
            tuple(self.notes),
            round(max(0.0, latency_ms), 3),
            halted,
            cold,
            tuple(self.spans[seq] for seq in sorted(self.spans)),
            tuple(self.attachments),
            began_at=began_at,
            packings=tuple(self.packings),
        )
