"""The attributes of each exported span. None leaves one out."""

import math
from collections.abc import Iterable, Sequence

from contexteval.records.runs import Result
from contexteval.store.database import dump
from contexteval_protocol.trace import Chunk, Message, ModelCall, Retrieval, Span, Stage

Attributes = dict[str, object]

_KIND, _OPERATION = "openinference.span.kind", "gen_ai.operation.name"
_SETTINGS = ("temperature", "top_p", "max_tokens", "seed", "frequency_penalty", "presence_penalty")


def of_result(result: Result) -> Attributes:
    case, outcome, found = result.case, result.outcome, result.diagnosis
    assert outcome is not None, "only cases that have run are exported"
    return {
        _KIND: "CHAIN",
        **_said(case.question, outcome.trace.answer),
        "tag.tags": case.tags or None,
        "contexteval.case.id": case.id,
        "contexteval.case.expected": case.expected or None,
        "contexteval.repeat": result.repeat,
        "contexteval.status": outcome.status,
        "contexteval.grade.reason": outcome.grade and outcome.grade.reason,
        "contexteval.label": found and found.label,
        "contexteval.cause": found and found.cause,
        "contexteval.diagnosis": found and found.summary,
        "contexteval.redaction": outcome.trace.redaction,
    }


def of_span(span: Span) -> Attributes:
    common = {"contexteval.span.kind": span.kind, **_said(span.input, span.output)}
    if span.kind not in ("tool", "agent"):
        return {_KIND: "CHAIN", **common}
    return {
        _KIND: span.kind.upper(),
        _OPERATION: "execute_tool" if span.kind == "tool" else "invoke_agent",
        f"gen_ai.{span.kind}.name": span.name,
        f"{span.kind}.name": span.name,
        **common,
    }


def of_stage(retrieval: Retrieval, index: int) -> Attributes:
    stage = retrieval.stages[index] if retrieval.stages else Stage("", "retriever", ())
    if stage.kind == "reranker":
        given = retrieval.stages[index - 1].chunks if index else ()
        return {
            _KIND: "RERANKER",
            "reranker.query": retrieval.query,
            "reranker.top_k": stage.top_k,
            **_flat("reranker.input_documents", map(_document, given)),
            **_flat("reranker.output_documents", map(_document, stage.chunks)),
        }
    ranking = [{"id": chunk.id, "score": _score(chunk)} for chunk in stage.chunks]
    return {
        _KIND: "RETRIEVER",
        _OPERATION: "retrieval",
        "gen_ai.retrieval.query.text": retrieval.query,
        "gen_ai.retrieval.documents": dump(ranking),
        "gen_ai.request.top_k": stage.top_k,
        **_said(retrieval.query, None),
        **_flat("retrieval.documents", map(_document, stage.chunks)),
    }


def of_call(call: ModelCall) -> Attributes:
    reply = call.reply
    found: Attributes = {
        _KIND: "LLM" if call.generates else "EMBEDDING",
        _OPERATION: "chat" if call.generates else "embeddings",
        "gen_ai.provider.name": call.provider,
        "gen_ai.request.model": call.model,
        "gen_ai.response.model": reply and reply.model,
        "gen_ai.tool.definitions": dump(call.tools) if call.tools else None,
        "server.address": call.host or None,
        "llm.provider": call.provider,
        "llm.model_name": (reply and reply.model) or call.model,
        "llm.invocation_parameters": dump(call.params),
        "llm.cost.total": reply and reply.cost,
        **_flat("llm.tools", ({"tool.json_schema": dump(tool)} for tool in call.tools)),
        **_messages("input", call.messages),
    }
    for name in _SETTINGS:
        if isinstance(value := call.params.get(name), int | float):
            found[f"gen_ai.request.{name}"] = value
    if reply and call.generates and (reply.text or reply.tool_calls or not reply.error):
        said = Message("assistant", reply.text, reply.tool_calls)
        found |= _messages("output", [said], finish_reason=reply.stop_reason or "stop")
        found["gen_ai.response.finish_reasons"] = reply.stop_reason and (reply.stop_reason,)
    if reply and (usage := reply.usage):
        for genai, openinference, count in (
            ("input_tokens", "prompt", usage.input_tokens),
            ("output_tokens", "completion", usage.output_tokens),
            ("cache_read.input_tokens", "prompt_details.cache_read", usage.cached_tokens),
            ("cache_creation.input_tokens", "prompt_details.cache_write", usage.cache_write_tokens),
            ("reasoning.output_tokens", "completion_details.reasoning", usage.reasoning_tokens),
        ):
            if count or "details" not in openinference:
                found[f"gen_ai.usage.{genai}"] = found[f"llm.token_count.{openinference}"] = count
        found["llm.token_count.total"] = usage.input_tokens + usage.output_tokens
    return found


def _said(given: str | None, returned: str | None) -> Attributes:
    sides = (it for it in (("input", given), ("output", returned)) if it[1] is not None)
    return {
        f"{side}.{name}": value
        for side, text in sides
        for name, value in (("value", text), ("mime_type", "text/plain"))
    }


def _flat(name: str, items: Iterable[Attributes]) -> Attributes:
    return {
        f"{name}.{index}.{key}": value
        for index, item in enumerate(items)
        for key, value in item.items()
    }


def _score(chunk: Chunk) -> float | None:
    return float(chunk.score) if chunk.score is not None and math.isfinite(chunk.score) else None


def _document(chunk: Chunk) -> Attributes:
    return {
        "document.id": chunk.id,
        "document.content": chunk.text,
        "document.score": _score(chunk),
        "document.metadata": dump(chunk.metadata),
    }


def _messages(side: str, messages: Sequence[Message], **more: str) -> Attributes:
    if not messages:
        return {}
    listed = [{"role": it.role, "parts": _parts(it), **more} for it in messages]
    flat = _flat(f"llm.{side}_messages", map(_flat_message, messages))
    return {f"gen_ai.{side}.messages": dump(listed), **flat}


def _parts(message: Message) -> list[Attributes]:
    if message.role == "tool":
        return [
            {"type": "tool_call_response", "id": message.tool_call_id, "response": message.text}
        ]
    text: list[Attributes] = [{"type": "text", "content": message.text}] if message.text else []
    return text + [
        {"type": "tool_call", "id": it.id, "name": it.name, "arguments": it.arguments}
        for it in message.tool_calls
    ]


def _flat_message(message: Message) -> Attributes:
    calls: Iterable[Attributes] = (
        {
            "tool_call.id": call.id,
            "tool_call.function.name": call.name,
            "tool_call.function.arguments": call.arguments,
        }
        for call in message.tool_calls
    )
    return {
        "message.role": message.role,
        "message.content": message.text,
        "message.tool_call_id": message.tool_call_id,
        **_flat("message.tool_calls", calls),
    }
