"""One model call, from the app's request to the last byte of the reply."""

import functools
import hashlib
import json
import re
import threading
import time
from collections.abc import Awaitable, Callable, Iterable, Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import Any
from urllib.parse import urlsplit

from contexteval_protocol.messages import Directive, RawReply, Throttled
from contexteval_protocol.tokens import estimate_tokens
from contexteval_protocol.trace import ModelCall, ModelReply, Note, Usage
from contexteval_worker import ownership
from contexteval_worker.hooks import runtime
from contexteval_worker.hooks.models import limits, prompts, replies
from contexteval_worker.hooks.models.media import kept_once
from contexteval_worker.hooks.models.prompts import Body
from contexteval_worker.hooks.runtime import Guard, Mode

Pieces = Iterable[tuple[float, bytes]]
"""Parts of a response, each with the time at which the app got it."""

_APIS = {
    "chat/completions": "chat",
    "completions": "completions",
    "responses": "responses",
    "messages": "messages",
}
_ENDPOINT = re.compile(
    r"(?:^|[/:])(chat/completions|completions|responses|messages"
    r"|embeddings|embed|embedContent|batchEmbedContents|feature-extraction)/?$"
)

_GO_AHEAD = Directive()

under_way: ContextVar["Exchange | None"] = ContextVar("contexteval_exchange", default=None)
"""Lets the HTTP layer serve an SDK's call, and not record it a second time."""


@functools.lru_cache(maxsize=256)
def api_at(path: str) -> str | None:
    found = _ENDPOINT.search(path.partition("?")[0])
    return _APIS.get(found[1], "embeddings") if found else None


def is_model_request(api: str, body: object) -> bool:
    """Other services have such paths too: a chat app's `/messages`, for one."""
    if not isinstance(body, dict):
        return False
    if api == "embeddings":
        return prompts.embedded_in(body) is not None
    if api == "chat":
        return "messages" in body
    if api == "responses":
        return "model" in body or "input" in body
    return "model" in body and ("messages" if api == "messages" else "prompt") in body


@dataclass(slots=True)
class Download:
    """A successful response, copied as the app reads it."""

    exchange: "Exchange"
    content_type: str
    decode: Callable[[Pieces], Pieces] | None = None
    pieces: list[tuple[float, bytes]] = field(default_factory=list)
    ended: bool = False
    stopped: bool = False
    error: str | None = None

    def add(self, piece: bytes) -> None:
        self.pieces.append((time.perf_counter(), piece))

    def stop(self, *, ended: bool = False, error: BaseException | None = None) -> None:
        if not self.stopped:
            self.stopped, self.ended = True, ended
            self.error = runtime.describe(error) if error else None
            self.exchange.finish_if_ready()


