"""Named test sets."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass

from contexteval.errors import UserError
from contexteval.records.cases import Case
from contexteval.store.database import Database, dump, load, now


@dataclass(frozen=True, slots=True)
class CaseSet:
    id: int
    name: str
    source: str
    imported_at: str
    size: int


class Sets:
    def __init__(self, database: Database) -> None:
        self._db = database

    def save(self, name: str, source: str, cases: Iterable[Case], default: bool = True) -> CaseSet:
        """Create or replace a set, all or nothing. The newest `default` one is used unnamed."""
        rows = [(case.id, dump(case)) for case in cases]
        digest = hashlib.sha256()
        for _, data in rows:
            digest.update(data.encode())
        with self._db.transaction() as db:
            unchanged = db.execute(
                "UPDATE sets SET source = ?, imported_at = ? WHERE name = ? AND digest = ?",
                (source, now(), name, digest.hexdigest()),
            ).rowcount
            if not unchanged:
                self.delete(name)
                set_id = db.execute(
                    "INSERT INTO sets (name, source, digest, imported_at) VALUES (?, ?, ?, ?)",
                    (name, source, digest.hexdigest(), now()),
                ).lastrowid
                db.executemany(
                    f"INSERT INTO cases (set_id, name, data) VALUES ({set_id}, ?, ?)", rows
                )
            db.execute("UPDATE sets SET may_be_default = ? WHERE name = ?", (default, name))
            return self.get(name)

    def delete(self, name: str) -> None:
        """Runs keep the cases that they used."""
        with self._db.transaction() as db:
            db.execute(
                "DELETE FROM cases WHERE set_id = (SELECT id FROM sets WHERE name = ?)"
                " AND NOT EXISTS (SELECT 1 FROM results WHERE case_id = cases.id)",
                (name,),
            )
            db.execute("DELETE FROM sets WHERE name = ?", (name,))

    def cases(self, set_id: int, limit: int | None = None) -> list[Case]:
        sql = "SELECT data FROM cases WHERE set_id = ? ORDER BY id LIMIT ?"
        return [load(Case, data) for (data,) in self._db.rows(sql, set_id, limit or -1)]

    def all(self) -> list[CaseSet]:
        """The default one comes first."""
        rows = self._db.rows(
            "SELECT id, name, source, imported_at,"
            " (SELECT count(*) FROM cases WHERE set_id = sets.id)"
            " FROM sets ORDER BY may_be_default DESC, imported_at DESC"
        )
        return [CaseSet(*row) for row in rows]

    def get(self, name: str | None) -> CaseSet:
        """With no name, the set imported last."""
        sets = self.all()
        if not sets:
            raise UserError(
                "There is no test set yet. Add one with `contexteval build-tests --import FILE`, "
                "or pass `--cases FILE` to `run`."
            )
        for found in sets:
            if name in (None, found.name):
                return found
        names = ", ".join(found.name for found in sets)
        raise UserError(f"There is no test set named {name!r}. The sets are: {names}.")
