"""Run the hooks in this process, with the orchestrator's part played by plain functions."""

import contextlib
import itertools
from concurrent.futures import Future
from dataclasses import replace

from contexteval_protocol.framing import Decoder, encode
from contexteval_protocol.messages import NO_CASE, Context, Directive, Envelope, Plan, Throttled
from contexteval_protocol.trace import ModelCall, ModelReply, Note, Retrieval
from contexteval_worker import hooks, ownership
from contexteval_worker.hooks import runtime
from contexteval_worker.recorder import Recorder, Settings

FACTS = {
    "refund": "Refunds are possible within 30 days of purchase.",
    "shipping": "Shipping takes five days within Europe.",
    "warranty": "The warranty lasts two years from purchase.",
    "support": "Support answers by email on weekdays.",
    "stores": "There are stores in Lisbon and in Oslo.",
}
QUESTION = "Within how many days of purchase are refunds possible?"


class Events:
    """A sink. Everything crosses the real wire format, as it would from a worker."""

    def __init__(self, **deciders):
        self.all, self.asked = [], []
        self._deciders = deciders

    def send(self, job, event):
        self.all.append(_over_the_wire(event))

    def ask(self, job, question):
        question = _over_the_wire(question)
        self.all.append(question)
        self.asked.append(question)
        name = {Retrieval: "on_retrieval", ModelCall: "on_call", Throttled: "on_throttled"}
        decide = self._deciders.get(name[type(question)])
        nothing = Context() if isinstance(question, Retrieval) else Directive()
        future = Future()
        future.set_result(_over_the_wire((decide and decide(question)) or nothing))
        return future

    def of(self, kind):
        return [event for event in self.all if isinstance(event, kind)]

    @property
    def retrievals(self):
        return list({event.seq: event for event in self.of(Retrieval)}.values())

    @property
    def calls(self):
        replies = {reply.seq: reply for reply in self.of(ModelReply)}
        calls = {call.seq: call for call in self.of(ModelCall)}
        return [replace(call, reply=replies.get(seq)) for seq, call in calls.items()]

    @property
    def notes(self):
        return [note.text for note in self.of(Note)]


_jobs = itertools.count(1)


@contextlib.contextmanager
def recording(**settings):
    """Gives the events that belong to no case."""
    outside = Events()
    hooks.install(Settings(**settings), Recorder(outside, NO_CASE, Plan()))
    try:
        yield outside
    finally:
        runtime.state.recording = False


@contextlib.contextmanager
def case(top_k=None, reranker=None, notes=False, **deciders):
    """Fails on any note unless `notes` is set, since that is where a hook's own errors go."""
    events = Events(**deciders)
    plan = Plan(top_k, reranker, "on_retrieval" in deciders, "on_call" in deciders)
    events.recorder = Recorder(events, next(_jobs), plan, QUESTION)
    try:
        with ownership.running(events.recorder):
            yield events
    finally:
        events.recorder.close()
    assert notes or not events.notes, events.notes


def hand(*chunks):
    return lambda retrieval: Context(chunks)


def reverse(retrieval):
    return Context(retrieval.chunks[::-1])


def ids(stage):
    return [chunk.id for chunk in stage.chunks]


def shortest_first(query, texts):
    """A reranker, for `case(reranker="support.hooked:shortest_first")`."""
    assert query == QUESTION
    return [-len(text) for text in texts]


def _over_the_wire(body):
    (envelope,) = Decoder().feed(encode(Envelope(body)))
    return envelope.body
