"""Questions about a whole run that are answered without loading its traces."""

import json
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from contexteval.store.database import Database

_LATENCY_SAMPLE = 2000

Reached = Literal["nowhere", "retrieval", "prompt", "unseen"]
"""How far the evidence got. `unseen`: it was retrieved, and no prompt was captured."""


@dataclass(frozen=True, slots=True)
class Reach:
    reached: Reached | None = None
    """None if the case has no evidence, or the trace has no chunk text to look for it in."""
    rank: int | None = None
    top_k: int | None = None


@dataclass(frozen=True, slots=True)
class Filter:
    """An empty field lets every case through."""

    q: str = ""
    """Text in the id, the question, an expected answer or the answer."""
    status: str = ""
    label: str = ""
    """A label or a cause."""
    tag: str = ""
    reached: str = ""


_CONDITIONS = {
    "status": "status = ?",
    "label": "EXISTS (SELECT 1 FROM diagnoses WHERE result_id = results.id"
    " AND ? IN (label, cause))",
    "reached": "status IN ('passed', 'failed') AND"
    " (SELECT reached FROM reaches WHERE result_id = results.id) = ?",
    "tag": "EXISTS (SELECT 1 FROM cases, json_each(data, '$.tags')"
    " WHERE cases.id = case_id AND value = ?)",
}


