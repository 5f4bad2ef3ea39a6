from datetime import datetime, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from contexteval import ContextAssembler


def words(text):
    return len(text.split())


def test_each_rejection_has_its_reason():
    assembler = ContextAssembler(
        7, min_score=0.5, policy=lambda it: it.source != "hr", count=words, separator="\n"
    )
    assembler.add("one two", id="kept", score=0.9)
    assembler.add("one  two ", id="twin")
    assembler.add("weak", id="weak", score=0.1)
    assembler.add("old", id="old", expires=datetime.now() - timedelta(days=1))
    assembler.add("salary", id="private", source="hr")
    assembler.add("orphan", id="orphan", needs="old")
    assembler.add("a b c d", id="large")
    assembler.add("small", id="small", needs=["twin"])
    assembler.reject(assembler.add("unwanted"))
    assembler.add("first of all", id="urgent", type="memory", priority=1)
    context = assembler.assemble()
    assert (str(context), context.tokens) == ("one two\nsmall\nfirst of all", 6)
    assert {it.id: it.reason for it in context.rejected} == {
        "twin": "duplicate",
        "weak": "relevance",
        "old": "expiry",
        "private": "policy",
        "orphan": "missing_dependency",
        "large": "budget",
        "item-9": "manual",
    }


def test_mistakes_are_named():
    with pytest.raises(ValueError, match="budget must be"):
        ContextAssembler(budget=-1)
    with pytest.raises(ValueError, match="type must be one of system_prompt"):
        ContextAssembler(9).add("text", type="docs")
    with pytest.raises(TypeError, match="not a dict"):
        ContextAssembler(9).add({"text": "x"})
    with pytest.raises(KeyError, match="no item has the id 'x'"):
        ContextAssembler(9).reject("x")


@settings(derandomize=True, deadline=None)
@given(
    st.integers(0, 40),
    st.lists(
        st.tuples(st.integers(0, 9), st.integers(0, 2), st.sets(st.integers(0, 7), max_size=2))
    ),
)
def test_the_budget_holds_and_nothing_goes_without_what_it_needs(budget, offers):
    assembler = ContextAssembler(budget, count=len)
    for at, (size, priority, needs) in enumerate(offers):
        assembler.add(str(at) + "x" * size, id=at, priority=priority, needs=needs)
    context = assembler.assemble()
    kept = {int(it.id) for it in context.items}
    assert len(context.text) == context.tokens <= budget
    assert all(offers[at][2] <= kept for at in kept)
    assert len(kept) + len(context.rejected) == len(offers)
