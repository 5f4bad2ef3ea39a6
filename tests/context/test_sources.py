import hashlib
import os

import pytest

from contexteval.sources.comparing import essence, match
from contexteval.sources.inventory import inventory
from contexteval.sources.usage import Usage, Use
from contexteval.sources.walking import Walk
from support.providers import Provider

RETURNS = "Returns are taken for 30 days after delivery. Keep the receipt. Sale goods are final."
APP = """
import json, pathlib, contexteval, openai
INDEX = json.loads(pathlib.Path("index.json").read_text())
@contexteval.retriever
def search(query, k=9):
    return INDEX[:k]
def answer(question):
    texts = [it["text"] for it in search(question) if "Internal" not in it["text"]]
    messages = [
        {"role": "system", "content": pathlib.Path("kb/AGENTS.md").read_text()},
        {"role": "user", "content": json.dumps(texts) + question},
    ]
    reply = openai.OpenAI().chat.completions.create(model="m", messages=messages)
    return reply.choices[0].message.content
"""


def statuses(root, *uses, prompts=(), **options):
    usage = Usage({(it.text, it.name): it for it in uses}, set(prompts))
    found = inventory(root, Walk(root, **options).sources(), usage)
    return {it.path: it.status for it in found.sources}


def test_a_run_marks_each_source(project):
    files = {
        "returns.md": RETURNS.replace("30", "60"),
        "guides/tents.txt": "Tents carry a five year\r\nwarranty on zips and poles.",
        "staff.md": "Internal: the stock room code changes every Monday.",
        "boots.md": "Boots are resoled in Oakford.",
        "AGENTS.md": "Be brief.",
        "drafts/new.md": "Not ready.",
        ".gitignore": "drafts/",
        ".env": "KEY=1",
    }
    for name, text in files.items():
        project.write(f"kb/{name}", text)
    project.write(
        "index.json",
        f"""[{{"id": "returns.md#1", "text": "{RETURNS}"}},
        {{"id": "7", "text": "Tents carry a five year warranty on zips and poles."}},
        {{"id": "staff-0", "text": "{files["staff.md"]}"}},
        {{"id": "gone.md#4", "text": "This file has been deleted since it was indexed."}}]""",
    )
    project.write("app.py", APP)
    project.write_cases(["ok"])
    assert project.cli("sources", "kb", "--json").json["summary"]["available"] == 5
    with Provider("ok") as provider:
        project.env |= provider.env
        project.run(status=0)
    found = project.cli("sources", "kb", "--json", status=0).json
    assert {it["path"]: it["status"] for it in found["sources"]} == {
        "returns.md": "stale",
        "guides/tents.txt": "included",
        "AGENTS.md": "included",
        "staff.md": "considered",
        "boots.md": "available",
        "drafts/": "excluded",
        ".env": "excluded",
    }
    boots = next(it for it in found["sources"] if it["path"] == "boots.md")
    digest = hashlib.sha256(files["boots.md"].encode()).hexdigest()
    assert (boots["sha256"], boots["tokens"], found["elsewhere"]) == (digest, 8, ["gone.md"])
    assert "no longer has: Returns are taken for 30" in project.cli("sources", "kb").stdout
    assert "Sources: 1 stale, 2 included, 1 considered" in project.cli("show").stdout


@pytest.mark.skipif(os.name != "posix", reason="needs named pipes and links")
def test_credentials_are_never_opened(project):
    """Opening a pipe would hang, and a link leads to one."""
    names = (
        ".env",
        ".env.md",
        "prod.env",
        "server.pem",
        "id_rsa",
        "openai_key.txt",
        "credentials.csv",
    )
    for name in names:
        os.mkfifo(project.root / name)
    project.write("api-keys.md", "How to rotate keys.")
    project.write("monkey.txt", "A monkey.")
    project.write("token.txt", "sk-1")
    project.write("../outside.md", "Elsewhere.")
    for link, target in [
        ("a.md", "token.txt"),
        ("b.md", "../outside.md"),
        ("CLAUDE.md", "monkey.txt"),
    ]:
        (project.root / link).symlink_to(target)
    found = project.cli("sources", ".", "--include", "*", "--no-ignore", "--json").json["sources"]
    assert {it["path"] for it in found if it["sha256"]} == {
        "api-keys.md",
        "monkey.txt",
        "CLAUDE.md",
    }
    assert {it["path"] for it in found if it["kind"] == "secret"} == {*names, "token.txt"}


def test_ignore_files_nest_and_come_from_the_repository_above(project):
    for name in ("a.md", "old.md", "keep/old.md", "keep/b.txt", "node_modules/x/README.md"):
        project.write(f"data/{name}", "Text.")
    (project.root / ".git").mkdir()
    project.write(".ignore", "data/")
    (project.root / ".gitignore").write_text("old.md\r\n", encoding="utf-16")
    project.write("data/keep/.contextevalignore", "!old.md\n*.txt")
    found = statuses(project.root / "data")
    assert {it for it in found if found[it] == "available"} == {"a.md", "keep/old.md"}


@pytest.mark.parametrize(
    ("chunk", "expected"),
    [
        ("taken for 30 days after delivery.\nKeep the rec", "current"),
        (f"Source: policies/returns.md\n\n{RETURNS}", "current"),
        (f"Shop guide > Returns policy\n{RETURNS}", "current"),
        (f"Returns policy: {RETURNS}", "current"),
        (f"Returns policy. {RETURNS[:60]}...", "current"),
        ("Sale goods are final. See the form.\nFee: $1.50", "current"),
        ("Sale goods are final. See the form.\nFee: $15.0", "edited"),
        (RETURNS.replace("30", "3"), "edited"),
        (RETURNS.replace("Keep the receipt", "Bring identification"), "edited"),
        (RETURNS + " Gifts are exempt.", "edited"),
        ("Boots are resoled in the Oakford workshop.", "absent"),
    ],
)
def test_only_an_edit_makes_a_chunk_old(chunk, expected):
    file = f"# Returns policy\n\n{RETURNS.replace('30 days', '**30&nbsp;days**')}"
    assert match(chunk, essence(file + " See [the form](/form).\n\n- Fee: $1.50")) == expected


def test_a_like_name_or_a_shared_sentence_marks_nothing(project):
    licence = "All of this is the property of the shop, and may not be copied."
    for name in ("README.md", "faq.md"):
        project.write(name, f"About {name}. {licence}")
    uses = Use(RETURNS, "vendor/README.md", True), Use(RETURNS + "!", "faq", True)
    assert set(statuses(project.root, *uses, prompts=[licence]).values()) == {"available"}
