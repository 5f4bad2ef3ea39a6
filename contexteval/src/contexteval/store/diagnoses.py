"""Labels, and the replays behind them."""

from collections.abc import Iterable

from contexteval.records.diagnosis import Diagnosis, Replay
from contexteval.store.database import Database, dump, load


class Diagnoses:
    def __init__(self, database: Database) -> None:
        self._db = database

    def save(self, result_id: int, diagnosis: Diagnosis) -> None:
        with self._db.transaction() as db:
            db.execute(
                "REPLACE INTO diagnoses VALUES (?, ?, ?, ?)",
                (result_id, diagnosis.label, diagnosis.cause, dump(diagnosis)),
            )

    def forget(self, result_ids: Iterable[int]) -> None:
        """Drop labels with their replays, which would otherwise be used again."""
        rows = [(result_id,) for result_id in result_ids]
        with self._db.transaction() as db:
            db.executemany("DELETE FROM diagnoses WHERE result_id = ?", rows)
            db.executemany("DELETE FROM replays WHERE result_id = ?", rows)

    def add_replay(self, result_id: int, replay: Replay) -> None:
        with self._db.transaction() as db:
            db.execute(
                "INSERT INTO replays (result_id, data) VALUES (?, ?)", (result_id, dump(replay))
            )

    def replays(self, result_id: int) -> list[Replay]:
        rows = self._db.rows("SELECT data FROM replays WHERE result_id = ? ORDER BY id", result_id)
        return [load(Replay, data) for (data,) in rows]
