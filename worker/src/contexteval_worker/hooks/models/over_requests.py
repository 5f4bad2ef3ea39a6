"""Model requests posted with the `requests` library."""

import functools
import io
import sys
from collections.abc import Iterator
from typing import Any

import wrapt

from contexteval_worker import ownership
from contexteval_worker.hooks import runtime
from contexteval_worker.hooks.models import direct, limits
from contexteval_worker.hooks.models.exchange import Download, Exchange, under_way
from contexteval_worker.hooks.models.prompts import Body
from contexteval_worker.hooks.runtime import SYNC, Guard


def patch(adapters: Any) -> None:
    wrapt.wrap_function_wrapper(adapters.HTTPAdapter, "send", _send)


def _send(wrapped: Any, adapter: Any, args: Any, kwargs: Any) -> Any:
    exchange, outer = None, under_way.get()
    if runtime.state.recording and args and not (outer and outer.sending):
        with Guard(ownership.current(), "record a model call"):
            exchange = direct.exchange_for(SYNC, args[0].method, args[0].url, args[0].body)
    if exchange is None:
        return wrapped(*args, **kwargs)

    async def send(body: Body | None) -> Any:
        request = args[0]
        if body is not None:
            request = request.copy()
            request.prepare_body(direct.encode(body), None)
        post = functools.partial(wrapped, request, *args[1:], **kwargs)
        response = await _fetch(exchange, adapter, request, post)
        if response.status_code < 300:
            _copy(response, exchange.download(response.headers.get("content-type", "")))
        else:
            exchange.refused(response.status_code)
        return response

    return SYNC.run(exchange.run(send))


async def _fetch(exchange: Exchange, adapter: Any, request: Any, post: Any) -> Any:
    if recorded := exchange.directive.recorded:
        raw = sys.modules["urllib3"].HTTPResponse(
            io.BytesIO(recorded.body),
            {"content-type": recorded.content_type},
            status=200,
            reason="OK",
            preload_content=False,
        )
        return adapter.build_response(request, raw)
    while True:
        response = post()
        limited = exchange.may_wait_out(response.status_code) and limits.will_pass(response.content)
        if not limited or not await exchange.wait_out(response.headers):
            return response


def _copy(response: Any, download: Download) -> None:
    """`content`, `json` and `iter_lines` all read through the raw response's `stream`."""
    raw = response.raw
    stream, close = raw.stream, raw.close

    def copying(*args: Any, **kwargs: Any) -> Iterator[bytes]:
        try:
            for piece in stream(*args, **kwargs):
                download.add(piece)
                yield piece
        except Exception as error:
            download.stop(error=error)
            raise
        download.stop(ended=True)

    def closing() -> None:
        # urllib3 also closes itself on a failed read, and that error is worth keeping.
        error = sys.exception()
        download.stop(error=error if type(error).__module__.startswith("urllib3") else None)
        close()

    raw.stream, raw.close = copying, closing
