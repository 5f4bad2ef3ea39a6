"""Begin a case only when the budget can see it through, so that no half-run case is paid for."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from contexteval.records.runs import Spend
from contexteval.spend import Meter


class Allowance:
    """The first case runs alone. Later ones each reserve the average so far."""

    def __init__(self, meter: Meter) -> None:
        self._meter = meter
        self._under_way = self._ended = 0
        self._before = Spend()
        self._changed = asyncio.Condition()

    @asynccontextmanager
    async def for_a_case(self) -> AsyncIterator[None]:
        """Raises `LimitReached`."""
        if not self._meter.budget.limited:
            yield
            return
        async with self._changed:
            await self._changed.wait_for(lambda: not self._under_way or self._has_room())
            if not self._ended:
                self._before = self._meter.bill.total
            elif not self._has_room():
                raise self._meter.limit_reached(self._reserve())
            self._under_way += 1
        try:
            yield
        finally:
            self._under_way -= 1
            self._ended += 1
            async with self._changed:
                self._changed.notify_all()

    def _has_room(self) -> bool:
        return self._ended > 0 and self._meter.affords(self._reserve())

    def _reserve(self) -> Spend:
        spent = self._meter.bill.total
        share = (self._under_way + 1) / self._ended
        return Spend(
            calls=int((spent.calls - self._before.calls) * share),
            priced_cost=(spent.priced_cost - self._before.priced_cost) * share,
        )
