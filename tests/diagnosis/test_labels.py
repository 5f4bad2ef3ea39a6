"""Each planted fault gets its label, through the command, real workers and the real SDK."""

import pytest

from support.planted import Reader, plant, write_project
from support.project import ProjectFolder
from support.providers import Provider

KINDS = """not_retrieved dropped ignored irrelevant_on_top irrelevant not_context lookalike
hop_missing hop_misled truncated resorted split stated_elsewhere absent chinese_missing
chinese_ignored""".split()  # noqa: SIM905
STYLES = """json html by_id sources needs_five rewrite checks generator cache""".split()  # noqa: SIM905
PLANTS = {kind: plant(kind) for kind in KINDS} | {
    f"{kind}-{style}": plant(kind, style=style)
    for kind in ("not_retrieved", "absent", "ignored", "irrelevant")
    for style in STYLES
}
PLANTS["chinese-json"] = plant("chinese_ignored", style="json")
SPECIAL = {
    "filtered": plant("ignored", style="filter"),
    "budget": plant("ignored", style="cut_all"),
    "unhooked": plant("ignored", style="unhooked"),
    "disk_cache": plant("irrelevant", style="disk_cache"),
    "passes": plant("passes"),
}


@pytest.fixture(scope="module")
def diagnosed(tmp_path_factory):
    project = ProjectFolder(tmp_path_factory.mktemp("labels"))
    write_project(project.root, PLANTS | SPECIAL)
    with Provider(Reader()) as model:
        project.env |= model.env
        project.run("--workers", 2, status=1)
        return project, project.cli("diagnose", "--yes", "--json", status=0)


@pytest.fixture
def found(diagnosed):
    return {name: case["diagnosis"] for name, case in diagnosed[1].cases.items()}


@pytest.mark.parametrize("name", PLANTS)
def test_the_planted_cause_is_named(found, name):
    planted, diagnosis = PLANTS[name], found[name]
    wanted = {"label": planted.label, "cause": planted.cause, **planted.facts}
    assert {field: diagnosis[field] for field in wanted} == wanted, diagnosis["summary"]
    assert not diagnosis["opinion"]
    if planted.label == "irrelevant":
        hearsay = [str(at) for at, text in enumerate(planted.ranking, 1) if "may be" in text]
        assert diagnosis["culprits"] == hearsay
    if planted.label == "missing" and name != "split":
        assert diagnosis["injection_fixes"] is True, diagnosis["summary"]


def test_a_rank_comes_with_the_top_k_that_reaches_it(found):
    rank = PLANTS["not_retrieved"].facts["rank"]
    assert f"ranks {rank}th; top_k={rank} reaches it" in found["not_retrieved"]["summary"]


def test_evidence_that_only_a_filtering_call_saw_was_dropped_by_it(found):
    assert (found["filtered"]["cause"], found["filtered"]["stage"]) == (
        "dropped",
        "model call 1 (reader)",
    )


def test_a_context_that_is_cut_off_before_the_evidence_truncates_it(found):
    assert found["budget"]["cause"] == "truncated"


@pytest.mark.parametrize(
    ("name", "cause", "advice"),
    [("unhooked", "not_captured", "@contexteval.retriever"), ("disk_cache", "cached", "cache")],
)
def test_what_cannot_be_proven_is_inconclusive(found, name, cause, advice):
    assert (found[name]["label"], found[name]["cause"]) == ("inconclusive", cause)
    assert advice in found[name]["next_step"]


def test_passes_are_left_alone(found):
    assert found["passes"] is None


def test_the_summary_adds_up(diagnosed, found):
    summary = diagnosed[1].json["diagnosis_summary"]
    assert sum(each["cases"] for each in summary["causes"]) == summary["failed"] == len(found) - 1
    ranks = [it["rank"] for it in found.values() if it and it["rank"]] + [1]
    for point in summary["recall"]:
        assert point["cases"] == sum(rank <= point["k"] for rank in ranks)
    assert summary["top_k"] == 5
    assert {chunk["id"] for chunk in summary["misleaders"]} == {"4", "5"}


def test_labels_are_kept_and_shown_without_the_app(diagnosed):
    project, first = diagnosed
    again = project.cli("diagnose", status=0)
    assert "--force" in again.stderr
    for part in ("missing: not_retrieved", "Recall", "mislead most often", "Next: contexteval"):
        assert part in again.stdout
    assert project.cli("show", "--json", status=0).cases == first.cases