class Exchange:
    def __init__(self, mode: Mode, provider: str, api: str, url: str, body: Body) -> None:
        self.mode = mode
        self.recorder = ownership.attribute("embedding" if api == "embeddings" else "model call")
        self.directive = _GO_AHEAD
        self.in_transport = False
        self._provider, self._api, self._url, self._body = provider, api, url, body
        self._seq = self.recorder.next_seq()
        self._call: ModelCall | None = None
        self._sent_at = 0.0
        self._throttles = 0
        self._download: Download | None = None
        self._error: str | None = None
        self._returned = False
        self._unfinished = threading.Lock()

    async def run(self, send: Callable[[Body | None], Awaitable[Any]]) -> Any:
        """`send` makes the request, with a new body if it is given one."""
        original = self._body
        with Guard(self.recorder, "record a model call"):
            await self._announce()
            if unseen := prompts.held_by_server(self._body):
                text = f"The provider adds to the prompt what the trace cannot show ({unseen})."
                self.recorder.emit(Note("capture", f"{text} Send that text in the request itself."))
        if self.directive.halt or (self.recorder.halted and not self.recorder.closed):
            raise ownership.halt(self.recorder)
        self._sent_at = time.perf_counter()
        token = under_way.set(self)
        try:
            result = await send(None if self._body is original else self._body)
        except BaseException as error:
            self._error = runtime.describe(error)
            self._finish()
            raise
        finally:
            under_way.reset(token)
            self._returned = True
        if self._download and not self._download.stopped:
            self.recorder.at_end(self._finish)
        self.finish_if_ready()
        return result

    @property
    def sending(self) -> bool:
        return not self._returned

    def download(self, content_type: str) -> Download:
        """An SDK that retries starts another. Only the last one counts."""
        self._download = Download(self, content_type)
        return self._download

    def refused(self, status: int) -> None:
        """For plain HTTP clients, which return an error status and do not raise it."""
        self._error = f"HTTP {status}"

    def may_wait_out(self, status: int) -> bool:
        asks = runtime.state.settings.ask_throttled and not self.recorder.closed
        return asks and status in limits.STATUSES

    async def wait_out(self, headers: Mapping[str, str]) -> bool:
        """Returns when it is time to send again, or false to let the app see the error."""
        self._throttles += 1
        with Guard(self.recorder, "wait out a rate limit"):
            question = Throttled(limits.retry_after(headers), self._throttles)
            reply = await self.mode.wait(self.recorder.ask(question))
            self._sent_at = time.perf_counter()
            return not reply.halt
        return False

    def finish_if_ready(self) -> None:
        if self._returned and (self._download is None or self._download.stopped):
            self._finish()

    async def _announce(self) -> None:
        while self.recorder.plan.ask_calls and not self.recorder.closed:
            self._call = replace(self._describe(), key=self._key())
            self.directive = await self.mode.wait(self.recorder.ask(self._call))
            if self.directive.halt or not self._change():
                return
        self._call = self._describe()
        self.recorder.emit(self._call)

    def _change(self) -> bool:
        body, texts, overrides = self._body, self.directive.texts, self.directive.overrides
        with Guard(self.recorder, "change a model request", "intervention"):
            if texts is not None:
                body = prompts.with_texts(self._api, body, texts)
            if "model" in overrides and "/deployments/" in self._url:
                raise ValueError("the client's URL names an Azure deployment, which sets the model")
            body = {
                k: v for k, v in {**body, **overrides}.items() if overrides.get(k, k) is not None
            }
            if body != self._body:
                self._body = body
                return True
        return False

    def _describe(self) -> ModelCall:
        body = self._body
        return ModelCall(
            seq=self._seq,
            provider=self._provider,
            api=self._api,
            model=str(body.get("model") or _model_in(self._url)),
            messages=kept_once(self.recorder, self._seq, prompts.messages_of(self._api, body)),
            tools=prompts.tools_of(body),
            params=prompts.params_of(self._api, body),
            host=_host_of(self._url),
            started_ms=self.recorder.now_ms(),
        )

    def _key(self) -> str:
        # Not sorted: the order of a schema's properties changes what a model writes.
        body = {name: self._body[name] for name in sorted(self._body)}
        return hashlib.sha256(json.dumps([self._url, body], default=repr).encode()).hexdigest()

    def _finish(self) -> None:
        if not self._unfinished.acquire(blocking=False) or self._call is None:
            return
        self.recorder.forget(self._finish)
        reply, latency_ms = None, self._ms_to(time.perf_counter())
        with Guard(self.recorder, "read a model's reply"):
            if self._download:
                reply = self._read(self._call, self._download, latency_ms)
            elif not self._error:
                raise ValueError("the SDK did not fetch it through httpx")
        reply = reply or ModelReply(self._seq, error=self._error, latency_ms=latency_ms)
        runtime.emit(self.recorder, reply)

    def _read(self, call: ModelCall, download: Download, latency_ms: float) -> ModelReply:
        pieces = list(download.decode(download.pieces) if download.decode else download.pieces)
        body = b"".join([piece for _, piece in pieces])
        reading = replies.read(self._api, body, download.ended)
        error = self._error or reading.error or download.error
        reused = self.directive.recorded is not None
        if self.directive.keep and call.key and reading.complete and not (error or reused):
            kept = RawReply(call.key, download.content_type, body, latency_ms)
            runtime.emit(self.recorder, kept)
        first = _time_of(reading.first_token_at, pieces)
        cut = None if reading.complete or error else "closed_early"
        return ModelReply(
            self._seq,
            text=reading.text,
            tool_calls=reading.tool_calls,
            stop_reason=str(reading.stop_reason) if reading.stop_reason else cut,
            model=reading.model,
            usage=self._usage(call, reading),
            error=error,
            latency_ms=latency_ms,
            first_token_ms=None if first is None else self._ms_to(first),
            reused=reused,
        )

    def _ms_to(self, moment: float) -> float:
        return round((moment - self._sent_at) * 1000, 3)

    def _usage(self, call: ModelCall, reading: replies.Reading) -> Usage:
        usage = replies.usage_of(self._api, reading.counts)
        if usage and (reading.complete or reading.stop_reason):
            return usage
        made = estimate_tokens([reading.text, *(c.arguments for c in reading.tool_calls)])
        if usage:  # Anthropic counts the input first, and the output only at the end.
            return replace(usage, output_tokens=max(made, usage.output_tokens), estimated=True)
        given = [
            prompts.embedded_in(self._body) if self._api == "embeddings" else None,
            [[m.text, *(c.arguments for c in m.tool_calls)] for m in call.messages],
            json.dumps(call.tools, ensure_ascii=False) if call.tools else None,
        ]
        return Usage(estimate_tokens(given), made, estimated=True)


@functools.lru_cache(maxsize=64)
def _host_of(url: str) -> str:
    return urlsplit(url).netloc.rpartition("@")[2]


def _model_in(url: str) -> str:
    found = re.search(r"/(?:deployments|models)/([^/:?]+)", url)
    return found[1] if found else ""


def _time_of(offset: int | None, pieces: Pieces) -> float | None:
    if offset is not None:
        for moment, piece in pieces:
            offset -= len(piece)
            if offset <= 0:
                return moment
    return None
