import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from contexteval.records.cases import Case, Outcome
from contexteval.records.diagnosis import Replay
from contexteval.records.runs import App, RunSettings
from contexteval.store import Store
from contexteval.store.runs import Selection
from contexteval.store.texts import drop_unused
from contexteval_protocol.trace import (
    Chunk,
    Message,
    ModelCall,
    ModelReply,
    Retrieval,
    Stage,
    Trace,
)

IMAGE = "data:image/png;base64," + "A" * 5000


@pytest.fixture
def store(tmp_path):
    with Store(tmp_path / "x.db") as store:
        cases = store.sets.save("set", "file", [Case(str(n), "Why?") for n in range(20)])
        store.runs.create(RunSettings(App()), "set", store.runs.select(Selection(cases.id)), None)
        yield store


def outcome(texts, prompt):
    chunks = tuple(Chunk(None, text, metadata={"copy": text}) for text in texts)
    messages = (Message("user", prompt),)
    call = ModelCall(2, "p", "chat", "m", messages, ({"d": prompt[:99]},), reply=ModelReply(2))
    retrieval = Retrieval(1, None, (Stage("store", "store", chunks),))
    return Outcome(Trace(retrievals=(retrieval,), calls=(call,)))


parts = st.sampled_from(["a" * 90, "a" * 100 + "b", "\0" * 85, "é" * 80, IMAGE, " ", "1"])
texts = st.lists(parts, max_size=4).map("".join)


@settings(derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck))
@given(st.lists(texts, max_size=4), texts)
def test_a_trace_comes_back_as_it_was(store, chunks, prompt):
    saved = outcome(chunks, prompt)
    store.results.save(1, saved)
    store.diagnoses.forget([1])
    store.diagnoses.add_replay(1, Replay("rerun", "", "", saved))
    assert next(store.results.of_run(1)).outcome == saved
    assert store.diagnoses.replays(1)[0].outcome == saved


def test_chunks_and_images_are_stored_once_in_whatever_prompt(store):
    chunks = [f"chunk {n} " * 200 for n in range(5)]
    for n in range(20):
        prompt = f"Question {n}:{' ' * 99}" + "\n".join(chunks[n % 5 :] + chunks[: n % 5]) + IMAGE
        store.results.save(n + 1, outcome(chunks, prompt))
    stored = store.database.rows("SELECT text FROM texts UNION ALL SELECT data FROM traces")
    whole = "".join(text for (text,) in stored)
    assert whole.count(chunks[2]) == 2  # As a chunk's text, and in its metadata.
    assert whole.count(IMAGE) == 1


def test_text_goes_with_the_last_trace_that_uses_it(store):
    kept = outcome(["shared " * 20], "")
    store.results.save(1, kept)
    store.results.save(2, outcome(["shared " * 20, "private " * 20], ""))
    with store.database.transaction() as db:
        db.execute("DELETE FROM results WHERE id = 2")
        drop_unused(db)
    assert not store.database.rows("SELECT 1 FROM texts WHERE text LIKE '%private%'")
    assert next(store.results.of_run(1)).outcome == kept
