"""Read a response body in each wire format: whole, streamed, or cut short."""

import base64
import json
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from contexteval_protocol.trace import ToolCall, Usage
from contexteval_worker.hooks.models.prompts import chat_tool_calls, item_tool_call, tool_call

_SSE_DATA = re.compile(rb"^data: *(\{.*)", re.MULTILINE)
_BEDROCK_DATA = re.compile(rb'"bytes" *: *"([A-Za-z0-9+/=]+)"')
_OBJECT = re.compile(rb"\s*[\[{]")


@dataclass(slots=True)
class Reading:
    texts: list[str] = field(default_factory=list)
    calls: dict[object, list[Any]] = field(default_factory=dict)
    """Id, name and arguments so far, under the index that the stream uses."""
    stop_reason: str | None = None
    model: str | None = None
    counts: dict[str, Any] = field(default_factory=dict)
    error: str | None = None
    complete: bool = False
    first_token_at: int | None = None
    """How many bytes of a stream had come with its first token."""

    @property
    def text(self) -> str:
        return "".join(self.texts)

    @property
    def tool_calls(self) -> tuple[ToolCall, ...]:
        return tuple(tool_call(*call) for call in self.calls.values())

    def add_text(self, text: object) -> None:
        if isinstance(text, list):  # Some compatible servers send typed parts.
            text = "".join(part.get("text") or "" for part in text)
        if text and isinstance(text, str):
            self.texts.append(text)

    def add_call(self, key: object, call: ToolCall | None) -> None:
        if call:
            self.calls[key] = [call.id, call.name, call.arguments]

    def add_header(self, data: dict[str, Any]) -> None:
        if model := data.get("model"):
            self.model = str(model)
        if usage := data.get("usage"):
            self.counts |= {name: count for name, count in usage.items() if count is not None}
        if error := data.get("error"):
            self.error = str(error.get("message", error) if isinstance(error, dict) else error)


def read(api: str, body: bytes, ended: bool) -> Reading:
    """`ended` says that the server finished sending. The body shows whether it is a stream."""
    reading = Reading()
    if _OBJECT.match(body):
        if ended:
            _WHOLE[api](reading, json.loads(body))
            reading.complete = True
        return reading
    for end, event in _events(body):
        _EVENT[api](reading, event)
        if reading.first_token_at is None and (reading.texts or reading.calls):
            reading.first_token_at = end
    if api in ("chat", "completions"):
        # The usage comes after the stop reason, so that alone does not end a stream.
        reading.complete = b"[DONE]" in body[-32:] or (ended and reading.stop_reason is not None)
    return reading


def usage_of(api: str, counts: dict[str, Any]) -> Usage | None:
    def count(source: Any, name: str, other_name: str = "") -> int:
        return int(source.get(name) or source.get(other_name) or 0) if source else 0

    inputs = count(counts, "prompt_tokens", "input_tokens")
    outputs = count(counts, "completion_tokens", "output_tokens")
    if api == "embeddings":
        inputs = inputs or count(counts, "total_tokens", "prompt_eval_count")
    given = counts.get("prompt_tokens_details") or counts.get("input_tokens_details")
    made = counts.get("completion_tokens_details") or counts.get("output_tokens_details")
    cached, written = count(given, "cached_tokens"), count(given, "cache_write_tokens")
    if api == "messages":
        cached = count(counts, "cache_read_input_tokens")
        written = count(counts, "cache_creation_input_tokens")
        inputs += cached + written
    if not inputs and not outputs:
        return None
    reasoning = count(made, "reasoning_tokens", "thinking_tokens")
    return Usage(inputs, outputs, cached, written, reasoning)


def _events(body: bytes) -> Iterable[tuple[int, dict[str, Any]]]:
    """Each with the offset of its end."""
    binary = body.startswith(b"\0")  # Bedrock's frames open with their length.
    matches = list((_BEDROCK_DATA if binary else _SSE_DATA).finditer(body))
    texts = [base64.b64decode(match[1]) if binary else match[1] for match in matches]
    try:
        events = json.loads(b"[%s]" % b",".join(texts))  # Much quicker than one at a time.
    except ValueError:
        events = list(map(_event_or_nothing, texts))
    return zip(map(re.Match.end, matches), events, strict=True)


def _event_or_nothing(text: bytes) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        return {}  # The line was cut off.


