"""What a command sees of a pool, whether its workers are here or on a cluster."""

import abc
import asyncio
import os
import time
from collections import deque
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager

from contexteval.errors import UserError
from contexteval.records.interventions import Intervention
from contexteval.spend import Meter
from contexteval.supervisor.job import Attempt, Job
from contexteval.supervisor.launch import PoolSpec
from contexteval.supervisor.scaling import MOST_WORKERS
from contexteval_protocol.messages import AppFacts, Script
from contexteval_protocol.secrets import Secrets, secrets_in
from contexteval_protocol.trace import Trace


class ImportFailed(UserError):
    """The app did not load. That is no case's fault."""


class Queueing(AbstractAsyncContextManager["Queueing", None]):
    def __init__(
        self, spec: PoolSpec, meter: Meter, notify: Callable[[str], None] = lambda _: None
    ) -> None:
        self.secrets = Secrets(secrets_in({**os.environ, **spec.env}))
        self.facts: AppFacts | None = None
        """The latest from the first worker."""
        self.backlog = 0
        """Cases that the caller has yet to submit."""
        self.capacity = (spec.limits.workers or MOST_WORKERS) * spec.limits.per_worker
        self._spec, self._limits = spec, spec.limits
        self._meter, self._notify = meter, notify
        self._queue: deque[Job] = deque()
        self._error: Exception | None = None
        self._loaded = asyncio.Event()

    async def ready(self) -> None:
        """Wait for the first import. Raises `ImportFailed`."""
        await self._loaded.wait()
        if self._error:
            raise self._error

    async def run(
        self,
        question: str,
        intervention: Intervention | None = None,
        *,
        fresh: bool = False,
        script: Script | None = None,
    ) -> Trace:
        """Whatever the app does is in the trace. Only `stop` makes this raise."""
        if self._error:
            raise self._error
        result: asyncio.Future[Trace] = asyncio.get_running_loop().create_future()
        intervention = intervention or Intervention()
        self._queue.append(Job(question, intervention, result, fresh, fresh, script))
        self._dispatch()
        return await result

    def stop(self, error: Exception) -> None:
        """Cases under way may end. Those not begun, and later ones, raise `error`."""
        self._error = self._error or error
        self._loaded.set()
        while self._queue:
            if not (result := self._queue.popleft().result).done():
                result.set_exception(self._error)

    def slowest(self) -> tuple[Attempt, float] | None:
        oldest = min(self._attempts(), key=lambda attempt: attempt.began, default=None)
        return (oldest, time.monotonic() - oldest.began) if oldest else None

    @abc.abstractmethod
    def _attempts(self) -> list[Attempt]: ...

    @abc.abstractmethod
    def _dispatch(self) -> None:
        """Begin as many of the queued jobs as there is room for."""
