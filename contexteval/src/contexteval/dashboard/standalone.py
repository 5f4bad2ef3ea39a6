"""A run as one HTML file, from the dashboard's own templates. It loads nothing from anywhere."""

import base64
import hashlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from urllib.parse import urlencode

from contexteval.dashboard import charts
from contexteval.dashboard.case import CaseView, File
from contexteval.dashboard.overview import Overview, measure
from contexteval.dashboard.rendering import POLICY, STATIC, Links, Page, environment
from contexteval.records.changes import Changes
from contexteval.records.runs import Result, Run
from contexteval.report.changes import KINDS, changed_cases
from contexteval.store import Store
from contexteval.store.browsing import Filter

_MOST_CHANGES = 50


@dataclass(frozen=True, slots=True)
class Anchors(Links):
    """Links inside the file."""

    order: Mapping[int, int] = field(default_factory=dict)
    """The place of each included result, from 1."""
    reached: Mapping[int, str] = field(default_factory=dict)
    artifacts: Mapping[str, str] = field(default_factory=dict)
    served = False

    def under(self, path: str, **more: object) -> str:
        return "#run"

    def only(self, **fields: object) -> str:
        query = urlencode({name: it for name, it in fields.items() if it})
        return f"#run?{query}" if query else "#run"

    def case(self, result: Result) -> str:
        return self.step(result, 0)

    def step(self, result: Result, by: int) -> str:
        place = self.order[result.id] + by
        return f"#case-{place}" if 1 <= place <= len(self.order) else "#run"

    def artifact(self, name: str) -> str:
        return self.artifacts[name]

    def facets(self, result: Result) -> dict[str, object]:
        found = result.diagnosis
        return {
            "status": [result.outcome and result.outcome.status],
            "label": [found.label, found.cause] if found else [],
            "tag": result.case.tags,
            "reached": [self.reached.get(result.id)],
        }


def standalone(store: Store, run: Run, changes: Changes | None, max_cases: int) -> Iterator[str]:
    measure(store, run.id, float("inf"))
    overview = Overview(store, run)
    everything = store.browsing.matching(run.id, Filter())
    ids = everything[:max_cases]
    links = Anchors(
        run.id,
        order={it: place for place, it in enumerate(ids, 1)},
        reached={
            it: place
            for place in ("nowhere", "retrieval", "prompt", "unseen")
            for it in store.browsing.matching(run.id, Filter(reached=place))
        },
        artifacts={
            name: File.holding(name, store.artifacts.content(run.id, name) or b"").url
            for name in overview.artifacts
        },
    )
    style = (STATIC / "style.css").read_text("utf-8")
    script = "".join((STATIC / name).read_text("utf-8") for name in ("keys.js", "report.js"))
    inline = f"style-src {_hash(style)}; script-src {_hash(script)}"
    views = (CaseView(it, store.diagnoses.replays(it.id)) for it in store.results.by_ids(ids))
    changed = {it: changed_cases(changes, it, _MOST_CHANGES) for it in KINDS} if changes else {}
    return (
        environment()
        .get_template("report.html")
        .generate(
            policy=f"{POLICY}; form-action 'none'; {inline}",
            style=style,
            script=script,
            run=run,
            overview=overview,
            recall=charts.recall(overview) if overview.recall else None,
            page=Page(ids, 1, 1, len(ids)),
            left_out=len(everything) - len(ids),
            results=store.results.by_ids(ids),
            views=views,
            repeats=(),
            links=links,
            changes=changes,
            changed=changed,
        )
    )


def _hash(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"
