"""The last inventory that was made for each run."""

from collections.abc import Iterable

from contexteval.records.sources import Source, SourceStatus
from contexteval.store.database import Database, dump, load


class Sources:
    def __init__(self, database: Database) -> None:
        self._db = database

    def save(self, run_id: int, sources: Iterable[Source]) -> None:
        rows = [(run_id, it.status, dump(it)) for it in sources]
        with self._db.transaction() as db:
            db.execute("DELETE FROM sources WHERE run_id = ?", (run_id,))
            db.executemany("INSERT INTO sources (run_id, status, data) VALUES (?, ?, ?)", rows)

    def counts(self, run_id: int) -> dict[SourceStatus, int]:
        sql = "SELECT status, count(*) FROM sources WHERE run_id = ? GROUP BY 1 ORDER BY min(rowid)"
        return dict(self._db.rows(sql, run_id))

    def listed(self, run_id: int, status: str, start: int, count: int) -> list[Source]:
        """An empty status stands for any."""
        rows = self._db.rows(
            "SELECT data FROM sources WHERE run_id = ? AND ? IN ('', status)"
            " ORDER BY rowid LIMIT ? OFFSET ?",
            *(run_id, status, count, start),
        )
        return [load(Source, data) for (data,) in rows]
