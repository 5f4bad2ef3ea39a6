"""Test sets in the terminal and as JSON."""

from collections.abc import Iterable
from datetime import datetime

from contexteval.records.cases import Case
from contexteval.report.terminal import one_line, out, styled, table
from contexteval.store.sets import CaseSet
from contexteval_protocol.trace import JsonObject


def set_document(found: CaseSet) -> JsonObject:
    return {
        "name": found.name,
        "size": found.size,
        "source": found.source,
        "imported_at": found.imported_at,
    }


def print_sets(sets: Iterable[CaseSet]) -> None:
    rows = (
        (
            found.name,
            f"{found.size:,}",
            datetime.fromisoformat(found.imported_at).astimezone().strftime("%Y-%m-%d %H:%M"),
            found.source,
        )
        for found in sets
    )
    table(("name", ">cases", "imported", "source"), rows)


def print_test_case(case: Case) -> None:
    out(styled(case.id, bold=True), "  ", one_line(case.question))
    expected = ("(to decline)",) if case.unanswerable else case.expected or ("(none)",)
    lines = [("expected", text) for text in expected]
    lines += [("evidence", text) for text in case.evidence]
    lines += [("tags", ", ".join(case.tags))] if case.tags else []
    for heading, text in lines:
        out(styled(f"  {heading:<9}", dim=True), one_line(text))
