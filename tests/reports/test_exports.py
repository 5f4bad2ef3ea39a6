import csv
import io
import json

import junitparser
from markdown_it import MarkdownIt

from support import showcase
from support.providers import Provider

AWKWARD = {
    "formula": '=HYPERLINK("x")',
    "at": "@SUM(A1) @someone #1",
    "minus": "-2+3",
    "lines": 'Zoë said "a,b"\r\nand\u2028more',
    "control": "\x00\x1b[31m\uffff ]]> <b>&",
    "markdown": "a | b \\| `c` ``d`` </details><img src=x> [e](f)",
    "long": "😀" * 20_000,
}


def table(path):
    assert path.read_bytes().startswith(b"\xef\xbb\xbf")
    return list(csv.DictReader(io.StringIO(path.read_bytes().decode("utf-8-sig"), newline="")))


def test_awkward_answers_stay_text_in_every_format(project, answering):
    project.write_cases([*AWKWARD, "crashes", "fine"])
    answering(
        AWKWARD | {"crashes": "crash"}, "--junit", "ci/junit.xml", "--report", "pr.md", status=1
    )
    for name in ("run.csv", "run.json", "run.jsonl"):
        project.cli("export", "--output", name, status=0)

    cells = {row["id"]: row["answer"] for row in table(project.root / "run.csv")}
    assert all(cells[it] == "'" + AWKWARD[it] for it in ("formula", "at", "minus"))
    assert cells["lines"] == AWKWARD["lines"]
    assert len(cells["long"].encode("utf-16-le")) // 2 <= 32_767
    assert cells["long"].endswith("[cut: 20,000 characters in all]")

    whole = json.loads((project.root / "run.json").read_bytes())
    assert whole | {"changes": None} == project.cli("show", "--json").json
    lines = (project.root / "run.jsonl").read_text("utf-8").splitlines()
    assert [json.loads(it) for it in lines] == [{"run": 1} | it for it in whole["cases"]]
    assert {it["id"]: it["answer"] for it in whole["cases"]}.items() >= AWKWARD.items()

    (suite,) = junitparser.JUnitXml.fromfile(str(project.root / "ci/junit.xml"))
    assert (suite.tests, suite.failures, suite.errors, suite.skipped) == (9, 7, 1, 0)
    results = {case.name: case.result for case in suite}
    assert results["fine"] == []
    assert isinstance(results["crashes"][0], junitparser.Error)
    assert "app.py" in results["crashes"][0].text
    assert "]]> <b>&" in results["control"][0].text

    page = MarkdownIt().enable("table").render((project.root / "pr.md").read_text("utf-8"))
    assert (page.count("<td>"), page.count("</details>")) == (8 * 6, 1)
    assert "<code>@SUM(A1) @someone #1</code>" in page
    assert "<code>a | b \\| `c` ``d`` &lt;/details&gt;&lt;img src=x&gt; [e](f)</code>" in page


def test_a_row_for_each_score_step_turn_and_tool_call(project):
    project.write("agent.py", showcase.AGENT)
    project.write("suite.yaml", showcase.SUITE)
    project.write("notes.html", "")
    with Provider(lambda _: "Look it up.") as provider:
        project.env |= provider.env
        project.cli("run", "suite.yaml", "--yes", "--report", "report.html", status=1)
    assert "data:image/png;base64," in (project.root / "report.html").read_text("utf-8")

    def rows(kind, *columns):
        project.cli("export", "--rows", kind, "-o", "rows.csv", status=0)
        return [tuple(row[it] for it in columns) for row in table(project.root / "rows.csv")]

    assert rows("score", "id", "check", "turn", "verdict") == [
        ("order", "tool_called", "", "passed"),
        ("order", "contains", "", "failed"),
        ("order", "rubric: It is polite", "", "pending"),
        ("chat", "contains", "2", "passed"),
    ]
    assert rows("step", "name", "parent", "output", "calls")[:2] == [
        ("plan", "", "Look it up.", "1"),
        ("fetch", "1", "found it", "0"),
    ]
    assert rows("turn", "turn", "input") == [("1", "Hello"), ("2", "On which day?")]
    calls = project.cli("export", "--rows", "tool-call", status=0).json
    assert [(it["arguments"], it["result"]) for it in calls] == [
        ({"order": 1042}, "shipped on Monday")
    ] * 3


def test_a_stopped_run_still_leaves_its_files(project, answering):
    project.write_cases([f"case {it}" for it in range(40)])
    flags = "--fail-fast", "--workers", 1, "--junit", "junit.xml", "--report", "report.html"
    summary = answering({"case 0": "no"}, *flags, "--json", status=1).json["summary"]
    (suite,) = junitparser.JUnitXml.fromfile(str(project.root / "junit.xml"))
    assert sum(case.is_skipped for case in suite) == suite.skipped == 39 - summary["passed"] > 0
    assert "--fail-fast" in (project.root / "report.html").read_text("utf-8")


def test_a_bad_name_is_refused_before_any_work_and_costs_no_file(project, answering):
    cases = project.write_cases(["apple"]).read_text()
    assert ".html or .md" in answering({}, "--report", "report.pdf", status=2).stderr
    assert "Cannot write" in answering({}, "--junit", "app.py/junit.xml", status=2).stderr
    assert answering({}, "--json").json["run"] == 1
    for flags, cause in [
        (["-o", "cases.jsonl"], "holds the test set"),
        (["-o", ".contexteval/contexteval.db", "--format", "csv"], "own files"),
        (["-o", "run.txt"], "--format"),
        (["--format", "junit", "--rows", "step"], "--rows needs"),
    ]:
        assert cause in project.cli("export", *flags, status=2).stderr
    assert (project.root / "cases.jsonl").read_text() == cases
