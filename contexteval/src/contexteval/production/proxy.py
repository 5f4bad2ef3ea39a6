"""Relay HTTP to one provider, and record the model calls that pass."""

import asyncio
import contextlib
import functools
import ipaddress
import re
import zlib
from collections.abc import AsyncIterator, Mapping
from typing import Any

import aiohttp
from aiohttp import web
from multidict import CIMultiDict
from yarl import URL

from contexteval.errors import UserError
from contexteval.production import ollama
from contexteval.production.requests import Deliver, Request
from contexteval_protocol.trace import Failure, ModelReply
from contexteval_worker import ownership
from contexteval_worker.hooks import runtime
from contexteval_worker.hooks.models import direct
from contexteval_worker.hooks.models.exchange import Download, Exchange, Pieces, api_at

LARGEST_RECORDED = 64 * 2**20

_HOP_BY_HOP = frozenset(
    {"connection", "keep-alive", "proxy-authenticate", "proxy-authorization", "proxy-connection"}
    | {"te", "trailer", "transfer-encoding", "upgrade", "host", "expect"}
)
_CREDENTIAL = re.compile(r"auth|key|token|secret|cookie", re.IGNORECASE)
_READABLE = ("gzip", "deflate", "identity")
_GRACE_S = 10.0


def checked_upstream(text: str) -> URL:
    with contextlib.suppress(ValueError):
        url = URL(text.strip())
        plain = not (url.user or url.password or url.query_string or url.fragment)
        if url.scheme in ("http", "https") and url.host and url.port and plain:
            return url
    raise UserError(
        "--upstream must be an http or https URL with no password or query, such as "
        "http://localhost:11434. Clients send their own keys."
    )


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")


@contextlib.asynccontextmanager
async def serving(upstream: URL, host: str, port: int, deliver: Deliver) -> AsyncIterator[int]:
    """Gives the port that it listens on. Calls under way get a little time to end."""
    async with aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0),
        timeout=aiohttp.ClientTimeout(total=None, sock_connect=30),
        cookie_jar=aiohttp.DummyCookieJar(),
        skip_auto_headers=("accept", "accept-encoding", "content-type", "user-agent"),
        auto_decompress=False,
    ) as client:
        # aiohttp would send some requests twice, and whether to is the app's decision.
        client._retry_connection = False
        relay = _Relay(client, upstream, is_loopback(host), deliver)
        server = web.Server(
            relay.handle, handler_cancellation=True, auto_decompress=False, access_log=None
        )
        runner = web.ServerRunner(server, shutdown_timeout=_GRACE_S)
        await runner.setup()
        try:
            try:
                await web.TCPSite(runner, host, port, backlog=1024).start()
            except OSError as error:
                raise UserError(
                    f"Cannot listen on {host}:{port}: {error.strerror}. Choose another --port."
                ) from error
            bound: int = runner.addresses[0][1]
            if upstream.port == bound and (
                is_loopback(upstream.host or "") or upstream.host == host
            ):
                raise UserError("--upstream is the proxy's own address. Choose another --port.")
            yield bound
        finally:
            await runner.cleanup()


class _Call(Request):
    """One request through the proxy. A refused call is a failure, as it is in an app."""

    failure: Failure | None = None

    def send(self, job: int, event: Any) -> None:
        if isinstance(event, ModelReply) and event.error:
            self.failure = Failure("exception", event.error)
        super().send(job, event)


