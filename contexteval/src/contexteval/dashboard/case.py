"""Everything that the view of one case shows."""

import base64
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from contexteval.context.drift import Drift, drift
from contexteval.context.sections import Layout, Layouts
from contexteval.dashboard.chunks import Context
from contexteval.diagnosis.prompts import answering_call
from contexteval.records.diagnosis import Replay
from contexteval.records.runs import Result, Spend
from contexteval.records.trajectory import part_of, tool_uses, turns_of, value_of
from contexteval_protocol.trace import Attachment, Message, ModelCall, Retrieval, Span, Trace

_SHORT_PROMPTS = 60_000
_PLAYERS = {
    **{f"image/{it}": "image" for it in ("png", "jpeg", "gif", "webp", "avif", "bmp")},
    **{
        f"audio/{it}": "audio"
        for it in ("mpeg", "mp3", "mp4", "wav", "x-wav", "ogg", "flac", "webm")
    },
}
"""Types that cannot hold a script. Anything else, SVG and HTML above all, is only downloaded."""


@dataclass(frozen=True, slots=True)
class File:
    name: str
    media_type: str
    size: int
    player: str | None
    url: str

    @staticmethod
    def of(attachment: Attachment) -> "File":
        kind = attachment.media_type
        player, data = _PLAYERS.get(kind), attachment.url.rpartition(",")[2]
        url = f"data:{kind if player else 'application/octet-stream'};base64,{data}"
        return File(attachment.name, kind, attachment.size, player, url)

    @staticmethod
    def holding(name: str, content: bytes) -> "File":
        return File.of(Attachment(name, "data:;base64," + base64.b64encode(content).decode()))


@dataclass(frozen=True, slots=True)
class Event:
    """A line of the timeline."""

    kind: str
    name: str
    depth: int
    started_ms: float
    latency_ms: float | None
    """None if it never ended."""
    error: str | None
    spend: Spend = Spend()


@dataclass(frozen=True, slots=True)
class Part:
    """A turn or a step, with its own output and usage."""

    span: Span
    depth: int
    output: str | None
    spend: Spend


@dataclass(frozen=True, slots=True)
class CallLine:
    layout: Layout
    agent: str
    """The agent or step that made the call."""
    drift: Drift | None


def overview_of(layouts: Layouts) -> list[CallLine]:
    names = {it.seq: it.name for it in layouts.trace.spans if it.kind in ("agent", "step")}
    return [
        CallLine(it, names.get(it.call.parent or 0, ""), drift(before, it) if before else None)
        for before, it in zip([None, *layouts.all], layouts.all, strict=False)
    ]


class CaseView:
    def __init__(self, result: Result, replays: Sequence[Replay]) -> None:
        self.result, self.case, self.diagnosis = result, result.case, result.diagnosis
        outcome = result.outcome
        self.status = outcome.status if outcome else "not_run"
        self.grade = outcome.grade if outcome else None
        self.trace = trace = outcome.trace if outcome else Trace()
        layouts = Layouts(result.case.question, trace)
        self.context = Context(result, layouts)
        self.searches = self.context.searches()
        self.deeper = self.context.deeper(replays)
        self.calls = [call for call in trace.calls if call.generates]
        self.layouts = overview_of(layouts)
        self.every_prompt = (
            sum(len(message.text) for call in self.calls for message in call.messages)
            <= _SHORT_PROMPTS
        )
        """Otherwise only the answering one is here, and each of the others has its own page."""
        self.spend = _spend(trace)
        self.value = value_of(trace)
        self.tools = tool_uses(trace)
        self.files = [File.of(it) for it in trace.attachments]
        self._depths = _depths(trace.spans)
        self.conversation = list(self._conversation())
        steps = [it for it in trace.spans if it.kind in ("step", "agent")]
        nesting = _depths(steps)
        self.steps = [self._part(it, nesting[it.seq]) for it in steps]
        events: list[Retrieval | ModelCall | Span] = [*trace.retrievals, *trace.calls, *trace.spans]
        self.timeline = [self._event(it) for it in sorted(events, key=lambda it: it.seq)]
        ends = (it.started_ms + (it.latency_ms or 0) for it in self.timeline)
        self.length_ms = max(trace.latency_ms, *ends, 0.001)
        self.replays: dict[str, list[tuple[Replay, ModelCall | None]]] = {}
        """By change, each with the call that gave its answer."""
        for replay in replays:
            call = answering_call(replay.outcome.trace)
            self.replays.setdefault(replay.key, []).append((replay, call))

    def _conversation(self) -> Iterator[tuple[Message, int | None, Part | None]]:
        """Each message of the script. One that the app replies to has a number, and its reply."""
        replies, numbers = map(self._part, turns_of(self.trace)), itertools.count(1)
        for turn in self.case.turns:
            if turn.live:
                yield turn.message, next(numbers), next(replies, None)
            else:
                yield turn.message, None, None

    def _part(self, span: Span, depth: int = 0) -> Part:
        part = part_of(self.trace, span)
        return Part(span, depth, part.answer, _spend(part))

    def _event(self, it: Retrieval | ModelCall | Span) -> Event:
        place = self._depths.get(it.parent, -1) + 1, it.started_ms
        if isinstance(it, Retrieval):
            name = " → ".join(stage.name for stage in it.stages) or it.query or ""
            ended = it.stages or it.error
            return Event("search", name, *place, it.latency_ms if ended else None, it.error)
        if isinstance(it, Span):
            latency = (it.latency_ms or 0.0) if it.kind == "tool" else it.latency_ms
            return Event(it.kind, it.name, *place, latency, it.error)
        kind = "model" if it.generates else "embed"
        latency, error = (it.reply.latency_ms, it.reply.error) if it.reply else (None, None)
        return Event(kind, it.model, *place, latency, error, Spend.of(it))


def _spend(trace: Trace) -> Spend:
    return sum(map(Spend.of, trace.calls), Spend())


def _depths(spans: Sequence[Span]) -> dict[int | None, int]:
    depths: dict[int | None, int] = {}
    for span in sorted(spans, key=lambda it: it.seq):
        depths[span.seq] = depths.get(span.parent, -1) + 1
    return depths
