"""The pages that show how a call's context was put together, and which files a run drew on."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import flask
from flask import request
from werkzeug import Response

from contexteval.commands.calls import chosen_call
from contexteval.context.drift import drift
from contexteval.context.left_out import left_out, packings_of
from contexteval.context.pack import context_pack
from contexteval.context.sections import Layout, Section
from contexteval.dashboard.case import overview_of
from contexteval.dashboard.marking import Piece, contrasted
from contexteval.dashboard.pages import chosen_result, links_of, page_of, show, store
from contexteval.records.sources import MEANINGS
from contexteval.report.context import caveat
from contexteval.report.document import to_json

_MOST_LEFT_OUT = 200

pages = flask.Blueprint("anatomy", __name__)


@dataclass(frozen=True, slots=True)
class Row:
    section: Section
    tokens: int
    change: str = ""
    """`added` or `changed` since the call before."""
    contrast: tuple[list[Piece], list[Piece]] | None = None


@pages.get("/runs/<int:run_id>/call")
def call(run_id: int) -> str:
    result = chosen_result(run_id)[1]
    layouts, layout = chosen_call(result, request.args.get("call", None, int))
    before = layouts.all[layout.number - 2] if layout.number > 1 else None
    absent = left_out(layouts, layout)
    return show(
        "call.html",
        run=store().runs.get(run_id),
        result=result,
        links=links_of(run_id),
        layout=layout,
        calls=overview_of(layouts),
        rows=list(_rows(before, layout)),
        removed=[before.sections[at] for at in drift(before, layout).removed] if before else [],
        left_out=list(itertools.islice(absent, _MOST_LEFT_OUT)),
        more_left_out=sum(1 for _ in absent),
        packings=packings_of(layouts, layout),
        caveat=caveat(layouts),
    )


@pages.get("/runs/<int:run_id>/pack")
def pack(run_id: int) -> Response:
    result = chosen_result(run_id)[1]
    layouts, layout = chosen_call(result, request.args.get("call", None, int))
    document = to_json(context_pack(run_id, result, layouts, layout))
    headers = {"Content-Disposition": f"attachment; filename=call-{layout.number}.json"}
    return Response(document, mimetype="application/json", headers=headers)


@pages.get("/runs/<int:run_id>/sources")
def sources(run_id: int) -> str:
    run, status = store().runs.get(run_id), request.args.get("status", "")
    counts = store().sources.counts(run.id)
    page = page_of(range(sum(n for name, n in counts.items() if status in ("", name))), 100)
    listed = store().sources.listed(run.id, status, next(iter(page.items), 0), len(page.items))
    values = {"counts": counts, "status": status, "explained": MEANINGS}
    return show("sources.html", run=run, page=page, sources=listed, **values)


def _rows(before: Layout | None, layout: Layout) -> Iterator[Row]:
    found = drift(before or layout, layout)
    added, changed = set(found.added), {new: old for old, new in found.changed}
    for at, (section, tokens) in enumerate(zip(layout.sections, layout.tokens, strict=True)):
        if before and at in changed:
            texts = contrasted(before.sections[changed[at]].text, section.text)
            yield Row(section, tokens, "changed", texts)
        else:
            yield Row(section, tokens, "added" * (at in added))
