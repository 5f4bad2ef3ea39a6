import html
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from contexteval.context.drift import drift
from contexteval.context.left_out import left_out
from contexteval.context.sections import Layouts
from contexteval.context.tokens import shared_out
from contexteval.production.redaction import Redactor
from contexteval.records.cases import Case
from contexteval_protocol.secrets import Secrets
from contexteval_protocol.trace import (
    Chunk,
    Message,
    ModelCall,
    ModelReply,
    Retrieval,
    Stage,
    ToolCall,
    Trace,
    Usage,
)

QUESTION = "How long is the warranty?"
A = Chunk("a", 'Tents carry a "five year" warranty.\nIt covers Zoë\'s zips & poles, in all stores.')
B = Chunk("b", "Parcels leave the depot on Monday morning. They arrive within the week, by van.")
D = Chunk("d", "Boots are resoled in the Oakford workshop, for a small fee.")


def search(*chunks, seq=1, reranked=None):
    stages = [Stage("index", "store", chunks)]
    stages += [Stage("cohere", "reranker", reranked)] if reranked else []
    return Retrieval(seq, QUESTION, tuple(stages))


def call(seq, *messages, total=None, **fields):
    said = tuple(Message(*it) if isinstance(it, tuple) else it for it in messages)
    reply = ModelReply(seq, "ok", usage=total and Usage(total, 1))
    return ModelCall(seq, "openai", "chat", "m", said, reply=reply, **fields)


def laid_out(*events):
    calls = tuple(it for it in events if isinstance(it, ModelCall))
    searches = tuple(it for it in events if isinstance(it, Retrieval))
    return Layouts(QUESTION, Trace(retrievals=searches, calls=calls))


def kinds(layout):
    return [(it.type, it.source) for it in layout.sections]


def test_every_kind_of_section_is_found_and_the_counts_add_up():
    prompt = f"Use these:\n[1] {A.text}\n[2] {B.text}\nQuestion: {QUESTION}"
    layout = laid_out(
        search(A, B),
        call(
            2,
            ("system", "You are a clerk. <memory>Ann likes tents.</memory>"),
            ("user", "Hello"),
            ("assistant", "Good day"),
            ("developer", "Be brief."),
            ("user", prompt),
            Message("assistant", "", (ToolCall("1", "stock", "{}"),)),
            Message("tool", "3 left", tool_call_id="1"),
            tools=({"type": "function", "function": {"name": "stock"}},),
            total=997,
        ),
    ).all[0]
    assert kinds(layout) == [
        ("tool_definition", "stock"),
        ("system_prompt", "system"),
        ("memory", "system"),
        ("history", "user"),
        ("history", "assistant"),
        ("instruction", "developer"),
        ("instruction", "user"),
        ("retrieval", "a"),
        ("retrieval", "b"),
        ("instruction", "user"),
        ("user_message", "user"),
        ("history", "tool call"),
        ("tool_result", "stock"),
    ]
    assert (layout.total, layout.estimated, layout.counted) == (997, False, False)
    assert "".join(it.text for it in layout.sections[6:11]) == prompt


@pytest.mark.parametrize(
    ("write", "whole"),
    [
        (json.dumps, True),
        (lambda it: json.dumps(it, ensure_ascii=False), True),
        (lambda it: str([it]), True),
        (html.escape, True),
        (lambda it: " ".join(it.split()), True),
        (lambda it: it[:50], False),
    ],
)
def test_a_chunk_is_found_however_the_app_wrote_it(write, whole):
    layouts = laid_out(search(A, D), call(2, ("user", f"Read:\n{write(A.text)}\n\n{QUESTION}")))
    found = [it for it in layouts.all[0].sections if it.type == "retrieval"]
    assert [(it.source, it.whole) for it in found] == [("a", whole)]
    assert [it.name for it in left_out(layouts, layouts.all[0])] == ["d"]


