"""The cases of a run, with their traces and grades."""

import json
from collections.abc import Collection, Iterator, Sequence
from typing import Any

from contexteval.records.cases import Case, Grade, Outcome, Status
from contexteval.records.diagnosis import Diagnosis
from contexteval.records.runs import Result, Spend
from contexteval.store.database import Database, dump, load
from contexteval.store.texts import pack, unpack
from contexteval_protocol.codec import decode
from contexteval_protocol.trace import Trace

_PAGE = 50
_SELECT = """
    SELECT results.id, cases.data, repeat, traces.data, traces.texts, grade, diagnoses.data
    FROM {results}
    JOIN cases ON cases.id = case_id
    LEFT JOIN traces ON traces.result_id = results.id
    LEFT JOIN diagnoses ON diagnoses.result_id = results.id
"""
_UNFINISHED = "(status IS NULL OR status = 'ungraded' AND json_extract(grade, '$.by') = 'pending')"


class Results:
    def __init__(self, database: Database) -> None:
        self._db = database

    def save(self, result_id: int, outcome: Outcome) -> None:
        spend = sum(map(Spend.of, outcome.trace.calls), Spend())
        with self._db.transaction() as db:
            db.execute(
                "UPDATE results SET status = ?, grade = ?, latency_ms = ?, input_tokens = ?,"
                " output_tokens = ?, cost = ? WHERE id = ?",
                (
                    outcome.status,
                    outcome.grade and dump(outcome.grade),
                    outcome.trace.latency_ms,
                    spend.input_tokens,
                    spend.output_tokens,
                    spend.cost,
                    result_id,
                ),
            )
            db.execute(
                "REPLACE INTO traces (result_id, data, texts) VALUES (?, ?, ?)",
                (result_id, *pack(db, outcome.trace)),
            )

    def save_grade(self, result_id: int, grade: Grade) -> None:
        """A label explains a verdict, so it goes when the verdict changes."""
        with self._db.transaction() as db:
            db.execute(
                "DELETE FROM diagnoses WHERE result_id ="
                " (SELECT id FROM results WHERE id = ? AND status != ?)",
                (result_id, grade.verdict),
            )
            db.execute(
                "UPDATE results SET status = ?, grade = ? WHERE id = ?",
                (grade.verdict, dump(grade), result_id),
            )

    def of_run(self, run_id: int, statuses: Collection[Status] = ()) -> Iterator[Result]:
        """The cases that have run, in order."""
        if not statuses:
            return self._pages(run_id, "status IS NOT NULL")
        return self._pages(run_id, f"status IN ({', '.join('?' * len(statuses))})", *statuses)

    def newest(self, run_id: int, count: int) -> Iterator[Result]:
        """The last `count` that were stored, in order."""
        sql = "SELECT id FROM results WHERE run_id = ? ORDER BY id DESC LIMIT 1 OFFSET ?"
        return self._pages(run_id, "results.id > ?", self._db.value(sql, run_id, count) or 0)

    def of_case(self, run_id: int, case_id: str) -> list[Result]:
        """One for each repeat."""
        return list(self._pages(run_id, "cases.name = ?", case_id))

    def by_ids(self, ids: Sequence[int]) -> Iterator[Result]:
        """In the order given."""
        select = _SELECT.format(results="json_each(?) JOIN results ON results.id = value")
        for start in range(0, len(ids), _PAGE):
            page = json.dumps(ids[start : start + _PAGE])
            yield from map(self._result, self._db.rows(f"{select} ORDER BY key", page))

    def statuses(self, run_id: int) -> dict[str, list[Status]]:
        """By case id, one for each repeat that has run."""
        found: dict[str, list[Status]] = {}
        for name, status in self._db.rows(
            "SELECT name, status FROM results JOIN cases ON cases.id = case_id"
            " WHERE run_id = ? AND status IS NOT NULL ORDER BY results.id",
            run_id,
        ):
            found.setdefault(name, []).append(status)
        return found

    def unfinished(self, run_id: int) -> Iterator[Result]:
        """The cases that have not run, and those whose answer still awaits the judge."""
        return self._pages(run_id, _UNFINISHED)

    def count_unfinished(self, run_id: int) -> int:
        sql = f"SELECT count(*) FROM results WHERE run_id = ? AND {_UNFINISHED}"
        return int(self._db.value(sql, run_id))

    def count_with_pending_checks(self, run_id: int) -> int:
        sql = "SELECT count(*) FROM results WHERE run_id = ? AND instr(grade, ?)"
        return int(self._db.value(sql, run_id, '"verdict":"pending"'))

    def _pages(self, run_id: int, condition: str, *parameters: object) -> Iterator[Result]:
        """Memory stays flat, and no read is left open while the caller writes."""
        select = _SELECT.format(results="results INDEXED BY results_by_run")
        sql = f"{select} WHERE run_id = ? AND results.id > ? AND {condition} ORDER BY 1 LIMIT ?"
        last = 0
        while rows := self._db.rows(sql, run_id, last, *parameters, _PAGE):
            last = rows[-1][0]
            yield from map(self._result, rows)

    def _result(self, row: Any) -> Result:
        result_id, case, repeat, trace, texts, grade, diagnosis = row
        outcome = None
        if trace:
            unpack(self._db, fields := json.loads(trace), texts)
            outcome = Outcome(decode(Trace, fields), grade and load(Grade, grade))
        return Result(
            result_id, load(Case, case), repeat, outcome, diagnosis and load(Diagnosis, diagnosis)
        )
