"""Read one span by the GenAI conventions or by OpenInference's. Any attribute may be absent."""

import json
import math
import re
from collections.abc import Iterator
from typing import Any, Literal

from contexteval.production.otlp.files import Attributes, OtelSpan
from contexteval_protocol.codec import plain
from contexteval_protocol.trace import Chunk, Message, ModelCall, ModelReply, Stage, ToolCall, Usage
from contexteval_worker.hooks.models import prompts
from contexteval_worker.spans import as_text

Kind = Literal["llm", "embedding", "retriever", "reranker", "tool", "agent", "chain"]

_KINDS: dict[str, Kind] = {
    **dict.fromkeys(("llm", "chat", "text_completion", "generate_content", "completion"), "llm"),
    **dict.fromkeys(("embedding", "embeddings"), "embedding"),
    **dict.fromkeys(("retriever", "retrieval"), "retriever"),
    **dict.fromkeys(("reranker", "rerank"), "reranker"),
    **dict.fromkeys(("tool", "execute_tool"), "tool"),
    **dict.fromkeys(("agent", "invoke_agent"), "agent"),
    **dict.fromkeys(("chain", "invoke_workflow"), "chain"),
}
_DETAILS = "gen_ai.client.inference.operation.details"
_ROLES = {"human": "user", "ai": "assistant", "model": "assistant", "function": "tool"}
_INDEXED = re.compile(r"([0-9]{1,9})\.(.+)")
_HIDDEN = "__REDACTED__"
"""What OpenInference writes when it is told to hide a value."""


def kind_of(span: OtelSpan) -> Kind | None:
    found = span.attributes
    for name in ("openinference.span.kind", "gen_ai.operation.name", "llm.request.type"):
        if name in found:
            return _KINDS.get(str(found[name]).lower())
    return "llm" if "gen_ai.request.model" in found else None


def text_of(found: Attributes, *names: str) -> str | None:
    value = next((it for name in names if (it := found.get(name)) not in (None, _HIDDEN)), None)
    return None if value is None else as_text(value)


def parsed(value: Any) -> Any:
    """Structured values often come as JSON text."""
    if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
        try:
            return plain(json.loads(value))
        except (ValueError, RecursionError):
            return value
    return value


def error_of(span: OtelSpan) -> str | None:
    if span.error is None:
        return None
    raised = exception_of(span)
    said = ": ".join(
        filter(None, (text_of(raised, f"exception.{it}") for it in ("type", "message")))
    )
    return span.error or said or text_of(span.attributes, "error.type") or "error"


def exception_of(span: OtelSpan) -> Attributes:
    return next((found for name, found in span.events if name == "exception"), {})


def call_of(span: OtelSpan, seq: int, started_ms: float, latency_ms: float) -> ModelCall:
    found = span.attributes
    for name, more in span.events:
        if name == _DETAILS or name.startswith("gen_ai.content."):
            found = more | found
    settings = parsed(text_of(found, "llm.invocation_parameters"))
    settings = (settings if isinstance(settings, dict) else {}) | {
        name.removeprefix("gen_ai.request."): value
        for name, value in found.items()
        if name.startswith("gen_ai.request.")
    }
    answering = text_of(found, "gen_ai.response.model", "llm.model_name", "embedding.model_name")
    api = "embeddings" if kind_of(span) == "embedding" else "chat"
    said = messages_of(found, "output")[:1] if api == "chat" else []
    reasons = parsed(found.get("gen_ai.response.finish_reasons") or found.get("llm.finish_reason"))
    reply = ModelReply(
        seq,
        said[0].text if said else "",
        said[0].tool_calls if said else (),
        str(reasons[0] if isinstance(reasons, list) else reasons) if reasons else None,
        answering,
        _usage(found),
        error_of(span),
        latency_ms,
        cost=number(found.get("llm.cost.total")),
    )
    tools = _objects(found.get("gen_ai.tool.definitions")) or [
        parsed(it.get("tool.json_schema")) for it in _listed(found, "llm.tools")
    ]
    provider = ("gen_ai.provider.name", "gen_ai.system", "llm.provider", "llm.system")
    return ModelCall(
        seq,
        (text_of(found, *provider) or "").lower(),
        api,
        str(settings.get("model") or answering or ""),
        tuple(messages_of(found, "input")) if api == "chat" else (),
        prompts.tools_of({"tools": tools}),
        prompts.params_of(api, settings),
        text_of(found, "server.address") or "",
        started_ms,
        reply=reply,
    )


