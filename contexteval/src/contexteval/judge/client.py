"""Send one request to the judge's model: metered, throttled, with a deadline and retries."""

import asyncio
import itertools
import os
import time
from dataclasses import replace

from contexteval.errors import UserError
from contexteval.judge.endpoint import Endpoint, Response, Unreachable
from contexteval.judge.models import Parameters, call_of
from contexteval.prices import load_price_list
from contexteval.records.judging import JudgeSettings
from contexteval.spend import Meter
from contexteval.throttle import Throttle
from contexteval.words import well_formed
from contexteval_protocol.secrets import Secrets, secrets_in
from contexteval_protocol.tokens import estimate_tokens
from contexteval_protocol.trace import JsonObject, ModelReply, Usage
from contexteval_worker.hooks.models import limits, replies

_PAUSES_S = (0.25, 1.0)
"""Before each further try, after a fault of the server or the network."""
_LONGEST_COMPLAINT = 300
_LONGEST_RAW = 20_000


class JudgeFailed(Exception):
    """The judge gave no usable reply."""

    def __init__(self, reason: str, raw: str | None = None) -> None:
        super().__init__(reason)
        self.raw = raw and raw[:_LONGEST_RAW]


class JudgeUnavailable(JudgeFailed):
    """The request was not served, so there is no reply to read."""


class _Passing(JudgeUnavailable):
    """Another try may succeed."""


class Client:
    def __init__(self, settings: JudgeSettings, meter: Meter) -> None:
        self._call = call_of(settings)
        if not self._call.model:
            raise UserError(
                "The azure judge needs the name of your deployment. Set it as model under "
                "[judge] in the config."
            )
        self._endpoint = endpoint = Endpoint(settings)
        self._timeout = settings.timeout
        self._meter = meter
        self._parameters = Parameters(settings)
        self._throttle = Throttle(settings.concurrency)
        own = {"JUDGE_KEY": endpoint.key, "JUDGE_URL": endpoint.url}
        self._secrets = Secrets(secrets_in({**os.environ, **own}))
        self._opening: asyncio.Future[None] | None = None
        self._hopeless: JudgeUnavailable | None = None
        self.name = self._secrets.mask(f"{self._call.model} at {endpoint.url}")

    async def complete(
        self, system: str, user: str, schema: JsonObject, max_tokens: int
    ) -> ModelReply:
        """Raises `JudgeUnavailable` or `LimitReached`."""
        self._opening = self._opening or asyncio.ensure_future(asyncio.to_thread(self._open))
        await asyncio.shield(self._opening)
        async with self._throttle.slot():
            for pause in _PAUSES_S:
                try:
                    return await self._metered(system, user, schema, max_tokens)
                except _Passing:
                    await asyncio.sleep(pause)
            return await self._metered(system, user, schema, max_tokens)

    async def close(self) -> None:
        if self._opening is not None:
            await asyncio.wait([self._opening])
            await self._endpoint.close()

    def _open(self) -> None:
        try:
            self._endpoint.open()
        except Exception as error:  # A broken install, or a proxy setting that the SDK rejects.
            reason = self._secrets.mask(f"its SDK could not start: {error}")
            raise JudgeUnavailable(reason) from error
        load_price_list()

    async def _metered(
        self, system: str, user: str, schema: JsonObject, max_tokens: int
    ) -> ModelReply:
        if self._hopeless:
            raise JudgeUnavailable(str(self._hopeless), self._hopeless.raw)
        self._meter.admit_call()
        reply = None  # Stays so for a request that was abandoned, and may yet be billed.
        started = time.monotonic()
        try:
            response = await self._served(system, user, schema, max_tokens)
            reply = self._read(response.body, system + user)
            return replace(reply, latency_ms=(time.monotonic() - started) * 1000)
        except JudgeUnavailable as error:
            reply = ModelReply(0, error=str(error))
            raise
        except TimeoutError:
            raise JudgeUnavailable(
                f"no reply within {self._timeout:g} s. Raise timeout under [judge] in the config."
            ) from None
        finally:
            self._meter.record("judge", replace(self._call, reply=reply))

    async def _served(
        self, system: str, user: str, schema: JsonObject, max_tokens: int
    ) -> Response:
        """A request that is turned away costs nothing, so sending it again is the same call."""
        attempts = itertools.count(1)
        while True:
            body = self._parameters.body(schema, max_tokens)
            try:
                async with asyncio.timeout(self._timeout):
                    response = await self._endpoint.post(self._call.model, system, user, body)
            except Unreachable as error:
                raise _Passing(self._secrets.mask(f"no connection: {error}")) from error
            if response.status < 300:
                self._throttle.succeeded()
                return response
            if response.status in limits.STATUSES and limits.will_pass(response.body):
                wait = limits.retry_after(response.headers)
                if await self._throttle.back_off(wait, next(attempts)):
                    continue
            complaint = response.body.decode(errors="replace")
            if response.status not in (400, 422) or not self._parameters.learn(body, complaint):
                raise self._refusal(response)

    def _refusal(self, response: Response) -> JudgeUnavailable:
        status = response.status
        raw = self._secrets.mask(response.body.decode(errors="replace"))
        said = self._read(response.body, "").error or raw
        reason = f"HTTP {status}: {' '.join(said.split())[:_LONGEST_COMPLAINT]}".rstrip(".: ") + "."
        advice = {
            401: self._endpoint.key_advice,
            402: "Check the account's balance.",
            404: "Check model and base_url under [judge] in the config.",
        }.get(status)
        if advice:  # Every later request would meet the same.
            self._hopeless = JudgeUnavailable(f"{reason} {advice}", raw)
            return self._hopeless
        passing = status in (408, 409) or (status >= 500 and status not in limits.STATUSES)
        return (_Passing if passing else JudgeUnavailable)(reason, raw)

    def _read(self, body: bytes, prompt: str) -> ModelReply:
        """With no text to read, the whole body is the text, so that the user can see it."""
        try:
            reading = replies.read(self._call.api, body, ended=True)
            usage = replies.usage_of(self._call.api, reading.counts)
        except (ValueError, TypeError, AttributeError, LookupError, RecursionError):
            reading, usage = replies.Reading(), None
        text = reading.text or body.decode(errors="replace")
        guess = Usage(estimate_tokens(prompt), estimate_tokens(reading.text), estimated=True)
        return ModelReply(
            0,
            self._secrets.mask(well_formed(text)),
            stop_reason=reading.stop_reason,
            model=reading.model,
            usage=usage or guess,
            error=reading.error and self._secrets.mask(well_formed(reading.error)),
        )
