"""The templates, and the words and links that they use.

Everything in them is escaped. A `data:` URL shows as its type and size, but for `forceescape`.
"""

import functools
import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from datetime import datetime
from pathlib import Path
from typing import Any, Generic, TypeVar
from urllib.parse import urlencode

import jinja2

from contexteval import words
from contexteval.experiments.knobs import label
from contexteval.records.runs import Result
from contexteval.report.changes import KINDS, describe_changes, describe_statuses, said
from contexteval.report.context import describe_total
from contexteval.report.diagnosis import MEANINGS
from contexteval.report.experiments import describe_verdict
from contexteval.report.runs import describe_spend
from contexteval.store.browsing import Filter

T = TypeVar("T")

STATIC = Path(__file__).parent / "static"
POLICY = "default-src 'none'; img-src data:; media-src data:; base-uri 'none'"
"""What the content policies of the dashboard and the report have in common."""


@dataclass(frozen=True, slots=True)
class Page(Generic[T]):
    items: Sequence[T]
    number: int
    count: int
    total: int


@dataclass(frozen=True, slots=True)
class Links:
    """Within one run. A case keeps the list's filter, so that "next" stays inside it."""

    run: int
    wanted: Filter = Filter()
    served = True

    def cases(self, **changes: object) -> str:
        return self.under("", **changes)

    def only(self, **fields: object) -> str:
        return Links(self.run).cases(**fields)

    def case(self, result: Result) -> str:
        return self.call(result, 0, "/case")

    def call(self, result: Result, number: int, path: str = "/call") -> str:
        repeat = result.repeat and result.repeat + 1
        return self.under(path, id=result.case.id, repeat=repeat, call=number)

    def step(self, result: Result, by: int) -> str:
        return self.under("/step", **{"from": result.id, "by": by})

    def artifact(self, name: str) -> str:
        return Links(self.run).under("/artifact", name=name)

    def facets(self, result: Result) -> dict[str, object]:
        """What a page that filters its own rows has to know of one."""
        return {}

    def under(self, path: str, **more: object) -> str:
        query = urlencode({name: it for name, it in (asdict(self.wanted) | more).items() if it})
        return f"/runs/{self.run}{path}" + f"?{query}" * bool(query)


def render(template: str, **values: Any) -> str:
    return environment().get_template(template).render(values)


@functools.cache
def environment() -> jinja2.Environment:
    made = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
        finalize=lambda it: words.without_data_urls(it) if type(it) is str else it,
    )
    made.filters.update(
        count_of=words.count_of,
        money=words.money,
        file=words.describe_file,
        points=words.points,
        ordinal=words.ordinal,
        spend=describe_spend,
        knobs=label,
        ms=lambda ms: "–" if ms is None else words.duration(ms / 1000),
        n=lambda number: "–" if number is None else f"{number:,.0f}",
        percent=lambda share: "–" if share is None else f"{share:.1%}",
        spaced=lambda name: name.replace("_", " "),
        when=lambda time: f"{datetime.fromisoformat(time).astimezone():%Y-%m-%d %H:%M}",
        pretty=_pretty,
        some_of=words.some_of,
        described=describe_changes,
        statuses=describe_statuses,
        verdict=describe_verdict,
        said=said,
        total=describe_total,
    )
    made.globals.update(meanings=MEANINGS, kinds_of_change=KINDS)
    return made


def _pretty(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, indent=2)