class Browsing:
    def __init__(self, database: Database) -> None:
        self._db = database

    def matching(self, run_id: int, wanted: Filter) -> list[int]:
        """The results that have run, those that did not pass first. Traffic: newest first."""
        conditions, values = ["run_id = ? AND status IS NOT NULL"], [str(run_id)]
        for name, condition in _CONDITIONS.items():
            if value := getattr(wanted, name):
                conditions.append(condition)
                values.append(value)
        if wanted.q:
            condition, patterns = _search(wanted.q)
            conditions.append(condition)
            values += patterns
        rows = self._db.rows(
            "SELECT status, json_group_array(id) FROM results"
            f" WHERE {' AND '.join(conditions)} GROUP BY 1",
            *values,
        )
        ids = {status: json.loads(found) for status, found in rows}
        if self._db.value("SELECT kind FROM runs WHERE id = ?", run_id) == "production":
            return sorted((it for found in ids.values() for it in found), reverse=True)
        passed = ids.pop("passed", [])
        return sorted(it for found in ids.values() for it in found) + sorted(passed)

    def ids_by_case(self, run_id: int, names: Sequence[str] | None = None) -> dict[str, list[int]]:
        """The results that have run, one for each repeat."""
        found: dict[str, list[int]] = {}
        for name, result_id in self._db.rows(
            "SELECT name, results.id FROM results JOIN cases ON cases.id = case_id"
            " WHERE run_id = ?1 AND status IS NOT NULL"
            " AND (?2 = 'null' OR name IN (SELECT value FROM json_each(?2))) ORDER BY 2",
            run_id,
            json.dumps(names),
        ):
            found.setdefault(name, []).append(result_id)
        return found

    def total_ms(self, run_id: int) -> float:
        return float(
            self._db.value("SELECT total(latency_ms) FROM results WHERE run_id = ?", run_id)
        )

    def tags(self, run_id: int) -> list[str]:
        lists = self._db.rows(
            "SELECT DISTINCT json_extract(data, '$.tags') FROM results INDEXED BY results_by_run"
            " JOIN cases ON cases.id = case_id WHERE run_id = ?",
            run_id,
        )
        return sorted({tag for (tags,) in lists if tags for tag in json.loads(tags)})

    def latencies(self, run_id: int, finished: int) -> list[float]:
        """Of the cases that answered, sorted. Of a large run, an even sample."""
        rows = self._db.rows(
            "SELECT latency_ms FROM results WHERE run_id = ?"
            " AND status IN ('passed', 'failed', 'ungraded') AND id * 40503 % 65536 < ? ORDER BY 1",
            run_id,
            65536 * _LATENCY_SAMPLE // max(1, finished),
        )
        return [latency for (latency,) in rows]

    def causes(self, run_id: int) -> list[tuple[str, str | None, int]]:
        """The label, cause and count of the cases that did not pass, commonest first."""
        return self._db.rows(
            "SELECT label, cause, count(*) FROM results JOIN diagnoses ON result_id = results.id"
            " WHERE run_id = ? AND status IN ('failed', 'crashed', 'ungraded')"
            " GROUP BY 1, 2 ORDER BY 3 DESC",
            run_id,
        )

    def save_reaches(self, run_id: int, reaches: Iterable[tuple[int, Reach]]) -> None:
        rows = [(run_id, it.reached, it.rank, it.top_k, result) for result, it in reaches]
        with self._db.transaction() as db:
            # From `results`, since another command may have erased the run meanwhile.
            db.executemany(
                "REPLACE INTO reaches SELECT id, ?, ?, ?, ? FROM results WHERE id = ?", rows
            )

    def count_reaches(self, run_id: int) -> int:
        return int(self._db.value("SELECT count(*) FROM reaches WHERE run_id = ?", run_id))

    def without_reach(self, run_id: int, limit: int) -> list[tuple[int, bool]]:
        """Result ids, each with whether its case has evidence."""
        return self._db.rows(
            "SELECT results.id, json_type(data, '$.evidence') IS NOT NULL"
            " FROM results JOIN cases ON cases.id = case_id"
            " WHERE results.id IN (SELECT id FROM results WHERE run_id = ?1 AND status IS NOT NULL"
            " AND NOT EXISTS (SELECT 1 FROM reaches WHERE result_id = id) LIMIT ?2)",
            run_id,
            limit,
        )

    def reaches(self, run_id: int) -> Counter[tuple[Reach, bool]]:
        """Of the graded cases, each with whether it passed. A diagnosis knows the deeper ranks."""
        # Most cases pass, so all are counted as passed from the index, and the rest corrected.
        rows = self._db.rows(
            "SELECT 'passed', reached, rank, rank, top_k, count(*) FROM reaches"
            " WHERE run_id = ?1 AND reached IS NOT NULL GROUP BY reached, rank, top_k"
            " UNION ALL SELECT status, reached, rank,"
            " iif(data IS NULL, rank, json_extract(data, '$.rank')), top_k, count(*)"
            " FROM results JOIN reaches ON reaches.result_id = id"
            " LEFT JOIN diagnoses USING (result_id) WHERE results.run_id = ?1"
            " AND status IN ('failed', 'crashed', 'timed_out', 'ungraded') AND reached IS NOT NULL"
            " GROUP BY 1, 2, 3, 4, 5",
            run_id,
        )
        found = Counter[tuple[Reach, bool]]()
        for status, reached, rank, deeper, top_k, count in rows:
            found[Reach(reached, rank, top_k), True] += count if status == "passed" else -count
            if status == "failed":
                found[Reach(reached, deeper, top_k), False] += count
        return +found


def _search(text: str) -> tuple[str, list[Any]]:
    """LIKE is quick, but ignores the case of ASCII letters only."""
    if all(it.isascii() or it.lower() == it.upper() for it in text):
        operator = "LIKE ? ESCAPE '!'"
        pattern = "%" + "".join(f"!{it}" if it in "!%_" else it for it in text) + "%"
    else:
        operator = "GLOB ?"
        cases = ("".join({it, it.lower()[0], it.upper()[0]}) for it in text)
        pattern = "*" + "".join(it if it == "^" else f"[{it}]" for it in cases) + "*"
    condition = f"""(
        EXISTS (SELECT 1 FROM cases WHERE cases.id = case_id AND (name {operator}
            OR json_extract(data, '$.question') {operator}
            OR EXISTS (SELECT 1 FROM json_each(data, '$.expected') WHERE value {operator})))
        OR (SELECT json_extract(data, '$.answer') FROM traces WHERE result_id = results.id)
            {operator})"""
    return condition, [pattern] * 4
