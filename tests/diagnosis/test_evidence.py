"""Finding a passage in chunks and prompts."""

import html
import json
import textwrap
import weakref

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from contexteval.diagnosis.evidence import passages_of
from contexteval.diagnosis.prompts import Shown, answering_call, place, rewrite
from contexteval.diagnosis.trail import follow
from contexteval.diagnosis.words import read
from contexteval.records.cases import Case
from contexteval_protocol.trace import (
    Chunk,
    Message,
    ModelCall,
    ModelReply,
    Retrieval,
    Stage,
    Trace,
)

KEY = 'The Pro plan includes 50 GB of "cold" storage & can be shared.'
PARAGRAPH = f"We sell three plans to teams. {KEY} Invoices are sent on the first of each month."
CASE = Case("c", "How much storage does the Pro plan include?", ("50 GB",), (PARAGRAPH,))


def is_present(text, case=CASE):
    sighting = passages_of(case)[0].sight(text)
    return bool(sighting and sighting.present)


def call(prompt, reply="", seq=2):
    messages = (Message("user", prompt),)
    return ModelCall(seq, "openai", "chat", "m", messages, reply=ModelReply(seq, reply))


def trace_of(texts, prompt):
    chunks = tuple(Chunk(str(at), text) for at, text in enumerate(texts))
    retrieval = Retrieval(1, "q", (Stage("s", "store", chunks),))
    return Trace("", retrievals=(retrieval,), calls=(call(prompt),))


@pytest.mark.parametrize(
    "text",
    [
        KEY,
        json.dumps(KEY),
        html.escape(KEY),
        textwrap.fill(PARAGRAPH, 14),
        KEY.upper(),
        KEY[:31],
        KEY[6:],
        f"Backups are not included. {KEY}",
        "With the Pro plan, storage included comes to 50 GB.",
    ],
)
def test_evidence_survives_its_handling(text):
    assert is_present(text)


@pytest.mark.parametrize(
    "text",
    [
        KEY.replace("50", "5"),
        KEY.replace("50", "500"),
        KEY.replace("Pro", "Basic"),
        KEY.replace("includes", "never includes"),
        KEY.replace("can be", "cannot be"),
        f"It is not true that {KEY}",
        KEY[:21],
        PARAGRAPH.replace(KEY, ""),
        "The largest upload is 50 GB.",
        "",
    ],
)
def test_a_lookalike_or_another_part_is_not_evidence(text):
    assert not is_present(text)


def test_scripts_without_spaces():
    case = Case(
        "c",
        "专业版有多少存储空间？",
        ("五十吉字节",),
        ("我们有三种套餐。专业版有五十吉字节存储空间。",),
    )
    assert is_present(json.dumps("据介绍，专业版有五十吉字节存储空间。"), case)
    assert not is_present("专业版有五吉字节存储空间。", case)
    assert not is_present("专业版没有五十吉字节存储空间。", case)


def test_spans_point_into_the_escaped_prompt():
    prompt = json.dumps(["Café hours vary.", PARAGRAPH])
    trail = follow(CASE, trace_of(["Café hours vary.", PARAGRAPH], prompt))
    [mark] = trail.passages[0].holders
    assert prompt[slice(*mark.sighting.span)] == json.dumps(KEY)[1:-2]
    assert (mark.shown, trail.rank) == (1, 2)


@pytest.mark.parametrize(("seam", "present"), [(" ", True), ("\n\n", False)])
def test_an_answer_that_is_cut_in_two_counts_only_if_joined_again(seam, present):
    pieces = [KEY[:24], KEY[25:]]
    assert follow(CASE, trace_of(pieces, seam.join(pieces))).in_prompt is present


def test_the_answering_call_is_not_the_checker_or_the_polisher():
    draft = call(f"{KEY}\nAnswer.", "It has fifty gigabytes", 2)
    polish = call("Polish: It has fifty gigabytes", "It has fifty gigabytes!", 3)
    check = call(f"{KEY}\nIs that supported?", "yes", 4)
    retrievals = trace_of([KEY], "").retrievals
    trace = Trace("It has fifty gigabytes!", retrievals=retrievals, calls=(draft, polish, check))
    assert answering_call(trace) is draft


def test_a_heading_moves_with_its_chunk():
    chunks = [Chunk("a", "Cats purr when they rest."), Chunk("b", "Dogs bark at strangers.")]
    blocks = [f"Source: {chunk.id}.md\n{chunk.text}" for chunk in chunks]
    request = call("Read this.\n\n" + "\n\n".join(blocks) + "\n\nWhy?")
    shown = place(chunks, request)
    swapped = "Read this.\n\n" + "\n\n".join(blocks[::-1]) + "\n\nWhy?"
    assert rewrite(request, shown, shown[::-1]) == (swapped,)


def test_an_added_chunk_is_numbered_like_its_neighbours():
    cats, dogs, owls = (
        Chunk(it, f"{it} sleep for most of the day.") for it in ("Cats", "Dogs", "Owls")
    )
    request = call(f"[1] {cats.text}\n[2] {dogs.text}\n\nWhy?")
    shown = place([cats, dogs], request)
    wanted = f"[1] {owls.text}\n[2] {cats.text}\n[3] {dogs.text}\n\nWhy?"
    assert rewrite(request, shown, [Shown(owls, owls.text), *shown]) == (wanted,)


ODD_TEXT = st.lists(
    st.text(max_size=6) | st.sampled_from(["\\u00e9", "\\ud83d", "&amp;", "&#x41;", "\\n", KEY]),
    max_size=8,
).map(" ".join)


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(ODD_TEXT, ODD_TEXT, ODD_TEXT)
def test_any_text_can_be_followed_and_a_copy_is_found(evidence, other, expected):
    case = Case("c", "Why?", (expected,), (evidence,))
    prompt = f"{other}\n\n{evidence}"
    trail = follow(case, trace_of([other, evidence], prompt))
    assert all(prompt[slice(*item.span)] == item.text for item in trail.shown)
    assert not read(evidence).words or is_present(evidence, case)


@settings(derandomize=True)
@given(st.lists(st.sampled_from(["a", "b", "ab", "1"])), st.integers(0, 8), st.integers(1, 3))
def test_every_occurrence_of_words_is_found_even_where_they_overlap(words, start, length):
    wanted = tuple(words[start : start + length])
    starts = [at for at in range(len(words)) if wanted == tuple(words[at : at + len(wanted)])]
    assert read(" ".join(words)).find(wanted) == [(at, at + len(wanted)) for at in starts if wanted]


def test_the_memory_for_texts_does_not_grow_with_their_number():
    texts = [weakref.ref(read(f"Prompt {n}" + " " * 200_000)) for n in range(100)]
    kept = [it() is not None for it in texts]
    assert kept[-1]
    assert sum(kept) < 20
