import contextlib
import textwrap
from dataclasses import replace

import pytest
import yaml
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from contexteval.cases.exporting import exported
from contexteval.cases.importing import read_cases
from contexteval.cases.suites.loading import load_suite
from contexteval.errors import UserError
from contexteval.grading.checks.table import KINDS
from contexteval.records.cases import Check


@pytest.fixture
def load(tmp_path):
    def load(text):
        (tmp_path / "suite.yaml").write_text(textwrap.dedent(text).lstrip("\n"))
        return load_suite(tmp_path / "suite.yaml")

    return load


def test_values_keep_their_text_or_become_numbers_as_their_place_needs(load):
    suite = load("""
        model: m
        temperature: 0.70
        cases:
          - {id: 007, prompt: 'As {"a": 1}: {input}', input: 3.10, expected: No}
          - id: 1.10
            input: {price: 19.90, ok: True}
            constraints: {max_cost: 0.10, output_contains: 4.50}
    """)
    first, second = suite.cases
    assert (first.id, first.question, first.expected) == ("007", 'As {"a": 1}: 3.10', ("No",))
    assert first.checks == (Check("exact"),)
    assert (second.id, second.input) == ("1.10", {"price": 19.9, "ok": True})
    assert second.checks == (Check("max_cost", 0.1), Check("output_contains", "4.50"))
    assert suite.settings["temperature"] == 0.7


@pytest.mark.parametrize(
    ("case", "line", "words"),
    [
        ("expectd: x", 4, "Did you mean 'expected'"),
        ("scorers:\n  - exact\n  - llm_juge", 6, "Did you mean 'llm_judge'"),
        ("constraints:\n  max_step: 3", 5, "Did you mean 'max_steps'"),
        ("constraints:\n  max_steps: many", 5, "whole number"),
        ("checks:\n  - length: {mx: 3}", 5, "Did you mean 'max'"),
        ("checks: [max_steps]", 4, "needs a value"),
        ("pattern: '('", 4, "not a regular expression"),
        ("checks: [{json_path: '$.['}]", 4, "not a JSON path"),
        ("turns:\n  - assistant: Hi", 4, "no turn is left"),
        ("expected: {a: b}", 4, "put it in quotes"),
    ],
)
def test_a_mistake_is_named_with_its_line(load, case, line, words):
    with pytest.raises(UserError, match=f"line {line}: .*{words}"):
        load("model: m\ncases:\n  - input: hi\n" + textwrap.indent(case, "    "))


def test_turns_come_from_csv_columns(tmp_path):
    (tmp_path / "talks").mkdir()
    (tmp_path / "talks/one.yaml").write_text(
        "turns:\n- user: a\n- assistant_seed: b\n- user: c\n  expect: {route: sales}"
    )
    (tmp_path / "cases.csv").write_text(
        'id,scenario_path,turns_json,Owner\nfile,talks/one.yaml,,me\ncell,,"[{""user"": ""d""}]",\n'
    )
    first, second = read_cases(tmp_path / "cases.csv").cases
    assert [(it.message.text, it.live) for it in first.turns] == [("a", 0), ("b", 0), ("c", 1)]
    assert first.checks == (Check("json_path", {"path": "route", "equals": "sales"}, turn=1),)
    assert (first.extra, second.question) == ({"Owner": "me"}, "d")


@pytest.mark.parametrize("form", ["jsonl", "yaml", "csv"])
@pytest.mark.parametrize("example", ["agent", "conversation", "prompt_suite"])
def test_an_exported_suite_imports_as_the_same_cases(request, tmp_path, example, form):
    cases = read_cases(request.config.rootpath / "examples" / example / "suite.yaml").cases
    (tmp_path / f"again.{form}").write_bytes(exported(cases, form))
    again = read_cases(tmp_path / f"again.{form}").cases
    assert [replace(case, extra={}) for case in again] == list(cases)


KEYS = [*KINDS, "id", "input", "prompt", "expected", "turns", "user", "assistant", "tool", "checks"]
KEYS += ["scorers", "constraints", "rubric", "pattern", "turn", "step", "path", "expect", "name"]
values = st.recursive(
    st.none() | st.integers(-1, 3) | st.sampled_from(["", "a:b", "(", "exact", "approx"]),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(KEYS), inner, max_size=2)
    ),
    max_leaves=5,
)


@settings(
    derandomize=True,
    max_examples=400,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
@given(st.dictionaries(st.sampled_from(KEYS[len(KINDS) :]), values, max_size=2))
def test_any_case_loads_or_is_refused_in_words(load, case):
    with contextlib.suppress(UserError):
        assert load(yaml.safe_dump({"cases": [{"input": "hi", **case}]})).cases[0].id
