"""The SQLite file: opening, migrating, transactions and the encoding of records."""

import json
import sqlite3
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, TypeVar

from contexteval.errors import UserError
from contexteval.store.schema import APPLICATION_ID, MIGRATIONS
from contexteval_protocol.codec import decode, fields_of

T = TypeVar("T")

_BUSY_S = 120.0
MOST_ROWS = 2000
"""In one statement, which SQLite allows 32,766 values."""


def dump(value: object, fields: Callable[[Any], object] | None = None) -> str:
    return (_encoder(fields) if fields else _ENCODER).encode(value)


def _encoder(fields: Callable[[Any], object]) -> json.JSONEncoder:
    return json.JSONEncoder(
        ensure_ascii=False, check_circular=False, separators=(",", ":"), default=fields
    )


_ENCODER = _encoder(fields_of)


def load(kind: type[T], text: str) -> T:
    return decode(kind, json.loads(text))


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="microseconds")


def insert_all(
    db: sqlite3.Connection, into: str, rows: Sequence[Sequence[object]], verb: str = "INSERT"
) -> list[int]:
    """Many rows to a statement, unlike `executemany`. Returns their ids, if none was ignored."""
    ids: list[int] = []
    for start in range(0, len(rows), MOST_ROWS):
        some = rows[start : start + MOST_ROWS]
        marks = ",".join([f"({','.join('?' * len(some[0]))})"] * len(some))
        values = [value for row in some for value in row]
        last = db.execute(f"{verb} INTO {into} VALUES {marks}", values).lastrowid or 0
        ids += range(last - len(some) + 1, last + 1)
    return ids


class Database:
    def __init__(
        self, path: Path, migrations: Sequence[str] = MIGRATIONS, busy_s: float | None = None
    ) -> None:
        """`busy_s` is how long to wait for another writer."""
        self.path, self._busy_s = path, busy_s or _BUSY_S
        with self._explained():
            self._connection = sqlite3.connect(path, timeout=self._busy_s, isolation_level=None)
            try:
                self._prepare(migrations)
            except BaseException:
                self._connection.close()
                raise

    def close(self) -> None:
        self._connection.close()

    def rows(self, sql: str, *parameters: object) -> list[Any]:
        with self._explained():
            return self._connection.execute(sql, parameters).fetchall()

    def value(self, sql: str, *parameters: object) -> Any:
        """The first column of the first row, or None."""
        rows = self.rows(sql, *parameters)
        return rows[0][0] if rows else None

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """Other commands wait while this is open, so never await or call the network inside."""
        if self._connection.in_transaction:
            yield self._connection
            return
        with self._explained():
            self._connection.execute("BEGIN IMMEDIATE")
            with self._connection:
                yield self._connection

    @contextmanager
    def snapshot(self) -> Iterator[None]:
        """Reads inside see one moment, whatever other commands write. Never write inside."""
        self.rows("BEGIN")
        with self._connection:
            yield

    def _prepare(self, migrations: Sequence[str]) -> None:
        version = self._version(len(migrations))  # Before anything is written.
        self._use_wal()
        # In WAL mode a commit then survives any crash of the process, without an fsync each.
        self.rows("PRAGMA synchronous = NORMAL")
        self.rows("PRAGMA wal_autocheckpoint = 4000")
        if version < len(migrations):
            with self.transaction() as connection:
                # Read again under the lock: another command may have just done this.
                for script in migrations[self._version(len(migrations)) :]:
                    for statement in _statements(script):
                        connection.execute(statement)
                connection.execute(f"PRAGMA application_id = {APPLICATION_ID}")
                connection.execute(f"PRAGMA user_version = {len(migrations)}")
        self.rows("PRAGMA foreign_keys = ON")

    def _version(self, newest: int) -> int:
        ((owner, version, objects),) = self.rows(
            "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_master)"
            " FROM pragma_application_id, pragma_user_version"
        )
        if owner != APPLICATION_ID and (owner or version or objects):
            raise UserError(
                f"{self.path} is another tool's database, and was left untouched. "
                "Move it away, or work in another folder."
            )
        if version > newest:
            raise UserError(
                f"{self.path} has format {version}, and this contexteval reads up to {newest}. "
                "It was left untouched. Upgrade contexteval to open it."
            )
        return int(version)

    def _use_wal(self) -> None:
        # Changing the journal mode ignores the busy timeout when two commands try at once.
        deadline = time.monotonic() + self._busy_s
        while True:
            try:
                self._connection.execute("PRAGMA journal_mode = WAL").fetchall()
                return
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                    raise
                time.sleep(0.01)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            advice = _ADVICE.get(getattr(error, "sqlite_errorcode", 0) & 0xFF)
            if advice is None:
                raise
            raise UserError(f"{self.path}: {error}. {advice}") from error


_ADVICE = {
    sqlite3.SQLITE_BUSY: "Another program is writing to it. Close that and try again.",
    sqlite3.SQLITE_CANTOPEN: "Check that you may write to its folder.",
    sqlite3.SQLITE_CORRUPT: "Restore it from a backup, or move it away to start afresh.",
    sqlite3.SQLITE_FULL: "Free some space and try again; what was stored is intact.",
    sqlite3.SQLITE_IOERR: "Check the disk and its free space; what was stored is intact.",
    sqlite3.SQLITE_NOTADB: "It was left untouched. Move it away, or work in another folder.",
    sqlite3.SQLITE_READONLY: "Check that you may write to it and to its folder.",
}


def _statements(script: str) -> Iterator[str]:
    """`executescript` would commit first, and a migration must be all or nothing."""
    statement = ""
    for piece in script.split(";"):
        statement += piece + ";"
        if sqlite3.complete_statement(statement):
            yield statement
            statement = ""
