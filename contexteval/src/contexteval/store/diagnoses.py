"""Labels, and the replays behind them."""

import json
from collections.abc import Iterable

from contexteval.records.diagnosis import Diagnosis, Replay
from contexteval.store.database import Database, dump
from contexteval.store.texts import pack, unpack
from contexteval_protocol.codec import decode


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
                "INSERT INTO replays (result_id, data, texts) VALUES (?, ?, ?)",
                (result_id, *pack(db, replay)),
            )

    def replays(self, result_id: int) -> list[Replay]:
        sql = "SELECT data, texts FROM replays WHERE result_id = ? ORDER BY id"
        rows = [(json.loads(data), texts) for data, texts in self._db.rows(sql, result_id)]
        for fields, texts in rows:
            unpack(self._db, fields["outcome"]["trace"], texts)
        return [decode(Replay, fields) for fields, _ in rows]
