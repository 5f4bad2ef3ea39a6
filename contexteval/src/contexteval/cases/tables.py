"""CSV and TSV files, and any grid of cells with a header somewhere near its top."""

import csv
import io
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice

from contexteval.cases.cells import unguarded
from contexteval.cases.columns import header_score, plain_name
from contexteval.cases.files import MAX_BYTES
from contexteval.cases.rows import Row, Rows
from contexteval.errors import UserError

Grid = Sequence[tuple[int, list[str]]]
"""Rows of cells, each with the line on which it starts."""

_HEADER_WITHIN = 50


def read_delimited(name: str, text: str, mapping: Mapping[str, str], tabs: bool) -> Rows:
    csv.field_size_limit(MAX_BYTES)
    head = text[: 2**16]
    delimiter = max("\t,;|" if tabs else ",;\t|", key=lambda it: _fit(head, it, mapping))
    try:
        grid = list(_lines(name, text, delimiter, csv.QUOTE_MINIMAL))
    except UserError:
        if delimiter != "\t":
            raise
        # Most programs that write tabs do not quote, so a quote is then part of the text.
        grid = list(_lines(name, text, delimiter, csv.QUOTE_NONE))
    if "'" in text:
        grid = [(line, [unguarded(cell) for cell in cells]) for line, cells in grid]
    return rows_of(name, grid, mapping, "line")


def _fit(head: str, delimiter: str, mapping: Mapping[str, str]) -> tuple[int, int]:
    reader = csv.reader(io.StringIO(head), delimiter=delimiter, skipinitialspace=True)
    grid = [(0, cells) for cells in islice(reader, _HEADER_WITHIN)]
    if not grid:
        return 0, 0
    header = grid[header_index(grid, mapping)][1]
    return header_score(header, mapping), len(header)


def _lines(name: str, text: str, delimiter: str, quoting: int) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(
        io.StringIO(text),
        delimiter=delimiter,
        quoting=quoting,  # type: ignore[arg-type]
        skipinitialspace=True,
        strict=True,
    )
    line = 1
    try:
        for cells in reader:
            yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise UserError(
            f"{name}, line {line}: a quoted cell does not end where it should ({error}). "
            'Close the quote, and write a quote inside a cell as "".'
        ) from error


def header_index(grid: Grid, mapping: Mapping[str, str]) -> int:
    """The row that names the most parts of a case, or failing that the first of the widest."""

    def rank(index: int) -> tuple[int, int]:
        cells = grid[index][1]
        filled = sum(bool(cell.strip()) for cell in cells)
        score = header_score(cells, mapping)
        return score, filled if score else min(filled, 2)

    return max(range(min(len(grid), _HEADER_WITHIN)), key=rank)


def rows_of(name: str, grid: Grid, mapping: Mapping[str, str], unit: str) -> Rows:
    grid = [entry for entry in grid if "".join(entry[1]).strip()]
    rows: list[Row] = []
    lines: list[int] = []
    table = Rows(name, rows, lambda index: f"{unit} {lines[index]}", tabular=True)
    if not grid:
        return table
    start = header_index(grid, mapping)
    header_line, header_cells = grid[start]
    header = _header(f"{name}, {unit} {header_line}", header_cells, mapping)
    width = len(header)
    for line, cells in grid[start + 1 :]:
        if cells == header_cells:
            continue  # Files that were joined end to end repeat their header.
        if unit == "line" and len(cells) > width and "".join(cells[width:]).strip():
            column = next(at for at in range(width, len(cells)) if cells[at].strip()) + 1
            raise UserError(
                f"{name}, line {line}, column {column}: the header names only {width} columns. "
                "Put quotes around a cell that holds the separator, or name the column."
            )
        row = dict(zip(header, cells, strict=False))
        row.pop("", None)
        if "".join(row.values()).strip():
            rows.append(
                row if len(cells) >= width else dict.fromkeys(filter(None, header), "") | row
            )
            lines.append(line)
    return table


def _header(where: str, cells: list[str], mapping: Mapping[str, str]) -> list[str]:
    """Unnamed columns, such as the index that pandas writes, get the empty name."""
    header: list[str] = []
    seen: set[str] = set()
    for number, cell in enumerate(cells, 1):
        column = "" if cell.startswith("Unnamed: ") else " ".join(cell.split())
        if column and (plain_name(column) or column) in seen:
            if header_score([column], mapping):
                raise UserError(
                    f"{where}, column {number}: {column!r} appears twice in the header. Remove "
                    "one, or for several answers or passages number them: evidence_1, evidence_2."
                )
            column = f"{column} ({number})"
        seen.add(plain_name(column) or column)
        header.append(column)
    while header and not header[-1]:
        header.pop()
    return header
