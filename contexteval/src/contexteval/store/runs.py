"""Runs: what they were asked to do, who is working on them and how they ended."""

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import psutil

from contexteval.errors import UserError
from contexteval.records.runs import Absent, Bill, Run, RunSettings, RunStatus, Tally
from contexteval.store.database import Database, dump, load, now

_COLUMNS = (
    "id, kind, status, test_set, settings, started_at, ended_at, git_commit, fingerprint, bill,"
    " message, owner, absent"
)


@dataclass(frozen=True, slots=True)
class Selection:
    """Which cases of a set to run."""

    set_id: int
    tags: tuple[str, ...] = ()
    """Any one of them."""
    failed_in: int | None = None
    """Only those that did not pass in this run."""
    limit: int | None = None
    ids: tuple[str, ...] = ()


class Runs:
    def __init__(self, database: Database) -> None:
        self._db = database

    def select(self, selection: Selection) -> list[int]:
        """The row ids of the chosen cases, in the set's order."""
        rows = self._db.rows(
            """
            SELECT id FROM cases WHERE set_id = ?1
            AND (?2 = '[]' OR EXISTS (
                SELECT 1 FROM json_each(data, '$.tags')
                WHERE value IN (SELECT value FROM json_each(?2))))
            AND (?3 IS NULL OR name IN (
                SELECT name FROM results JOIN cases ON cases.id = case_id
                WHERE run_id = ?3 AND status != 'passed'))
            AND (?5 = '[]' OR name IN (SELECT value FROM json_each(?5)))
            ORDER BY id LIMIT ?4
            """,
            selection.set_id,
            json.dumps(selection.tags),
            selection.failed_in,
            selection.limit or -1,
            json.dumps(selection.ids),
        )
        return [row[0] for row in rows]

    def create(
        self,
        settings: RunSettings,
        test_set: str,
        cases: Sequence[int],
        git_commit: str | None,
        kind: str = "plain",
    ) -> Run:
        """The new run belongs to this process until `finish`."""
        with self._db.transaction() as db:
            run_id = db.execute(
                "INSERT INTO runs (kind, status, test_set, settings, started_at, git_commit, owner)"
                " VALUES (?, 'running', ?, ?, ?, ?, ?)",
                (kind, test_set, dump(settings), now(), git_commit, _identity(os.getpid())),
            ).lastrowid
            db.executemany(
                "INSERT INTO results (run_id, case_id, repeat) VALUES (?, ?, ?)",
                ((run_id, case, repeat) for repeat in range(settings.repeat) for case in cases),
            )
            return self.get(run_id)

    def claim(self, run_id: int, settings: RunSettings) -> Run:
        """Take over an unfinished run."""
        with self._db.transaction() as db:
            if self.get(run_id).status == "running":
                raise UserError(f"Run {run_id} is still going in another process. Let it end.")
            db.execute(
                "UPDATE runs SET status = 'running', settings = ?, owner = ?, message = NULL,"
                " ended_at = NULL WHERE id = ?",
                (dump(settings), _identity(os.getpid()), run_id),
            )
            return self.get(run_id)

    def finish(self, run_id: int, status: RunStatus, message: str | None = None) -> None:
        with self._db.transaction() as db:
            db.execute(
                "UPDATE runs SET status = ?, message = ?, ended_at = ?, owner = NULL WHERE id = ?",
                (status, message, now(), run_id),
            )

    def add_to_bill(self, run_id: int, more: Bill) -> None:
        if more != Bill():
            with self._db.transaction() as db:
                bill = load(Bill, self._db.value("SELECT bill FROM runs WHERE id = ?", run_id))
                db.execute("UPDATE runs SET bill = ? WHERE id = ?", (dump(bill + more), run_id))

    def save_settings(self, run_id: int, settings: RunSettings) -> None:
        with self._db.transaction() as db:
            db.execute("UPDATE runs SET settings = ? WHERE id = ?", (dump(settings), run_id))

    def save_fingerprint(self, run_id: int, fingerprint: Mapping[str, str]) -> None:
        with self._db.transaction() as db:
            db.execute("UPDATE runs SET fingerprint = ? WHERE id = ?", (dump(fingerprint), run_id))

    def get(self, run_id: int | None) -> Run:
        """With no id, the latest plain run."""
        where = "kind = 'plain' AND ?1 IS NULL" if run_id is None else "id = ?1"
        if run_id is None or abs(run_id) < 2**63:
            sql = f"SELECT {_COLUMNS} FROM runs WHERE {where} ORDER BY id DESC LIMIT 1"
            for row in self._db.rows(sql, run_id):
                return _run(row)
        if run_id is None and self._db.value("SELECT 1 FROM runs WHERE kind = 'production'"):
            raise UserError("There is no test run yet. Name a run that `contexteval runs` lists.")
        if run_id is None:
            raise UserError("There is no run yet. Make one with `contexteval run`.")
        raise UserError(f"There is no run {run_id}. `contexteval runs` lists them.")

    def all(self) -> list[Run]:
        """Newest first."""
        return [_run(row) for row in self._db.rows(f"SELECT {_COLUMNS} FROM runs ORDER BY id DESC")]

    def earlier(self, run: Run) -> Iterator[Run]:
        """The complete runs of its kind and test set before it, newest first."""
        sql = (
            f"SELECT {_COLUMNS} FROM runs WHERE id < ? AND kind = ? AND test_set = ?"
            " AND status = 'complete' ORDER BY id DESC"
        )
        return map(_run, self._db.rows(sql, run.id, run.kind, run.test_set))

    def tally(self, run_id: int) -> Tally:
        counts = dict(
            self._db.rows(
                "SELECT status, count(*) FROM results WHERE run_id = ? GROUP BY 1", run_id
            )
        )
        total = sum(counts.values())
        counts.pop(None, None)
        return Tally(total, **counts)


def _run(row: Any) -> Run:
    run_id, kind, status, test_set, settings, started, ended, commit, files, bill = row[:10]
    message, owner, absent = row[10:]
    if status == "running" and _identity(int(owner.split("@")[0])) != owner:
        status = "interrupted"  # Its process was killed, and could not say so.
    return Run(
        run_id,
        kind,
        status,
        test_set,
        load(RunSettings, settings),
        started,
        ended,
        commit,
        json.loads(files),
        load(Bill, bill),
        message,
        load(Absent, absent),
    )


def _identity(pid: int) -> str | None:
    """Tells a process from a later one with the same id, even if the clock is set meanwhile."""
    try:
        process = psutil.Process(pid)
        if process.status() == psutil.STATUS_ZOMBIE:
            return None
        since = psutil.boot_time() if psutil.LINUX else 0
        return f"{pid}@{process.create_time() - since:.2f}"
    except psutil.Error:
        return None
