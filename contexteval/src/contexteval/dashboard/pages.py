"""The dashboard's addresses. Each view is a plain link."""

import io
import math
from collections.abc import Sequence
from pathlib import PurePosixPath

import flask
from flask import request
from werkzeug import Response

from contexteval.commands.calls import one_repeat, repeats_of
from contexteval.commands.diff import previous_run
from contexteval.commands.grade import finished_run, overrule, withdraw
from contexteval.dashboard import charts
from contexteval.dashboard.case import CaseView
from contexteval.dashboard.overview import Overview, Totals, measure
from contexteval.dashboard.rendering import Links, Page, T, render
from contexteval.errors import UserError
from contexteval.project import Project
from contexteval.records.cases import Grade
from contexteval.records.runs import Result
from contexteval.store import Store
from contexteval.store.browsing import Filter

_LONGEST_SEARCH = 500

pages = flask.Blueprint("pages", __name__)


def page_of(items: Sequence[T], size: int = 50) -> Page[T]:
    count = max(1, math.ceil(len(items) / size))
    number = min(max(1, request.args.get("page", 1, int)), count)
    return Page(items[(number - 1) * size : number * size], number, count, len(items))


def project() -> Project:
    found: Project = flask.current_app.config["PROJECT"]
    return found


def store() -> Store:
    if "store" not in flask.g:
        flask.g.version = version()  # Before reading, so that no later write is missed.
        flask.g.store = Store(project().database_path)
    opened: Store = flask.g.store
    return opened


def close_store(_: BaseException | None) -> None:
    if opened := flask.g.pop("store", None):
        opened.database.close()


def chosen_result(run_id: int) -> tuple[list[Result], Result]:
    """The repeats of the case that the address names, and the one that it asks for."""
    repeats = repeats_of(store(), store().runs.get(run_id).id, request.args.get("id", ""))
    return repeats, one_repeat(repeats, request.args.get("repeat", 1, int))


def show(template: str, **values: object) -> str:
    return render(template, project=project().root.name, version=flask.g.version, **values)


@pages.get("/")
def runs() -> str:
    rows = store().experiments.owners()
    page = page_of([run for run in store().runs.all() if run.id not in rows])
    totals = [Totals(store(), run) for run in page.items]
    series: dict[tuple[str, str], list[Totals]] = {}
    for it in totals:
        if it.accuracy is not None and (it.run.kind, it.run.status) == ("plain", "complete"):
            series.setdefault((it.run.test_set, it.run.settings.subject), []).append(it)
    trends = {name: charts.trend(each) for name, each in series.items()}
    return show("runs.html", page=page, totals=totals, trends=trends)


@pages.get("/runs/<int:run_id>")
def run(run_id: int) -> str:
    found, links = store().runs.get(run_id), links_of(run_id)
    measure(store(), run_id, 0.03)
    overview = Overview(store(), found)
    page = page_of(store().browsing.matching(run_id, links.wanted))
    return show(
        "run.html",
        overview=overview,
        recall=charts.recall(overview) if overview.recall else None,
        page=page,
        results=store().results.by_ids(page.items),
        links=links,
        previous=previous_run(store(), found),
        experiment=store().experiments.owners().get(run_id),
    )


@pages.post("/runs/<int:run_id>/measure")
def measure_more(run_id: int) -> tuple[str, int]:
    measure(store(), store().runs.get(run_id).id, 2)
    return "", 204


@pages.get("/runs/<int:run_id>/case")
def case(run_id: int) -> str:
    found, (repeats, result) = store().runs.get(run_id), chosen_result(run_id)
    view = CaseView(result, store().diagnoses.replays(result.id))
    return show("case.html", run=found, view=view, repeats=repeats, links=links_of(run_id))


@pages.get("/runs/<int:run_id>/step")
def step(run_id: int) -> Response:
    """To the case before or after one in the list, or from either end back to the list."""
    links = links_of(run_id)
    ids = store().browsing.matching(store().runs.get(run_id).id, links.wanted)
    here, by = request.args.get("from", 0, int), request.args.get("by", 1, int)
    # An overruled case may have left the list. Its neighbours are then found by order.
    at = ids.index(here) + by if here in ids else sum(it < here for it in ids) + min(by, 0)
    for result in store().results.by_ids(ids[at : at + 1] if at >= 0 else []):
        return flask.redirect(links.case(result))
    return flask.redirect(links.cases())


@pages.post("/runs/<int:run_id>/grade")
def grade(run_id: int) -> Response:
    found, form = finished_run(store(), run_id), request.form
    name, repeat, reason = form["id"], form.get("repeat", 1, int), form.get("reason", "").strip()
    match form["verdict"]:
        case "passed" | "failed" as verdict:
            own = Grade(
                "passed" if verdict == "passed" else "failed", "user", reason or "your verdict"
            )
            overrule(store(), found, name, repeat, own)
        case "clear":
            withdraw(project(), store(), found, name, repeat)
        case _:
            flask.abort(400, "The verdict must be passed, failed or clear.")
    return flask.redirect(
        links_of(run_id).under("/case", id=name, repeat=repeat > 1 and repeat), 303
    )


@pages.get("/runs/<int:run_id>/artifact")
def artifact(run_id: int) -> Response:
    name = request.args.get("name", "")
    if (content := store().artifacts.content(store().runs.get(run_id).id, name)) is None:
        raise UserError(f"Run {run_id} has no artifact {name!r}.")
    saved_as = " ".join(PurePosixPath(name).name.split())
    response = flask.send_file(io.BytesIO(content), "application/octet-stream", True, saved_as)
    response.headers["Cache-Control"] = "no-store"
    return response


@pages.get("/version")
def version() -> str:
    """Changes whenever a command writes, so that an open page knows when to load again."""
    database = project().database_path
    stamps = []
    for path in (database, database.with_name(f"{database.name}-wal")):
        try:
            status = path.stat()
        except FileNotFoundError:
            continue
        stamps += [f"{status.st_mtime_ns}:{status.st_size}"] * bool(status.st_size)
    return " ".join(stamps)


def links_of(run_id: int) -> Links:
    fields = {name: request.args.get(name, "") for name in Filter.__dataclass_fields__}
    if len(fields["q"]) > _LONGEST_SEARCH:
        flask.abort(400, f"Search for at most {_LONGEST_SEARCH} characters.")
    return Links(run_id, Filter(**fields | {"q": fields["q"].strip()}))
