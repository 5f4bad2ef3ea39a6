import json
import re
import signal
import threading

import pytest
from pypdf import PdfWriter
from pypdf.generic import ContentStream, DictionaryObject, NameObject

from contexteval.cases import drafts
from contexteval.cases.documents import Passage, read_passages, spread
from support.judges import data_of
from support.project import wait_until
from support.providers import Error, Provider


def draft(question, answer, evidence):
    return {"question": question, "answer": answer, "evidence": evidence}


def writer(request):
    data = data_of(request)
    facts = list(re.finditer(r"The (\w+) plan costs (\d+) euros\.", data["passage"]))
    cases = [draft(f"What does the {it[1]} plan cost?", f"{it[2]} euros", it[0]) for it in facts]
    return json.dumps({"cases": cases[: data["count"]]})


def document(name, sections):
    filler = "Nothing else here is worth a question. " * 15
    return "".join(
        f"# Part {n}\n\nThe {name}{n} plan costs {n + 10} euros. {filler}\n\n"
        for n in range(sections)
    )


def write_pdf(path, *pages):
    pdf = PdfWriter()
    font = {"/Type": "/Font", "/Subtype": "/Type1", "/BaseFont": "/Helvetica"}
    font = DictionaryObject({NameObject(key): NameObject(value) for key, value in font.items()})
    for text in pages:
        page = pdf.add_blank_page(600, 800)
        fonts = DictionaryObject({NameObject("/F"): font})
        page[NameObject("/Resources")] = DictionaryObject({NameObject("/Font"): fonts})
        content = ContentStream(None, pdf)
        content.set_data(f"BT /F 12 Tf 20 700 Td ({text}) Tj ET".encode())
        page.replace_contents(content)
    pdf.write(path)


@pytest.fixture
def model(project):
    with Provider(writer) as model:
        project.env |= model.env
        project.write(".contexteval/config.toml", '[judge]\nprovider = "openai"\nconcurrency = 2')
        for name in ("alpha", "beta", "gamma"):
            project.write(f"docs/{name}.md", document(name, 4))
        yield model


def build(project, *flags, status=0):
    return project.cli("build-tests", "docs", "--yes", "--json", *flags, status=status)


def cases_of(project):
    return project.cli("sets", "show", "--json", status=0).json["cases"]


def test_every_kind_of_document_gives_cases_and_a_rerun_is_free(project, model):
    project.write("docs/more/notes.txt", "The text plan costs 5 euros.")
    project.write("docs/broken.pdf", "%PDF-1.4 and no more")
    write_pdf(project.root / "docs/book.pdf", "", "The paper plan costs 7 euros.")
    done = build(project)
    assert (done.json["size"], done.json["spend"]["judge"]["calls"]) == (14, 14)
    assert "Estimate for 14 passages: 14 calls" in done.stderr
    assert "broken.pdf is not a readable PDF" in done.stderr
    cases = cases_of(project)
    (paper,) = (case for case in cases if "paper" in case["question"])
    assert paper["evidence"] == ["The paper plan costs 7 euros."]
    assert paper["extra"] == {"document": "book.pdf", "page": 2}
    project.cli("build-tests", "docs", status=0)
    assert (len(model.requests), cases_of(project)) == (14, cases)


def test_a_limit_is_spread_over_the_documents_and_bounds_the_calls(project, model):
    build(project, "--limit", 3)
    assert sorted(it["tags"][0] for it in cases_of(project)) == ["alpha.md", "beta.md", "gamma.md"]
    assert len(model.requests) == 3


def test_discarded_drafts_are_reported_and_made_up_for(project, model):
    model.reply = lambda request: writer(request).replace("The alpha", "Our alpha")
    done = build(project, "--limit", 3)
    assert (done.json["size"], done.json["discarded"]) == (3, {drafts.NOT_QUOTED: 2})


def test_a_model_that_writes_nothing_sound_is_not_asked_for_ever(project, model):
    model.reply = json.dumps({"cases": [draft("Why?", "So", "Invented.")]})
    done = build(project, "--limit", 2, status=2)
    assert "No case was kept" in done.json["error"]
    assert len(model.requests) == 6


