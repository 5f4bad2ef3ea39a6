"""YAML, in which a bare `007`, `No` or `1:30` is the text that was typed."""

import re
import sys
from collections.abc import Iterator
from typing import Any

import yaml

from contexteval.cases.files import MAX_BYTES
from contexteval.cases.json_files import number_or_text
from contexteval.cases.nesting import Path, rows_in
from contexteval.cases.rows import Rows
from contexteval.errors import UserError

_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_CONSTANTS = {"": None, "~": None, "null": None, "true": True, "false": False}
_NUMBER = re.compile(r"(?:0|-?[1-9][0-9]{0,17})(\.[0-9]{1,17})?")
_BARE = re.compile(r"True|TRUE|False|FALSE|-?\.[0-9]+|-?[0-9]+(\.[0-9]+)?[eE][-+]?[0-9]{1,2}")
_DEEPEST = 100


class Bare(str):
    """Unquoted text that YAML would take for a number or a flag, such as `0.10` or `True`."""

    __slots__ = ()

    def typed(self) -> float | bool:
        return self.lower() == "true" if self.isalpha() else float(self)


def read_documents(name: str, text: str) -> list[Any]:
    return _documents(_Builder(name), name, text)


def _documents(builder: "_Builder", name: str, text: str) -> list[Any]:
    try:
        return list(builder.documents(text))
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        raise builder.error(
            mark,
            f"this is not valid YAML ({error.problem}). Indent with spaces, and put quotes "
            "around text that holds ': ' or starts with punctuation.",
        ) from error
    except yaml.YAMLError as error:
        raise UserError(f"{name} is not valid YAML: {error}") from error


def read_yaml(name: str, text: str) -> Rows:
    builder = _Builder(name, keeps_lines=True)
    documents = _documents(builder, name, text)

    def place(path: Path) -> str:
        value: Any = documents
        line = 1
        for step in path:
            lines = builder.lines.get(id(value))
            line = lines[step] if lines and isinstance(step, int) else line
            value = value[step]
        return f"line {line}"

    builder.lines[id(documents)] = builder.document_lines
    return rows_in(name, documents, place)


class _Builder:
    """Builds values from the parser's events: several times faster than a PyYAML loader."""

    def __init__(self, name: str, keeps_lines: bool = False) -> None:
        self.lines: dict[int, list[int]] = {}
        """For each list, by identity, the line of each item."""
        self.document_lines: list[int] = []
        self._name, self._keeps_lines = name, keeps_lines
        self._anchors: dict[str, tuple[Any, int]] = {}
        self._aliased = 0

    def error(self, mark: Any, problem: str) -> UserError:
        return UserError(f"{self._name}, line {mark.line + 1}, column {mark.column + 1}: {problem}")

    def documents(self, text: str) -> Iterator[Any]:
        self._next = _LOADER(text).get_event
        while (event := self._next()) is not None:
            if isinstance(event, yaml.NodeEvent) and (value := self._value(event, 0)) is not None:
                self.document_lines.append(event.start_mark.line + 1)  # type: ignore[union-attr]
                yield value

    def _value(self, event: Any, depth: int) -> Any:
        kind = type(event)
        if kind is yaml.ScalarEvent and event.anchor is None:
            return _scalar(event)
        if kind is yaml.AliasEvent:
            return self._alias(event)
        if depth > _DEEPEST:
            raise self.error(event.start_mark, f"values are nested over {_DEEPEST} deep.")
        aliased, end = self._aliased, event
        if kind is yaml.ScalarEvent:
            value = _scalar(event)
        elif kind is yaml.MappingStartEvent:
            value, end = self._mapping(depth + 1)
        else:
            value, lines = [], []
            while type(end := self._next()) is not yaml.SequenceEndEvent:
                lines.append(end.start_mark.line + 1)
                value.append(self._value(end, depth + 1))
            if self._keeps_lines:
                self.lines[id(value)] = lines
        if event.anchor is not None:
            size = end.end_mark.index - event.start_mark.index + self._aliased - aliased
            self._anchors[event.anchor] = value, size
        return value

    def _mapping(self, depth: int) -> tuple[dict[str, Any], Any]:
        fields: dict[str, Any] = {}
        while type(key := self._next()) is not yaml.MappingEndEvent:
            if type(key) is not yaml.ScalarEvent:
                raise self.error(key.start_mark, "a key must be text. Put the value in quotes.")
            if key.value in fields:
                raise self.error(
                    key.start_mark,
                    f"{key.value!r} appears twice. If a new case starts here, begin it with '- '.",
                )
            fields[sys.intern(key.value)] = self._value(self._next(), depth)
        if "<<" in fields:
            merged = fields.pop("<<")
            for defaults in merged if isinstance(merged, list) else [merged]:
                if not isinstance(defaults, dict):
                    raise self.error(key.start_mark, "'<<' merges only mappings.")
                fields = defaults | fields
        return fields, key

    def _alias(self, event: Any) -> Any:
        if event.anchor not in self._anchors:
            raise self.error(
                event.start_mark, f"*{event.anchor} names no anchor. If it is text, quote it."
            )
        value, size = self._anchors[event.anchor]
        self._aliased += size
        if self._aliased > MAX_BYTES:
            raise self.error(event.start_mark, f"aliases expand past {MAX_BYTES >> 20} MiB.")
        return value


def _scalar(event: Any) -> Any:
    """A bare value gets a type only where writing it out again gives the same text."""
    text = event.value
    if event.style or event.tag or len(text) > 36:
        return text
    if text in _CONSTANTS:
        return _CONSTANTS[text]
    if number := _NUMBER.fullmatch(text):
        value = number_or_text(text) if number[1] else int(text)
        return Bare(text) if isinstance(value, str) else value
    return Bare(text) if _BARE.fullmatch(text) else text
