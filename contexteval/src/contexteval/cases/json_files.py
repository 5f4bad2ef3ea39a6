"""JSON and JSON Lines, with numbers kept as they were typed."""

import json
import re
from collections.abc import Sequence
from typing import Any

from contexteval.cases.nesting import Path, rows_in
from contexteval.cases.rows import Rows
from contexteval.errors import UserError

_GAP = re.compile(r"[\s,:]*")
_SPACE = re.compile(r"\s*")


def number_or_text(typed: str) -> float | str:
    """`3.10` would come back as 3.1, so it stays text."""
    return number if repr(number := float(typed)) == typed else typed


# pandas writes NaN for an empty cell.
_DECODER = json.JSONDecoder(parse_float=number_or_text, parse_constant=lambda _: None, strict=False)


def read_json(name: str, text: str) -> Rows:
    """One document or several in a row, since people mix up `.json` and `.jsonl`."""
    documents: list[Any] = []
    starts: list[int] = []
    at = _skip(_SPACE, text, 0)
    while at < len(text):
        starts.append(at)
        try:
            document, at = _DECODER.raw_decode(text, at)
        except json.JSONDecodeError as error:
            raise _syntax_error(name, text, starts, error) from error
        except (RecursionError, ValueError) as error:
            raise UserError(
                f"{name}, line {_line(text, at)}: a value is nested too deeply, or a number is "
                "too long. Put it in quotes."
            ) from error
        documents.append(document)
        at = _skip(_GAP, text, at)

    def place(path: Path) -> str:
        first, *rest = path
        return f"line {_line(text, _offset(text, starts[int(first)], rest))}"

    return rows_in(name, documents, place)


def _syntax_error(
    name: str, text: str, starts: list[int], error: json.JSONDecodeError
) -> UserError:
    line, column = error.lineno, error.colno
    first = _line(text, starts[-1])
    opening = text[starts[-1] :].partition("\n")[0]
    if line > first and opening.startswith('{"') and text[starts[-1] + len(opening) :][:2] == "\n{":
        # A line of JSON Lines that was cut short is noticed only on the next one.
        line, column = first, len(opening) + 1
    return UserError(
        f"{name}, line {line}, column {column}: this is not valid JSON "
        f"({error.msg.removesuffix(' at')}). Fix that line and try again."
    )


def _skip(pattern: re.Pattern[str], text: str, at: int) -> int:
    return found.end() if (found := pattern.match(text, at)) else at


def _line(text: str, at: int) -> int:
    return text.count("\n", 0, at) + 1


def _offset(text: str, at: int, path: Sequence[str | int]) -> int:
    """Where the value at `path` starts. The parser keeps no positions, so walk the text again."""

    def take() -> Any:
        nonlocal at
        value, end = _DECODER.raw_decode(text, at)
        at = _skip(_GAP, text, end)
        return value

    for step in path:
        at = _skip(_GAP, text, at + 1)
        if isinstance(step, int):
            for _ in range(step):
                take()
        else:
            while take() != step:
                take()
    return at
