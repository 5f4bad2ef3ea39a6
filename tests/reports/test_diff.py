import json

import pytest

from contexteval.commands.diff import compare, file_side
from contexteval.errors import UserError
from contexteval.records.changes import Side
from support.project import ProjectFolder


def ids(cases):
    return [case["id"] for case in cases]


def test_a_run_ends_with_what_changed_and_diff_gates_on_it(project, answering):
    project.write_cases(["apple", "pear", "plum", "fig"])
    assert "Since" not in answering({"plum": "no"}).stdout
    assert "Name the two runs" in project.cli("diff", status=2).stderr
    project.write("other.py", "def answer(question): return 'no'")
    project.cli("run", "other:answer", "--yes")
    done = answering({"apple": "\x1b[2Jwrong", "pear": "crash"})
    assert "Since run 1: 2 regressions, 1 improvement in 4 shared cases." in done.stdout
    assert "apple, pear" in done.stdout

    found = project.cli("diff", 1, 3, "--json", status=1).json
    assert (ids(found["regressions"]), ids(found["improvements"])) == (["apple", "pear"], ["plum"])
    assert "broke on pear" in found["regressions"][1]["after"]["error"]
    shown = project.cli("diff", status=1).stdout
    assert "\\x1b[2Jwrong" in shown
    assert "From run 1 to run 3" in shown
    assert answering({}, "--json").json["changes"]["improvements"] == ["apple", "pear"]
    project.cli("diff", 3, status=0)
    assert "is the latest" in project.cli("diff", 4, status=2).stderr


def test_a_baseline_is_the_same_for_equal_runs_and_needs_no_project(project, answering, tmp_path):
    for number, order in enumerate((["apple", "pear"], ["pear", "apple"]), 1):
        project.write_cases(order)
        answering({})
        project.cli("export", "--format", "baseline", "-o", f"{number}.json", status=0)
    assert (project.root / "1.json").read_bytes() == (project.root / "2.json").read_bytes()
    answering({"pear": "no"})
    project.cli("diff", "1.json", status=1)
    for name in ("new.json", "new.jsonl"):
        project.cli("export", "-o", name, status=0)
        sides = project.root / "1.json", project.root / name
        found = ProjectFolder(tmp_path).cli("diff", *sides, "--json", status=1).json
        (case,) = found["regressions"]
        assert (case["before"]["answer"], case["after"]["answer"]) == ("pear", "no")


def test_the_gate_does_not_pass_what_it_cannot_tell(project):
    def write(name, status="complete", **cases):
        listed = [{"id": key, "status": it} for key, it in cases.items()]
        return project.write(name, json.dumps({"status": status, "cases": listed}))

    old = write("old.json", a="passed", b="passed")
    project.cli("diff", old, write("fewer.json", a="passed"), status=0)
    for new in (write("x.json", "stopped", a="passed"), write("y.json", a="passed", b="ungraded")):
        found = project.cli("diff", old, new, "--json", status=2).json
        assert (found["regressions"], ids(found["undecided"])) == ([], ["b"])
    assert "No case id" in project.cli("diff", old, write("z.json", c="passed"), status=2).stderr


def test_repeats_are_compared_by_their_share_of_passes():
    old = {"a": ["passed"], "b": ["passed", "failed"], "c": ["failed"], "d": ["passed"]}
    new = {"a": ["passed", "failed"], "b": ["failed", "passed"], "c": ["crashed"], "e": ["failed"]}
    changes = compare(Side("A", 1, old, True, dict), Side("B", 2, new, True, dict))
    assert (changes.regressions, changes.improvements) == (("a",), ())
    assert (changes.shared, changes.added, changes.removed) == (3, ("e",), ("d",))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("name", ["run.json", "run.JSONL"])
def test_a_file_is_read_as_windows_saves_it(tmp_path, name, encoding):
    case = '{"id": "é\u2028", "status": "passed"}'
    text = f'{{"cases": [\r\n{case}]}}\r\n' if name.endswith("json") else f"{case}\r\n\r\n"
    (tmp_path / name).write_bytes(text.encode(encoding))
    assert file_side(tmp_path / name).statuses == {"é\u2028": ["passed"]}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "not JSON"),
        ("<<<<<<< HEAD", "line 1"),
        ("[" * 100_000, "not JSON"),
        ("[]", "no list of cases"),
        ('{"cases": [{"id": "a", "question": "?"}]}', "case 1 lacks"),
        ('{"cases": [{"id": "a", "status": []}]}', "case 1 lacks"),
    ],
    ids=lambda it: it[:16],
)
def test_another_file_is_refused_with_its_cause(tmp_path, text, cause):
    (tmp_path / "run.json").write_text(text)
    with pytest.raises(UserError, match=cause):
        file_side(tmp_path / "run.json")
