"""Excel workbooks, with each cell as the text that its author saw."""

import datetime
import io
import re
import warnings
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from python_calamine import CalamineError, CalamineWorkbook, CellError, SheetVisibleEnum

from contexteval.cases.columns import header_score
from contexteval.cases.files import MAX_BYTES, read_bytes, too_large
from contexteval.cases.rows import BrokenCell, Rows
from contexteval.cases.tables import Grid, header_index, rows_of
from contexteval.errors import UserError

# Styles that make 0.15 read "15%", 5 read "$5" or 7 read "007".
_TELLING_STYLE = re.compile(
    r'<(?:\w+:)?xf [^>]*numFmtId="(?:[5-9]|10)"|formatCode="(?:[^"]*[%$€£¥₹]|00+")'
)
_CURRENCY = re.compile(r"[€£¥₹]|(?<!\[)\$")


def read_workbook(path: Path, mapping: Mapping[str, str]) -> list[Rows]:
    """Every visible sheet that has a header for cases, or else the first sheet."""
    data = read_bytes(path)
    try:
        grids = _grids(path, data)
    except (CalamineError, zipfile.BadZipFile, zlib.error, OSError) as error:
        raise UserError(
            f"{path} is not a readable workbook ({error}). "
            "Save it again as .xlsx with no password, or as CSV."
        ) from error
    scores = {
        sheet: header_score(grid[header_index(grid, mapping)][1], mapping)
        for sheet, grid in grids.items()
        if grid
    }
    enough = min(2, max(scores.values(), default=0))
    chosen = [sheet for sheet, score in scores.items() if score >= enough][: None if enough else 1]
    tables = [rows_of(f"{path}, sheet {sheet!r}", grids[sheet], mapping, "row") for sheet in chosen]
    if skipped := [repr(sheet) for sheet in scores if sheet not in chosen]:
        tables[0].notices.append(f"{path}: found no cases in sheet {', '.join(skipped)}.")
    return tables


def _grids(path: Path, data: bytes) -> dict[str, Grid]:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if sum(member.file_size for member in archive.infolist()) > 2 * MAX_BYTES:
            raise too_large(path)
        styles = archive.read("xl/styles.xml") if "xl/styles.xml" in archive.namelist() else b""
    styled = _TELLING_STYLE.search(styles.decode(errors="replace")) is not None
    book = CalamineWorkbook.from_filelike(io.BytesIO(data))
    grids: dict[str, Grid] = {}
    for about in book.sheets_metadata:
        if about.visible != SheetVisibleEnum.Visible:
            continue
        sheet = book.get_sheet_by_name(about.name, load_merged_cells=True)
        values: list[list[Any]] = sheet.to_python(skip_empty_area=False, preserve_errors=True)
        if styled and any(type(value) in (int, float) for row in values for value in row):
            _apply_formats(data, about.name, values)
        # A passage merged down several rows belongs to each of their questions.
        for (top, left), (bottom, _) in sheet.merged_cell_ranges or ():
            for row in values[top + 1 : bottom + 1]:
                if left < len(row) and any(value != "" for value in row):
                    row[left] = values[top][left]
        grids[about.name] = [
            (number, [value if type(value) is str else _shown(value) for value in row])
            for number, row in enumerate(values, 1)
        ]
    return grids


def _shown(value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return f"{value:.15g}" if abs(value) < 1e15 else f"{value:.0f}"
    if isinstance(value, datetime.time) and not value.second:
        return f"{value.hour}:{value.minute:02}"
    return BrokenCell(value.value) if isinstance(value, CellError) else str(value)


def _apply_formats(data: bytes, sheet_name: str, values: list[list[Any]]) -> None:
    """calamine does not give number formats. openpyxl does, at several times the cost."""
    import openpyxl

    with warnings.catch_warnings(action="ignore"):
        sheet = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)[sheet_name]
        sheet.reset_dimensions()
        for row, cells in zip(values, sheet.iter_rows(), strict=False):
            for at, (value, cell) in enumerate(zip(row, cells, strict=False)):
                if type(value) in (int, float):
                    row[at] = _formatted(value, (cell.number_format or "").partition(";")[0])


def _formatted(value: float, style: str) -> str:
    if "%" in style:
        is_literal = '"%' in style or "\\%" in style
        return _shown(float(value) * (1 if is_literal else 100)) + "%"
    if re.fullmatch("00+", style) and value == int(value):
        return str(int(value)).zfill(len(style))
    if currency := _CURRENCY.search(style):
        amount = f"{abs(value):.2f}" if "0.00" in style else _shown(float(abs(value)))
        return f"{'-' if value < 0 else ''}{currency[0]}{amount}"
    return _shown(value)
