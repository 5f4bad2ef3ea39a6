"""One loopback server that speaks the OpenAI (Azure too) and Anthropic wire formats.

    with Provider(lambda request: "Paris" if "France" in request.prompt else "No idea") as model:
        OpenAI(base_url=model.openai_url, api_key="k")   # or pass model.env to a subprocess
        Anthropic(base_url=model.url, api_key="k")
        model.requests[0].messages

The reply function runs on the connection's thread, so it may sleep or block. It returns a string,
a `Reply`, an `Error` or a raw `Response`. Embeddings skip it, and come from `embed`.
"""

import base64
import json
import re
import struct
import threading
import zlib
from collections.abc import Callable
from dataclasses import dataclass, field

from support.loopback import Loopback, Received, Response

__all__ = ["Error", "Provider", "Reply", "Request", "Response", "embed", "in_turn", "rate_limit"]


class Request(Received):
    @property
    def api(self):
        """`chat`, `responses`, `messages` or `embeddings`."""
        last = self.path.partition("?")[0].rpartition("/")[2]
        return "chat" if last == "completions" else last

    @property
    def model(self):
        return self.body.get("model", "")

    @property
    def messages(self):
        """(role, text) pairs, the system prompt first, in any of the formats."""
        system = self.body.get("system") or self.body.get("instructions")
        items = self.body.get("messages") or self.body.get("input") or []
        items = [{"role": "user", "content": items}] if isinstance(items, str) else items
        pairs = [
            (it.get("role", "tool"), _text(it.get("content", it.get("output")))) for it in items
        ]
        return [("system", _text(system)), *pairs] if system else pairs

    @property
    def prompt(self):
        """The text of every message."""
        return "\n".join(text for _, text in self.messages)


@dataclass
class Reply:
    text: str = ""
    tool_calls: list = field(default_factory=list)
    """(name, arguments as a dict) pairs. Their ids are call_0, call_1 and so on."""
    stop_reason: str | None = None
    input_tokens: int | None = None
    """Cached ones included. By default a token is a word."""
    output_tokens: int | None = None
    cached_tokens: int = 0
    reasoning_tokens: int = 0
    between: Callable[[], object] = lambda: None
    """Called after each word of a stream is sent."""


@dataclass
class Error:
    status: int = 500
    message: str = "The server had an error."
    code: str = "server_error"
    headers: dict = field(default_factory=lambda: {"retry-after-ms": "1"})
    """By default the SDKs' own retries do not wait."""


def rate_limit(retry_after_s=0.001, status=429):
    headers = {"retry-after-ms": str(round(retry_after_s * 1000))}
    return Error(status, "Rate limit reached.", "rate_limit_exceeded", headers)


def in_turn(*replies):
    """A reply function that gives these in order, and then repeats the last."""
    left, lock = list(replies), threading.Lock()

    def reply(request):
        with lock:
            return left.pop(0) if len(left) > 1 else left[0]

    return reply


def embed(text, size=64):
    """A hashed bag of words, of unit length: texts that share words are close."""
    vector = [0.0] * size
    for word in re.findall(r"\w+", str(text).lower()) or [""]:
        vector[zlib.crc32(word.encode()) % size] += 1
    length = sum(value * value for value in vector) ** 0.5
    return [value / length for value in vector]


class Provider(Loopback):
    request_type = Request

    def __init__(self, reply="ok"):
        """`reply` is a function of the `Request`, or one reply for all. It can be set later."""
        super().__init__()
        self.reply = reply
        self.openai_url = f"{self.url}/v1"
        self.env = {
            "OPENAI_BASE_URL": self.openai_url,
            "OPENAI_API_KEY": "sk-loopback-0123456789abcdef",
            "ANTHROPIC_BASE_URL": self.url,
            "ANTHROPIC_API_KEY": "sk-ant-loopback-0123456789abcdef",
        }

    def respond(self, request):
        if request.api == "embeddings":
            return Response(_embeddings(request))
        if request.api not in _FORMATS:
            return Response({"error": {"message": f"No such path: {request.path}"}}, 404)
        reply = self.reply(request) if callable(self.reply) else self.reply
        if isinstance(reply, Response):
            return reply
        if isinstance(reply, Error):
            error = {"type": reply.code, "code": reply.code, "message": reply.message}
            return Response({"type": "error", "error": error}, reply.status, reply.headers)
        reply = Reply(reply) if isinstance(reply, str) else reply
        whole, events = _FORMATS[request.api]
        if not request.body.get("stream"):
            return Response(whole(request, reply))
        stream = map(_sse, events(request, reply, whole(request, reply)))
        return Response(stream, headers={"content-type": "text/event-stream"})


