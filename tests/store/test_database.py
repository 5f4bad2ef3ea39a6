import contextlib
import sqlite3

import pytest

from contexteval.errors import UserError
from contexteval.records.cases import Case
from contexteval.store import Store
from contexteval.store.database import Database
from contexteval.store.schema import MIGRATIONS


def change(path, sql):
    with contextlib.closing(sqlite3.connect(path)) as connection:
        connection.executescript(sql)


@pytest.fixture
def path(tmp_path):
    with Store(tmp_path / "x.db") as store:
        store.sets.save("kept", "file", [Case("a", "Why?")])
    return tmp_path / "x.db"


def assert_refused_untouched(path, words):
    before = path.read_bytes()
    with pytest.raises(UserError, match=words):
        Store(path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def test_another_tools_database_is_refused_untouched(tmp_path):
    change(tmp_path / "x.db", "CREATE TABLE runs (id)")
    assert_refused_untouched(tmp_path / "x.db", "another tool")


def test_a_newer_format_is_refused_untouched(path):
    change(path, "PRAGMA user_version = 99")
    assert_refused_untouched(path, "format 99")


def test_a_file_that_is_no_database_is_refused_untouched(path):
    path.write_text("notes " * 100)
    assert_refused_untouched(path, "not a database")


def test_a_migration_keeps_the_data(path):
    later = Database(path, [*MIGRATIONS, "ALTER TABLE sets ADD COLUMN colour TEXT DEFAULT 'a;b';"])
    assert later.rows("SELECT name, colour FROM sets") == [("kept", "a;b")]
    later.close()


def test_a_migration_that_fails_changes_nothing(path):
    with pytest.raises(sqlite3.OperationalError):
        Database(path, [*MIGRATIONS, "DELETE FROM cases; SELECT * FROM nowhere;"])
    with Store(path) as store:
        assert store.sets.get("kept").size == 1


def test_first_runs_started_together_all_finish(project):
    project.write("app.py", "def answer(question): return question")
    project.write_cases(f"case {n}" for n in range(100))
    run = ("run", "app:answer", "--cases", "cases.jsonl", "--yes")
    for process in [project.start(*run) for _ in range(4)]:
        stderr = process.communicate(timeout=120)[1]
        assert process.returncode == 0, stderr
    runs = project.cli("runs", "--json").json["runs"]
    assert [run["summary"]["passed"] for run in runs] == [100] * 4
