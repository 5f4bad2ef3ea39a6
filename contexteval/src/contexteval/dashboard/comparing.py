"""The pages that compare: experiments and sweeps, and two runs side by side."""

from dataclasses import dataclass
from urllib.parse import urlencode

import flask
from flask import request

from contexteval.commands.diff import compare
from contexteval.commands.experiment import table_of
from contexteval.dashboard import charts
from contexteval.dashboard.case import CaseView
from contexteval.dashboard.marking import Piece, contrasted
from contexteval.dashboard.overview import Totals
from contexteval.dashboard.pages import page_of, show, store
from contexteval.diagnosis.prompts import Identity, distinct, identity
from contexteval.errors import UserError
from contexteval.records.runs import Result, Run
from contexteval.report.changes import KINDS, run_side
from contexteval.report.experiments import cells_of, notes_of

pages = flask.Blueprint("comparing", __name__)


@dataclass(frozen=True, slots=True)
class Pair:
    """One case in two runs. Each list has the earlier run's first."""

    results: list[Result | None]
    answers: tuple[list[Piece], list[Piece]]
    places: list[dict[Identity, int]]
    """Of the chunks that the app was handed, from 1."""

    @staticmethod
    def of(before: list[Result], after: list[Result], longest: int | None = None) -> "Pair":
        """Of several repeats, the first two whose statuses differ."""
        old, new = (
            {it.outcome.status: it for it in side[::-1] if it.outcome} for side in (before, after)
        )
        differing = ([old[one], new[other]] for one in old for other in new if one != other)
        results: list[Result | None] = [
            *next(differing, [next(iter(it.values()), None) for it in (old, new)])
        ]
        traces = [it.outcome.trace if it and it.outcome else None for it in results]
        answers = (
            (it.failure.message if it.failure else it.answer or "") if it else "" for it in traces
        )
        handed = [
            [c for search in it.retrievals for c in search.chunks] if it else [] for it in traces
        ]
        places = [{identity(c): at for at, c in enumerate(distinct(it), 1)} for it in handed]
        return Pair(results, contrasted(*(it[:longest] for it in answers)), places)

    @property
    def chunk_change(self) -> str:
        old, new = self.places
        if None in self.results or not (old or new):
            return ""
        counts = {"new": len(new.keys() - old), "gone": len(old.keys() - new)}
        changed = ", ".join(f"{count} {name}" for name, count in counts.items() if count)
        return changed or ("same" if old == new else "reordered")


@pages.get("/experiments")
def experiments() -> str:
    return show("experiments.html", page=page_of(store().experiments.all()), section="experiments")


@pages.get("/experiments/<int:number>")
def experiment(number: int) -> str:
    table = table_of(store(), number)
    rows = [it for it in table.rows if it.phase != "search"]
    names = list(dict.fromkeys(name for row in rows for name in row.statuses))
    names.sort(key=lambda name: len({row.statuses.get(name) for row in rows}) == 1)
    return show(
        "experiment.html",
        section="experiments",
        table=table,
        rows=[(row, cells_of(row), notes_of(row)) for row in rows],
        searched={repr(it.knobs): it for it in table.rows if it.phase == "search"},
        key=repr,
        charts=charts.tradeoffs(rows),
        page=page_of(names),
    )


@pages.get("/diff")
def diff() -> str:
    runs = _runs()
    changes = compare(*(run_side(store(), it) for it in runs))
    kinds = {name: word for kind, (word, _) in KINDS.items() for name in getattr(changes, kind)}
    kinds |= dict.fromkeys(changes.added, "added") | dict.fromkeys(changes.removed, "removed")
    names = [*kinds, *(name for name in changes.after.statuses if name not in kinds)]
    if wanted := request.args.get("change", ""):
        names = [name for name in names if kinds.get(name, "same") == wanted]
    page = page_of(names)
    old, new = (_results(it, list(page.items)) for it in runs)
    return show(
        "diff.html",
        totals=[Totals(store(), it) for it in runs],
        changes=changes,
        kinds=kinds,
        wanted=wanted,
        query=_query(runs),
        page=page,
        pairs={name: Pair.of(old.get(name, []), new.get(name, []), 200) for name in page.items},
    )


@pages.get("/diff/case")
def diff_case() -> str:
    runs, name = _runs(), request.args.get("id", "")
    before, after = (store().results.of_case(it.id, name) for it in runs)
    pair = Pair.of(before, after)
    if not any(pair.results):
        raise UserError(f"Neither run has answered a case {name!r}.")
    views = [it and CaseView(it, ()) for it in pair.results]
    return show(
        "diff_case.html", runs=runs, pair=pair, views=views, query=_query(runs), identity=identity
    )


def _runs() -> list[Run]:
    ids = [request.args.get(name, type=int) for name in "ab"]
    if None in ids:
        flask.abort(400, "Choose two runs to compare, in the list of runs.")
    return [store().runs.get(it) for it in ids]


def _query(runs: list[Run]) -> str:
    return urlencode({"a": runs[0].id, "b": runs[1].id})


def _results(run: Run, names: list[str]) -> dict[str, list[Result]]:
    ids = store().browsing.ids_by_case(run.id, names)
    return {name: list(store().results.by_ids(each)) for name, each in ids.items()}