def _text(content):
    if isinstance(content, list):
        return "\n".join(_text(part.get("text", part.get("content"))) for part in content)
    return content or ""


def _tokens(request, reply):
    given, made = reply.input_tokens, reply.output_tokens
    return (
        len(request.prompt.split()) if given is None else given,
        len(reply.text.split()) + len(reply.tool_calls) if made is None else made,
    )


def _words(reply):
    for word in re.findall(r"\s*\S+|\s+", reply.text):
        yield word
        reply.between()


def _halves(text):
    return text[: len(text) // 2], text[len(text) // 2 :]


def _sse(event):
    if event == "[DONE]":
        return b"data: [DONE]\n\n"
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n".encode()


def _embeddings(request):
    texts = request.body["input"]
    texts = [texts] if isinstance(texts, str) else texts
    vectors = [embed(text) for text in texts]
    if request.body.get("encoding_format") == "base64":
        vectors = [base64.b64encode(struct.pack(f"<{len(v)}f", *v)).decode() for v in vectors]
    tokens = sum(len(str(text).split()) for text in texts)
    return {
        "object": "list",
        "model": request.model,
        "data": [
            {"object": "embedding", "index": i, "embedding": v} for i, v in enumerate(vectors)
        ],
        "usage": {"prompt_tokens": tokens, "total_tokens": tokens},
    }


def _chat(request, reply):
    given, made = _tokens(request, reply)
    message = {"role": "assistant", "content": reply.text}
    for index, (name, arguments) in enumerate(reply.tool_calls):
        function = {"name": name, "arguments": json.dumps(arguments)}
        call = {"id": f"call_{index}", "type": "function", "function": function}
        message.setdefault("tool_calls", []).append(call)
    stop = reply.stop_reason or ("tool_calls" if reply.tool_calls else "stop")
    return {
        "id": f"chatcmpl-{len(request.messages)}",
        "object": "chat.completion",
        "created": 1,
        "model": request.model,
        "choices": [{"index": 0, "message": message, "finish_reason": stop}],
        "usage": {
            "prompt_tokens": given,
            "completion_tokens": made,
            "total_tokens": given + made,
            "prompt_tokens_details": {"cached_tokens": reply.cached_tokens},
            "completion_tokens_details": {"reasoning_tokens": reply.reasoning_tokens},
        },
    }


def _chat_events(request, reply, whole):
    head = {**whole, "object": "chat.completion.chunk", "usage": None}

    def chunk(stop=None, **delta):
        return {**head, "choices": [{"index": 0, "delta": delta, "finish_reason": stop}]}

    (choice,) = whole["choices"]
    yield chunk(role="assistant", content="")
    for word in _words(reply):
        yield chunk(content=word)
    for index, call in enumerate(choice["message"].get("tool_calls", ())):
        first, rest = _halves(call["function"]["arguments"])
        opening = {**call, "index": index, "function": {**call["function"], "arguments": first}}
        yield chunk(tool_calls=[opening])
        yield chunk(tool_calls=[{"index": index, "function": {"arguments": rest}}])
    yield chunk(choice["finish_reason"])
    if (request.body.get("stream_options") or {}).get("include_usage"):
        yield {**head, "choices": [], "usage": whole["usage"]}
    yield "[DONE]"


def _response(request, reply):
    given, made = _tokens(request, reply)
    part = {"type": "output_text", "text": reply.text, "annotations": []}
    message = {"type": "message", "id": "msg_1", "role": "assistant", "content": [part]}
    output = [message] if reply.text or not reply.tool_calls else []
    for index, (name, arguments) in enumerate(reply.tool_calls):
        ids = {"id": f"fc_{index}", "call_id": f"call_{index}"}
        output += [
            {"type": "function_call", **ids, "name": name, "arguments": json.dumps(arguments)}
        ]
    return {
        "id": f"resp_{len(request.messages)}",
        "object": "response",
        "created_at": 1,
        "model": request.model,
        "status": "incomplete" if reply.stop_reason else "completed",
        "incomplete_details": {"reason": reply.stop_reason} if reply.stop_reason else None,
        "output": [{**item, "status": "completed"} for item in output],
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "usage": {
            "input_tokens": given,
            "output_tokens": made,
            "total_tokens": given + made,
            "input_tokens_details": {"cached_tokens": reply.cached_tokens},
            "output_tokens_details": {"reasoning_tokens": reply.reasoning_tokens},
        },
    }


def _response_events(request, reply, whole):
    begun = {**whole, "status": "in_progress", "output": [], "usage": None}
    yield {"type": "response.created", "response": begun}
    for index, item in enumerate(whole["output"]):
        at = {"output_index": index, "item_id": item["id"]}
        if item["type"] == "message":
            (part,), inside = item["content"], {**at, "content_index": 0, "logprobs": []}
            yield {"type": "response.output_item.added", **at, "item": {**item, "content": []}}
            yield {"type": "response.content_part.added", **inside, "part": {**part, "text": ""}}
            for word in _words(reply):
                yield {"type": "response.output_text.delta", **inside, "delta": word}
            yield {"type": "response.output_text.done", **inside, "text": reply.text}
        else:
            yield {"type": "response.output_item.added", **at, "item": {**item, "arguments": ""}}
            for half in _halves(item["arguments"]):
                yield {"type": "response.function_call_arguments.delta", **at, "delta": half}
        yield {"type": "response.output_item.done", **at, "item": item}
    yield {"type": f"response.{whole['status']}", "response": whole}


def _numbered_response_events(request, reply, whole):
    for number, event in enumerate(_response_events(request, reply, whole)):
        yield {**event, "sequence_number": number}


def _message(request, reply):
    given, made = _tokens(request, reply)
    content = [{"type": "text", "text": reply.text}] if reply.text or not reply.tool_calls else []
    for index, (name, arguments) in enumerate(reply.tool_calls):
        content.append(
            {"type": "tool_use", "id": f"call_{index}", "name": name, "input": arguments}
        )
    return {
        "id": f"msg_{len(request.messages)}",
        "type": "message",
        "role": "assistant",
        "model": request.model,
        "content": content,
        "stop_reason": reply.stop_reason or ("tool_use" if reply.tool_calls else "end_turn"),
        "stop_sequence": None,
        "usage": {
            "input_tokens": given - reply.cached_tokens,
            "cache_read_input_tokens": reply.cached_tokens,
            "output_tokens": made,
            "output_tokens_details": {"thinking_tokens": reply.reasoning_tokens},
        },
    }


def _message_events(request, reply, whole):
    outputs = {name: n for name, n in whole["usage"].items() if name.startswith("output")}
    inputs = {name: n for name, n in whole["usage"].items() if name not in outputs}
    begun = {**whole, "content": [], "stop_reason": None, "usage": {**inputs, "output_tokens": 1}}
    yield {"type": "message_start", "message": begun}
    for index, block in enumerate(whole["content"]):
        if block["type"] == "text":
            empty = {**block, "text": ""}
            deltas = ({"type": "text_delta", "text": word} for word in _words(reply))
        else:
            empty, halves = {**block, "input": {}}, _halves(json.dumps(block["input"]))
            deltas = ({"type": "input_json_delta", "partial_json": half} for half in halves)
        yield {"type": "content_block_start", "index": index, "content_block": empty}
        for delta in deltas:
            yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    delta = {"stop_reason": whole["stop_reason"], "stop_sequence": None}
    yield {"type": "message_delta", "delta": delta, "usage": outputs}
    yield {"type": "message_stop"}


_FORMATS = {
    "chat": (_chat, _chat_events),
    "responses": (_response, _numbered_response_events),
    "messages": (_message, _message_events),
}
