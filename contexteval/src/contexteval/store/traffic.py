"""Production runs, which grow a batch of traces at a time, from many processes.

A batch takes a fixed number of statements. After each one, a thread in a busy app waits its turn
for the GIL, and every other process waits with it for the database.
"""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from contexteval.records.cases import Case, Outcome
from contexteval.records.runs import Absent, App, Bill, RunSettings, Spend
from contexteval.store.database import Database, dump, insert_all, load, now
from contexteval.store.runs import Runs
from contexteval.store.texts import Bundle, drop_unused
from contexteval_protocol.trace import Trace

KIND = "production"


@dataclass(frozen=True, slots=True)
class Prepared:
    """All that can be worked out before the database is locked."""

    cases: list[tuple[str, str]]
    results: list[tuple[object, ...]]
    traces: Bundle
    spend: Spend


class Traffic:
    def __init__(self, database: Database) -> None:
        self._db = database

    @staticmethod
    def prepare(
        batch: Sequence[tuple[Case, Trace]], pause: Callable[[], None] = lambda: None
    ) -> Prepared:
        cases, results, bundle, total = [], list[tuple[object, ...]](), Bundle(), Spend()
        for case, trace in batch:
            spend = sum(map(Spend.of, trace.calls), Spend())
            total += spend
            used = spend.input_tokens, spend.output_tokens, spend.cost
            cases.append((case.id, dump(case)))
            results.append((Outcome(trace).status, trace.latency_ms, *used, trace.began_at))
            bundle.add(trace)
            pause()
        return Prepared(cases, results, bundle, total)

    def create(self, app: str, source: str) -> int:
        """It is complete at every moment: no case in it awaits anything."""
        with self._db.transaction() as db:
            cursor = db.execute(
                "INSERT INTO runs (kind, status, test_set, settings, started_at)"
                " VALUES (?, 'complete', ?, ?, ?)",
                (KIND, source, dump(RunSettings(App(), recorded=app)), now()),
            )
            return cursor.lastrowid or 0

    def run_for(self, app: str, source: str) -> int:
        """The one run that every process of this app adds to."""
        with self._db.transaction():
            found = self._db.value(
                "SELECT max(id) FROM runs WHERE kind = ? AND test_set = ?"
                " AND json_extract(settings, '$.recorded') = ?",
                *(KIND, source, app),
            )
            return found or self.create(app, source)

    def add(self, run_id: int, batch: Prepared, absent: Absent) -> None:
        with self._db.transaction() as db:
            if batch.cases:
                cases = insert_all(db, "cases (name, data)", batch.cases)
                results = insert_all(
                    db,
                    "results (run_id, case_id, repeat, status, latency_ms, input_tokens,"
                    " output_tokens, cost, began_at)",
                    [(run_id, it, 0, *row) for it, row in zip(cases, batch.results, strict=True)],
                )
                packed = zip(results, batch.traces.packed(db), strict=True)
                insert_all(db, "traces (result_id, data, texts)", [(a, *b) for a, b in packed])
                db.execute("UPDATE runs SET ended_at = ? WHERE id = ?", (now(), run_id))
                Runs(self._db).add_to_bill(run_id, Bill(app=batch.spend))
            self._count(run_id, absent)

    def expire(self, run_id: int, max_traces: int | None, max_age_days: float | None) -> int:
        """Delete the oldest traces past either limit. Their long texts stay until `sweep`."""
        choices: list[tuple[str, float]] = []
        if max_age_days:
            choices.append(("began_at < ?2", time.time() - max_age_days * 86_400))
        if max_traces:
            newest = "began_at IS NOT NULL ORDER BY began_at DESC LIMIT -1 OFFSET ?2"
            choices.append((newest, max_traces))
        expired = 0
        with self._db.transaction() as db:
            for choice, limit in choices:
                cases = self._db.value(
                    "SELECT json_group_array(case_id) FROM"
                    f" (SELECT case_id FROM results WHERE run_id = ?1 AND {choice})",
                    *(run_id, limit),
                )
                if cases != "[]":
                    listed = "IN (SELECT value FROM json_each(?))"
                    db.execute("PRAGMA secure_delete = ON")
                    db.execute(f"DELETE FROM results WHERE case_id {listed}", (cases,))
                    expired += db.execute(f"DELETE FROM cases WHERE id {listed}", (cases,)).rowcount
            self._count(run_id, Absent(expired=expired))
        return expired

    def sweep(self) -> None:
        with self._db.transaction() as db:
            db.execute("PRAGMA secure_delete = ON")
            drop_unused(db)

    def _count(self, run_id: int, more: Absent) -> None:
        if more != Absent():
            with self._db.transaction() as db:
                had = load(Absent, self._db.value("SELECT absent FROM runs WHERE id = ?", run_id))
                db.execute("UPDATE runs SET absent = ? WHERE id = ?", (dump(had + more), run_id))
