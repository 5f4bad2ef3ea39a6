"""Fill a token budget, and record what was rejected and why."""

import math
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from datetime import datetime
from typing import get_args

from contexteval_protocol.tokens import estimate_tokens
from contexteval_protocol.trace import ContextItem, Packing, Rejection, SectionType
from contexteval_worker import ownership
from contexteval_worker.hooks import runtime


@dataclass(frozen=True, slots=True)
class AssembledContext:
    text: str
    """The kept items, joined by the separator."""
    items: tuple[ContextItem, ...]
    """In the order that they were added."""
    rejected: tuple[ContextItem, ...]
    tokens: int

    def __str__(self) -> str:
        return self.text


@dataclass(slots=True, eq=False)
class _Offer:
    item: ContextItem
    priority: float
    expires: float
    needs: tuple[str, ...]


class ContextAssembler:
    """Keeps the items of highest priority that fit `budget` tokens. Make one for each prompt.

    `policy` returns false for an item that must not be sent. `count` gives the tokens of a text,
    and by default estimates them.
    """

    def __init__(
        self,
        budget: int,
        *,
        min_score: float | None = None,
        policy: Callable[[ContextItem], object] | None = None,
        count: Callable[[str], int] = estimate_tokens,
        separator: str = "\n\n",
    ) -> None:
        if not isinstance(budget, int) or budget < 0:
            raise ValueError(f"budget must be a whole number of tokens, not {budget!r}")
        self.budget = budget
        self._min_score, self._policy = min_score, policy
        self._count, self._separator = count, separator
        self._offers: list[_Offer] = []

    def add(
        self,
        text: str,
        *,
        id: object = None,
        type: SectionType = "retrieval",
        source: object = None,
        score: float | None = None,
        priority: float = 0,
        expires: datetime | float | None = None,
        needs: str | Iterable[object] = (),
    ) -> str:
        """Offer a text, and get its id. Of equal priority, the earlier is kept first.

        `expires` is a time, or seconds since 1970. `needs` has the ids that must be sent with it.
        """
        if not isinstance(text, str):
            raise TypeError(f"add() takes text, not a {text.__class__.__name__}")
        _check("type", type, get_args(SectionType))
        item = ContextItem(
            f"item-{len(self._offers) + 1}" if id is None else str(id),
            text,
            int(self._count(text)),
            type,
            None if source is None else str(source),
            None if score is None or not math.isfinite(score) else float(score),
        )
        ends = expires.timestamp() if isinstance(expires, datetime) else expires
        needed = (needs,) if isinstance(needs, str) else tuple(map(str, needs))
        self._offers.append(_Offer(item, priority, math.inf if ends is None else ends, needed))
        return item.id

    def reject(self, id: object, reason: Rejection = "manual", detail: str = "") -> None:
        """Keep an item out, for a reason of the app's own."""
        _check("reason", reason, get_args(Rejection))
        if not (offers := [it for it in self._offers if it.item.id == str(id)]):
            raise KeyError(f"no item has the id {id!r}: add it before rejecting it")
        for offer in offers:
            offer.item = replace(offer.item, reason=reason, detail=str(detail))

    def assemble(self) -> AssembledContext:
        filling = _Filling(self._offers, self.budget, int(self._count(self._separator)))
        for offer in self._offers:
            if offer.item.reason:
                filling.verdicts[offer] = offer.item
            elif unfit := self._unfit(offer):
                filling.reject(offer, *unfit)
        for offer in sorted(self._offers, key=lambda it: -it.priority):
            filling.decide(offer)
        items = tuple(filling.verdicts[it] for it in self._offers)
        if runtime.state.recording:
            recorder = ownership.current()
            seq, now = recorder.next_seq(), recorder.now_ms()
            runtime.emit(recorder, Packing(seq, self.budget, filling.used, items, now))
        kept = tuple(it for it in items if not it.reason)
        text = self._separator.join(it.text for it in kept)
        return AssembledContext(text, kept, tuple(it for it in items if it.reason), filling.used)

    def _unfit(self, offer: _Offer) -> tuple[Rejection, str] | None:
        score, least = offer.item.score, self._min_score
        if self._policy and not self._policy(offer.item):
            return "policy", ""
        if offer.expires <= time.time():
            return "expiry", f"{time.time() - offer.expires:,.0f} s ago"
        if score is not None and least is not None and score < least:
            return "relevance", f"its score of {score:.3g} is below {least:.3g}"
        return None


class _Filling:
    def __init__(self, offers: list[_Offer], budget: int, separator: int) -> None:
        self.verdicts: dict[_Offer, ContextItem] = {}
        self.used = 0
        self._budget, self._separator = budget, separator
        self._by_id = {it.item.id: it for it in reversed(offers)}
        self._kept: dict[str, str] = {}
        """The id of each text that is in."""

    def reject(self, offer: _Offer, reason: Rejection, detail: str) -> None:
        self.verdicts[offer] = replace(offer.item, reason=reason, detail=detail)

    def decide(self, offer: _Offer) -> None:
        """An item and all that it needs go in together, or it stays out."""
        if offer in self.verdicts:
            return None
        if (twin := self._kept.get(_essence(offer))) is not None:
            return self.reject(offer, "duplicate", f"of {twin}")
        group = [offer]
        for member in group:
            for name in member.needs:
                needed = self._by_id.get(name)
                if needed and (needed in group or _essence(needed) in self._kept):
                    continue
                if needed is None or needed in self.verdicts:
                    return self.reject(offer, "missing_dependency", f"it needs {name}")
                group.append(needed)
        cost = sum(it.item.tokens for it in group) + self._separator * (
            len(group) - (not self._kept)
        )
        if cost > (left := self._budget - self.used):
            return self.reject(offer, "budget", f"it takes {cost:,} tokens, with {left:,} left")
        self.used += cost
        for member in group:
            self.verdicts[member] = member.item
            self._kept[_essence(member)] = member.item.id
        return None


def _essence(offer: _Offer) -> str:
    return " ".join(offer.item.text.split())


def _check(name: str, value: object, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(choices)}, not {value!r}")
