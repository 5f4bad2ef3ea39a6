"""Rows to cases."""

import hashlib
import json
import re
import unicodedata
from collections.abc import Mapping, Sequence
from typing import Any

from contexteval.cases import cells
from contexteval.cases.assertions import expected_from
from contexteval.cases.columns import (
    EVIDENCE,
    EXPECTED,
    EXTRA,
    ID,
    QUESTION,
    TAGS,
    UNANSWERABLE,
    is_assertion,
    layout_of,
    listing,
)
from contexteval.cases.rows import BadValue, Row, Rows
from contexteval.errors import UserError
from contexteval.records.cases import Case
from contexteval_protocol.codec import plain

_HOP = re.compile(r"\A<\d+-hop>\s*")
_PLACEHOLDER = re.compile(r"nan|the answer to (the )?given question is not present.*", re.I)
_FLAGGED = {
    "placeholder": "only Ragas' placeholder for an expected answer, which was dropped",
    "assertion": "assertions that state no answer; these are kept as extra fields and never run",
    "blank": "no expected answer, and cannot be graded",
}


def derived_id(question: str, expected: Sequence[str]) -> str:
    content = unicodedata.normalize("NFC", "\0".join((question, *sorted(expected))))
    return hashlib.blake2b(content.encode(), digest_size=6).hexdigest()


class CaseBuilder:
    """Reads the rows of one file. A case with no id of its own gets the empty id."""

    def __init__(self, table: Rows, mapping: Mapping[str, str]) -> None:
        self._table = table
        self._columns = {column: None for row in table.rows for column in row}
        self._layout = layout_of(table.name, self._columns, mapping)
        self._shape = table.shape or self._layout.shape
        self._is_ragas = (self._shape or "").startswith("Ragas")
        self._answers_optional = mapping.get(EXPECTED) == ""
        self._flagged: dict[str, list[int]] = {}

    def cases(self) -> list[Case]:
        roles = self._layout.roles.values()
        if EXPECTED not in roles and UNANSWERABLE not in roles and not self._answers_optional:
            raise UserError(
                f"{self._table.name}, {self._table.place(0)}: there is no expected_answer. "
                f"{listing(self._columns)} Name it with --map expected_answer=COLUMN, or "
                "import questions alone with --map expected_answer="
            )
        cases = []
        for index, row in enumerate(self._table.rows):
            try:
                cases.append(self._case(index, row))
            except BadValue as error:
                raise self._table.error(index, error.column, str(error)) from None
        return cases

    def notices(self) -> list[str]:
        name = self._table.name
        notices = [f"{name}: read as {self._shape}."] if self._shape else []
        notices += [*self._table.notices, *self._layout.notices]
        for flag, indexes in self._flagged.items():
            places = ", ".join(map(self._table.place, indexes[:3])) + ", …" * (len(indexes) > 3)
            count = "1 case has" if len(indexes) == 1 else f"{len(indexes):,} cases have"
            notices.append(f"{name}: {count} {_FLAGGED[flag]} ({places}).")
        return notices

    def _case(self, index: int, row: Row) -> Case:
        roles, tabular = self._layout.roles, self._table.tabular
        case_id = question = ""
        expected: list[str] = []
        evidence: list[str] = []
        tags: list[str] = []
        extra: dict[str, Any] = {}
        unanswerable = left_empty = False
        for column, value in row.items():
            if value is None or value == "":
                continue
            role = roles.get(column)
            try:
                if role == QUESTION:
                    question = cells.text_of(value)
                elif role == EXPECTED:
                    expected += cells.texts_of(value, tabular)
                    left_empty = value in ([], "[]")
                    # SQuAD 2, as Hugging Face has it, marks these only by their empty list.
                    unanswerable |= isinstance(value, dict) and value.get("answer_start") == []
                elif role == EVIDENCE:
                    evidence += self._passages(value)
                elif role == ID:
                    case_id = cells.text_of(value)
                elif role == TAGS:
                    tags += self._tags(value)
                elif role == UNANSWERABLE:
                    unanswerable |= cells.flag_of(value)
                elif role == EXTRA and (fields := _object_in(value)) is not None:
                    extra |= plain(fields)
                elif not isinstance(value, str):
                    extra[column] = plain(value)
                elif value.strip():
                    extra[column] = value.strip()
            except BadValue as error:
                raise BadValue(str(error), column) from None
        if not question:
            column = self._layout.columns(QUESTION)[0]
            raise BadValue("the question is missing. Fill it in, or delete the row.", column)
        if extra:
            cells.text_of(cells.to_json(extra))  # Refuses what the store could not hold.
        if self._shape:
            expected = self._foreign_answers(index, expected, extra)
        if not (expected or unanswerable):
            self._note_blank(index, left_empty)
        return Case(
            case_id, question, _once(expected), _once(evidence), unanswerable, _once(tags), extra
        )

    def _passages(self, value: Any) -> list[str]:
        passages = cells.texts_of(value, self._table.tabular)
        if self._is_ragas:
            return [bare for passage in passages if (bare := _HOP.sub("", passage))]
        if self._shape == "DeepEval" and self._table.tabular and passages == [value.strip()]:
            is_table = "\n|" in value or value.lstrip().startswith("|")
            return passages if is_table else cells.texts_of(value.split("|"), False)
        return passages

    def _tags(self, value: Any) -> list[str]:
        tags = cells.texts_of(value, True)
        if not isinstance(value, str) or tags != [value.strip()]:
            return tags
        return cells.split_commas(re.sub("[;|\n]", ",", value))

    def _foreign_answers(self, index: int, expected: list[str], extra: Row) -> list[str]:
        if self._is_ragas and any(map(_PLACEHOLDER.fullmatch, expected)):
            self._flagged.setdefault("placeholder", []).append(index)
            return []
        if self._shape == "promptfoo" and any(map(is_assertion, self._layout.columns(EXPECTED))):
            expected, unused = expected_from(expected)
            if unused:
                extra["assertions"] = unused
                self._flagged.setdefault("assertion", []).append(index)
        return expected

    def _note_blank(self, index: int, on_purpose: bool) -> None:
        """Other tools allow a blank. In a file that a person wrote, it is usually a slip."""
        if not (on_purpose or self._shape or self._answers_optional):
            raise BadValue(
                "the expected answer is missing. Fill it in, mark the case as unanswerable, "
                "or write [] to leave it ungraded.",
                next(iter(self._layout.columns(EXPECTED)), EXPECTED),
            )
        self._flagged.setdefault("blank", []).append(index)


def _once(texts: list[str]) -> tuple[str, ...]:
    return tuple(texts if len(texts) < 2 else dict.fromkeys(texts))


def _object_in(value: Any) -> Row | None:
    if isinstance(value, str):
        try:
            value = json.loads(value)
        except (ValueError, RecursionError):
            return None
    return value if isinstance(value, dict) else None