def messages_of(found: Attributes, side: Literal["input", "output"]) -> list[Message]:
    older = "prompt" if side == "input" else "completion"
    role = "user" if side == "input" else "assistant"
    listed = _objects(found.get(f"gen_ai.{side}.messages")) or _objects(
        found.get(f"gen_ai.{older}")
    )
    messages = [it for message in listed for it in _from_parts(message, role)] or [
        _from_flat(it, role)
        for it in _listed(found, f"llm.{side}_messages") or _listed(found, f"gen_ai.{older}")
    ]
    if not messages:
        flat = _listed(found, "llm.prompts" if side == "input" else "llm.choices")
        texts = [text_of(it, f"{older}.text") for it in flat] or [text_of(found, f"gen_ai.{older}")]
        messages = [Message(role, text) for text in texts if text]
    if side == "input" and (system := parsed(found.get("gen_ai.system_instructions"))):
        messages[:0] = _from_parts({"parts": system}, "system")
    return messages


def stage_of(span: OtelSpan) -> Stage:
    found, reranks = span.attributes, kind_of(span) == "reranker"
    top_k = number(found.get("reranker.top_k" if reranks else "gen_ai.request.top_k"))
    chunks = chunks_of(found, "reranker.output_documents" if reranks else "retrieval.documents")
    kind: Literal["reranker", "retriever"] = "reranker" if reranks else "retriever"
    return Stage(span.name, kind, chunks, int(top_k) if top_k else None)


def chunks_of(found: Attributes, name: str) -> tuple[Chunk, ...]:
    documents = [
        {key.removeprefix("document."): value for key, value in it.items()}
        for it in _listed(found, name)
    ] or _objects(found.get("gen_ai.retrieval.documents"))
    return tuple(
        Chunk(
            text_of(it, "id"),
            text_of(it, "content", "text"),
            number(it.get("score")),
            metadata if isinstance(metadata := parsed(it.get("metadata")), dict) else {},
        )
        for it in documents
    )


def number(value: Any) -> float | None:
    try:
        return found if math.isfinite(found := float(value)) else None
    except (TypeError, ValueError, OverflowError):
        return None


def _usage(found: Attributes) -> Usage | None:
    def count(genai: str, openinference: str) -> int:
        names = (f"gen_ai.usage.{genai}", f"gen_ai.usage.{openinference}_tokens")
        given = text_of(found, *names, f"llm.token_count.{openinference}")
        return int(min(max(number(given) or 0, 0), 2**40))

    usage = Usage(
        count("input_tokens", "prompt"),
        count("output_tokens", "completion"),
        count("cache_read.input_tokens", "prompt_details.cache_read"),
        count("cache_creation.input_tokens", "prompt_details.cache_write"),
        count("reasoning.output_tokens", "completion_details.reasoning"),
    )
    return usage if usage.input_tokens or usage.output_tokens else None


def _objects(value: Any) -> list[Attributes]:
    value = parsed(value)
    return [it for it in value if isinstance(it, dict)] if isinstance(value, list) else []


def _listed(found: Attributes, name: str) -> list[Attributes]:
    """A list that was flattened into `name.0.field`, `name.1.field` and so on."""
    items: dict[int, Attributes] = {}
    prefix = name + "."
    for key, value in found.items():
        if key.startswith(prefix) and (parts := _INDEXED.fullmatch(key, len(prefix))):
            items.setdefault(int(parts[1]), {})[parts[2]] = value
    return [items[index] for index in sorted(items)]


def _role(given: object, default: str) -> str:
    role = str(given or default).lower()
    return _ROLES.get(role, role)


def _from_parts(message: Attributes, role: str) -> Iterator[Message]:
    given = message.get("parts", message.get("content"))
    parts = [{"content": given}] if isinstance(given, str) else _objects(given)
    texts, calls, results = [], [], 0
    for part in parts:
        kind = part.get("type", "text")
        if kind == "tool_call":
            calls.append(prompts.tool_call(part.get("id"), part.get("name"), part.get("arguments")))
        elif kind == "tool_call_response":
            results += 1
            yield Message(
                "tool", text_of(part, "response", "result") or "", (), text_of(part, "id")
            )
        elif kind == "text":
            texts.append(text_of(part, "content", "text") or "")
    if texts or calls or not results:
        yield Message(_role(message.get("role"), role), "\n".join(texts), tuple(calls))


def _from_flat(flat: Attributes, role: str) -> Message:
    fields = {key.removeprefix("message."): value for key, value in flat.items()}
    parts = (text_of(it, "message_content.text") for it in _listed(fields, "contents"))
    calls: list[ToolCall] = [
        prompts.tool_call(
            text_of(it, "tool_call.id", "id"),
            text_of(it, "tool_call.function.name", "name"),
            text_of(it, "tool_call.function.arguments", "arguments"),
        )
        for it in _listed(fields, "tool_calls")
    ]
    text = text_of(fields, "content") or "\n".join(filter(None, parts))
    return Message(
        _role(fields.get("role"), role), text, tuple(calls), text_of(fields, "tool_call_id")
    )
