"""Estimates, spending limits, rate limits and the judge's part in a run."""

import collections
import threading
import time

import pytest

from support.providers import Provider, Reply, rate_limit

APP = """
import openai
client = openai.OpenAI()
def answer(question):
    with open("begun", "a") as log: log.write(question + "\\n")
    messages = [{"role": "user", "content": question}]
    for _ in range(CALLS):
        reply = client.chat.completions.create(model=MODEL, messages=messages)
    return reply.choices[0].message.content
"""
PRICES = '[prices."mine"]\ninput = 1000.0\noutput = 0.0\n'


@pytest.fixture
def provider(project):
    with Provider(lambda request: Reply(request.prompt, input_tokens=10)) as provider:
        project.env |= provider.env
        project.write(".contexteval/config.toml", PRICES)
        yield provider


def write_app(project, cases, calls=1, model="mine"):
    project.write("app.py", APP.replace("CALLS", str(calls)).replace("MODEL", repr(model)))
    project.write_cases(f"case {n}" for n in range(cases))


def test_spend_is_reported_and_the_next_estimate_is_measured(project, provider):
    write_app(project, 5, calls=2)
    first = project.run(status=0)
    assert first.json["spend"]["app"]["cost"] == pytest.approx(0.10)
    assert "Spent: app: 10 calls" in first.stderr
    refused = project.cli("run", "--limit", 2, status=2)
    assert "going by run 1: app: 4 calls, 40 tokens in and 8 out, $0.04" in refused.stderr
    assert len(provider.requests) == 10


def test_an_unknown_price_is_not_zero_and_cannot_keep_a_cost_limit(project, provider):
    write_app(project, 5, model="never-heard-of")
    assert project.run().json["spend"]["app"]["cost"] is None
    assert "price of 'never-heard-of' is unknown" in project.run("--max-cost", 5, status=2).stderr


@pytest.mark.parametrize("limit", [("--max-calls", 11), ("--max-cost", 0.11)])
def test_a_limit_stops_between_cases_and_the_run_resumes(project, provider, limit):
    write_app(project, 12, calls=2)
    stopped = project.run(*limit, "--workers", 2, "--per-worker", 4, status=2)
    assert (stopped.json["status"], stopped.json["summary"]["passed"]) == ("stopped", 5)
    assert len(provider.requests) == 10
    resumed = project.cli("run", "--resume", "--yes", "--json", status=0).json
    assert len(provider.requests) == resumed["spend"]["app"]["calls"] == 24


def test_a_rate_limit_costs_no_case_and_repeats_none(project, provider):
    served, lock = collections.deque(), threading.Lock()

    def limited(request):
        with lock:
            now = time.monotonic()
            while served and served[0] < now - 1:
                served.popleft()
            if len(served) >= 20:
                return rate_limit(served[0] + 1 - now)
            served.append(now)
        return request.prompt

    provider.reply = limited
    write_app(project, 70)
    assert "rate limit" in project.run("--per-worker", 16, status=0).stderr
    assert len((project.root / "begun").read_text().splitlines()) == 70
