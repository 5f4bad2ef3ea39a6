"""What an app did while it answered one question."""

from dataclasses import dataclass, field
from typing import Any, Literal

from contexteval_protocol.data_urls import type_and_size

JsonObject = dict[str, Any]
"""String keys and JSON values only; `contexteval_protocol.codec.plain` makes one of anything."""


@dataclass(frozen=True, slots=True)
class Chunk:
    id: str | None
    text: str | None
    """None when the store returned no text. That means "not recorded", not "empty"."""
    score: float | None = None
    """As the store gave it: a similarity for some stores, a distance for others."""
    metadata: JsonObject = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Stage:
    """One step of a retrieval, and the chunks that left it, best first."""

    name: str
    kind: Literal["store", "retriever", "reranker", "intervention"]
    chunks: tuple[Chunk, ...]
    top_k: int | None = None
    """The count that was asked for. None when the step has no count that can be changed."""
    filtered: bool = False
    """The search had a filter, so what it did not return may still be in the store."""


@dataclass(frozen=True, slots=True)
class Retrieval:
    """One search as the app sees it. Nested calls and later rerankers are its stages."""

    seq: int
    """The order of events in a trace. Retrievals and model calls share one counter."""
    query: str | None
    stages: tuple[Stage, ...]
    """In the order they ended. Empty while the search is under way, or if it raised."""
    started_ms: float = 0.0
    latency_ms: float = 0.0
    error: str | None = None
    parent: int | None = None
    """The `seq` of the span in which it began."""

    @property
    def chunks(self) -> tuple[Chunk, ...]:
        """What the app was handed."""
        return self.stages[-1].chunks if self.stages else ()


@dataclass(frozen=True, slots=True)
class ToolCall:
    id: str | None
    name: str
    arguments: str
    """JSON text, as the model wrote it."""


@dataclass(frozen=True, slots=True)
class Media:
    """An image, a sound or a file in a message."""

    media_type: str
    digest: str
    size: int | None = None
    """In bytes. None if the request only names it."""
    url: str = field(default="", compare=False)
    """The content as a `data:` URL, in the first call of a trace that sent it."""


@dataclass(frozen=True, slots=True)
class Message:
    role: str
    """`system`, `developer`, `user`, `assistant` or `tool`, whatever the provider's format."""
    text: str
    tool_calls: tuple[ToolCall, ...] = ()
    tool_call_id: str | None = None
    media: tuple[Media, ...] = ()


@dataclass(frozen=True, slots=True)
class Usage:
    input_tokens: int = 0
    """Includes cached and cache-write tokens, for every provider."""
    output_tokens: int = 0
    """Includes reasoning tokens."""
    cached_tokens: int = 0
    cache_write_tokens: int = 0
    reasoning_tokens: int = 0
    estimated: bool = False


@dataclass(frozen=True, slots=True)
class ModelReply:
    seq: int
    """That of the call it answers."""
    text: str = ""
    tool_calls: tuple[ToolCall, ...] = ()
    stop_reason: str | None = None
    model: str | None = None
    usage: Usage | None = None
    error: str | None = None
    latency_ms: float = 0.0
    first_token_ms: float | None = None
    reused: bool = False
    """Answered from a record, so nothing was paid."""
    cost: float | None = None
    """In US dollars, set by the orchestrator. None means unknown, never zero."""


@dataclass(frozen=True, slots=True)
class ModelCall:
    seq: int
    provider: str
    """The wire format's owner: `openai`, `azure`, `anthropic`, and so on."""
    api: str
    """`chat`, `responses`, `messages`, `completions` or `embeddings`."""
    model: str
    messages: tuple[Message, ...] = ()
    """Everything that the model read, system prompt first. Empty for embeddings."""
    tools: tuple[JsonObject, ...] = ()
    params: JsonObject = field(default_factory=dict)
    host: str = ""
    started_ms: float = 0.0
    key: str | None = None
    """A digest of the URL and body. Set only when the worker asks before sending."""
    reply: ModelReply | None = None
    """None until the call ends: a hung case shows what it was waiting for."""
    parent: int | None = None
    """The `seq` of the span in which it began."""
    sizes: tuple[int, ...] = ()
    """Estimated tokens of each tool and then each message, kept when redaction hides the text."""

    @property
    def generates(self) -> bool:
        return self.api != "embeddings"


