"""Back off from a provider's rate limit, and recover. The app and the judge each have one."""

import asyncio
import random
import time
from collections import deque
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

# With no Retry-After these pauses add up to just over a minute, the usual quota window.
_PAUSES_S = (0.5, 1, 2, 4, 8, 16, 30)
_LONGEST_RETRY_AFTER_S = 300
_MOST_ATTEMPTS = 50


class Throttle:
    """Halves the concurrency at a rate limit, and adds one for each round of successes."""

    def __init__(self, most: int, on_limit: Callable[[], None] = lambda: None) -> None:
        self._most = most
        self._limit = float(most)
        self._active = 0
        self._waiters: deque[asyncio.Future[None]] = deque()
        self._paused_until = 0.0
        self._pauses = 0
        """Since the last success."""
        self._on_limit = on_limit

    @property
    def limit(self) -> int:
        return int(self._limit)

    @property
    def paused(self) -> bool:
        return time.monotonic() < self._paused_until

    @asynccontextmanager
    async def slot(self) -> AsyncIterator[None]:
        while self._active >= self.limit:
            waiter = asyncio.get_running_loop().create_future()
            self._waiters.append(waiter)
            await waiter
        self._active += 1
        try:
            await self._sit_out_pause()
            yield
        finally:
            self._active -= 1
            self._wake()

    def succeeded(self) -> None:
        """Call after each request that the provider served."""
        self._pauses = 0
        self._limit = min(self._most, self._limit + 1 / self._limit)
        self._wake()

    async def back_off(
        self, retry_after_s: float | None, attempt: int = 1, active: int | None = None
    ) -> bool:
        """Wait until a limited request may be sent again. False means give up.

        `active` is the concurrency that met the limit, for callers that do not use `slot`.
        """
        hopeless = (retry_after_s or 0) > _LONGEST_RETRY_AFTER_S or attempt > _MOST_ATTEMPTS
        now = time.monotonic()
        fresh = now >= self._paused_until  # A burst of refusals is one event.
        if hopeless or (fresh and self._pauses >= len(_PAUSES_S)):
            return False
        if fresh:
            self._limit = max(1.0, min(self._limit, active or self._active) / 2)
            pause = _PAUSES_S[self._pauses] if retry_after_s is None else max(retry_after_s, 0.05)
            self._paused_until = now + pause
            self._pauses += 1
            self._on_limit()
        self._paused_until = max(self._paused_until, now + (retry_after_s or 0))
        await self._sit_out_pause()
        await asyncio.sleep(random.uniform(0, 0.05))
        return True

    async def _sit_out_pause(self) -> None:
        while (left := self._paused_until - time.monotonic()) > 0:
            await asyncio.sleep(left)

    def _wake(self) -> None:
        free = self.limit - self._active
        while free > 0 and self._waiters:
            waiter = self._waiters.popleft()
            if not waiter.done():
                waiter.set_result(None)
                free -= 1
