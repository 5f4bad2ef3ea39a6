import json

import pytest

from contexteval.commands.checking import Checker
from contexteval.records.cases import Case, Check
from contexteval.records.trajectory import tool_uses
from contexteval_protocol.trace import ModelCall, ModelReply, Note, Span, ToolCall, Trace


def check(kind, argument, trace, expected=(), question="Well?"):
    trace = Trace(trace) if isinstance(trace, str) else trace
    case = Case("id", question, expected, checks=(Check(kind, argument),))
    return Checker(None, None).free_grade(case, trace).checks[0]


def agent(*tools, cost=0.01, **fields):
    calls = [
        ModelCall(
            n,
            "p",
            "chat",
            "m",
            reply=ModelReply(n, "", (ToolCall("c", name, json.dumps(given)),), cost=cost),
        )
        for n, (name, given) in enumerate(tools, 1)
    ]
    return Trace("done", calls=tuple(calls), **fields)


@pytest.mark.parametrize(
    ("kind", "argument", "answer", "verdict"),
    [
        ("exact", "Paris", " paris\n", "passed"),
        ("exact", "Paris", "Lyon", "failed"),
        ("exact", None, "Paris", "ungraded"),
        ("exact", {"pattern": r"^\d{4}$"}, "1969\n", "passed"),
        ("regex", r"^(a|aa)+$", "a" * 80 + "b", "ungraded"),
        ("contains", ["red", "blue"], "Red only", "failed"),
        ("not_contains", "sorry", "Sorry!", "failed"),
        ("approx", {"value": 3.14, "tolerance": 0.01}, "About 3.142 [7]", "passed"),
        ("approx", 1500, "It costs $1,500.", "passed"),
        ("approx", 5, "It is -5", "failed"),
        ("approx", 5, "Either 5 or 6", "ungraded"),
        ("approx", 5, "No idea", "failed"),
        ("length", {"min": 2, "max": 3}, "four", "failed"),
        ("non_empty", None, " \n", "failed"),
        ("json_path", {"path": "a.0.b", "equals": 1}, '```json\n{"a": [{"b": 1}]}\n```', "passed"),
        ("json_path", {"path": "$.a", "equals": 1}, '{"a": true}', "failed"),
        ("json_path", "a", '"a string"', "failed"),
        ("json_path", "a", "not json", "failed"),
        ("llm_judge", "Polite", "Hello", "pending"),
    ],
)
def test_checks_on_text(kind, argument, answer, verdict):
    assert check(kind, argument, answer).verdict == verdict


def test_a_substring_scores_half_and_does_not_pass():
    result = check("exact", None, "It is Paris.", ("Paris",))
    assert (result.verdict, result.score) == ("failed", 0.5)


def test_numbers_repeated_from_the_question_are_not_the_answer():
    assert check("approx", 5, "2 and 3 make 5", question="Add 2 and 3").verdict == "passed"
    assert check("approx", 2, "2 and 3 make 5", question="Add 2 and 3").verdict != "passed"


TOOLS = (("find", {"q": "x", "n": 1}), ("read", {}), ("find", {"n": 1, "q": "x"}), ("send", {}))


@pytest.mark.parametrize(
    ("kind", "passing", "failing"),
    [
        ("max_steps", 4, 3),
        ("max_cost", 0.05, 0.03),
        ("tool_sequence", ["find", "find", "send"], ["send", "read"]),
        ("no_repeat_calls", 3, 2),
        ("tool_called", ["read", "send"], ["read", "pay"]),
        ("tool_not_called", "pay", "send"),
        (
            "tool_called_with",
            {"name": "find", "arguments": {"q": "x"}},
            {"name": "find", "arguments": {"n": True}},
        ),
    ],
)
def test_checks_on_conduct_cannot_pass_unobserved(kind, passing, failing):
    assert check(kind, passing, agent(*TOOLS)).verdict == "passed"
    assert check(kind, failing, agent(*TOOLS)).verdict == "failed"
    assert check(kind, passing, "nothing was captured").verdict == "ungraded"


def test_a_limit_cannot_pass_on_an_unknown_price_or_a_trace_with_a_gap():
    assert check("max_cost", 1, agent(*TOOLS, cost=None)).verdict == "ungraded"
    gap = agent(*TOOLS, notes=(Note("ownership", "A call was missed."),))
    assert check("max_steps", 9, gap).verdict == "ungraded"
    assert check("max_steps", 1, gap).verdict == "failed"


def test_a_call_that_is_both_captured_and_recorded_counts_once():
    spans = tuple(Span(n, "tool", "read", input="{}", output="ok") for n in (5, 6))
    uses = tool_uses(agent(("read", {}), spans=spans))
    assert [(use.name, use.result) for use in uses] == [("read", "ok"), ("read", "ok")]
