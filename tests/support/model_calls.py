"""Every ordinary way to call a model. Each returns what the app would see.

As a script it makes them all, with or without hooks, and prints what it saw.
"""

import asyncio
import functools
import json
import sys

import anthropic
import openai
import pydantic

SYSTEM, USER = "Be brief.", "How long?"
CHAT = {
    "model": "m",
    "messages": [{"role": "system", "content": SYSTEM}, {"role": "user", "content": USER}],
}
RESPONSE = {"model": "m", "instructions": SYSTEM, "input": USER}
MESSAGE = {"model": "m", "system": SYSTEM, "messages": CHAT["messages"][1:], "max_tokens": 50}
TEXT = '{"days": 30}'


class Window(pydantic.BaseModel):
    days: int


_AZURE = {"api_key": "k", "api_version": "2025-01-01"}
_CLIENTS = {
    "openai": lambda url: openai.OpenAI(base_url=f"{url}/v1", api_key="k"),
    "async openai": lambda url: openai.AsyncOpenAI(base_url=f"{url}/v1", api_key="k"),
    "azure": lambda url: openai.AzureOpenAI(azure_endpoint=url, **_AZURE),
    "async azure": lambda url: openai.AsyncAzureOpenAI(azure_endpoint=url, **_AZURE),
    "anthropic": lambda url: anthropic.Anthropic(base_url=url, api_key="k"),
    "async anthropic": lambda url: anthropic.AsyncAnthropic(base_url=url, api_key="k"),
}
_RESOURCES = {
    ("openai", "chat.completions"): (CHAT, "response_format"),
    ("openai", "responses"): (RESPONSE, "text_format"),
    ("azure", "chat.completions"): (CHAT, "response_format"),
    ("anthropic", "messages"): (MESSAGE, "output_format"),
    ("anthropic", "beta.messages"): (MESSAGE, "output_format"),
}
_STYLES = ("create", "parse", "stream=True", "helper", "raw", "raw stream", "streaming", "lines")
WAYS = [
    (prefix + provider, resource, style)
    for prefix in ("", "async ")
    for provider, resource in _RESOURCES
    for style in _STYLES
    if style != "parse" or provider != "anthropic" or hasattr(anthropic.resources.Messages, "parse")
]

_runner = asyncio.Runner()


def run(coroutine):
    """On one loop, to which the async clients' connections are bound."""
    return _runner.run(coroutine)


@functools.cache
def client(name, url):
    return _CLIENTS[name](url)


def call(url, name, resource, style):
    api = functools.reduce(getattr, resource.split("."), client(name, url))
    body, schema = _RESOURCES[name.removeprefix("async "), resource]
    if style == "parse":
        body = {**body, schema: Window}
    return run(_call_async(api, body, style)) if "async" in name else _call(api, body, style)


def _call(api, body, style):
    match style:
        case "create" | "parse":
            return [getattr(api, style)(**body)]
        case "stream=True":
            return [stream := api.create(**body, stream=True), *stream]
        case "helper":
            with api.stream(**body) as stream:
                return [stream, *stream]
        case "raw":
            return [raw := api.with_raw_response.create(**body), raw.parse()]
        case "raw stream":
            return [raw := api.with_raw_response.create(**body, stream=True), *raw.parse()]
        case "streaming":
            with api.with_streaming_response.create(**body) as raw:
                return [raw, raw.parse()]
        case "lines":
            with api.with_streaming_response.create(**body, stream=True) as raw:
                return [raw, *raw.iter_lines()]


async def _call_async(api, body, style):
    async def parsed(raw):
        return await found if asyncio.iscoroutine(found := raw.parse()) else found

    match style:
        case "create" | "parse":
            return [await getattr(api, style)(**body)]
        case "stream=True":
            stream = await api.create(**body, stream=True)
            return [stream] + [event async for event in stream]
        case "helper":
            async with api.stream(**body) as stream:
                return [stream] + [event async for event in stream]
        case "raw":
            return [raw := await api.with_raw_response.create(**body), await parsed(raw)]
        case "raw stream":
            raw = await api.with_raw_response.create(**body, stream=True)
            return [raw] + [event async for event in await parsed(raw)]
        case "streaming":
            async with api.with_streaming_response.create(**body) as raw:
                return [raw, await parsed(raw)]
        case "lines":
            async with api.with_streaming_response.create(**body, stream=True) as raw:
                return [raw] + [line async for line in raw.iter_lines()]


def _seen(url, way):
    try:
        values = call(url, *way)
    except Exception as error:
        return [repr(type(error)), str(error)]
    described = (pydantic.BaseModel, str)
    return [[repr(type(it)), repr(it) if isinstance(it, described) else None] for it in values]


if __name__ == "__main__":
    import contextlib

    from support import hooked

    url, mode = sys.argv[1:]
    with contextlib.ExitStack() as stack:
        events = hooked.Events()
        if mode == "hooked":
            stack.enter_context(hooked.recording())
            events = stack.enter_context(hooked.case())
        seen = {" ".join(way): [_seen(url, way), _seen(f"{url}/refuse", way)] for way in WAYS}
    print(json.dumps({"seen": seen, "recorded": len(events.calls)}))