def test_a_short_chunk_is_not_found_in_the_question_or_inside_a_word():
    short = Chunk("w", "warranty"), Chunk("x", "ple"), Chunk("y", "42")
    layout = laid_out(search(*short), call(2, ("user", f"Keep it simple.\n42\n{QUESTION}"))).all[0]
    assert [it.source for it in layout.sections if it.material] == ["y"]


def test_what_is_left_out_has_its_reason_where_the_trace_shows_one():
    layouts = laid_out(
        search(A, B, D, Chunk("blank", None), reranked=(A, B, Chunk("blank", None))),
        call(2, ("user", f"Is this relevant? {B.text}")),
        call(3, ("user", f"{A.text}\n{QUESTION}")),
        search(Chunk("later", "Found only after both calls were made."), seq=4),
    )
    assert [(it.name, it.reason, it.detail) for it in left_out(layouts, layouts.all[1])] == [
        ("b", "other_call", "sent in call 1"),
        ("d", "reranker", "cohere kept 3"),
    ]


def test_a_trace_too_large_to_read_closely_says_that_it_cannot_tell():
    long = Chunk("long", " ".join(f"word{at}" for at in range(50_000)))
    layouts = laid_out(search(long), call(2, ("user", long.text[:500])))
    assert "may be there shortened" in next(left_out(layouts, layouts.all[0])).detail


def test_drift_follows_sections_across_a_handoff():
    asked = ("user", f"{A.text}\n{QUESTION}")
    before, after = laid_out(
        search(A),
        call(2, ("system", "You triage."), asked, tools=({"name": "route"}, {"name": "look"})),
        call(
            3,
            ("system", "You bill."),
            asked,
            ("assistant", "Five years."),
            ("user", "Thanks"),
            tools=({"name": "look"},),
        ),
    ).all
    found = drift(before, after)
    assert [before.sections[at].source for at in found.removed] == ["route"]
    assert [after.sections[at].text for _, at in found.changed] == ["You bill."]
    assert [after.sections[at].text for at in found.added] == ["Five years.", "Thanks"]


def test_history_that_the_provider_holds_takes_the_tokens_that_no_text_explains():
    sent = call(1, ("user", "x" * 40), total=900, params={"previous_response_id": "r"})
    assert laid_out(sent).all[0].by_type() == [("user_message", 10), ("history", 890)]


@pytest.mark.parametrize("policy", ["hash", "truncate", "drop_content"])
def test_a_redacted_trace_keeps_its_shares_and_claims_no_chunk(policy):
    sent = call(2, ("system", "s" * 1200), ("user", A.text.ljust(399, "!")), total=400)
    trace = Trace(retrievals=(search(A, B, reranked=(A,)),), calls=(sent,))
    case, trace = Redactor(policy).clean(Case("c", QUESTION), trace, Secrets(()))
    layouts = Layouts(case.question, trace)
    assert layouts.all[0].by_type() == [("system_prompt", 300), ("user_message", 100)]
    assert [(it.name, it.reason) for it in left_out(layouts, layouts.all[0])] == [("b", "reranker")]


texts = st.text(st.sampled_from('ab Z\n"\\é猫.😀'), max_size=60)


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.lists(texts, max_size=4), st.lists(texts | st.integers(0, 3), max_size=8))
def test_sections_join_to_exactly_the_message(chunks, parts):
    known = [*chunks, QUESTION, "<memory>", "</memory>", ""]
    prompt = "".join(known[it] if isinstance(it, int) else it for it in parts)
    layout = laid_out(search(*(Chunk(None, it) for it in chunks)), call(2, ("user", prompt))).all[0]
    assert "".join(it.text for it in layout.sections) == prompt


@settings(derandomize=True, deadline=None)
@given(st.lists(st.none() | st.integers(0, 10**6), min_size=1), st.integers(1, 10**7))
def test_counts_add_up_to_any_reported_total(sizes, total):
    counts = shared_out(sizes, total)
    assert (sum(counts), min(counts) >= 0) == (total, True)
