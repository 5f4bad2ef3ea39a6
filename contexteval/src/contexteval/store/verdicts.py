"""Verdicts that are reused for the same answer: the judge's, and the user's own."""

import hashlib

from contexteval.records.cases import Case, Grade
from contexteval.store.database import Database, dump, load


class Verdicts:
    def __init__(self, database: Database) -> None:
        self._db = database
        self._any_overruled = bool(database.value("SELECT 1 FROM overrulings LIMIT 1"))

    def any_cached(self) -> bool:
        return bool(self._db.value("SELECT 1 FROM verdicts LIMIT 1"))

    def verdict(self, key: str) -> Grade | None:
        data = self._db.value("SELECT grade FROM verdicts WHERE key = ?", key)
        return load(Grade, data) if data else None

    def save_verdict(self, key: str, grade: Grade) -> None:
        with self._db.transaction() as db:
            db.execute("REPLACE INTO verdicts VALUES (?, ?)", (key, dump(grade)))

    def overruling(self, case: Case, answer: str) -> Grade | None:
        if not self._any_overruled:
            return None
        data = self._db.value(
            "SELECT grade FROM overrulings WHERE key = ?", overruling_key(case, answer)
        )
        return load(Grade, data) if data else None

    def overrule(self, case: Case, answer: str, grade: Grade | None) -> None:
        """None withdraws an overruling."""
        self._any_overruled = True
        with self._db.transaction() as db:
            db.execute("DELETE FROM overrulings WHERE key = ?", (overruling_key(case, answer),))
            if grade:
                db.execute(
                    "INSERT INTO overrulings VALUES (?, ?)",
                    (overruling_key(case, answer), dump(grade)),
                )


def overruling_key(case: Case, answer: str) -> str:
    """The verdict holds for as long as the question and what is expected stay the same."""
    asked = [case.question, case.input, case.turns]
    text = dump([asked, sorted(case.expected), case.unanswerable, case.checks, answer.strip()])
    return hashlib.sha256(text.encode()).hexdigest()
