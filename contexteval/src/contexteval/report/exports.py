"""The formats of `export`. Each yields its file in pieces, so memory stays flat."""

import csv
import io
import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from contexteval.cases.cells import guarded
from contexteval.diagnosis.prompts import name_of
from contexteval.experiments.comparing import accuracy_of
from contexteval.records.runs import Run
from contexteval.report.document import case_document, run_json, to_json
from contexteval.report.junit import junit
from contexteval.report.rows import ROWS, Rows
from contexteval.store import Store
from contexteval_protocol.trace import JsonObject

_LONGEST_CELL = 32_000
"""Excel spills a cell of over 32,767 UTF-16 units into the rows below."""


@dataclass(frozen=True, slots=True)
class Format:
    suffix: str | None
    """The ending of a file's name that chooses it."""
    whole: Callable[[Store, Run], Iterator[str]]
    flat: Callable[[Store, Run, Rows], Iterator[str]] | None = None
    """For `--rows`."""


@dataclass(frozen=True, slots=True)
class BinaryFormat:
    suffix: str
    whole: Callable[[Store, Run], Iterator[bytes]]
    flat: None = None


def stored_run_json(store: Store, run: Run, **more: object) -> Iterator[str]:
    more["accuracy"] = accuracy_of(store.results.statuses(run.id))
    more["artifacts"] = list(store.artifacts.sizes(run.id))
    return run_json(run, store.runs.tally(run.id), store.results.of_run(run.id), **more)


def _baseline(store: Store, run: Run) -> Iterator[str]:
    """With no time, cost or run number, so that equal runs give equal bytes."""
    head = {"app": run.settings.subject, "test_set": run.test_set, "status": run.status}
    yield to_json(head)[:-1] + ', "cases": ['
    ids = store.browsing.ids_by_case(run.id)
    results = store.results.by_ids([it for name in sorted(ids) for it in ids[name]])
    for index, result in enumerate(results):
        assert result.outcome is not None, "only cases that have run are listed"
        trace = result.outcome.trace
        case = {
            "id": result.case.id,
            "status": result.outcome.status,
            "question": result.case.question,
            "answer": trace.answer,
            "chunks": [name_of(it) for search in trace.retrievals for it in search.chunks],
        }
        yield ",\n"[not index :] + json.dumps(case, ensure_ascii=False, indent=2)
    yield "\n]}\n"


def _documents(store: Store, run: Run) -> Iterator[str]:
    for result in store.results.of_run(run.id):
        yield _line({"run": run.id} | case_document(result))


def _flat(store: Store, run: Run, rows: Rows) -> Iterator[JsonObject]:
    return (row for result in store.results.of_run(run.id) for row in rows.of(run.id, result))


def _json_rows(store: Store, run: Run, rows: Rows) -> Iterator[str]:
    yield "["
    for index, row in enumerate(_flat(store, run, rows)):
        yield ",\n"[not index :] + to_json(row)
    yield "\n]\n"


def _jsonl_rows(store: Store, run: Run, rows: Rows) -> Iterator[str]:
    return map(_line, _flat(store, run, rows))


def _line(document: JsonObject) -> str:
    """Some readers take these two characters for the end of a line."""
    return to_json(document).replace("\u2028", "\\u2028").replace("\u2029", "\\u2029") + "\n"


def _csv(store: Store, run: Run, rows: Rows = ROWS["case"]) -> Iterator[str]:
    # Without the mark, Excel garbles accents.
    yield "\ufeff" + ",".join(rows.columns) + "\r\n"
    for row in _flat(store, run, rows):
        csv.writer(line := io.StringIO(), quoting=csv.QUOTE_NONNUMERIC).writerow(
            map(_cell, row.values())
        )
        yield line.getvalue()


def _cell(value: object) -> object:
    if value is None or type(value) in (int, float):
        return value
    text = (value if isinstance(value, str) else to_json(value)).replace("\0", "\ufffd")
    if len(units := text.encode("utf-16-le")) > 2 * _LONGEST_CELL:
        kept = units[: 2 * _LONGEST_CELL].decode("utf-16-le", errors="ignore")
        text = f"{kept}… [cut: {len(text):,} characters in all]"
    return guarded(text)


def _otlp(store: Store, run: Run) -> Iterator[str]:
    from contexteval.production.otlp.exporting import as_json

    return as_json(run, store.results.of_run(run.id))


def _otlp_protobuf(store: Store, run: Run) -> Iterator[bytes]:
    from contexteval.production.otlp.exporting import as_protobuf

    return as_protobuf(run, store.results.of_run(run.id))


FORMATS: dict[str, Format | BinaryFormat] = {
    "json": Format(".json", stored_run_json, _json_rows),
    "jsonl": Format(".jsonl", _documents, _jsonl_rows),
    "csv": Format(".csv", _csv, _csv),
    "baseline": Format(None, _baseline),
    "junit": Format(".xml", junit),
    "otlp": Format(".otlp", _otlp),
    "otlp-proto": BinaryFormat(".pb", _otlp_protobuf),
}