SectionType = Literal[
    "system_prompt",
    "instruction",
    "user_message",
    "history",
    "retrieval",
    "memory",
    "tool_definition",
    "tool_result",
]
Rejection = Literal[
    "budget", "relevance", "expiry", "duplicate", "policy", "missing_dependency", "manual"
]


@dataclass(frozen=True, slots=True)
class ContextItem:
    """Text that an app offered to a `ContextAssembler`."""

    id: str
    text: str
    tokens: int
    type: SectionType = "retrieval"
    source: str | None = None
    score: float | None = None
    reason: Rejection | None = None
    """Why it was rejected. None if it was kept."""
    detail: str = ""


@dataclass(frozen=True, slots=True)
class Packing:
    """How a `ContextAssembler` filled its budget."""

    seq: int
    budget: int
    used: int
    items: tuple[ContextItem, ...]
    started_ms: float = 0.0
    parent: int | None = None


SpanKind = Literal["turn", "step", "tool", "agent"]


@dataclass(frozen=True, slots=True)
class Span:
    """A turn of a conversation, or a part of its work that the app named."""

    seq: int
    kind: SpanKind
    name: str
    role: str | None = None
    input: str | None = None
    """What the user said, or a tool's arguments as JSON."""
    output: str | None = None
    value: Any = None
    """The output as JSON values, where it was structured."""
    started_ms: float = 0.0
    latency_ms: float | None = None
    """None until it ends, and for a tool call."""
    error: str | None = None
    parent: int | None = None


@dataclass(frozen=True, slots=True)
class Attachment:
    name: str
    url: str
    """The content, as a base64 `data:` URL."""

    @property
    def media_type(self) -> str:
        return type_and_size(self.url)[0]

    @property
    def size(self) -> int:
        return type_and_size(self.url)[1]


@dataclass(frozen=True, slots=True)
class Note:
    """Something that limits what the trace can prove."""

    kind: Literal["capture", "ownership", "answer", "intervention"]
    text: str


@dataclass(frozen=True, slots=True)
class Failure:
    """Why a case has no answer."""

    kind: Literal["exception", "exit", "signal", "memory", "timeout"]
    message: str
    stack: str | None = None
    where: str | None = None
    """The innermost line of the app's own code, as `file:line`."""
    output: str = ""
    """The end of what the app printed during the case."""


@dataclass(frozen=True, slots=True)
class Trace:
    answer: str | None = None
    """None after a failure, a halt, or a result with no evident answer (see `notes`)."""
    failure: Failure | None = None
    retrievals: tuple[Retrieval, ...] = ()
    calls: tuple[ModelCall, ...] = ()
    notes: tuple[Note, ...] = ()
    latency_ms: float = 0.0
    halted: bool = False
    """The orchestrator ended the case early, before a call that it did not want to pay for."""
    cold: bool = False
    """The case began before its worker had finished any, so its latency includes warm-up."""
    spans: tuple[Span, ...] = ()
    attachments: tuple[Attachment, ...] = ()
    began_at: float | None = None
    """In seconds since 1970. Only production traces have it."""
    redaction: str = "none"
    """`none`, `hash`, `truncate`, `drop_content`, or `custom:NAME` for the user's function."""
    packings: tuple[Packing, ...] = ()

    @property
    def is_readable(self) -> bool:
        """Its texts can be read and compared: whole, but for what the user's function hid."""
        return self.redaction == "none" or self.redaction.startswith("custom:")
