"""Read cases from a file or a folder, whatever wrote them."""

import gc
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from types import MappingProxyType

from contexteval.cases.building import CaseBuilder, derived_id
from contexteval.cases.columns import checked_mapping, plain_name
from contexteval.cases.files import files_under, read_text
from contexteval.cases.json_files import read_json
from contexteval.cases.rows import Rows
from contexteval.cases.tables import read_delimited
from contexteval.errors import UserError
from contexteval.records.cases import Case
from contexteval_protocol.trace import JsonObject

_JSON, _YAML = (".json", ".jsonl", ".ndjson"), (".yaml", ".yml")
_DELIMITED, _WORKBOOKS = (".csv", ".tsv"), (".xlsx", ".xlsm")
SUFFIXES = (*_DELIMITED, *_WORKBOOKS, *_JSON, *_YAML)
_FENCED = re.compile(r"(\s*```\w*\n)(.*)```\s*", re.DOTALL)
"""As pasted from a chat with a model."""
_SUITE_COLUMNS = {"scorers", "checks", "constraints", "turns", "turnsjson", "scenariopath"}
_SUITE_SETTING = re.compile(r"^(scenarios|cases|model|entry|prompt|system|checks):", re.MULTILINE)
_FORMATS = "CSV, TSV, xlsx, JSON, JSONL or YAML"


@dataclass(frozen=True, slots=True)
class Imported:
    cases: Sequence[Case]
    notices: Sequence[str]


def read_cases(
    path: Path,
    *,
    mapping: Mapping[str, str] = MappingProxyType({}),
    encoding: str | None = None,
    suite: JsonObject | None = None,
) -> Imported:
    """`mapping` is from a field of a case to its column. `suite` has what its cases share."""
    mapping = checked_mapping(mapping)
    notices: list[str] = []
    if suite is None and not mapping and _is_suite(path, encoding):
        from contexteval.cases.suites.loading import load_suite

        loaded = load_suite(path, encoding)
        return Imported(loaded.cases, loaded.notices)
    with _no_collection():
        parts = []
        for label, table in _tables(path, mapping, encoding):
            if not table.rows:
                notices.append(f"{table.name} holds no cases.")
                continue
            folder = Path(table.name).parent if path.is_dir() else path.parent
            parts.append((label, _cases_in(table, folder, mapping, suite or {}, notices)))
        if not parts:
            raise UserError(f"{path} holds no cases. Each needs a question and an expected_answer.")
        cases = _with_derived_ids(_joined(parts, notices), notices)
    return Imported(cases, notices)


def cases_from(table: Rows) -> Imported:
    """For rows that are already in memory."""
    notices: list[str] = []
    return Imported(_with_derived_ids(_cases_in(table, Path(), {}, {}, notices), notices), notices)


def _is_suite(path: Path, encoding: str | None) -> bool:
    """Whether its cases depend on what stands above them in the file."""
    if path.suffix.lower() not in _YAML or not path.is_file():
        return False
    keys = set(_SUITE_SETTING.findall(read_text(path, encoding)))
    return "scenarios" in keys or {"cases"} < keys


def _cases_in(
    table: Rows, folder: Path, mapping: Mapping[str, str], suite: JsonObject, notices: list[str]
) -> list[Case]:
    columns = {plain_name(column) for column in {key for row in table.rows for key in row}}
    if columns & _SUITE_COLUMNS or suite.keys() & {"prompt", "system", "checks"}:
        from contexteval.cases.suites.loading import cases_in_rows

        return _with_own_ids_checked(table, cases_in_rows(table, folder, suite))
    builder = CaseBuilder(table, mapping)
    cases = _with_own_ids_checked(table, builder.cases())
    notices += builder.notices()
    return cases


@contextmanager
def _no_collection() -> Iterator[None]:
    """Reading makes no cycles, and the collector's passes would double its time."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


def _tables(
    path: Path, mapping: Mapping[str, str], encoding: str | None
) -> Iterator[tuple[str, Rows]]:
    """Each table, with a label that tells it from the others."""
    if (path / "qrels").is_dir():
        from contexteval.cases.beir import read_beir

        yield "", read_beir(path, encoding)
        return
    files = files_under(path, SUFFIXES) if path.is_dir() else [path]
    if not files:
        raise UserError(
            f"{path} holds no {_FORMATS} files. To write cases from documents, leave out --import."
        )
    for file in files:
        label = file.name if file == path else file.relative_to(path).as_posix()
        tables = _read(file, mapping, encoding)
        for number, table in enumerate(tables, 1):
            yield f"{label}/{number}" if len(tables) > 1 else label, table


def _read(path: Path, mapping: Mapping[str, str], encoding: str | None) -> list[Rows]:
    suffix = path.suffix.lower()
    if suffix in _WORKBOOKS:
        from contexteval.cases.workbooks import read_workbook

        return read_workbook(path, mapping)
    if suffix not in (*SUFFIXES, ".txt", "") and path.exists():
        raise UserError(f"Cannot import a {suffix} file. Save {path} as {_FORMATS}.")
    text = read_text(path, encoding)
    if fenced := _FENCED.fullmatch(text):
        text = "\n" * fenced[1].count("\n") + fenced[2]  # Line numbers stay true.
    if suffix in _YAML:
        from contexteval.cases.yaml_files import read_yaml

        return [read_yaml(str(path), text)]
    if suffix in _JSON or (suffix not in _DELIMITED and text.lstrip().startswith(("{", "["))):
        return [read_json(str(path), text)]
    return [read_delimited(str(path), text, mapping, tabs=suffix == ".tsv")]


def _with_own_ids_checked(table: Rows, cases: list[Case]) -> list[Case]:
    first: dict[str, int] = {}
    for index, case in enumerate(cases):
        if case.id and (earlier := first.setdefault(case.id, index)) != index:
            raise table.error(
                index,
                "id",
                f"the id {case.id!r} is already used on {table.place(earlier)}. "
                "Change one, or ignore the file's ids with --map id=",
            )
    return cases


def _joined(parts: list[tuple[str, list[Case]]], notices: list[str]) -> list[Case]:
    if len(parts) == 1:
        return parts[0][1]
    uses = Counter(case.id for _, cases in parts for case in cases if case.id)
    joined: list[Case] = []
    for label, cases in parts:
        if any(uses[case.id] > 1 for case in cases):
            notices.append(f"{label} shares ids with another file, so its ids start '{label}/'.")
            cases = [replace(case, id=f"{label}/{case.id}") if case.id else case for case in cases]
        joined += cases
    return joined


def _with_derived_ids(cases: list[Case], notices: list[str]) -> list[Case]:
    taken = {case.id for case in cases}
    twins: dict[str, list[int]] = defaultdict(list)
    for index, case in enumerate(cases):
        if not case.id:
            twins[derived_id(case.question, case.expected)].append(index)
    repeats = 0
    for base, indexes in twins.items():
        if len(indexes) > 1:
            repeats += len(indexes) - 1
            indexes.sort(key=lambda index: repr(cases[index]))  # File order must not matter.
        number, new_id = 1, base
        for index in indexes:
            while new_id in taken:
                number += 1
                new_id = f"{base}-{number}"
            taken.add(new_id)
            cases[index] = replace(cases[index], id=new_id)
    if repeats:
        notices.append(f"Kept {repeats:,} that repeat the question and answer of another case.")
    return cases
