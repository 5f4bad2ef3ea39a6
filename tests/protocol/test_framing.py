import contextlib
import typing

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from contexteval_protocol.codec import plain
from contexteval_protocol.framing import MAX_FRAME, Decoder, FrameTooLarge, ProtocolError, encode
from contexteval_protocol.messages import Body, Envelope, Finished
from contexteval_protocol.secrets import Secrets, secrets_in
from contexteval_protocol.trace import Chunk, ModelCall, Retrieval, Stage

seeded = settings(derandomize=True, max_examples=150, deadline=None, database=None)

numbers = st.integers(0, 2**31)
anything = st.recursive(
    st.none() | st.integers() | st.floats() | st.text() | st.binary(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.integers() | st.text(), inner),
    max_leaves=6,
)
objects = st.dictionaries(st.text(), anything, max_size=2).map(plain)
chunks = st.builds(Chunk, st.none() | st.text(), st.none() | st.text(), metadata=objects)
stages = st.builds(Stage, chunks=st.lists(chunks, max_size=3).map(tuple))
bodies = st.one_of(
    st.builds(Retrieval, seq=numbers, stages=st.lists(stages, max_size=2).map(tuple)),
    st.builds(ModelCall, seq=numbers, params=objects),
    st.builds(Finished, answer=st.text()),
)


@seeded
@given(st.lists(st.builds(Envelope, bodies, numbers, numbers), max_size=4), st.integers(1, 50))
def test_messages_arrive_whole_however_the_bytes_are_cut(envelopes, step):
    data, decoder = b"".join(map(encode, envelopes)), Decoder()
    pieces = (data[at : at + step] for at in range(0, len(data), step))
    assert [found for piece in pieces for found in decoder.feed(piece)] == envelopes


@seeded
@given(bodies, st.data())
def test_a_damaged_frame_gives_a_message_or_a_protocol_error(body, data):
    frame = bytearray(encode(Envelope(body)))
    frame[data.draw(st.integers(0, len(frame) - 1))] = data.draw(st.integers(0, 255))
    with contextlib.suppress(ProtocolError):
        for envelope in Decoder().feed(bytes(frame)):
            assert isinstance(envelope.body, typing.get_args(Body))


def test_an_oversized_frame_is_refused_from_its_header():
    with pytest.raises(FrameTooLarge):
        list(Decoder().feed((MAX_FRAME + 1).to_bytes(4)))


def test_only_credentials_are_masked():
    environment = {
        "OPENAI_API_KEY": "sk-1234567890",
        "DATABASE_URL": "postgres://me:hunter2hunter2@db/x",
        "OLLAMA_API_KEY": "ollama",
        "TOKENIZERS_PARALLELISM": "something long",
    }
    text = "sk-1234567890 hunter2hunter2 ollama something long"
    masked = Secrets(secrets_in(environment)).mask(text)
    assert masked == "[redacted] [redacted] ollama something long"
