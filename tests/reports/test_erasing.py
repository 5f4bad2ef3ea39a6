"""What was erased must not be in any byte of the project's folder."""

import pytest

from contexteval.records.runs import App, RunSettings
from contexteval.store import Store
from support.judges import judging, verdict
from support.providers import Provider

APP = """
import contexteval, openai
client = openai.OpenAI()
SHARED = "sharedchunk is a passage that both runs retrieve, and is long enough to be stored once."
@contexteval.retriever
def search(query, k=2):
    return [SHARED, f"{query[:4]}chunk " * 900, f"{query[:4]}deep " * 20][:k]
def answer(question):
    messages = [{"role": "user", "content": "\\n".join([*search(question), question])}]
    return client.chat.completions.create(model="m", messages=messages).choices[0].message.content
"""


def holds(project, word):
    files = [it for it in (project.root / ".contexteval").rglob("*") if it.is_file()]
    return any(word.encode() in it.read_bytes() for it in files)


def open_store(project):
    return Store(project.root / ".contexteval/contexteval.db")


@pytest.fixture
def model(project):
    judge = judging(lambda data: verdict(False, f"{data['answer'][:4]}verdict"))

    def reply(request):
        if "JSON object of data" in request.prompt:
            return judge(request)
        return request.prompt.rpartition("\n")[2][:4] + "answer"

    project.write("app.py", APP)
    with Provider(reply) as provider:
        project.env |= provider.env
        project.cli("init", "--provider", "openai", "--app", "app:answer", status=0)
        yield provider


def write_cases(project, word):
    case = {"expected_answer": "blue", "evidence": f"{word}deep " * 20}
    project.write_cases([case | {"id": it, "question": f"{word}question {it}"} for it in "ab"])


def test_rm_leaves_nothing_of_a_run_and_all_of_the_others(project, model):
    write_cases(project, "gone")
    project.run()
    project.cli("diagnose", "--yes", status=0)
    project.cli("grade", "--case", "a", "--pass", "--reason", "goneoverruling", status=0)
    write_cases(project, "kept")
    project.run()
    project.cli("grade", "--case", "a", "--pass", "--reason", "keptoverruling", status=0)
    before = project.cli("show", 2, "--json").json
    parts = ("question", "chunk", "deep", "answer", "verdict", "overruling")
    # Held open, as by a dashboard, so that closing the last connection tidies nothing.
    with open_store(project) as store:
        store.artifacts.save(1, "notes.txt", b"goneartifact")
        for word in ("gone", "kept"):
            store.drafts.save(
                word, 1, [{"question": f"{word}question a", "answer": f"{word}draft"}]
            )
        assert all(holds(project, "gone" + it) for it in (*parts, "artifact", "draft"))
        assert "--yes" in project.cli("rm", 1, status=2).stderr
        assert "no run 9" in project.cli("rm", 1, 9, "--yes", status=2).stderr
        project.cli("rm", 1, "--yes", status=0)
        assert not holds(project, "gone")
        assert all(holds(project, "kept" + it) for it in ("verdict", "overruling", "draft"))
    assert project.cli("show", 2, "--json").json == before | {"changes": None}
    again = project.run().json
    assert (again["run"], again["summary"]["passed"]) == (3, 1)
    project.cli("rm", 2, 3, "--yes", status=0)
    assert not any(holds(project, it) for it in ("sharedchunk", "keptanswer", "keptverdict"))
    assert holds(project, "keptquestion")


def test_an_experiment_goes_with_its_record_and_the_replies_it_kept(project, model):
    write_cases(project, "gone")
    flags = "--cases", "cases.jsonl", "--yes"
    project.cli("experiment", "env.STYLE=gonestyle", *flags, status=0)
    assert "table of experiment 1" in project.cli("rm", 2, "--yes", status=0).stderr
    assert not holds(project, "gonestyle")
    assert [it["run"] for it in project.cli("runs", "--json").json["runs"]] == [1]

    write_cases(project, "half")
    project.cli("experiment", "top_k=1,3", *flags, "--workers", 1, "--max-calls", 5, status=2)
    with open_store(project) as store:
        assert store.database.value("SELECT count(*) FROM shared_replies")
    project.cli("sets", "delete", "cases", "--yes", status=0)
    project.cli("rm", "--experiment", 2, "--yes", status=0)
    assert (holds(project, "half"), holds(project, "goneanswer")) == (False, True)


def test_purge_keeps_only_the_config_and_never_cuts_into_a_live_run(project, model):
    write_cases(project, "gone")
    project.run()
    with open_store(project) as store:
        live = store.runs.create(RunSettings(App("app:answer")), "cases", (), None)
        for command in (["purge"], ["rm", 1, live.id]):
            assert "still going" in project.cli(*command, "--yes", status=2).stderr
        store.runs.finish(live.id, "complete")
        project.cli("purge", status=2)
        assert holds(project, "goneanswer")
        erased = project.cli("purge", "--yes", "--json", status=0).json["erased"]
        assert erased == {"runs": [2, 1], "sets": ["cases"]}
        assert not any(holds(project, it) for it in ("gone", "sharedchunk", "cases.jsonl"))
    assert project.cli("run", "--cases", "cases.jsonl", "--yes", "--json").json["run"] == 3