class _Relay:
    def __init__(
        self, client: aiohttp.ClientSession, upstream: URL, local: bool, deliver: Deliver
    ) -> None:
        self._client, self._local, self._deliver = client, local, deliver
        self._origin, self._prefix = str(upstream.origin()), upstream.raw_path.rstrip("/")

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        if not request.raw_path.startswith("/"):
            return _refusal(400, "this is no general proxy. Use its address as the base URL")
        if self._local and not _names_this_machine(request.headers.get("host", "localhost")):
            # A web page could otherwise reach the upstream by pointing its own name here.
            return _refusal(403, "the Host header must name this machine")
        if request.headers.get("expect", "").lower() == "100-continue":
            await request.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        url, path = self._url_for(request.raw_path), request.path
        native = path.endswith(ollama.PATHS)
        if request.method != "POST" or not (native or api_at(path) not in (None, "embeddings")):
            return await self._forward(
                request, url, request.content if request.body_exists else None
            )
        content = bytearray()
        while len(content) <= LARGEST_RECORDED and (piece := await request.content.readany()):
            content += piece
        if len(content) > LARGEST_RECORDED:
            return await self._forward(request, url, _rest_of(content, request))
        return await self._record(request, url, bytes(content), native)

    def _url_for(self, target: str) -> str:
        """People give an upstream with or without `/v1`, and SDKs add it or leave it out."""
        if f"{target}/".startswith(f"{self._prefix}/"):
            return self._origin + target
        repeats = self._prefix.endswith("/v1") and target.startswith("/v1/")
        return self._origin + self._prefix + (target[len("/v1") :] if repeats else target)

    async def _record(
        self, request: web.BaseRequest, url: str, content: bytes, native: bool
    ) -> web.StreamResponse:
        call, exchange = _Call(self._deliver), None
        token = ownership.claim.set(ownership.Claim(call))
        with runtime.Guard(call, "record a model call"):
            whole = b"".join(it for _, it in _decoded(request.headers, [(0.0, content)]))
            bare = url.partition("?")[0]
            exchange = (
                ollama.exchange_for(bare, whole)
                if native
                else direct.exchange_for(runtime.ASYNC, "POST", bare, whole)
            )
        ownership.claim.reset(token)
        if exchange is None:
            return await self._forward(request, url, content)
        for name, value in (*request.headers.items(), *request.query.items()):
            if _CREDENTIAL.search(name):
                call.credentials.update((value, value.rpartition(" ")[2]))
        try:
            send = functools.partial(self._forward, request, url, content, exchange, native)
            response: web.StreamResponse = await exchange.run(lambda _: send())
            return response
        finally:
            call.end(failure=call.failure)

    async def _forward(
        self,
        request: web.BaseRequest,
        url: str,
        content: Any,
        exchange: Exchange | None = None,
        native: bool = False,
    ) -> web.StreamResponse:
        headers = _end_to_end(request.headers)
        if exchange and (accepted := headers.get("accept-encoding")):
            readable = [it for it in accepted.split(",") if it.strip().startswith(_READABLE)]
            headers["accept-encoding"] = ",".join(readable).strip() or "identity"
        try:
            reply = await self._client.request(
                request.method,
                URL(url, encoded=True),
                headers=headers,
                data=content,
                allow_redirects=False,
            )
        except (aiohttp.ClientError, TimeoutError) as error:
            if exchange:
                exchange.refused(502)
            return _refusal(502, f"{self._origin} did not answer ({type(error).__name__})")
        async with reply:
            download = None
            if exchange and 200 <= reply.status < 300:
                download = exchange.download(reply.content_type)
                download.decode = functools.partial(_readable, reply.headers, native)
            elif exchange:
                exchange.refused(reply.status)
            return await _pass_on(request, reply, download)


async def _pass_on(
    request: web.BaseRequest, reply: aiohttp.ClientResponse, download: Download | None
) -> web.StreamResponse:
    headers = _end_to_end(reply.headers)
    response = web.StreamResponse(status=reply.status, reason=reply.reason, headers=headers)
    size, ended, broken = 0, False, None
    try:
        await response.prepare(request)
        while True:
            try:
                piece = await reply.content.readany()
            except aiohttp.ClientError as error:
                broken = error
                break
            if not piece:
                break
            if download and (size := size + len(piece)) <= LARGEST_RECORDED:
                download.add(piece)
            # A client that has the last byte may hang up at once.
            ended = reply.content.at_eof()
            await response.write(piece)
        if broken and request.transport:
            request.transport.close()  # Ending the body would pass off part of it as the whole.
        else:
            ended = True
            await response.write_eof()
    except (ConnectionError, asyncio.CancelledError):
        pass  # The client left, as one may once it has what it wants. That is no failed call.
    finally:
        if download:
            download.stop(ended=ended and size <= LARGEST_RECORDED, error=broken)
    return response


async def _rest_of(begun: bytearray, request: web.BaseRequest) -> AsyncIterator[bytes]:
    yield bytes(begun)
    async for piece in request.content.iter_any():
        yield piece


def _end_to_end(headers: Mapping[str, str]) -> CIMultiDict[str]:
    named = {name.strip() for name in headers.get("connection", "").lower().split(",")}
    return CIMultiDict(
        [
            it
            for it in headers.items()
            if (key := it[0].lower()) not in _HOP_BY_HOP and key not in named
        ]
    )


def _readable(headers: Mapping[str, str], native: bool, pieces: Pieces) -> Pieces:
    pieces = _decoded(headers, pieces)
    return ollama.as_chat_events(pieces) if native else pieces


def _decoded(headers: Mapping[str, str], pieces: Pieces) -> Pieces:
    if headers.get("content-encoding", "identity") == "identity":
        yield from pieces
        return
    inflater, room = zlib.decompressobj(zlib.MAX_WBITS | 32), LARGEST_RECORDED
    for moment, piece in pieces:
        if room:
            room -= len(piece := inflater.decompress(piece, room))
            yield moment, piece


@functools.lru_cache(maxsize=64)
def _names_this_machine(header: str) -> bool:
    with contextlib.suppress(ValueError):
        host = URL(f"//{header}").host or ""
        return is_loopback(host) or host in ("host.docker.internal", "host.containers.internal")
    return False


def _refusal(status: int, reason: str) -> web.Response:
    error = {"type": "proxy_error", "message": f"contexteval proxy: {reason}."}
    return web.json_response({"type": "error", "error": error}, status=status)