def test_a_budget_stops_cleanly_and_the_same_command_resumes(project, model):
    done = build(project, "--max-calls", 5, status=2)
    assert (done.json["status"], done.json["size"]) == ("stopped", 5)
    assert build(project).json["size"] == len(model.requests) == 12


def test_an_exhausted_quota_keeps_what_was_written(project, model):
    quota = Error(429, "Out of quota", "insufficient_quota")
    served = iter(range(3))
    model.reply = lambda request: quota if next(served, None) is None else writer(request)
    assert "Out of quota" in build(project, status=2).stderr
    assert len(cases_of(project)) == 3


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_an_ended_command_loses_no_reply(project, model, how):
    released, served = threading.Event(), iter(range(4))

    def stalling(request):
        if next(served, None) is None:
            released.wait(120)
        return writer(request)

    model.reply = stalling
    with project.start("build-tests", "docs", "--yes") as process:
        wait_until(lambda: len(model.requests) == 6)
        process.send_signal(how)
        process.communicate()
    released.set()
    assert process.returncode == (130 if how == signal.SIGINT else -9)
    done = build(project)
    assert (done.json["size"], done.json["spend"]["judge"]["calls"]) == (12, 8)


def test_nothing_is_paid_for_without_consent_or_a_model(project, model):
    assert "--yes" in project.cli("build-tests", "docs", status=2).stderr
    project.write(".contexteval/config.toml", '[judge]\nprovider = "fake"')
    assert "needs a model" in build(project, status=2).stderr
    assert not model.requests


def test_a_small_limit_reads_few_documents(tmp_path):
    for number in range(20):
        (tmp_path / f"{number:02}.md").write_text(document("a", 1))
    names = [passage.document for passage in read_passages(tmp_path, None, 4, print)]
    assert names == ["00.md", "16.md", "08.md", "04.md"]
    assert sorted(spread(range(37))) == list(range(37))


TEXT = "Refunds take 15 days.\nThe Pro plan’s   price is\n$1.5 a month. 退款需要十五天。"
GOOD = draft("How long does it take to get a refund?", "15 days", "Refunds take 15 days.")


@pytest.mark.parametrize(
    ("quoted", "found"),
    [
        ("The Pro plan's price is $1.5", "The Pro plan’s   price is\n$1.5"),
        ("需要十五天", "需要十五天"),
        ("5 days.", None),
        ("5 a month", None),
        ("Refunds take 1", None),
        ("Refunds take … days.", None),
    ],
)
def test_evidence_is_the_documents_own_text(quoted, found):
    assert drafts.quotation(quoted, TEXT) == found


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"question": " "}, drafts.INCOMPLETE),
        ({"evidence": "Refunds take 30 days."}, drafts.NOT_QUOTED),
        ({"question": "According to the text, how long do refunds take?"}, drafts.NOT_ALONE),
        ({"question": "What period is mentioned?"}, drafts.NOT_ALONE),
        ({"question": "How long do they take?"}, drafts.NOT_ALONE),
        ({"question": "What does this policy allow?"}, drafts.NOT_ALONE),
        ({"question": "根据本文，退款需要多久？"}, drafts.NOT_ALONE),
        ({"answer": "16 days"}, drafts.UNSUPPORTED),
        ({"answer": "a fortnight"}, drafts.UNSUPPORTED),
        ({"question": GOOD["question"].upper(), "answer": "15"}, drafts.DUPLICATE),
        ({"question": "When does a refund arrive?"}, drafts.DUPLICATE),
    ],
)
def test_an_unsound_draft_is_discarded_with_its_reason(change, reason):
    sieve, passage = drafts.Sieve(), Passage("faq.md", TEXT)
    sieve.add(passage, GOOD)
    sieve.add(passage, GOOD | change)
    assert (len(sieve.cases), sieve.discarded) == (1, {reason: 1})


@pytest.mark.parametrize(
    "question",
    [
        "Is it possible to pay by invoice?",
        "Who runs the IT desk?",
        "When did Acme move its office?",
        "How large is the context window of Model X?",
        "Who is the author of Dune?",
        "退款需要多久？",
    ],
)
def test_a_question_that_names_its_subject_stands_alone(question):
    assert drafts.stands_alone(question)
