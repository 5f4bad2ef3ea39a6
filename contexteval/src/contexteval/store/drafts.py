"""What a model wrote about each passage, so that generating a test set never pays twice."""

import json

from contexteval.store.database import Database, dump
from contexteval_protocol.trace import JsonObject


class Drafts:
    def __init__(self, database: Database) -> None:
        self._db = database

    def get(self, key: str, asked: int) -> list[JsonObject] | None:
        """None unless the model was asked for at least this many."""
        data = self._db.value("SELECT data FROM drafts WHERE key = ? AND asked >= ?", key, asked)
        return list(json.loads(data)[:asked]) if data else None

    def save(self, key: str, asked: int, drafts: list[JsonObject]) -> None:
        with self._db.transaction() as db:
            db.execute("REPLACE INTO drafts VALUES (?, ?, ?)", (key, asked, dump(drafts)))
