"""Values as people and tools write them in a cell or a field."""

import ast
import json
import re
import warnings
from typing import Any

from contexteval.cases.rows import BadValue, BrokenCell

_STRING = r"""(?:'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+")"""
# The comma is optional because numpy prints arrays without one.
_STRINGS = re.compile(rf"\[\s*+(?:{_STRING}\s*+,?\s*+)*+\]", re.DOTALL)
_ONE_STRING = re.compile(_STRING, re.DOTALL)
_FORMULA = re.compile(r"'*[=+\-@\t\r＝＋－＠]")
_NUMBER = re.compile(r"-\d+(?:\.\d+)?")
_TEXT_KEYS = ("text", "content", "page_content", "answer")
_FLAGS = dict.fromkeys(("true", "yes", "y", "1", "1.0", "x", "wahr", "vrai", "是"), True)
_FLAGS |= dict.fromkeys(("false", "no", "n", "0", "0.0", "", "falsch", "faux", "否"), False)

to_json = json.JSONEncoder(ensure_ascii=False).encode


def text_of(value: Any) -> str:
    if type(value) is str:
        if not value.isascii():
            try:
                value.encode()
            except UnicodeEncodeError:
                raise BadValue("it holds half of a \\u surrogate pair. Remove it.") from None
        return value.strip()
    if value is None:
        return ""
    if isinstance(value, BrokenCell):
        raise BadValue(f"the cell shows the error {value}. Fix its formula.")
    if isinstance(value, list | dict):
        kind = "a list" if isinstance(value, list) else "an object"
        raise BadValue(f"expected text, found {kind}. If it is text, put it in quotes.")
    return str(value) if isinstance(value, str) else json.dumps(value)


def texts_of(value: Any, tabular: bool) -> list[str]:
    """One text or several. In a table, several are a JSON or Python list."""
    if type(value) is str:
        text = text_of(value)
        if not (tabular and text.startswith("[") and (items := list_in(text)) is not None):
            return [text] if text else []
        value = items
    if isinstance(value, dict):
        key = next((key for key in _TEXT_KEYS if key in value), None)
        if key is not None:
            return texts_of(value[key], False)
    if isinstance(value, list):
        return [text for item in value for text in texts_of(item, False)]
    return [text] if (text := text_of(value)) else []


def list_in(cell: str) -> list[Any] | None:
    """The list of texts that a cell spells. `[1, 2]` and `[Draft] Terms` are just text."""
    try:
        items = json.loads(cell, strict=False)
    except (ValueError, RecursionError):
        if not _STRINGS.fullmatch(cell):
            return None
        try:
            with warnings.catch_warnings(action="ignore"):  # A stray backslash stays a backslash.
                return [
                    ast.literal_eval(string.replace("\n", "\\n"))
                    for string in _ONE_STRING.findall(cell)
                ]
        except (ValueError, SyntaxError):
            return None
    is_texts = isinstance(items, list) and all(
        isinstance(item, str) or (isinstance(item, dict) and not item.keys().isdisjoint(_TEXT_KEYS))
        for item in items
    )
    return items if is_texts else None


def flag_of(value: Any) -> bool:
    text = text_of(value)
    if text.lower() not in _FLAGS:
        raise BadValue(f"expected true or false, found {text[:40]!r}.")
    return _FLAGS[text.lower()]


def split_commas(text: str) -> list[str]:
    """promptfoo's lists, in which `\\,` is a comma."""
    parts = (part.replace("\\,", ",").strip() for part in re.split(r"(?<!\\),", text))
    return [part for part in parts if part]


def guarded(cell: str) -> str:
    """Keep a spreadsheet from running the cell as a formula."""
    return f"'{cell}" if _FORMULA.match(cell) and not _NUMBER.fullmatch(cell) else cell


def unguarded(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell
