import json

from support.depot import APP, write_depot

CHUNKED = """
def build(chunking):
    pathlib.Path("built").touch()
    texts = json.loads(pathlib.Path("documents.json").read_text())
    RANKINGS.update({q: chunking.split(text, "Depot") for q, text in texts.items()})
    return answer
"""


def sweep(project, *flags, status=0):
    return project.cli("sweep", "--yes", "--json", "--workers", 1, *flags, status=status)


def test_the_winner_is_confirmed_on_cases_that_the_search_never_saw(project, model):
    write_depot(project, ["misled"] * 16 + ["skimmed"] * 2 + ["easy"] * 4 + ["hard"] * 6)
    project.run("--workers", 1)
    found = sweep(project).json
    conclusion = found["conclusion"]
    assert found["recommendation"] == {"max_chunks": 2}
    assert conclusion["changes"] == ["Keep only the first 2 chunks."]
    assert "Input tokens per answer go from" in conclusion["reason"]
    assert [it["cause"] for it in conclusion["unfixable"]] == ["not_context"]

    held = set(conclusion["holdout_cases"])
    assert len(held) == 14
    for row in found["rows"]:
        assert (
            set(row["statuses"]) <= held
            if row["phase"] == "holdout"
            else held.isdisjoint(row["statuses"])
        )
    diagnosed = {
        name for name, it in project.cli("show", "--json").cases.items() if it["diagnosis"]
    }
    assert diagnosed
    assert held.isdisjoint(diagnosed)
    assert found["rows"][-1]["comparison"]["verdict"] == "better"
    assert "Recommendation: max_chunks=2" in project.cli("sweep", "--show", 1).stdout


def test_a_stopped_sweep_resumes_to_the_same_end(project, model):
    write_depot(project, ["deep"] * 16 + ["easy"] * 4)
    project.run("--workers", 1)
    project.cli("diagnose", "--yes")
    whole = sweep(project).json
    assert whole["recommendation"]["top_k"] >= 8
    model.requests.clear()
    assert "sweep --resume" in sweep(project, "--max-calls", 14, status=2).stderr
    assert sweep(project, "--resume").json["conclusion"] == whole["conclusion"]
    assert len(model.requests) == whole["spent"]["app"]["calls"]


def test_a_lead_on_a_few_cases_is_not_recommended(project, model):
    write_depot(project, ["deep"] * 6)
    project.run()
    found = sweep(project).json
    assert found["recommendation"] is None
    assert "too few cases to tell" in found["conclusion"]["reason"]


def test_build_is_called_only_with_rebuild(project, model):
    write_depot(project, ["easy"] * 14, app=APP + CHUNKED)
    cases = map(json.loads, (project.root / "cases.jsonl").read_text().splitlines())
    documents = {it["question"]: it["evidence"] for it in cases}
    project.write("documents.json", json.dumps(documents))
    cut = {
        question: [
            text.partition(" code")[0] + " code",
            *["Nothing."] * 5,
            text.partition("code ")[2],
        ]
        for question, text in documents.items()
    }
    project.write("rankings.json", json.dumps(cut))
    project.run()

    found = sweep(project).json
    assert found["recommendation"] is None
    assert "--rebuild" in found["conclusion"]["hints"][0]
    assert not (project.root / "built").exists()

    done = sweep(project, "--rebuild")
    assert "chunk_size" in done.json["recommendation"]
    assert "build was last called" in done.stderr

    done = project.cli("experiment", "chunk_size=20,200", "title=false,true", "--yes", "--json")
    assert [row["accuracy"] for row in done.json["rows"][:4]] == [0, 0, 0, 1]
    assert model.requests[-1].prompt.startswith("- Depot\nThe ")
