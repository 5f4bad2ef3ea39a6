"""Delete runs so that nothing of them is left in the files."""

import json
import sqlite3
from collections.abc import Callable, Collection

from contexteval.errors import UserError
from contexteval.records.cases import Case
from contexteval.store.database import Database, load
from contexteval.store.runs import Runs
from contexteval.store.texts import drop_unused
from contexteval.store.verdicts import overruling_key

_IN = "IN (SELECT value FROM json_each(?))"


def erase_runs(
    database: Database, runs: Collection[int], experiments: Collection[int] = ()
) -> None:
    """An experiment that loses a row goes too, since its table would mislead. Other rows stay."""

    def delete(db: sqlite3.Connection) -> None:
        _refuse_running(database, runs)
        ids = json.dumps([*runs])
        db.execute(
            f"DELETE FROM experiments WHERE id {_IN}"
            f" OR id IN (SELECT experiment_id FROM experiment_rows WHERE run_id {_IN})",
            (json.dumps([*experiments]), ids),
        )
        db.execute(f"DELETE FROM runs WHERE id {_IN}", (ids,))
        drop_unused(db)
        _drop_cases(db)
        _drop_verdicts(db)

    _erase(database, delete)


def erase_everything(database: Database) -> None:
    def delete(db: sqlite3.Connection) -> None:
        _refuse_running(database, None)
        db.execute("PRAGMA defer_foreign_keys = ON")
        # The counters stay, or an app that is still recording would add to a later run.
        tables = db.execute(
            "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite_%'"
            " ORDER BY rowid DESC"
        )
        for (table,) in tables.fetchall():
            db.execute(f'DELETE FROM "{table}"')

    _erase(database, delete)


def _erase(database: Database, delete: Callable[[sqlite3.Connection], None]) -> None:
    # Zeroes what is deleted, which holds even if there is no room to rebuild the file.
    database.rows("PRAGMA secure_delete = ON")
    with database.transaction() as db:
        delete(db)
    # Earlier writes left copies in free pages, and in the unused ends of pages.
    database.rows("VACUUM")
    if database.value("PRAGMA wal_checkpoint(TRUNCATE)"):
        raise UserError(
            f"The data is deleted, but another program is reading {database.path}, and old copies "
            "stay in its files until that program closes it. Close it now."
        )


def _refuse_running(database: Database, ids: Collection[int] | None) -> None:
    for run in Runs(database).all():
        if run.status == "running" and (ids is None or run.id in ids):
            raise UserError(
                f"Run {run.id} is still going in another process, so nothing was erased. "
                "Stop it first."
            )


def _drop_cases(db: sqlite3.Connection) -> None:
    """Those that no set, run or experiment holds, and the drafts that they were made from."""
    gone = db.execute(
        "DELETE FROM cases WHERE set_id IS NULL"
        " AND NOT EXISTS (SELECT 1 FROM results WHERE case_id = cases.id)"
        " AND id NOT IN (SELECT value FROM experiments, json_each(design, '$.cases'))"
        " RETURNING json_extract(data, '$.question')"
    )
    questions = {question for (question,) in gone}
    drafted = {
        key: questions & {draft["question"].strip() for draft in json.loads(data)}
        for key, data in db.execute("SELECT key, data FROM drafts")
    }
    if any(drafted.values()):
        held = {it for (it,) in db.execute("SELECT json_extract(data, '$.question') FROM cases")}
        stale = [(key,) for key, erased in drafted.items() if erased - held]
        db.executemany("DELETE FROM drafts WHERE key = ?", stale)


def _drop_verdicts(db: sqlite3.Connection) -> None:
    """A reason may quote an answer, so a verdict stays only if a remaining run shows it."""
    if db.execute("SELECT 1 FROM verdicts").fetchone():
        db.execute(
            """
            DELETE FROM verdicts WHERE json_extract(grade, '$.reason') IS NULL
            OR json_extract(grade, '$.reason') NOT IN (
                SELECT atom FROM (
                    SELECT grade FROM results WHERE grade IS NOT NULL
                    UNION SELECT json_extract(data, '$.outcome.grade') FROM replays
                ), json_tree(grade) WHERE key = 'reason')
            """
        )
    overruled = db.execute(
        "SELECT cases.data, json_extract(traces.data, '$.answer') FROM results"
        " JOIN cases ON cases.id = case_id JOIN traces ON result_id = results.id"
        " WHERE json_extract(grade, '$.by') = 'user'"
    )
    keys = [overruling_key(load(Case, case), answer) for case, answer in overruled]
    db.execute(f"DELETE FROM overrulings WHERE key NOT {_IN}", (json.dumps(keys),))
