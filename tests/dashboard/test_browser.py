"""The pages in headless Chromium, served by the real command."""

import json
import re
from pathlib import Path
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

from support import handoff
from support.project import wait_until
from support.showcase import CASES, MARKUP

ODD = urlencode({"id": CASES[-1]["id"]})


def listed(page):
    return page.locator("[data-row]:visible")


def cells(page, selector):
    rows = page.locator(selector).all()
    return [
        [" ".join(it.split()) for it in row.locator("th, td").all_inner_texts()] for row in rows
    ]


def test_a_run_shows_where_cases_are_lost_and_each_loss_lists_its_cases(page, site):
    page.goto(site)
    expect(page.locator(".chart", has_text="run").first.locator("circle")).to_have_count(1)
    page.get_by_role("link", name="Run 1", exact=True).click()
    expect(page.locator("[data-measure]")).to_have_count(0)
    assert [row[1] for row in cells(page, "#funnel tr")] == ["6", "4", "3", "2", "1"]
    assert page.locator("#recall title").all_text_contents() == [
        "Recall at 1: 50.0% (2 cases)",
        "Recall at 2: 75.0% (3 cases)",
        "Recall at 3: 100.0% (4 cases)",
    ]
    for link, case in [("1 not retrieved", "warranty"), ("1 left out", "repairs")]:
        page.locator("#funnel").get_by_text(link).click()
        expect(listed(page)).to_have_text([case])
    page.locator("#causes").get_by_role("link", name="irrelevant").click()
    expect(listed(page)).to_have_text(["returns"])


def test_a_case_marks_evidence_and_culprits_in_chunks_and_prompt(page, site):
    page.goto(f"{site}/runs/1/case?id=returns")
    expect(page.locator(".chunks tr.culprit")).to_contain_text("returns#2")
    expect(page.locator(".calls .prompt mark.culprit")).to_have_text("A rumour says 90 days.")
    expect(page.locator(".calls .prompt mark.evidence")).to_contain_text("taken for 30 days")
    sent = "Returns are taken for 30 days.\nA rumour says 90 days.\nHow long are returns taken?"
    assert page.locator(".calls .message .text").first.text_content() == sent
    assert {row[1] for row in cells(page, ".replays tbody tr")} == {"0 of 2", "2 of 2"}

    page.goto(f"{site}/runs/1/case?id=repairs")
    assert [row[:2] for row in cells(page, ".chunks tbody tr")] == [["1", "1"], ["2", "left out"]]
    page.goto(f"{site}/runs/1/case?id=warranty")
    assert cells(page, ".deeper tr")[0][0] == "3"
    page.goto(f"{site}/runs/1/case?id=crash")
    expect(page.locator(".finding")).to_contain_text(re.compile("app.py.*about to fail", re.S))
    expect(page.locator(".chunks")).to_contain_text("Returns are taken")


def test_a_suites_case_shows_its_parts_and_plays_only_safe_files(page, site):
    page.goto(f"{site}/runs/3/case?id=order")
    assert [row[0] for row in cells(page, ".checks tbody tr")] == ["passed", "failed", "pending"]
    expect(page.locator(".step").first).to_contain_text("1 call")
    expect(page.locator(".step.depth-1")).to_contain_text("found it")
    expect(page.locator(".tools")).to_contain_text("shipped on Monday")
    expect(page.locator(".answer pre")).to_contain_text('"order": 1042')
    expect(page.locator("img")).to_have_js_property("naturalWidth", 1)
    expect(page.locator("audio")).to_have_js_property("duration", 1)
    for name in ("logo.svg", "page.html"):
        with page.expect_download() as download:
            page.get_by_role("link", name=name).click()
        assert "ran=1" in Path(download.value.path()).read_text()
    assert page.evaluate("window.ran") is None
    page.keyboard.press("j")
    expect(page.locator(".turns .reply .text")).to_have_text(
        ["You said: Hello", "You said: On which day?"]
    )


def test_production_traces_need_no_grade_and_come_newest_first(page, site):
    page.goto(f"{site}/runs/6")
    expect(page.locator("main")).to_contain_text("3 dropped")
    expect(page.locator(".stats")).not_to_contain_text("Accuracy")
    expect(listed(page)).to_have_text(["new", "old"])
    listed(page).first.click()
    expect(page.locator(".heading")).to_contain_text("redacted: drop content")
    page.get_by_role("link", name="Next").click()
    expect(page.locator(".step.depth-1")).to_contain_text("billing")
    expect(page.locator(".expected, form")).to_have_count(0)


def test_an_experiment_leads_to_the_changed_answers_and_chunks(page, site):
    page.goto(f"{site}/experiments")
    listed(page).click()
    expect(page.locator(".chart .interval")).to_have_count(4)
    expect(page.locator("#fixed .improved")).to_have_text(["warranty"])
    expect(page.locator("#fixed .regressed")).to_have_text(["shipping"])
    page.get_by_role("link", name="Side by side").click()
    expect(page.locator("tbody tr").first).to_contain_text(re.compile("regressed.*1 new", re.S))
    listed(page).first.click()
    expect(page.locator(".chunks tr", has=page.locator(".new"))).to_contain_text("says Friday")


