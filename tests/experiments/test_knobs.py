import asyncio
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from contexteval import Chunking
from contexteval.errors import UserError
from contexteval.experiments.knobs import combinations, label
from contexteval.experiments.shaping import compress, shape
from contexteval_protocol.trace import Chunk


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        ("topk=3", "Did you mean top_k?"),
        ("top_k", "should be KNOB=v1,v2"),
        ("top_k=0", "whole number"),
        ("top_k=3,", "cannot be ''"),
        ("order=random", "as_is, reverse or ends"),
        ("rerank=bm25", "module:function"),
        ("temperature=nan", "from 0 to 2"),
        ("title=maybe", "true or false"),
        ("chunk_size=100 overlap=100", "less than chunk_size"),
        ("env.=1", "not the name of a variable"),
        ("env.OPENAI_API_KEY=sk-0123456789", "looks like a credential"),
        ("order=as_is", "nothing to compare"),
        ("top_k=1,2,3,4,5,6 compress=1,2,3,4,5,6 max_chunks=1,2,3,4,5,6", "the limit is 200"),
    ],
)
def test_bad_knobs_are_refused(argument, message):
    with pytest.raises(UserError, match=re.escape(message)):
        combinations(argument.split())


def test_knobs_are_read_as_people_type_them():
    assert combinations(["Top-K = 3, 8,3"]) == ({}, {"top_k": 3}, {"top_k": 8})
    assert combinations([r"env.TONE=short\, dry,"])[1:] == (
        {"env.TONE": "short, dry"},
        {"env.TONE": ""},
    )
    assert combinations(["overlap=50"])[1] == {"chunk_size": 1000, "overlap": 50}


@settings(derandomize=True, deadline=None, database=None)
@given(
    st.sampled_from(["top_k", "order", "title", "temperature", "rerank", "overlap", "compress"]),
    st.text("0123456789.,-²٣e:") | st.sampled_from(["ends", "ON,off", "lexical"]),
)
def test_a_row_that_is_accepted_can_be_typed_again(name, values):
    try:
        rows = combinations([f"{name}={values}"])
    except UserError:
        return
    for row in rows[1:]:
        assert combinations(label(row).split())[1] == row


def shaped(knobs, texts, query=""):
    async def by_length(_, texts):
        return list(map(len, texts))

    chunks = [Chunk(None, text) for text in texts]
    return [chunk.text for chunk in asyncio.run(shape(knobs, query, chunks, by_length))]


def test_chunks_are_reranked_then_cut_then_arranged():
    assert shaped({"order": "ends"}, "12345") == list("13542")
    knobs = {"rerank": "cross-encoder", "max_chunks": 2, "order": "reverse"}
    assert shaped(knobs, ["a", "ccc", "bb"]) == ["bb", "ccc"]
    texts = ["Tents are green.", "Tents ship free.", "Kayaks are shipped by road."]
    assert shaped({"rerank": "lexical"}, texts, "How do tents ship?")[0] == texts[1]
    assert shaped({"rerank": "lexical", "compress": 1}, []) == []


def test_compression_keeps_whole_sentences_in_their_order():
    text = 'Dr. Lee sells tents. It rained. "Tents cost $3.50 each," she said. We left.'
    assert compress("What do tents cost?", text, 2) == (
        'Dr. Lee sells tents. "Tents cost $3.50 each," she said.'
    )
    assert compress("帐篷多少钱", "今天下雨。帐篷三百元。我们走了。", 1) == "帐篷三百元。"


def test_chunking_cuts_at_sentences_and_adds_the_title():
    text = "Tents are green. Kayaks are red. Boots are brown."
    assert Chunking(20).split(text, "Shop")[1] == "Kayaks are red."
    chunks = Chunking(35, 16, title=True).split(text, "Shop")
    assert chunks == [
        "Shop\nTents are green. Kayaks are red.",
        "Shop\nKayaks are red. Boots are brown.",
    ]
