"""Read a request body in each wire format, and write new message texts back into it."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from contexteval_protocol.codec import plain
from contexteval_protocol.trace import JsonObject, Media, Message, ToolCall
from contexteval_worker.hooks.models.media import media_in

Body = Mapping[str, Any]
Path = tuple[str | int, ...]

_JOIN = "\n"
_CONTENT = frozenset(
    {"model", "messages", "system", "instructions", "input", "prompt", "tools", "functions"}
)
_EMBEDDED = ("input", "inputs", "texts", "prompt", "content", "requests")
_CREDENTIALS = ("api_key", "apikey", "authorization", "headers", "password", "secret", "_token")
_SCHEMAS = frozenset({"parameters", "input_schema", "schema"})


@dataclass(slots=True)
class _Part:
    text: str
    path: Path
    block: Path | None = None
    """What to remove if the text goes. Providers refuse an empty text block."""


@dataclass(slots=True)
class _Entry:
    role: str
    parts: Sequence[_Part]
    tool_calls: tuple[ToolCall, ...] = ()
    tool_call_id: str | None = None
    content: Any = None

    @property
    def media(self) -> tuple[Media, ...]:
        return () if type(self.content) is str else media_in(self.content)

    @property
    def text(self) -> str:
        return (
            self.parts[0].text if len(self.parts) == 1 else _JOIN.join(p.text for p in self.parts)
        )


def messages_of(api: str, body: Body) -> tuple[Message, ...]:
    return tuple(
        [
            Message(it.role, it.text, it.tool_calls, it.tool_call_id, it.media)
            for it in _entries(api, body)
        ]
    )


def tools_of(body: Body) -> tuple[JsonObject, ...]:
    if not (tools := body.get("tools") or body.get("functions")):
        return ()
    return tuple(_scrubbed(plain(tool)) for tool in tools if isinstance(tool, Mapping))


def params_of(api: str, body: Body) -> JsonObject:
    content = {"model", *_EMBEDDED} if api == "embeddings" else _CONTENT
    return {
        name: value if type(value) in (str, bool) else _scrubbed(plain(value))
        for name, value in body.items()
        if name not in content and not _is_credential(name)
    }


def held_by_server(body: Body) -> str | None:
    """What names text that the model reads and the request does not hold."""
    for name in ("previous_response_id", "conversation", "data_sources"):
        if body.get(name):
            return name
    for tool in body.get("tools") or ():
        if str(kind := tool.get("type")).startswith(("file_search", "web_search", "web_fetch")):
            return str(kind)
    return "a stored prompt" if type(body.get("prompt")) is dict else None


def embedded_in(body: Body) -> Any:
    return next((body[name] for name in _EMBEDDED if name in body), None)


def with_texts(api: str, body: Body, texts: Sequence[str]) -> Body:
    """A new body. Only the containers on the way to a change are copied."""
    edits: list[tuple[Path, str | None]] = []
    for entry, text in zip(_entries(api, body), texts, strict=True):
        if text != entry.text:
            edits += _edits(entry.parts, text)
    # Removals go last and from the back, so that the other paths stay true.
    removals = sorted((path for path, text in edits if text is None), key=_order, reverse=True)
    for path, new in edits:
        if new is not None:
            body = _edited(body, path, new)
    for path in removals:
        body = _edited(body, path, None)
    return body


def tool_call(id: object, name: object, arguments: object) -> ToolCall:
    if not isinstance(arguments, str):
        arguments = "" if arguments is None else json.dumps(plain(arguments), ensure_ascii=False)
    return ToolCall(None if id is None else str(id), str(name or ""), arguments)


def chat_tool_calls(message: Body) -> tuple[ToolCall, ...]:
    calls = []
    for call in message.get("tool_calls") or ():
        inner = call.get("function") or call.get("custom") or {}
        arguments = inner.get("arguments", inner.get("input"))
        calls.append(tool_call(call.get("id"), inner.get("name"), arguments))
    if legacy := message.get("function_call"):
        calls.append(tool_call(None, legacy.get("name"), legacy.get("arguments")))
    return tuple(calls)


def item_tool_call(item: Body) -> ToolCall | None:
    """The call in a Responses item or an Anthropic block, if it is one."""
    kind = str(item.get("type"))
    if not kind.endswith(("_call", "tool_use")):
        return None
    arguments = next((item[k] for k in ("arguments", "input", "action") if k in item), None)
    return tool_call(item.get("call_id") or item.get("id"), item.get("name") or kind, arguments)


def _entries(api: str, body: Body) -> Iterator[_Entry]:
    if api == "embeddings":
        return
    for name in ("system", "instructions"):
        if parts := _parts(body.get(name), (name,)):
            yield _Entry("system", parts)
    name = {"responses": "input", "completions": "prompt"}.get(api, "messages")
    items = body.get(name) or ()
    if isinstance(items, str) or api == "completions":
        yield _Entry("user", _parts(items, (name,)))
        return
    if not isinstance(items, list | tuple):
        raise TypeError(f"`{name}` is a {type(items).__name__}, which reading would use up")
    read = {"chat": _chat, "responses": _response_item, "messages": _anthropic}[api]
    for index, item in enumerate(items):
        yield from read(item, (name, index))


def _chat(message: Body, path: Path) -> Iterator[_Entry]:
    role, content = str(message.get("role")), message.get("content")
    parts = _parts(content, (*path, "content"))
    role = "tool" if role == "function" else role
    yield _Entry(role, parts, chat_tool_calls(message), _id(message, "tool_call_id"), content)


def _response_item(item: Body, path: Path) -> Iterator[_Entry]:
    if "role" in item:
        content = item.get("content")
        yield _Entry(str(item["role"]), _parts(content, (*path, "content")), content=content)
    elif call := item_tool_call(item):
        yield _Entry("assistant", (), (call,))
    elif "output" in item:
        parts = _parts(item["output"], (*path, "output"))
        yield _Entry("tool", parts, (), _id(item, "call_id"), item["output"])


def _anthropic(message: Body, path: Path) -> Iterator[_Entry]:
    role, content, path = str(message.get("role")), message.get("content"), (*path, "content")
    if not isinstance(content, list | tuple):
        yield _Entry(role, _parts(content, path))
        return
    parts: list[_Part] = []
    calls: list[ToolCall] = []
    results = 0
    for index, block in enumerate(content):
        if str(block.get("type")).endswith("tool_result"):
            results += 1
            found = _parts(block.get("content"), (*path, index, "content"))
            yield _Entry("tool", found, (), _id(block, "tool_use_id"), block.get("content"))
        elif call := item_tool_call(block):
            calls.append(call)
        else:
            parts += _block(block, (*path, index))
    if parts or calls or not results or media_in(content):
        yield _Entry(role, parts, tuple(calls), content=content)


def _parts(content: Any, path: Path) -> list[_Part]:
    if isinstance(content, str):
        return [_Part(content, path)]
    if not isinstance(content, list | tuple):
        return []
    return [part for index, block in enumerate(content) for part in _block(block, (*path, index))]


def _block(block: Any, path: Path) -> list[_Part]:
    if isinstance(block, str):
        return [_Part(block, path, path)]
    if not isinstance(block, Mapping):
        return []
    if isinstance(block.get("text"), str):
        return [_Part(block["text"], (*path, "text"), path)]
    source = block.get("source")
    if isinstance(source, Mapping) and source.get("type") == "text":
        return [_Part(source["data"], (*path, "source", "data"), path)]
    if isinstance(source, Mapping):
        inner = _parts(source.get("content"), (*path, "source", "content"))
    else:
        inner = _parts(block.get("content"), (*path, "content"))
    return [replace(inner[0], block=path)] if len(inner) == 1 else inner


def _id(item: Body, name: str) -> str | None:
    return None if item.get(name) is None else str(item[name])


def _edits(parts: Sequence[_Part], text: str) -> list[tuple[Path, str | None]]:
    """Parts that still open or close the text stay. The first of the others takes the rest."""
    if not parts:
        raise ValueError("a message with no text cannot be given one")
    changed = list(parts)
    while len(changed) > 1 and text.startswith(changed[0].text + _JOIN):
        text = text[len(changed.pop(0).text + _JOIN) :]
    while len(changed) > 1 and text.endswith(_JOIN + changed[-1].text):
        text = text[: -len(_JOIN + changed.pop().text)]
    if not text.strip() and len(changed) < len(parts):
        return [(part.block or part.path, None) for part in changed]
    return [(changed[0].path, text), *((part.block or part.path, None) for part in changed[1:])]


def _order(path: Path) -> list[tuple[int, str]]:
    return [(step, "") if isinstance(step, int) else (0, step) for step in path]


def _edited(node: Any, path: Path, text: str | None) -> Any:
    copy: Any = dict(node) if isinstance(node, Mapping) else list(node)
    if len(path) > 1:
        copy[path[0]] = _edited(node[path[0]], path[1:], text)
    elif text is None:
        del copy[path[0]]
    else:
        copy[path[0]] = text
    return copy


def _scrubbed(value: Any) -> Any:
    """Hosted tools carry their own tokens in the body. A schema only names such fields."""
    if isinstance(value, list):
        return [_scrubbed(item) for item in value]
    if not isinstance(value, dict):
        return value
    return {
        name: item if name in _SCHEMAS else _scrubbed(item)
        for name, item in value.items()
        if not _is_credential(name)
    }


def _is_credential(name: str) -> bool:
    return name.lower().endswith(_CREDENTIALS)