@pytest.mark.parametrize(
    "path",
    [
        "/runs/1",
        f"/runs/1/case?{ODD}",
        f"/runs/1/call?{ODD}",
        "/runs/1/case?id=crash",
        "/diff?a=1&b=2",
        f"/diff/case?a=1&b=2&{ODD}",
        "/experiments/1",
    ],
)
def test_markup_stays_text(page, site, path):
    page.goto(site + path)
    assert MARKUP in page.locator("main").text_content()
    assert page.locator("main img, main script").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") <= 1280


def test_the_keyboard_reaches_everything(page, site):
    page.goto(f"{site}/runs/1")
    page.keyboard.press("/")
    page.keyboard.type("HOW LONG")
    page.keyboard.press("Enter")
    expect(listed(page)).to_have_count(2)
    for key in ("j", "j", "k", "Enter"):
        page.keyboard.press(key)
    for key, heading in [("j", "returns taken"), ("j", "tent warranty"), ("t", "Run 1")]:
        expect(page.locator("h1")).to_contain_text(heading)
        page.keyboard.press(key)
    assert page.url.endswith("q=HOW+LONG")
    page.reload()
    expect(page.locator("body")).to_have_css("background-color", "rgb(14, 17, 22)")


def test_a_grade_is_overruled_and_withdrawn(page, own, serve):
    page.goto(f"{serve(own)}/runs/1/case?{ODD}")
    page.get_by_label("Reason for overruling").fill("close enough")
    page.get_by_role("button", name="Mark as passed").click()
    expect(page.locator(".grade")).to_contain_text("overruled by you")
    grade = own.cli("show", 1, "--json").cases[CASES[-1]["id"]]["grade"]
    assert (grade["verdict"], grade["by"], grade["reason"]) == ("passed", "user", "close enough")
    page.get_by_role("button", name="Withdraw").click()
    expect(page.locator(".grade .badge")).to_have_text("failed")


def test_a_page_follows_a_run_as_it_goes(page, project, serve):
    project.write(
        "app.py",
        """
        import os, time
        def answer(question):
            while not os.path.exists(question): time.sleep(0.02)
            return question
        """,
    )
    project.write_cases(["one", "two"])
    project.cli("init", "--provider", "fake", status=0)
    page.goto(serve(project))
    expect(page.locator("h1")).to_have_text("There is no run yet")
    with project.start("run", "app:answer", "--cases", "cases.jsonl", "--yes") as process:
        try:
            listed(page).click()
            expect(page.locator(".heading .badge")).to_have_text("running")
            project.write("one", "")
            expect(listed(page)).to_have_text(["one"])
            project.write("two", "")
            expect(page.locator(".heading .badge")).to_have_text("complete")
            wait_until(lambda: process.poll() is not None)
        finally:
            process.kill()
    expect(listed(page)).to_have_text(["one", "two"])


def test_the_report_works_alone_from_a_file(page, own):
    own.cli("report", 1, "--output", "out/report.html", "--since", 2, status=0)
    requests = []
    page.on("request", lambda it: requests.append(it.url))
    page.goto(address := (own.root / "out/report.html").as_uri())
    expect(page.locator("#changes")).to_contain_text("1 regression, 1 improvement")
    page.locator("#causes").get_by_text("not retrieved").click()
    expect(listed(page)).to_have_text(["warranty"])
    listed(page).click()
    expect(page.locator("h1:visible")).to_have_text("How long is the tent warranty?")
    page.keyboard.press("u")
    page.get_by_label("Filter by tag").select_option("gear")
    page.get_by_label("Search").fill("émile")
    expect(listed(page)).to_have_text(["shipping"])
    assert (requests, page.evaluate("window.ran")) == ([address], None)
    assert page.locator("main img, form[method]").count() == 0
    assert page.locator("a:not([href^='#'])[href]").count() == 0


def test_a_handoff_shows_in_the_context_of_its_calls(page, project, serve):
    handoff.run(project).write("kb/refunds.md", "Refunds reach the card within ten working days.")
    project.write("kb/AGENTS.md", "You are the billing agent. Be brief.")
    project.cli("sources", "kb", status=0)
    page.goto(f"{serve(project)}/runs/1/case?id=refund")
    assert [(row[0], *row[2:]) for row in cells(page, ".makeup tr")] == [
        ("Call 1 triage", "400", ""),
        ("Call 2 triage", "480", "+3"),
        ("Call 3 billing", "410", "+2 −2 Δ1"),
    ]
    page.get_by_role("link", name="Call 2").click()
    expect(page.locator("#left-out")).to_contain_text(re.compile("history.*budget", re.S))
    page.keyboard.press("j")
    expect(page.locator("#sections .changed mark.new")).to_have_text("billing")
    expect(page.locator("#sections")).to_contain_text("[image/png, 3,000 bytes]")
    expect(page.locator("#removed")).to_contain_text("transfer_to_billing")
    with page.expect_download() as download:
        page.get_by_role("link", name="ContextPack JSON").click()
    assert json.loads(Path(download.value.path()).read_text())["step_index"] == 2
    page.get_by_role("link", name="Run 1").click()
    page.locator("#sources").get_by_text("1 included").click()
    expect(page.locator("tbody .mono.wrap")).to_have_text(["AGENTS.md"])
