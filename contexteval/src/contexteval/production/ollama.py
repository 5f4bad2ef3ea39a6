"""Ollama's own API, put into the chat format that the hooks read."""

import json
from collections.abc import Iterator
from typing import Any

from contexteval_worker.hooks.models.exchange import Exchange, Pieces
from contexteval_worker.hooks.runtime import ASYNC

PATHS = ("/api/chat", "/api/generate")

_NOT_SETTINGS = ("images", "context", "options", "prompt")


def exchange_for(url: str, content: bytes) -> Exchange | None:
    try:
        body = json.loads(content)
    except ValueError:
        return None
    # With neither, the request only loads or unloads the model.
    if not (isinstance(body, dict) and (body.get("messages") or body.get("prompt"))):
        return None
    chat = {name: it for name, it in body.items() if name not in _NOT_SETTINGS}
    chat.setdefault("messages", [{"role": "user", "content": body.get("prompt")}])
    return Exchange(ASYNC, "ollama", "chat", url, (body.get("options") or {}) | chat)


def as_chat_events(pieces: Pieces) -> Pieces:
    """A reply is one JSON object, or a stream of them, one to a line."""
    rest, moment, calls = b"", 0.0, [0]
    for moment, piece in pieces:
        *lines, rest = (rest + piece).split(b"\n")
        for line in lines:
            yield from _event(moment, line, calls)
    yield from _event(moment, rest, calls)


def _event(moment: float, line: bytes, calls: list[int]) -> Iterator[tuple[float, bytes]]:
    try:
        data = json.loads(line)
    except ValueError:  # Blank, or cut off.
        return
    message = data.get("message") or {"content": data.get("response")}
    for call in message.get("tool_calls") or ():  # Each comes whole.
        call["index"], calls[0] = calls[0], calls[0] + 1
    reason = data.get("done_reason") or "stop" if data.get("done") else None
    event: dict[str, Any] = {
        "model": data.get("model"),
        "error": data.get("error"),
        "choices": [{"delta": message, "finish_reason": reason}],
        "usage": {
            "prompt_tokens": data.get("prompt_eval_count"),
            "completion_tokens": data.get("eval_count"),
        },
    }
    yield moment, b"data: %s\n" % json.dumps(event).encode()
