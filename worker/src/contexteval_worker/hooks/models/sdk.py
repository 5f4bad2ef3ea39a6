"""The openai and anthropic SDKs. Every way to call a model passes through one client method."""

import copy
import functools
from typing import Any

import wrapt

from contexteval_worker import ownership
from contexteval_worker.hooks import runtime
from contexteval_worker.hooks.models.exchange import Exchange, api_at, is_model_request
from contexteval_worker.hooks.models.prompts import Body
from contexteval_worker.hooks.runtime import ASYNC, SYNC, Guard, Mode


def patch(module: Any) -> None:
    provider = module.__name__.partition(".")[0]
    for client, mode in ((module.SyncAPIClient, SYNC), (module.AsyncAPIClient, ASYNC)):
        # Both sit above the SDK's retries. Newer anthropic makes the body plain data only in
        # `request`; before that it may hold iterators, which reading would use up.
        name = "_request" if hasattr(client, "_copy_and_prepare") else "request"
        wrapt.wrap_function_wrapper(client, name, functools.partial(_request, provider, mode))


def _request(provider: str, mode: Mode, wrapped: Any, client: Any, args: Any, kwargs: Any) -> Any:
    exchange = None
    if runtime.state.recording:
        with Guard(ownership.current(), "record a model call"):
            options = args[1] if len(args) > 1 else kwargs["options"]
            exchange = _exchange(provider, mode, client, options)
    if exchange is None:
        return wrapped(*args, **kwargs)

    async def send(body: Body | None) -> Any:
        if body is None:
            return await mode.call(wrapped, *args, **kwargs)
        changed = copy.copy(options)
        changed.json_data, changed.extra_json = dict(body), None
        if len(args) > 1:
            return await mode.call(wrapped, args[0], changed, *args[2:], **kwargs)
        return await mode.call(wrapped, *args, **{**kwargs, "options": changed})

    return mode.run(exchange.run(send))


def _exchange(provider: str, mode: Mode, client: Any, options: Any) -> Exchange | None:
    api = api_at(options.url)
    body = options.json_data
    if api is None or not isinstance(body, dict):
        return None
    merged = body | dict(options.extra_json) if options.extra_json else body
    body = {k: v for k, v in merged.items() if type(v).__name__ not in ("Omit", "NotGiven")}
    if not is_model_request(api, body):
        return None
    # A URL object hashes by formatting itself, which is the cost to be saved. Its parts do not.
    base = getattr(client.base_url, "_uri_reference", client.base_url)
    provider, url = _destination(provider, client.__class__, base, options.url)
    exchange = Exchange(mode, provider, api, url, body)
    if isinstance(key := getattr(client, "api_key", None), str):
        exchange.recorder.credentials.add(key)
    return exchange


@functools.lru_cache(maxsize=64)
def _destination(provider: str, client: type, base: object, path: str) -> tuple[str, str]:
    is_azure = any(kind.__name__ == "BaseAzureClient" for kind in client.__mro__)
    return "azure" if is_azure else provider, f"{str(base).rstrip('/')}/{path.lstrip('/')}"
