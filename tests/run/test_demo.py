from support.providers import Provider


def test_the_demo_shows_every_label_and_can_be_pointed_at_a_provider(project):
    with Provider("30 days") as provider:
        project.env |= provider.env | {"DEMO_MODEL": "gpt-6-luna"}
        done = project.cli("demo", "--copy", "mine", "--json", status=0)
        assert provider.requests == []
        project.cli("run", "--limit", 1, "--timeout", 60, "--yes", cwd="mine", status=0)
        assert [request.model for request in provider.requests] == ["gpt-6-luna"]

    assert done.json["sweep"]["recommendation"] == {"top_k": 5}
    cases = done.cases
    found = {name: it["diagnosis"] for name, it in cases.items() if it["diagnosis"]}
    labels = {name: (it["label"], it["cause"]) for name, it in found.items()}
    assert labels["returns-window"] == ("irrelevant", None)
    assert found["returns-window"]["culprits"] == ["forum#1"]
    assert labels["express-shipping"] == ("ignored", None)
    assert labels["gift-card"] == ("flaky", None)
    assert labels["weekend-rental"] == ("not_context", None)
    assert labels["zip-repairs"] == ("missing", "dropped")
    assert labels["alder-warranty"] == ("missing", "not_retrieved")
    assert cases["receipt-pdf"]["error"]["kind"] == "signal"
    assert cases["order-status"]["status"] == "timed_out"
    assert "not empty" in project.cli("demo", "--copy", "mine", status=2).stderr
