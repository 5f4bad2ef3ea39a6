"""The HTTP side of a model call, in httpx and httpx2: replay it, wait out a limit, copy the reply.

The hook is the client's choice of transport. That is below an SDK's retries, covers custom
transports, and leaves `send` alone, which openai checks to decide how it buffers.
"""

import contextlib
import functools
import re
from collections.abc import AsyncIterator, Iterator
from types import SimpleNamespace
from typing import Any

import wrapt

from contexteval_worker import ownership
from contexteval_worker.hooks import runtime
from contexteval_worker.hooks.models import direct, limits
from contexteval_worker.hooks.models.exchange import Download, Exchange, Pieces, api_at, under_way
from contexteval_worker.hooks.models.prompts import Body
from contexteval_worker.hooks.runtime import ASYNC, SYNC, Guard, Mode

# Bedrock and Vertex clients move the call to a path of their own.
_CLOUD_PATH = re.compile(r"(/invoke(-with-response-stream)?|[rR]awPredict)$")


def patch(httpx: Any) -> None:
    copier = type("ResponseStream", (_Copier, httpx.SyncByteStream), {})
    async_copier = type("AsyncResponseStream", (_AsyncCopier, httpx.AsyncByteStream), {})

    def choose(copier: type, wrapped: Any, client: Any, args: Any, kwargs: Any) -> Any:
        transport = wrapped(*args, **kwargs)
        path = getattr(args[0], "path", "") if args and runtime.state.recording else ""
        if api_at(path) or (under_way.get() and _CLOUD_PATH.search(path)):
            return _Transport(httpx, copier, transport)
        return transport

    for client, kind in ((httpx.Client, copier), (httpx.AsyncClient, async_copier)):
        wrapt.wrap_function_wrapper(client, "_transport_for_url", functools.partial(choose, kind))


def patch_pinecone(module: Any) -> None:
    """Its blocking client goes past httpx's, straight to a transport of its own."""
    copier = type("ResponseStream", (_Copier, module.httpx.SyncByteStream), {})

    def handle(wrapped: Any, transport: Any, args: Any, kwargs: Any) -> Any:
        if not (runtime.state.recording and args and api_at(args[0].url.path)):
            return wrapped(*args, **kwargs)
        inner = SimpleNamespace(handle_request=wrapped)
        return _Transport(module.httpx, copier, inner).handle_request(args[0])

    wrapt.wrap_function_wrapper(module._RetryTransport, "handle_request", handle)


