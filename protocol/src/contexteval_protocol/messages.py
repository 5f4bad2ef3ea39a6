"""What the orchestrator and a worker say to each other.

A worker streams the events of `trace` as they happen. Under a `Plan` it also asks first: it sends
a retrieval or a model call and waits for a `Context` or a `Directive`. Every intervention is thus
decided in the orchestrator, and the worker only carries it out.
"""

from dataclasses import dataclass, field
from typing import Any, Literal

from contexteval_protocol.trace import (
    Attachment,
    Chunk,
    Failure,
    JsonObject,
    Message,
    ModelCall,
    ModelReply,
    Note,
    Packing,
    Retrieval,
    Span,
)

VERSION = 1

NO_CASE = 0
"""The job number of events that belong to no case: import, stragglers, unknown owners."""


@dataclass(frozen=True, slots=True)
class Plan:
    """How the hooks treat one case. The default only records."""

    top_k: int | None = None
    """Ask each retrieval for this many chunks."""
    reranker: str | None = None
    """The user's `module:function(query, texts) -> scores`, applied before asking."""
    ask_retrievals: bool = False
    ask_calls: bool = False


@dataclass(frozen=True, slots=True)
class StorePolicy:
    """How a worker opens the app's on-disk stores, which several processes must not share."""

    seed: Literal["in_place", "built", "unbuilt"] = "in_place"
    """The first worker works in place. Others copy the store as it left it, or as it found it."""
    paths: tuple[str, ...] = ()
    """The stores seen so far."""
    snapshots: str = ""
    """The folder in which the first worker leaves both states."""


@dataclass(frozen=True, slots=True)
class Load:
    version: int
    app: str
    scratch: str
    """A private folder for this worker. It is removed with the pool."""
    per_worker: int = 1
    answer_field: str | None = None
    text_field: str | None = None
    """Which field of a store's records holds the text, where that is not evident."""
    chunking: JsonObject | None = None
    """Arguments of `contexteval.Chunking`: answer with `build(chunking)`, not the entry point."""
    stores: StorePolicy = StorePolicy()
    rerankers: tuple[str, ...] = ()
    """Imported with the app, so that a wrong name is refused before any case."""


@dataclass(frozen=True, slots=True)
class Turn:
    message: Message
    live: bool = False
    """The app replies to it. Other turns are seeded: the app only finds them in its history."""


@dataclass(frozen=True, slots=True)
class Script:
    """For a case that is more than a question. Each call of the app is recorded as a turn."""

    input: Any = None
    """Passed in place of the question, or beside each turn as `context`."""
    turns: tuple[Turn, ...] = ()
    function: str = ""
    """Call this check of the user's on `input`, and not the app."""


@dataclass(frozen=True, slots=True)
class RunCase:
    question: str
    timeout_s: float
    plan: Plan = Plan()
    script: Script | None = None


@dataclass(frozen=True, slots=True)
class Context:
    """The reply to a `Retrieval`."""

    chunks: tuple[Chunk, ...] | None = None
    """Hand the app exactly these, in this order. None leaves the result alone."""
    halt: bool = False


@dataclass(frozen=True, slots=True)
class RawReply:
    """A provider's successful HTTP response, complete and decompressed."""

    key: str
    content_type: str
    body: bytes
    latency_ms: float


@dataclass(frozen=True, slots=True)
class Directive:
    """The reply to a `ModelCall` or to `Throttled`. The default lets the request go as it is."""

    texts: tuple[str, ...] | None = None
    """New text for each of the call's messages."""
    overrides: JsonObject = field(default_factory=dict)
    """Request parameters to set. After any change the worker asks again, with the new call."""
    recorded: RawReply | None = None
    """Answer with this and send nothing."""
    keep: bool = False
    """Send the response back as a `RawReply`."""
    halt: bool = False
    """End the case. In reply to `Throttled`: give up, and let the app see the error."""

    @property
    def sends(self) -> bool:
        """The request now goes to the provider, and is paid for."""
        return not (self.halt or self.recorded or self.overrides or self.texts)


@dataclass(frozen=True, slots=True)
class Throttled:
    """A request met a rate limit. The reply comes when it is time to send it again."""

    retry_after_s: float | None
    attempt: int


@dataclass(frozen=True, slots=True)
class StoreUse:
    """The app opened an on-disk store, or wrote to a store for the first time."""

    action: Literal["open", "write", "remote_write"]
    where: str
    """The folder, or for a remote store the call that wrote."""


@dataclass(frozen=True, slots=True)
class AppFacts:
    """Sent after import, and again after a worker's first case, since apps also set up lazily."""

    hooked: tuple[str, ...]
    files: tuple[str, ...]
    """The app's own source files, and the files of its project that it read."""
    secrets: tuple[str, ...]
    """Credentials in the app's environment, for the orchestrator to mask."""
    has_build: bool
    separates_conversations: bool = False
    """The entry point is told which conversation a turn is in, so they can share a process."""


@dataclass(frozen=True, slots=True)
class StoreState:
    """What the on-disk stores hold, after an import or a case that opened or wrote to one."""

    sizes: tuple[int, ...]
    """The number of records in each collection, sorted."""
    size_on_disk: int = field(compare=False)


@dataclass(frozen=True, slots=True)
class Ready:
    version: int


@dataclass(frozen=True, slots=True)
class Finished:
    """The end of a case, or with `NO_CASE` of an import that failed."""

    answer: str | None = None
    failure: Failure | None = None
    latency_ms: float = 0.0
    halted: bool = False


Part = Retrieval | ModelCall | Span | Packing | Attachment | Note
"""What a trace is made of."""

Event = Part | ModelReply | RawReply | StoreUse
"""A `Retrieval`, `ModelCall` or `Span` replaces an earlier one with the same `seq`."""

Question = Retrieval | ModelCall | Throttled
"""Asking also records the event."""

Order = Load | RunCase | Context | Directive
Report = Event | Throttled | AppFacts | StoreState | Ready | Finished
Body = Order | Report


@dataclass(frozen=True, slots=True)
class Envelope:
    body: Body
    job: int = NO_CASE
    ask: int = 0
    """Not zero on a question that awaits a reply, and on that reply."""