def _first_choice(reading: Reading, data: dict[str, Any]) -> dict[str, Any]:
    reading.add_header(data)
    choices: Iterable[dict[str, Any]] = data.get("choices") or ()
    for choice in choices:
        if not choice.get("index"):
            reading.stop_reason = choice.get("finish_reason") or reading.stop_reason
            if "text" in choice:
                reading.add_text(choice["text"])
            return choice
    return {}


def _chat(reading: Reading, data: dict[str, Any]) -> None:
    message = _first_choice(reading, data).get("message") or {}
    reading.add_text(message.get("content") or message.get("refusal"))
    for index, call in enumerate(chat_tool_calls(message)):
        reading.add_call(index, call)


def _chat_event(reading: Reading, event: dict[str, Any]) -> None:
    delta = _first_choice(reading, event).get("delta") or {}
    reading.add_text(delta.get("content") or delta.get("refusal"))
    if not (delta.get("tool_calls") or delta.get("function_call")):
        return
    indexes = [piece.get("index", piece.get("id")) for piece in delta.get("tool_calls") or ()]
    for index, piece in zip([*indexes, "function_call"], chat_tool_calls(delta), strict=False):
        call = reading.calls.setdefault(index, [None, "", ""])
        call[:] = call[0] or piece.id, call[1] or piece.name, call[2] + piece.arguments


def _response(reading: Reading, data: dict[str, Any]) -> None:
    reading.add_header(data)
    reason = (data.get("incomplete_details") or {}).get("reason")
    reading.stop_reason = reason or data.get("status")
    if data.get("output"):
        reading.texts.clear()
        reading.calls.clear()
    for index, item in enumerate(data.get("output") or ()):
        reading.add_call(index, item_tool_call(item))
        if item.get("type") == "message":
            for part in item.get("content") or ():
                reading.add_text(part.get("text") or part.get("refusal"))


def _response_event(reading: Reading, event: dict[str, Any]) -> None:
    index = event.get("output_index")
    match event.get("type"):
        case "response.output_text.delta" | "response.refusal.delta":
            reading.add_text(event.get("delta"))
        case "response.output_item.added" | "response.output_item.done":
            reading.add_call(index, item_tool_call(event["item"]))
        case "response.function_call_arguments.delta" if index in reading.calls:
            reading.calls[index][2] += event["delta"]
        case "response.created":
            reading.add_header(event["response"])
        case "response.completed" | "response.incomplete" | "response.failed":
            _response(reading, event["response"])
            reading.complete = True
        case "error":
            reading.add_header({"error": event.get("error") or event})


def _message(reading: Reading, data: dict[str, Any]) -> None:
    reading.add_header(data)
    reading.stop_reason = data.get("stop_reason")
    for index, block in enumerate(data.get("content") or ()):
        reading.add_text(block.get("text"))
        reading.add_call(index, item_tool_call(block))


def _message_event(reading: Reading, event: dict[str, Any]) -> None:
    index, delta = event.get("index"), event.get("delta") or {}
    reading.add_header(event)
    match event.get("type"):
        case "message_start":
            _message(reading, event["message"])
        case "content_block_start":
            block = event["content_block"]
            reading.add_text(block.get("text"))
            reading.add_call(index, item_tool_call({**block, "input": block.get("input") or None}))
        case "content_block_delta" if index in reading.calls:
            reading.calls[index][2] += delta.get("partial_json") or ""
        case "content_block_delta":
            reading.add_text(delta.get("text"))
        case "content_block_stop" if index in reading.calls:
            reading.calls[index][2] = reading.calls[index][2] or "{}"
        case "message_delta":
            reading.stop_reason = delta.get("stop_reason")
            reading.complete = reading.stop_reason is not None  # litellm reads no further.
        case "message_stop":
            reading.complete = True


def _embeddings(reading: Reading, data: Any) -> None:
    if isinstance(data, dict):
        reading.add_header(data)
        reading.counts |= (data.get("meta") or {}).get("billed_units") or {}  # Cohere
        reading.counts["prompt_eval_count"] = data.get("prompt_eval_count")  # Ollama


_WHOLE = {
    "chat": _chat,
    "completions": _chat,
    "responses": _response,
    "messages": _message,
    "embeddings": _embeddings,
}
_EVENT = {
    "chat": _chat_event,
    "completions": _chat_event,
    "responses": _response_event,
    "messages": _message_event,
    "embeddings": _embeddings,
}
