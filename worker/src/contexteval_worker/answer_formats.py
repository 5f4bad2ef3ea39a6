"""Where SDKs and frameworks keep a reply's text. Recognised by shape, as none is imported here."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

MISSING: Any = object()

_TEXT_BLOCKS = ("text", "output_text", "text_delta")
_TEXT_EVENTS = (None, "text", "token", "delta", "content", "chunk", "answer", "message")
_PIECE_NAMES = ("answer", "token", "delta", "content", "text", "chunk", "output", "response")
_ASSISTANT = ("assistant", "ai", "AIMessageChunk", "model")


def get(value: Any, name: str) -> Any:
    """A key, index or attribute, or `MISSING`."""
    if isinstance(value, Mapping):
        return value.get(name, MISSING)
    if isinstance(value, list | tuple) and name.removeprefix("-").isdecimal():
        return value[int(name)] if -len(value) <= int(name) < len(value) else MISSING
    return MISSING if isinstance(value, str) else getattr(value, name, MISSING)


def is_stream_manager(value: object) -> bool:
    return type(value).__name__.endswith("StreamManager")


def is_stream(value: object) -> bool:
    named = type(value).__name__.endswith("Stream") and isinstance(value, Iterable)
    return named or isinstance(value, Iterator)


def was_made_async(stream: object) -> bool:
    """litellm's streams have both interfaces, and only that of the call that made them works."""
    return str(get(get(stream, "logging_obj"), "call_type")).startswith("a")


def has_lazy_text(value: object) -> bool:
    return lazy_part(value) is not MISSING


def lazy_part(value: Any) -> Any:
    """The stream inside a streaming response of LlamaIndex or Starlette."""
    names = getattr(value, "__dict__", ())
    if "achat_stream" in names and value.achat_stream is not None:
        return value.async_response_gen()
    if "response_gen" in names:
        return value.response_txt if getattr(value, "response_txt", None) else value.response_gen
    if "chat_stream" in names:
        return value.response_gen
    return value.body_iterator if "body_iterator" in names else MISSING


def unwrap(value: Any) -> Any:
    """One step from a known kind of result towards its text, or `MISSING`."""
    if (lazy := lazy_part(value)) is not MISSING:
        return lazy
    if type(value).__name__.endswith("APIResponse") and hasattr(value, "parse"):
        return value.parse()
    if _present(get(value, "answer")):
        return MISSING
    if isinstance(choices := get(value, "choices"), list) and choices:
        message = get(choices[0], "message")
        if message is MISSING:
            return get(choices[0], "text")
        return _first(message, "content", "refusal") or ""
    if get(value, "object") == "response" and isinstance(get(value, "output"), list):
        messages = [item for item in get(value, "output") if get(item, "type") == "message"]
        return "".join(_blocks_text(get(item, "content")) for item in messages)
    if _is_message(value):
        return _message_text(value) if _role(value) in _ASSISTANT else MISSING
    if isinstance(value, list) and value and all(map(_is_message, value)):
        return value[-1]
    if isinstance(value, list) and value and all(get(b, "type") in _TEXT_BLOCKS for b in value):
        return _blocks_text(value)
    messages = get(value, "messages")
    if isinstance(messages, list) and messages and _role(messages[-1]) in _ASSISTANT:
        return MISSING if _present(get(value, "final_answer")) else messages[-1]
    return MISSING


def piece_text(piece: Any) -> str | None:
    """The text that one piece of a stream adds. None for sources and other events."""
    if isinstance(piece, str):
        return piece
    kind = get(piece, "type")
    if isinstance(choices := get(piece, "choices"), list):
        first = next((c for c in choices if get(c, "index") in (0, None, MISSING)), None)
        return _text(_first(get(first, "delta"), "content", "refusal") or get(first, "text"))
    if is_sdk_event(piece):
        # Stream helpers repeat each delta as an event of their own, so only one form is read.
        if kind in ("response.output_text.delta", "response.refusal.delta", "content.delta"):
            return _text(get(piece, "delta"))
        return _text(get(get(piece, "delta"), "text")) if kind == "content_block_delta" else None
    if _is_message(piece):
        return _message_text(piece) if _role(piece) in _ASSISTANT else None
    if _present(get(piece, "question")) and _present(get(piece, "answer")):
        return None  # A whole state, and not an increment.
    if isinstance(answer := get(piece, "answer"), str):
        return answer
    event = _first(piece, "type", "event")
    if event not in _TEXT_EVENTS or _present(
        _first(piece, "id", "score", "source", "url", "title")
    ):
        return None
    inner = _first(piece, *_PIECE_NAMES, *(("data",) if event else ()))
    return _message_text(inner) if _is_message(inner) else _text(inner)


def is_sdk_event(piece: object) -> bool:
    return type(piece).__module__.startswith(("openai.", "anthropic.", "litellm."))


def is_graph_token(piece: object) -> bool:
    pair = isinstance(piece, tuple) and len(piece) == 2
    return pair and get(get(piece, "1"), "langgraph_node") is not MISSING


def is_node_update(piece: object) -> bool:
    values = list(piece.values()) if isinstance(piece, Mapping) else []
    return len(values) == 1 and isinstance(values[0], Mapping)


def _role(value: Any) -> Any:
    role = _first(value, "role", "type")
    return getattr(role, "value", role)


def _is_message(value: Any) -> bool:
    roles = (*_ASSISTANT, "user", "human", "system", "developer", "tool")
    return get(value, "content") is not MISSING and _role(value) in roles


def _message_text(message: Any) -> str:
    content = get(message, "content")
    return content if isinstance(content, str) else _blocks_text(content or ())


def _blocks_text(blocks: Any) -> str:
    """Thinking, citations and tool calls are not the answer."""
    return "".join(
        block if isinstance(block, str) else _first(block, "text", "refusal") or ""
        for block in blocks
        if isinstance(block, str) or get(block, "type") in (*_TEXT_BLOCKS, "refusal")
    )


def _first(value: Any, *names: str) -> Any:
    return next((found for name in names if _present(found := get(value, name))), None)


def _present(value: object) -> bool:
    return value is not MISSING and value is not None


def _text(value: object) -> str | None:
    return value if isinstance(value, str) else None
