"""The one loader of suites: from a YAML file, or from the rows of a table."""

import json
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import yaml

from contexteval.cases.building import derived_id
from contexteval.cases.cells import list_in, split_commas
from contexteval.cases.columns import plain_name
from contexteval.cases.files import read_text
from contexteval.cases.rows import Row, Rows
from contexteval.cases.suites import validation
from contexteval.cases.suites.entries import case_of
from contexteval.cases.suites.schema import SCHEMA
from contexteval.cases.suites.validation import Mistake, validated
from contexteval.cases.yaml_files import read_documents
from contexteval.errors import UserError
from contexteval.records.cases import Case
from contexteval_protocol.trace import JsonObject

_COLUMNS = {plain_name(name): name for name in SCHEMA["$defs"]["case"]["properties"]}
_COLUMNS["turnsjson"] = "turns"
_JSON_CELLS = ("turns", "checks", "scorers", "constraints", "extra", "input", "context")
_LIST_CELLS = ("expected", "expected_answer", "evidence", "rubric", "tags")


@dataclass(frozen=True, slots=True)
class Suite:
    path: Path
    settings: JsonObject
    """Everything but the cases, validated."""
    cases: Sequence[Case]
    notices: Sequence[str] = ()


def load_suite(path: Path, encoding: str | None = None) -> Suite:
    source = _Source(path, encoding)
    suite = source.validated()
    if ("cases" in suite) == ("scenarios" in suite):
        raise source.error(Mistake((), "a suite needs one list, of `cases` or of `scenarios`."))
    key = "cases" if "cases" in suite else "scenarios"
    entries = suite.pop(key)
    if isinstance(entries, str):
        from contexteval.cases.importing import read_cases

        imported = read_cases(path.parent / entries, suite=suite)
        return Suite(path, suite, imported.cases, imported.notices)
    cases: dict[str, Case] = {}
    notices = _notices(path, suite, entries)
    for index, entry in enumerate(entries):
        entries[index] = None  # A large suite is then never in memory twice.
        try:
            case = _case(entry, suite, path.parent)
            if case.id in cases:
                raise Mistake((), f"the id {case.id!r} is already used. Change one.")
        except Mistake as mistake:
            place = mistake.path[1:] if mistake.path[:1] == ("/",) else (key, index, *mistake.path)
            raise source.error(Mistake(place, str(mistake))) from None
        case = case if case.id else replace(case, id=_free_id(case, cases))
        cases[case.id] = case
    return Suite(path, suite, list(cases.values()), notices)


def cases_in_rows(table: Rows, folder: Path, suite: JsonObject) -> list[Case]:
    """A case with no id of its own gets the empty id."""
    cases = []
    for index, row in enumerate(table.rows):
        try:
            cases.append(_case(validated(_entry(row, table.tabular), "case"), suite, folder))
        except Mistake as mistake:
            column = next((step for step in mistake.path if isinstance(step, str)), None)
            raise table.error(index, column, str(mistake)) from None
    return cases


def _case(entry: JsonObject, suite: JsonObject, folder: Path) -> Case:
    if "scenario_path" not in entry:
        return case_of(entry, suite, lambda function: _located(function, folder))
    source = _Source(folder / entry["scenario_path"].replace("\\", "/"), None)
    whole = {"id": source.path.stem} | source.validated("case") | entry
    try:
        return case_of(whole, suite, lambda function: _located(function, source.path.parent))
    except Mistake as mistake:
        raise source.error(mistake) from None


def _located(function: str, folder: Path) -> str:
    """A module beside the suite is found there, wherever the app runs."""
    target, _, name = function.rpartition(":")
    file = folder / (target if target.endswith(".py") else target.replace(".", "/") + ".py")
    return f"{os.path.abspath(file)}:{name}" if file.is_file() else function


def _entry(row: Row, tabular: bool) -> JsonObject:
    """In a table, a column that the format does not know is an extra field."""
    if not tabular:
        return {"turns" if key == "turns_json" else key: value for key, value in row.items()}
    entry: JsonObject = {}
    extra = {}
    for column, cell in row.items():
        if cell not in (None, "") and (name := _COLUMNS.get(plain_name(column))):
            entry[name] = _cell(name, cell.strip()) if isinstance(cell, str) else cell
        elif cell not in (None, ""):
            extra[column] = cell
    return entry | {"extra": extra | entry.get("extra", {})}


def _cell(name: str, cell: str) -> Any:
    if name in _LIST_CELLS:
        items = list_in(cell)
        return (split_commas(cell) if name == "tags" else cell) if items is None else items
    if name == "unanswerable":
        return cell.lower() in ("true", "yes", "1")
    if name in _JSON_CELLS and cell.startswith(("[", "{")):
        try:
            return json.loads(cell)
        except (ValueError, RecursionError) as error:
            if name != "input":
                raise Mistake((name,), f"this is not valid JSON: {error}.") from None
    return cell


def _free_id(case: Case, taken: dict[str, Case]) -> str:
    name = derived_id(case.question, [*case.expected, repr((case.turns, case.checks))])
    return name if name not in taken else f"{name}-{len(taken) + 1}"


def _notices(path: Path, suite: JsonObject, entries: list[JsonObject]) -> list[str]:
    for entry in entries:
        prompt = entry.get("prompt", suite.get("prompt"))
        if prompt and entry.get("input") and "{" not in str(prompt):
            return [f"{path}: a prompt has no {{input}}, so its case's input is not sent."]
    return []


class _Source:
    def __init__(self, path: Path, encoding: str | None) -> None:
        self.path, self._text = path, read_text(path, encoding)

    def validated(self, part: str | None = None) -> JsonObject:
        documents = read_documents(str(self.path), self._text)
        if len(documents) != 1:
            raise UserError(f"{self.path} must hold one YAML document, and has {len(documents)}.")
        document = documents[0]
        if isinstance(document, list):
            document = {"turns" if part else "cases": document}
        try:
            return validated(document, part)
        except Mistake as mistake:
            raise self.error(mistake) from None

    def error(self, mistake: Mistake) -> UserError:
        return UserError(f"{self.path}, line {self._line(mistake.path)}: {mistake}")

    def _line(self, path: validation.Path) -> int:
        """Parsing again is slow, and is only done for an error."""
        node: Any = yaml.compose(self._text, getattr(yaml, "CBaseLoader", yaml.BaseLoader))
        line: int = node.start_mark.line
        for step in path:
            if isinstance(node, yaml.SequenceNode) and isinstance(step, int):
                node = node.value[step]
                line = node.start_mark.line
            elif isinstance(node, yaml.MappingNode):
                for key, value in node.value:
                    if key.value == step:
                        node, line = value, key.start_mark.line
                        break
        return line + 1
