"""What needs no browser: the guards, bad addresses, search, and cutting text into pieces."""

import html
import http.client
import re
from urllib.parse import urlencode, urlsplit

import psutil
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from contexteval.dashboard.marking import contrasted, marked
from support.showcase import CASES, MARKUP


def fetch(site, path, form=None, **headers):
    connection = http.client.HTTPConnection(urlsplit(site).netloc, timeout=60)
    headers["Content-Type"] = "application/x-www-form-urlencoded"
    connection.request("POST" if form else "GET", path, form and urlencode(form), headers)
    reply = connection.getresponse()
    reply.text = reply.read().decode()
    connection.close()
    return reply


def test_it_listens_on_loopback_only_and_explains_a_busy_port(shown, site):
    port = urlsplit(site).port
    children = psutil.Process().children()
    sockets = [
        it for child in children if "ui" in child.cmdline() for it in child.net_connections()
    ]
    assert {it.laddr.ip for it in sockets if it.laddr.port == port} == {"127.0.0.1"}
    assert "--port" in shown.cli("ui", "--no-open", "--port", port, status=2).stderr


@pytest.mark.parametrize("path", ["/", "/runs/1", "/version", "/static/style.css"])
def test_other_hosts_are_refused(site, path):
    port = urlsplit(site).port
    assert fetch(site, path, Host=f"localhost:{port}").status == 200
    for host in ("other.test", f"localhost.other.test:{port}", f"127.0.0.1.other.test:{port}"):
        assert fetch(site, path, Host=host).status == 400


def test_only_its_own_pages_may_write(own, serve):
    site, form = serve(own), {"id": "returns", "verdict": "passed"}
    for headers in (
        {},
        {"Origin": "null"},
        {"Origin": "http://other.test"},
        {"Origin": site + "0"},
    ):
        assert fetch(site, "/runs/1/grade", form, **headers).status == 403
    assert fetch(site, "/runs/1/grade?" + urlencode(form)).status == 405
    assert fetch(site, "/runs/1/grade", form | {"id": "crash"}, Origin=site).status == 409
    assert "overruled" not in fetch(site, "/runs/1/case?id=returns").text
    assert fetch(site, "/runs/1/grade", form, Origin=site).status == 303
    assert "overruled" in fetch(site, "/runs/1/case?id=returns").text


def test_nothing_may_run_inline_and_an_artifact_is_only_downloaded(site):
    reply = fetch(site, "/runs/3/artifact?name=notes.html")
    assert (reply.text, reply.headers["Content-Type"]) == (MARKUP, "application/octet-stream")
    assert reply.headers["Content-Disposition"].startswith("attachment")
    for headers in (reply.headers, fetch(site, "/").headers):
        policy = headers["Content-Security-Policy"]
        assert "default-src 'none'" in policy
        assert "unsafe" not in policy
        assert headers["Cache-Control"] == "no-store"


@pytest.mark.parametrize(
    ("path", "status", "text"),
    [
        ("/runs/99", 404, "no run 99"),
        (f"/runs/{10**30}", 404, "no run"),
        ("/runs/1/case?id=nope", 404, "no case"),
        ("/runs/1/case?id=returns&repeat=0", 404, "has 1 repeat"),
        ("/runs/1/artifact?name=../config.toml", 404, "no artifact"),
        ("/runs/1?page=99&status=odd", 200, "No case matches"),
        ("/runs/1?q=" + "x" * 501, 400, "at most 500"),
        ("/experiments/9", 404, "no experiment 9"),
        ("/diff?a=1", 400, "Choose two runs"),
        ("/diff?a=1&b=6", 200, "0 shared cases"),
        ("/diff/case?a=1&b=6&id=old", 200, "has not run this case"),
        ("/diff/case?a=1&b=2&id=nope", 404, "Neither run"),
    ],
)
def test_odd_addresses_are_explained(site, path, status, text):
    reply = fetch(site, path)
    assert (reply.status, text in reply.text) == (status, True)


@pytest.mark.parametrize(
    ("query", "found"),
    [
        ({"q": "éMILE"}, ["shipping"]),
        ({"q": "RUMOUR says"}, ["returns"]),
        ({"q": "oakford"}, ["repairs"]),
        ({"q": 'onerror="window'}, [CASES[-1]["id"]]),
        ({"q": "%"}, []),
        ({"q": "h_w"}, []),
        ({"q": "é*"}, []),
        ({"q": "question"}, []),
        ({"tag": "gear"}, ["warranty", "shipping"]),
        ({"tag": MARKUP}, [CASES[-1]["id"]]),
        ({"tag": "gear", "status": "passed"}, ["shipping"]),
        ({"label": "missing"}, ["warranty", "repairs"]),
    ],
)
def test_search_and_filters(site, query, found):
    text = fetch(site, "/runs/1?" + urlencode(query)).text
    assert [html.unescape(it) for it in re.findall(r"<a data-row[^>]*>(.*?)</a>", text)] == found


@settings(derandomize=True, deadline=None)
@given(st.text(), st.text(), st.data())
def test_marking_never_changes_the_text(text, other, data):
    edge = st.integers(0, len(text))
    spans = data.draw(st.lists(st.tuples(st.tuples(edge, edge), st.sampled_from("ab"))))
    pieces = marked(text, spans)
    assert "".join(it.text for it in pieces) == text
    covered = {at for span, _ in spans for at in range(*span)}
    assert sum(len(it.text) for it in pieces if it.kinds) == len(covered)
    sides = contrasted(text + other, other)
    assert ["".join(it.text for it in side) for side in sides] == [text + other, other]
