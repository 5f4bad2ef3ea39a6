"""The app of a prompt suite: it sends each prompt straight to the model. Runs in workers."""

import functools
import importlib
import json
import os
import threading
from typing import Any

_lock = threading.Lock()


def answer(messages: list[dict[str, Any]], context: dict[str, Any]) -> str:
    """`context` has the provider, the model and the request's other parameters."""
    with _lock:
        client = _client(context["provider"])
    model, parameters = context["model"], dict(context["parameters"])
    if context["provider"] == "openai":
        reply = client.chat.completions.create(
            model=model, messages=messages, extra_body=parameters
        )
        return str(reply.choices[0].message.content or "")
    if system := [it["content"] for it in messages if it["role"] == "system"]:
        parameters["system"] = "\n\n".join(system)
    reply = client.messages.create(
        model=model,
        messages=[_for_messages_api(it) for it in messages if it["role"] != "system"],
        max_tokens=parameters.pop("max_tokens"),
        extra_body=parameters,
        timeout=3600,  # The case has its own limit. The SDK's refuses a large max_tokens.
    )
    return "".join(block.text for block in reply.content if block.type == "text")


@functools.cache
def _client(provider: str) -> Any:
    key = os.environ.get(f"{provider.upper()}_API_KEY") or "none"  # A local server wants none.
    sdk = importlib.import_module(provider)
    return (sdk.OpenAI if provider == "openai" else sdk.Anthropic)(api_key=key)


def _for_messages_api(message: dict[str, Any]) -> dict[str, Any]:
    if call_id := message.get("tool_call_id"):
        result = {"type": "tool_result", "tool_use_id": call_id, "content": message["content"]}
        return {"role": "user", "content": [result]}
    if "tool_calls" not in message:
        return {**message, "role": "assistant" if message["role"] == "assistant" else "user"}
    blocks = [{"type": "text", "text": message["content"]}] if message["content"] else []
    for call in message["tool_calls"]:
        name, arguments = call["function"]["name"], json.loads(call["function"]["arguments"])
        blocks.append({"type": "tool_use", "id": call["id"], "name": name, "input": arguments})
    return {"role": "assistant", "content": blocks}
