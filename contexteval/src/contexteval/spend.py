"""Count what a command spends, and hold it to `--max-cost` and `--max-calls`."""

import contextlib
from collections.abc import Iterator, Mapping
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Literal

from contexteval.errors import LimitReached
from contexteval.prices import Price, cost_of
from contexteval.records.runs import Bill, Spend
from contexteval_protocol.trace import ModelCall

_judge_tab: ContextVar[list[Spend] | None] = ContextVar("judge_tab", default=None)


@contextlib.contextmanager
def judge_tab() -> Iterator[list[Spend]]:
    """Collects the judge's calls for this task alone, where several share a meter."""
    tab: list[Spend] = []
    token = _judge_tab.set(tab)
    try:
        yield tab
    finally:
        _judge_tab.reset(token)


@dataclass(frozen=True, slots=True)
class Budget:
    """For one command: app and judge together."""

    max_cost: float | None = None
    max_calls: int | None = None
    allows_unpriced: bool = False
    """Calls of unknown price count only toward `max_calls`. Otherwise they end the work."""

    @property
    def limited(self) -> bool:
        return self.max_cost is not None or self.max_calls is not None

    def less(self, spent: Spend) -> "Budget":
        cost, calls = self.max_cost, self.max_calls
        return replace(
            self,
            max_cost=None if cost is None else max(0.0, cost - spent.priced_cost),
            max_calls=None if calls is None else max(0, calls - spent.calls),
        )


class Meter:
    def __init__(
        self, prices: Mapping[str, Price] | None = None, budget: Budget | None = None
    ) -> None:
        self.budget = budget or Budget()
        self.bill = Bill()
        self.saved = Spend()
        """What the calls that were answered from a record would have cost."""
        self._prices = prices or {}
        self._unbilled = Bill()
        self._admitted = 0
        self._unpriced_model: str | None = None

    def admit_call(self) -> None:
        """Call before each paid request. Raises `LimitReached` if it must not be sent."""
        max_cost, max_calls = self.budget.max_cost, self.budget.max_calls
        if max_calls is not None and self._admitted >= max_calls:
            raise self.limit_reached(Spend(calls=max_calls + 1))
        if max_cost is not None and self._unpriced_model and not self.budget.allows_unpriced:
            raise LimitReached(
                f"--max-cost cannot be kept, because the price of {self._unpriced_model!r} is "
                "unknown. Add it under [prices] in the config, or use --max-calls."
            )
        if max_cost is not None and self.bill.total.priced_cost >= max_cost:
            raise self.limit_reached(Spend())
        self._admitted += 1

    def affords(self, more: Spend) -> bool:
        total = self.bill.total + more
        max_cost, max_calls = self.budget.max_cost, self.budget.max_calls
        return (max_calls is None or total.calls <= max_calls) and (
            max_cost is None or total.priced_cost <= max_cost
        )

    def limit_reached(self, more: Spend) -> LimitReached:
        """The error for `more`, which the budget does not afford."""
        max_calls = self.budget.max_calls
        if max_calls is not None and (self.bill.total + more).calls > max_calls:
            return LimitReached(f"Stopped to keep within --max-calls {max_calls}.")
        return LimitReached(f"Stopped to keep within --max-cost {self.budget.max_cost:g}.")

    def priced(self, call: ModelCall) -> ModelCall:
        if call.reply is None:
            return call
        return replace(call, reply=replace(call.reply, cost=cost_of(call, self._prices)))

    def record(self, account: Literal["app", "judge"], call: ModelCall) -> ModelCall:
        """Count a call that has ended, or that never will. Returns it with its cost."""
        call = self.priced(call)
        spend = Spend.of(call)
        if call.reply and call.reply.reused:
            self.saved += spend
            return call
        if call.reply and call.reply.usage and call.reply.cost is None:
            self._unpriced_model = call.model
        more = Bill(app=spend) if account == "app" else Bill(judge=spend)
        if account == "judge" and (tab := _judge_tab.get()) is not None:
            tab.append(spend)
        self.bill += more
        self._unbilled += more
        return call

    def take_unbilled(self) -> Bill:
        """What was spent since the last time, to add to a run's bill."""
        taken, self._unbilled = self._unbilled, Bill()
        return taken
