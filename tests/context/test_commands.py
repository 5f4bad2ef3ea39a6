import json
import subprocess
import sys

import pytest

from contexteval.store import Store
from contexteval_worker.hooks.models.prompts import messages_of
from support import handoff
from support.project import ProjectFolder
from support.providers import Provider

DATA = "QUJD" * 30


@pytest.fixture(scope="module")
def agent(tmp_path_factory):
    return handoff.run(ProjectFolder(tmp_path_factory.mktemp("agent")))


def test_show_tells_how_each_call_of_a_handoff_was_made(agent):
    shown = agent.cli("show", "--case", "refund", status=0).stdout
    assert "Its context: 480 tokens, as reported" in shown
    assert "history: budget (it takes 166 tokens, with 24 left)" in shown
    assert "Since call 2: 2 added, 2 removed, 1 changed." in shown
    assert "[image/png, 3,000 bytes]" in shown
    assert "QUJD" not in shown
    one = agent.cli("show", "--case", "refund", "--call", 3, status=0).stdout
    assert one.startswith("Call 3 of 3, to gpt-4o-mini: 410 tokens")
    assert "removed tool definition [find_policy]" in one


def test_a_call_is_exported_as_a_context_pack(agent):
    agent.cli("export", "--format", "contextpack", "--case", "refund", "-o", "p.json", status=0)
    pack = json.loads((agent.root / "p.json").read_text())
    assert pack == agent.cli("show", "--case", "refund", "--call", 3, "--json").json
    names = "format_version", "run_id", "step_index", "model", "output", "redaction_policy"
    assert [pack[it] for it in names] == [
        "0.1.0",
        "1",
        2,
        "gpt-4o-mini",
        "Five working days.",
        "none",
    ]
    assert sum(it["token_count"] for it in pack["sections"]) == 410
    assert [it["source"] for it in pack["sections"] if it["type"] == "retrieval"] == [
        "refunds",
        "gifts",
    ]
    budget = pack["token_budget"]
    assert (budget["total_budget"], budget["total_used"]) == (60, 36)
    assert [(it["section_id"], it["reason"]) for it in budget["rejected"]] == [
        ("history", "budget")
    ]
    assert pack["drift"]["changed"][0]["to"] == pack["sections"][0]["section_id"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("show", "--case", "refund", "--call", 4), "made 3 calls"),
        (("show", "--case", "refund", "--repeat", 2), "has 1 repeat"),
        (("show", "--call", 1), "Add --case"),
        (("export", "--format", "contextpack"), "--case ID"),
        (("export", "--case", "nope"), "has no case 'nope'"),
    ],
)
def test_a_wrong_choice_is_named(agent, arguments, message):
    assert message in agent.cli(*arguments, status=2).stderr


def test_an_image_that_every_call_sends_is_stored_once(agent):
    with Store(agent.root / ".contexteval/contexteval.db") as store:
        (result,) = store.results.of_run(1)
        sql = "SELECT count(*) FROM (SELECT text FROM texts UNION ALL SELECT data FROM traces)"
        assert store.database.value(f"{sql} WHERE text LIKE '%QUJD%'") == 1
    files = [call.messages[1].media[0] for call in result.outcome.trace.calls]
    assert [(it.size, len(it.url)) for it in files] == [(3000, 4022), (3000, 0), (3000, 0)]


@pytest.mark.parametrize(
    ("api", "block", "expected"),
    [
        (
            "chat",
            {"type": "input_audio", "input_audio": {"data": DATA, "format": "wav"}},
            "audio/wav",
        ),
        ("chat", {"type": "file", "file": {"file_data": f"data:a/pdf;base64,{DATA}"}}, "a/pdf"),
        ("responses", {"type": "input_image", "image_url": f"data:a/gif;base64,{DATA}"}, "a/gif"),
        ("messages", {"type": "image", "source": {"media_type": "a/png", "data": DATA}}, "a/png"),
        ("chat", {"type": "image_url", "image_url": {"url": "http://x/?sig=1"}}, "image"),
    ],
)
def test_files_are_read_in_each_format_and_addresses_are_not_kept(api, block, expected):
    said = [{"role": "user", "content": [block]}]
    (message,) = messages_of(api, {"messages": said, "input": said})
    (file,) = message.media
    assert (file.media_type, file.size) == (expected, 90 if "/" in expected else None)
    assert "sig" not in repr(file)


@pytest.mark.parametrize("marked", [True, False])
def test_production_has_the_same_views_within_its_redaction(project, marked):
    project.cli("init", "--provider", "fake", status=0)
    script = f"""
        import contextlib, contexteval, openai
        contexteval.init(redact="hash")
        with contexteval.trace("private question") if {marked} else contextlib.nullcontext():
            assembler = contexteval.ContextAssembler(budget=5)
            assembler.add("private note", type="memory", source="private.md")
            assembler.add("private and rather long", id="long")
            image = dict(type="image_url", image_url=dict(url="data:image/png;base64,{DATA}"))
            content = [dict(type="text", text=assembler.assemble().text), image]
            messages = [dict(role="user", content=content)]
            openai.OpenAI().chat.completions.create(model="m", messages=messages)
        """
    with Provider("private reply") as provider:
        command = [sys.executable, project.write("serve.py", script)]
        subprocess.run(command, cwd=project.root, env=project.env | provider.env, check=True)
    (name,) = project.cli("show", 1, "--json").cases
    done = project.cli("export", 1, "--case", name, status=0)
    assert done.json["redaction_policy"] == "hash"
    assert [it["reason"] for it in done.json["token_budget"]["rejected"]] == ["budget"]
    assert done.json["sections"][1]["content"] == "[image/png, 90 bytes]"
    stored = b"".join(it.read_bytes() for it in (project.root / ".contexteval").glob("*.db*"))
    assert b"private" not in stored
    assert b"QUJD" not in stored
