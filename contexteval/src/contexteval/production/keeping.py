"""Which traces are kept, in what form, and for how long."""

import math
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from contexteval.errors import UserError
from contexteval.prices import Price
from contexteval.production.redaction import Choice, Redactor
from contexteval.project import Project
from contexteval.records.cases import Case
from contexteval.spend import Meter
from contexteval_protocol.secrets import SHORTEST, Secrets, secrets_in
from contexteval_protocol.trace import Trace


@dataclass(frozen=True, slots=True)
class Keeping:
    redact: Choice = None
    sample: float = 1.0
    max_traces: int | None = None
    max_age_days: float | None = None
    queue_size: int = 10_000

    def __post_init__(self) -> None:
        Redactor(self.redact)
        if not (_is_number(self.sample) and 0 <= self.sample <= 1):
            raise UserError(f"sample={self.sample!r} is not a share from 0 to 1, such as 0.1.")
        counts = {"queue_size": self.queue_size, "max_traces": self.max_traces}
        for name, count in counts.items():
            unlimited = count is None and name == "max_traces"
            if not (unlimited or (type(count) is int and 0 < count < 2**63)):
                raise UserError(f"{name}={count!r} is not a whole number above 0.")
        days = self.max_age_days
        if days is not None and not (_is_number(days) and days > 0):
            raise UserError(f"max_age_days={days!r} is not a number above 0.")


class Cleaner:
    """Makes traces fit to be written: priced, free of credentials, and redacted."""

    def __init__(self, redact: Choice, prices: Mapping[str, Price]) -> None:
        self._redactor, self._meter = Redactor(redact), Meter(prices)
        self._known = secrets_in(os.environ)

    def clean(self, case: Case, trace: Trace, keys: Iterable[str] = ()) -> tuple[Case, Trace]:
        secrets = Secrets([*self._known, *(key for key in keys if len(key) >= SHORTEST)])
        calls = (
            it if it.reply and it.reply.cost is not None else self._meter.priced(it)
            for it in trace.calls
        )
        return self._redactor.clean(case, replace(trace, calls=tuple(calls)), secrets)


def checked_name(name: object, project: Project) -> str:
    if name is None:
        return project.root.name or "app"
    if not (isinstance(name, str) and name.strip() and name.isprintable()):
        raise UserError(f"The app's name must be a line of text, and {name!r} is not.")
    return name.strip()


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and math.isfinite(value)
