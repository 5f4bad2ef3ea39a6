"""What the orchestrator and a node say to each other, over one Dask connection.

A case is not a Dask task. Dask would rerun it after a death without telling us, and a task cannot
ask the orchestrator what to do at each retrieval.
"""

import asyncio
import contextlib
import typing
from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import Any

import msgpack

from contexteval.records.runs import App, Limits
from contexteval_protocol.codec import decode, fields_of
from contexteval_protocol.messages import AppFacts, Context, Directive, Plan, RawReply, Script
from contexteval_protocol.trace import JsonObject, ModelCall, Retrieval, Span, Trace

HANDLER = "contexteval"


@dataclass(frozen=True, slots=True)
class Open:
    root: str
    app: App
    limits: Limits
    env: JsonObject
    chunking: JsonObject | None
    rerankers: tuple[str, ...]
    tape: tuple[RawReply, ...]


@dataclass(frozen=True, slots=True)
class Loaded:
    """Sent after import, and again if the first case shows more."""

    facts: AppFacts
    fingerprint: JsonObject
    capacity: int
    alone: bool
    """The app must not run anywhere else at the same time."""
    tape: tuple[RawReply, ...]


@dataclass(frozen=True, slots=True)
class Begin:
    question: str
    plan: Plan
    fresh: bool
    script: Script | None


@dataclass(frozen=True, slots=True)
class Begun:
    """An attempt begins. There is another if a neighbour kills the worker."""


@dataclass(frozen=True, slots=True)
class Spent:
    call: ModelCall


@dataclass(frozen=True, slots=True)
class Notice:
    text: str


@dataclass(frozen=True, slots=True)
class Broken:
    """The node's pool cannot go on."""

    text: str


Body = (Open | Begin | Context | Directive) | (
    Loaded | Begun | Retrieval | ModelCall | RawReply | Span | Spent | Trace | Notice | Broken
)
_KINDS = {kind.__name__: kind for kind in typing.get_args(Body)}


class Link:
    """Messages sent in one turn of the loop travel together."""

    def __init__(self, comm: Any) -> None:
        self._comm = comm
        self._outbox: list[object] = []
        self._sending: asyncio.Task[None] | None = None

    def send(self, body: Body, job: int = 0, ask: int = 0) -> None:
        self._outbox.append((type(body).__name__, job, ask, body))
        if self._sending is None or self._sending.done():
            self._sending = asyncio.create_task(self._flush())

    async def received(self) -> AsyncIterator[tuple[Body, int, int]]:
        """Ends when the connection does."""
        while True:
            try:
                batch = await self._comm.read()
            except OSError:
                return
            for name, job, ask, fields in msgpack.unpackb(batch):
                yield decode(_KINDS[name], fields), job, ask

    async def close(self) -> None:
        if self._sending:
            await asyncio.wait([self._sending], timeout=5)
        with contextlib.suppress(OSError):
            await self._comm.close()

    def abort(self) -> None:
        self._comm.abort()

    async def _flush(self) -> None:
        with contextlib.suppress(OSError):  # The reader notices.
            while self._outbox:
                batch, self._outbox = self._outbox, []
                await self._comm.write(msgpack.packb(batch, default=fields_of))
