"""Write cases in a form that imports again as the same cases."""

import csv
import io
import re
from collections.abc import Callable, Sequence
from typing import Any

from contexteval.cases.cells import guarded, to_json
from contexteval.cases.columns import EVIDENCE, EXPECTED, EXTRA, ID, QUESTION, TAGS, UNANSWERABLE
from contexteval.cases.rows import Row
from contexteval.errors import UserError
from contexteval.records.cases import Case

_COLUMNS = (
    ID,
    QUESTION,
    EXPECTED,
    EVIDENCE,
    UNANSWERABLE,
    TAGS,
    EXTRA,
    "input",
    "turns",
    "checks",
    "scorers",
)
_LONGEST_EXCEL_CELL = 32_767
_NOT_FOR_EXCEL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_EXCEL_ESCAPE = re.compile(r"_(?=x[0-9A-Fa-f]{4}_)")


def row_of(case: Case) -> Row:
    optional = {
        EVIDENCE: list(case.evidence),
        UNANSWERABLE: case.unanswerable,
        TAGS: list(case.tags),
        EXTRA: case.extra,
    }
    expected = case.expected[0] if len(case.expected) == 1 else list(case.expected)
    given = {name: value for name, value in optional.items() if value}
    if case.checks or case.turns or case.input is not None:
        from contexteval.cases.suites.entries import entry_of

        given |= entry_of(case)
    return {ID: case.id, QUESTION: case.question, EXPECTED: expected, **given}


def exported(cases: Sequence[Case], form: str) -> bytes:
    return FORMATS[form]([row_of(case) for case in cases])


def _jsonl(rows: list[Row]) -> bytes:
    return "".join(to_json(row) + "\n" for row in rows).encode()


def _json(rows: list[Row]) -> bytes:
    return ('{"cases": [\n' + ",\n".join(map(to_json, rows)) + "\n]}\n").encode()


def _yaml(rows: list[Row]) -> bytes:
    import yaml

    dumper = getattr(yaml, "CSafeDumper", yaml.SafeDumper)
    return yaml.dump({"cases": rows}, Dumper=dumper, allow_unicode=True, sort_keys=False).encode()


def _grid(rows: list[Row]) -> list[list[str]]:
    used = {column for row in rows for column in row}
    header = [column for column in _COLUMNS if column in used]
    return [header, *([_cell(column, row.get(column, "")) for column in header] for row in rows)]


def _cell(column: str, value: Any) -> str:
    """A list of one is written bare, unless it would then read as several."""
    if column in (EXPECTED, EVIDENCE, TAGS) and value:
        items = value if isinstance(value, list) else [value]
        splits = column == TAGS and re.search("[,;|\n]", items[0])
        value = items if len(items) > 1 or items[0].startswith("[") or splits else items[0]
    return value if isinstance(value, str) else to_json(value)


def _delimited(rows: list[Row], dialect: str) -> bytes:
    text = io.StringIO()
    csv.writer(text, dialect).writerows(map(guarded, cells) for cells in _grid(rows))
    return text.getvalue().encode("utf-8-sig")  # Without the mark, Excel garbles accents.


def _xlsx(rows: list[Row]) -> bytes:
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell

    grid = _grid(rows)
    for texts in grid:
        if any(len(text) > _LONGEST_EXCEL_CELL or _NOT_FOR_EXCEL.search(text) for text in texts):
            raise UserError(
                f"Case {texts[0]!r} has a control character or over {_LONGEST_EXCEL_CELL:,} "
                "characters in one field, which Excel cannot hold. Export as CSV or JSONL."
            )
    book = Workbook(write_only=True)
    sheet = book.create_sheet("cases")
    for texts in grid:
        cells = [WriteOnlyCell(sheet, _EXCEL_ESCAPE.sub("_x005F_", text)) for text in texts]
        for cell in cells:
            cell.data_type = "s"  # Even if it starts with "=".
        sheet.append(cells)
    file = io.BytesIO()
    book.save(file)
    return file.getvalue()


FORMATS: dict[str, Callable[[list[Row]], bytes]] = {
    "jsonl": _jsonl,
    "json": _json,
    "yaml": _yaml,
    "csv": lambda rows: _delimited(rows, "excel"),
    "tsv": lambda rows: _delimited(rows, "excel-tab"),
    "xlsx": _xlsx,
}
