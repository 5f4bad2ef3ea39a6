"""Pay once: answer a request from the record if another row made it for this case and repeat."""

import asyncio
import contextlib
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass, field, replace

from contexteval.records.interventions import Intervention
from contexteval_protocol.messages import Directive, Plan, RawReply
from contexteval_protocol.trace import ModelCall, Trace

Kept = tuple[RawReply, float]
"""A reply, and the time at which it ended."""


@dataclass(slots=True)
class Record:
    """The replies of one experiment."""

    find: Callable[[str], Kept | None]
    patience_s: float
    """How long to wait for a request that another row has under way."""
    under_way: dict[str, asyncio.Event] = field(default_factory=dict)


class Sharing(Intervention):
    plan = Plan(ask_calls=True)

    def __init__(
        self, record: Record, case: str, repeat: int, keep: Callable[[str, RawReply, float], None]
    ) -> None:
        self._record, self._scope, self._keep = record, f"{repeat} {case}", keep
        self._claimed: dict[str, str] = {}

    def begin(self) -> None:
        self._release(list(self._claimed))
        self._asked = Counter[str | None]()
        self._reused: dict[int, Kept] = {}
        self._waits: list[tuple[float, float]] = []

    async def carry_out(self, run: Callable[[], Awaitable[Trace]]) -> Trace:
        try:
            return self._as_if_paid(await run())
        finally:
            self._release(list(self._claimed))

    async def on_call(self, call: ModelCall) -> Directive:
        # An app that asks the same thing twice wants two samples, so each has its own record.
        self._asked[call.key] += 1
        key = f"{call.key} {self._asked[call.key]} {self._scope}"
        if other := self._record.under_way.get(key):
            began = time.monotonic()
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(other.wait(), self._record.patience_s)
            self._waits.append((began, time.monotonic()))
        if kept := self._record.find(key):
            self._reused[call.seq] = kept
            return Directive(recorded=kept[0])
        return self._unrecorded(call, key)

    def on_reply(self, reply: RawReply) -> None:
        # The latest claim: an earlier one for this request may have met an error.
        if keys := [key for key, request in self._claimed.items() if request == reply.key]:
            self._keep(keys[-1], reply, time.time())
            self._release(keys[-1:])

    def _unrecorded(self, call: ModelCall, key: str) -> Directive:
        if call.key and key not in self._record.under_way:
            self._record.under_way[key], self._claimed[key] = asyncio.Event(), call.key
        return Directive(keep=key in self._claimed)

    def _release(self, keys: Iterable[str]) -> None:
        for key in keys:
            del self._claimed[key]
            self._record.under_way.pop(key).set()

    def _as_if_paid(self, trace: Trace) -> Trace:
        """With the time that the reused calls took when they were made."""
        calls = tuple(
            replace(call, reply=replace(call.reply, latency_ms=kept[0].latency_ms))
            if call.reply and (kept := self._reused.get(call.seq))
            else call
            for call in trace.calls
        )
        took = [(ended - reply.latency_ms / 1000, ended) for reply, ended in self._reused.values()]
        added_ms = 1000 * (_covered(took) - _covered(self._waits))
        return replace(trace, calls=calls, latency_ms=round(max(0, trace.latency_ms + added_ms), 3))


class Screening(Sharing):
    """Go as far as the record allows, and stop at the first answer that would be paid for."""

    def _unrecorded(self, call: ModelCall, key: str) -> Directive:
        return Directive(halt=call.generates)


def _covered(spans: Iterable[tuple[float, float]]) -> float:
    """Calls that were made at the same time count once."""
    total, reached = 0.0, float("-inf")
    for start, end in sorted(spans):
        total += max(0.0, end - max(start, reached))
        reached = max(reached, end)
    return total
