"""What every reader gives: rows of named values that know where they came from."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from contexteval.errors import UserError

Row = dict[str, Any]


@dataclass(frozen=True, slots=True)
class Rows:
    """One file, or one sheet of a workbook."""

    name: str
    rows: list[Row]
    place: Callable[[int], str]
    """Says where a row is, such as "line 7". Called only for messages, so it may be slow."""
    tabular: bool = False
    """Cells hold only text, so lists and objects have been written out in them."""
    shape: str | None = None
    """The tool that wrote the file, where its nesting shows that."""
    notices: list[str] = field(default_factory=list)

    def error(self, index: int, column: str | None, problem: str) -> UserError:
        noun = "column" if self.tabular else "field"
        where = f", {noun} {column!r}" if column else ""
        return UserError(f"{self.name}, {self.place(index)}{where}: {problem}")


class BadValue(Exception):
    """A value that cannot be used. Whoever knows the row turns it into a `UserError`."""

    def __init__(self, problem: str, column: str | None = None) -> None:
        super().__init__(problem)
        self.column = column


class BrokenCell(str):
    """The text of a spreadsheet error such as #REF!, which must not become part of a case."""
