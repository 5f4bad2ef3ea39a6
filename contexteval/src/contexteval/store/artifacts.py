"""The files that a suite keeps with each of its runs."""

from contexteval.store.database import Database


class Artifacts:
    def __init__(self, database: Database) -> None:
        self._db = database

    def save(self, run_id: int, name: str, content: bytes) -> None:
        with self._db.transaction() as db:
            db.execute("REPLACE INTO artifacts VALUES (?, ?, ?)", (run_id, name, content))

    def sizes(self, run_id: int) -> dict[str, int]:
        sql = "SELECT name, length(content) FROM artifacts WHERE run_id = ? ORDER BY name"
        return dict(self._db.rows(sql, run_id))

    def content(self, run_id: int, name: str) -> bytes | None:
        sql = "SELECT content FROM artifacts WHERE run_id = ? AND name = ?"
        content: bytes | None = self._db.value(sql, run_id, name)
        return content