class _Transport:
    def __init__(self, httpx: Any, copier: type, inner: Any) -> None:
        self._httpx, self._copier, self._inner = httpx, copier, inner

    def __getattr__(self, name: str) -> Any:
        return getattr(self._inner, name)

    def handle_request(self, request: Any) -> Any:
        return SYNC.run(self._handle(SYNC, request))

    async def handle_async_request(self, request: Any) -> Any:
        return await self._handle(ASYNC, request)

    async def _handle(self, mode: Mode, request: Any) -> Any:
        outer = under_way.get()
        if outer and outer.sending:
            if outer.in_transport:  # A transport that forwards through a client of its own.
                return await self._send(mode, request)
            return await self._fetch(mode, outer, request)
        exchange = None
        with Guard(ownership.current(), "record a model call"):
            content = getattr(request, "_content", None)  # Absent if the upload is a stream.
            exchange = direct.exchange_for(mode, request.method, str(request.url), content)
        if exchange is None:
            return await self._send(mode, request)

        async def send(body: Body | None) -> Any:
            response = await self._fetch(mode, exchange, self._with_body(request, body))
            if not response.is_success:
                exchange.refused(response.status_code)
            return response

        return await exchange.run(send)

    async def _send(self, mode: Mode, request: Any) -> Any:
        name = "handle_async_request" if mode.is_async else "handle_request"
        return await mode.call(getattr(self._inner, name), request)

    async def _fetch(self, mode: Mode, exchange: Exchange, request: Any) -> Any:
        if recorded := exchange.directive.recorded:
            headers = {"content-type": recorded.content_type}
            response = self._httpx.Response(200, headers=headers, stream=_Recorded(recorded.body))
        else:
            exchange.in_transport = True
            try:
                response = await self._outlast_limits(mode, exchange, request)
            finally:
                exchange.in_transport = False
        if response.is_success:
            with Guard(exchange.recorder, "copy a model's reply"):
                self._copy(response, exchange.download(response.headers.get("content-type", "")))
        return response

    async def _outlast_limits(self, mode: Mode, exchange: Exchange, request: Any) -> Any:
        while True:
            response = await self._send(mode, request)
            if not exchange.may_wait_out(response.status_code):
                return response
            if not limits.will_pass(await self._peek(mode, response)):
                return response
            if not await exchange.wait_out(response.headers):
                # The SDKs obey this. Their own retries would only start the waiting again.
                response.headers["x-should-retry"] = "false"
                return response

    async def _peek(self, mode: Mode, response: Any) -> bytes:
        """Read the body, free the connection, and leave the response as if it were unread."""
        if response.is_closed:
            return bytes(response.content)
        stream = response.stream
        try:
            raw = b"".join([piece async for piece in stream] if mode.is_async else stream)
        finally:
            await mode.call(stream.aclose if mode.is_async else stream.close)
        response.stream = self._httpx.ByteStream(raw)
        return b"".join(piece for _, piece in self._decode(response.headers, [(0.0, raw)]))

    def _copy(self, response: Any, download: Download) -> None:
        if response.is_closed:  # A transport may build its response whole.
            download.add(response.content)
            download.stop(ended=True)
            return
        if "content-encoding" in response.headers:
            download.decode = functools.partial(self._decode, response.headers)
        response.stream = self._copier(response.stream, download)

    def _decode(self, headers: Any, pieces: Pieces) -> Pieces:
        time = 0.0

        def raw() -> Iterator[bytes]:
            nonlocal time
            for time, piece in pieces:  # noqa: B007
                yield piece

        with contextlib.suppress(self._httpx.DecodingError):  # The body may have been cut short.
            for piece in self._httpx.Response(200, headers=headers, content=raw()).iter_bytes():
                yield time, piece

    def _with_body(self, request: Any, body: Body | None) -> Any:
        if body is None:
            return request
        headers = [(k, v) for k, v in request.headers.raw if k.lower() != b"content-length"]
        return self._httpx.Request(
            request.method,
            request.url,
            headers=headers,
            content=direct.encode(body),
            extensions=request.extensions,
        )


class _Recorded:
    """Like a connection, it gives its bytes once. openai reads again to drain a finished stream."""

    def __init__(self, body: bytes) -> None:
        self._left = [body]

    def __iter__(self) -> Iterator[bytes]:
        while self._left:
            yield self._left.pop()

    async def __aiter__(self) -> AsyncIterator[bytes]:
        for piece in self:
            yield piece

    def close(self) -> None:
        self._left.clear()

    async def aclose(self) -> None:
        self.close()


class _Stream:
    def __init__(self, stream: Any, download: Download) -> None:
        self._stream, self._download = stream, download

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


class _Copier(_Stream):
    def __iter__(self) -> Iterator[bytes]:
        try:
            for piece in self._stream:
                self._download.add(piece)
                yield piece
        except Exception as error:
            self._download.stop(error=error)
            raise
        self._download.stop(ended=True)

    def close(self) -> None:
        self._download.stop()
        self._stream.close()


class _AsyncCopier(_Stream):
    async def __aiter__(self) -> AsyncIterator[bytes]:
        pieces = aiter(self._stream)
        try:
            async for piece in pieces:
                self._download.add(piece)
                yield piece
        except Exception as error:
            self._download.stop(error=error)
            raise
        finally:
            if hasattr(pieces, "aclose"):
                await pieces.aclose()
        self._download.stop(ended=True)

    async def aclose(self) -> None:
        self._download.stop()
        await self._stream.aclose()
