"""Have a model write a test set from documents. What it writes is stored passage by passage."""

import hashlib
import json
import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from contexteval.cases.documents import Passage, read_passages
from contexteval.cases.drafts import INSTRUCTIONS, SCHEMA, Sieve
from contexteval.commands.importing import free_name
from contexteval.commands.judging import in_lanes
from contexteval.errors import UserError
from contexteval.judge.judge import Judge, JudgeFailed, JudgeUnavailable
from contexteval.judge.models import model_of, typical_spend
from contexteval.project import Project
from contexteval.records.runs import Spend
from contexteval.spend import Budget, Meter
from contexteval.store import Store
from contexteval.store.sets import CaseSet
from contexteval.words import count_of
from contexteval_protocol.tokens import estimate_tokens
from contexteval_protocol.trace import JsonObject, Usage

_TRIES_PER_PASSAGE_NEEDED = 3
"""With a limit, discarded drafts are made up for from further passages, but not without end."""
_FAILURES_TO_STOP = 5
_USUAL_TOKENS_PER_CASE, _MOST_TOKENS_PER_CASE = 90, 400
_FRAME_TOKENS = 150


@dataclass(frozen=True, slots=True)
class Order:
    documents: Path
    name: str | None = None
    per_passage: int | None = None
    limit: int | None = None
    encoding: str | None = None


class Generation:
    def __init__(
        self,
        project: Project,
        store: Store,
        order: Order,
        budget: Budget,
        notify: Callable[[str], None],
    ) -> None:
        project.load_env()
        self._project, self._store, self._order = project, store, order
        self._config = config = project.config()
        if config.judge.provider == "fake":
            raise UserError(
                "Writing test cases needs a model, and this project's provider is fake. Choose "
                "one with `contexteval init --provider NAME`, or read cases with --import FILE."
            )
        self.meter = Meter(config.prices, budget)
        self._judge = Judge(config.judge, self.meter, store.verdicts)
        limit, self._count = order.limit, order.per_passage or 2
        most = limit and limit * _TRIES_PER_PASSAGE_NEEDED
        self._passages = read_passages(order.documents, order.encoding, most, notify)
        if limit:
            documents = len({passage.document for passage in self._passages})
            self._count = min(self._count, max(1, limit // documents))
            del self._passages[math.ceil(limit / self._count) * _TRIES_PER_PASSAGE_NEEDED :]
        self.sieve = Sieve()
        self.failures: Counter[str] = Counter()
        """The passages that got no usable reply, by cause."""
        self.passages_used = self.asked = 0
        self._sifted = self._failures_in_a_row = 0
        self._unavailable: str | None = None
        self.wanted = self._next_wanted()
        """The passages to ask about next."""

    def estimate(self) -> Spend:
        """If no draft is discarded."""
        read = sum(estimate_tokens(passage.text) for passage in self.wanted) // len(self.wanted)
        read += estimate_tokens(INSTRUCTIONS) + _FRAME_TOKENS
        usage = Usage(read, self._count * _USUAL_TOKENS_PER_CASE)
        return typical_spend(self._config.judge, self._config.prices, usage).times(len(self.wanted))

    @property
    def spare_passages(self) -> int:
        """How many more may be asked about, to replace discarded drafts."""
        return len(self._passages) - self._sifted - len(self._wave())

    async def write(self) -> None:
        """Raises `UserError` if it stops early."""
        try:
            while self.wanted:
                await in_lanes(self.wanted, self._config.judge.concurrency, self._draft)
                self._sift(self._wave())
                self.wanted = self._next_wanted()
        finally:
            await self._judge.close()
        if self._unavailable and len(self.sieve.cases) != self._order.limit:
            raise UserError(f"The model did not answer for every passage: {self._unavailable}")

    def save(self) -> CaseSet | None:
        """Store the cases so far, if there are any."""
        self._sift(self._passages[self._sifted :])
        if not self.sieve.cases:
            return None
        path = self._order.documents
        source = f"{self._project.relative(path.resolve())} (generated)"
        name = self._order.name or free_name(self._store, path, source)
        return self._store.sets.save(name, source, self.sieve.cases)

    def _wave(self) -> list[Passage]:
        """As many passages as would reach the limit."""
        limit = self._order.limit
        if limit is None:
            return self._passages[self._sifted :]
        needed = math.ceil((limit - len(self.sieve.cases)) / self._count)
        return self._passages[self._sifted : self._sifted + needed]

    def _next_wanted(self) -> list[Passage]:
        while wave := self._wave():
            if wanted := {self._key(it): it for it in wave if self._stored(it) is None}:
                return list(wanted.values())
            self._sift(wave)
        return []

    def _sift(self, passages: list[Passage]) -> None:
        """In passage order, so that the set does not depend on which reply came first."""
        self._sifted += len(passages)
        for passage in passages:
            if len(self.sieve.cases) == self._order.limit:
                return
            drafts = self._stored(passage)
            self.passages_used += drafts is not None
            for draft in drafts or ():
                if len(self.sieve.cases) != self._order.limit:
                    self.sieve.add(passage, draft)

    def _key(self, passage: Passage) -> str:
        text = json.dumps([model_of(self._config.judge), INSTRUCTIONS, passage.text])
        return hashlib.sha256(text.encode()).hexdigest()

    def _stored(self, passage: Passage) -> list[JsonObject] | None:
        return self._store.drafts.get(self._key(passage), self._count)

    async def _draft(self, passage: Passage) -> None:
        data = {"document": passage.document, "passage": passage.text, "count": self._count}
        try:
            reply = await self._judge.ask(
                INSTRUCTIONS, data, SCHEMA, max_tokens=self._count * _MOST_TOKENS_PER_CASE
            )
        except JudgeFailed as error:
            cause = str(error).rstrip(".")
            self.failures[cause] += 1
            self._failures_in_a_row += 1
            if isinstance(error, JudgeUnavailable):
                self._unavailable = f"{cause}."
            if self._failures_in_a_row >= _FAILURES_TO_STOP:
                passages = count_of(_FAILURES_TO_STOP, "passage")
                raise UserError(f"Stopped, because {passages} in a row failed: {cause}.") from error
        else:
            self._failures_in_a_row = 0
            self._store.drafts.save(self._key(passage), self._count, reply["cases"])
        self.asked += 1
