"""`build-tests --import` and `sets`, through the real command."""

import json

import pytest

CSV = "id,question,expected_answer,tags\na,Capital of France?,Paris,geo\nb,Two and two?,4,sums\n"


@pytest.fixture
def imported(project):
    project.write("faq.csv", CSV)
    done = project.cli("build-tests", "--import", "faq.csv", status=0)
    assert "2 cases" in done.stdout
    return project


def sizes(project):
    return {it["name"]: it["size"] for it in project.cli("sets", "--json").json["sets"]}


def test_a_set_is_listed_shown_and_deleted(imported):
    assert "faq.csv" in imported.cli("sets", status=0).stdout
    assert "Paris" in imported.cli("sets", "show", status=0).stdout
    assert imported.cli("sets", "--json", "show", "faq").json["cases"][1] == {
        "id": "b",
        "question": "Two and two?",
        "expected_answer": "4",
        "tags": ["sums"],
    }
    assert "--yes" in imported.cli("sets", "delete", "faq", status=2).stderr
    assert "The sets are: faq" in imported.cli("sets", "delete", "fag", "-y", status=2).stderr
    imported.cli("sets", "delete", "faq", "--yes", status=0)
    assert sizes(imported) == {}


def test_a_failed_import_stores_nothing(imported):
    imported.write("faq.csv", CSV + "c,Three?,3,\nd,,5,\n")
    done = imported.cli("build-tests", "--import", "faq.csv", status=2)
    assert "line 5, column 'question'" in done.stderr
    assert sizes(imported) == {"faq": 2}


def test_importing_changes_no_other_set_and_no_old_run(imported):
    imported.write("app.py", "def answer(question): return 'Paris'")
    before = imported.cli("run", "app:answer", "--yes", "--json", status=1).cases
    imported.write("part/faq.csv", CSV.rpartition("b,")[0])
    imported.cli("build-tests", "--import", "part/faq.csv", status=0)
    assert sizes(imported) == {"faq": 2, "faq.csv": 1}
    imported.write("faq.csv", CSV.replace("Paris", "Lyon"))
    imported.cli("build-tests", "--import", "faq.csv", status=0)
    imported.cli("sets", "delete", "faq", "--yes", status=0)
    assert imported.cli("show", "1", "--json").cases == before


def test_columns_can_be_mapped_or_ignored(project):
    project.write("odd.csv", "id,Ask,Truth\n1,Why?,Because\n1,How?,Thus\n")
    maps = ("--map", "question=ask", "--map", "answer=Truth", "--map", "id=")
    done = project.cli("build-tests", "--import", "odd.csv", "--name", "mine", *maps, "--json")
    assert (done.json["name"], done.json["size"]) == ("mine", 2)


def test_an_export_never_replaces_a_file_unasked(imported):
    assert "--force" in imported.cli("sets", "export", "faq", "-o", "faq.csv", status=2).stderr
    assert (imported.root / "faq.csv").read_text() == CSV
    imported.cli("sets", "export", "faq", "-o", "out.xlsx", status=0)
    imported.cli("build-tests", "--import", "out.xlsx", status=0)
    first, second = (imported.cli("sets", "export", name).stdout for name in ("faq", "out"))
    assert first == second
    assert json.loads(first.splitlines()[0])["id"] == "a"
    assert (
        "Cannot write" in imported.cli("sets", "export", "faq", "-o", "no/a.csv", status=2).stderr
    )


def test_escape_codes_in_a_case_stay_text(project):
    project.write_cases(["\x1b[2Jwiped"])
    project.cli("build-tests", "--import", "cases.jsonl", status=0)
    assert "\\x1b[2Jwiped" in project.cli("sets", "show").stdout


@pytest.mark.parametrize("flags", [(), (".", "--import", "."), ("--import", ".", "--limit", "2")])
def test_flags_that_do_not_go_together_are_refused(project, flags):
    assert "Usage:" in project.cli("build-tests", *flags, status=2).stderr
    assert not (project.root / ".contexteval").exists()
