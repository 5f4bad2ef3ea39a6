"""Writing to a terminal. Users' text stays text: no escape code or markup in it takes effect."""

import re
import shutil
from collections.abc import Iterable, Sequence

import click

from contexteval.words import without_data_urls

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_COLOURS = {
    "passed": "green",
    "complete": "green",
    "failed": "red",
    "crashed": "magenta",
    "timed_out": "magenta",
    "ungraded": "yellow",
    "included": "green",
    "considered": "yellow",
    "stale": "red",
    "stopped": "yellow",
    "interrupted": "yellow",
}


class Styled(str):
    """Text that is already safe, and carries colour codes of ours."""

    __slots__ = ()


def safe(text: str) -> str:
    if isinstance(text, Styled):
        return text
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def styled(
    text: str, colour: str | None = None, *, bold: bool = False, dim: bool = False
) -> Styled:
    return Styled(click.style(safe(text), fg=colour, bold=bold or None, dim=dim or None))


def status(name: str, width: int = 0) -> Styled:
    return styled(name.replace("_", " ").ljust(width), _COLOURS.get(name))


def one_line(text: str, longest: int | None = None) -> str:
    """By default, as long as fits the terminal after a short label."""
    longest = longest or max(60, shutil.get_terminal_size((120, 24)).columns - 14)
    line = " ".join(without_data_urls(text)[: longest * 8].split())
    return line if len(line) <= longest else line[: longest - 1] + "…"


def out(*parts: str) -> None:
    """A line of results."""
    click.echo("".join(map(safe, parts)))


def note(*parts: str) -> None:
    """A line of progress, an estimate or a warning."""
    click.echo("".join(map(safe, parts)), err=True)


def table(columns: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """A column whose name starts with `>` is aligned right."""
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    grid = Table(box=None, pad_edge=False, header_style="bold")
    for name in columns:
        justify_right = name.startswith(">")
        header = Text(safe(name.removeprefix(">")))
        grid.add_column(header, justify="right" if justify_right else "left", overflow="fold")
    for row in rows:
        grid.add_row(*(Text.from_ansi(safe(cell)) for cell in row))
    console = Console()
    (console if console.is_terminal else Console(width=1000)).print(grid)
