"""Run one question, and find out whether the trace is whole enough to diagnose the app."""

from collections.abc import Iterator

from contexteval.commands.session import Session
from contexteval.diagnosis.prompts import answering_call, distinct, place
from contexteval.discovery import Discovery, discover
from contexteval.records.cases import Case
from contexteval.records.checks import Check, Finding
from contexteval.records.interventions import Intervention
from contexteval.store import Store
from contexteval.words import count_of
from contexteval_protocol.messages import Context, Directive, Plan, RawReply
from contexteval_protocol.trace import Chunk, ModelCall, Retrieval, Trace

_ANY_QUESTION = "What can you help me with?"
_MARK = "contexteval7check"
"""One short word, which survives escaping, reflowing and trimming."""
_DECORATE = "put @contexteval.retriever on the function that returns the chunks"


def default_question(store: Store) -> str:
    """The first of the set imported last."""
    cases = (case for found in store.sets.all() for case in store.sets.cases(found.id, 1))
    return next((case.question for case in cases), _ANY_QUESTION)


async def check_app(session: Session, question: str) -> Check:
    await session.ready()
    session.progress.label = "Asking"
    app, case, taping = session.settings.app, Case("check", question), _Taping()
    trace = (await session.execute(case, taping)).trace
    findings = []
    if trace.failure is None:
        source = discover(session.project.root / app.directory)
        findings = [_answer(trace), _model(trace, source), *_retrieval(trace, question, source)]
        if answering_call(trace) and any(retrieval.stages for retrieval in trace.retrievals):
            marking = _Marking(question, taping.replies)
            findings.append(_intervention(marking, (await session.execute(case, marking)).trace))
        doubts = (note.text for note in trace.notes if note.kind != "answer")
        findings += [Finding("trace", False, text) for text in doubts]
    hooked = session.pool.facts.hooked if session.pool.facts else ()
    return Check(app.entry, question, hooked, trace, tuple(findings))


class _Taping(Intervention):
    """Keeps the replies, so that the second pass does not pay for them again."""

    plan = Plan(ask_calls=True)

    def __init__(self) -> None:
        self.replies: dict[str, RawReply] = {}

    async def on_call(self, call: ModelCall) -> Directive:
        return Directive(keep=True)

    def on_reply(self, reply: RawReply) -> None:
        self.replies[reply.key] = reply


class _Marking(Intervention):
    """Puts a marked chunk on top of each result, and stops at the prompt that holds it."""

    plan = Plan(ask_retrievals=True, ask_calls=True)

    def __init__(self, question: str, replies: dict[str, RawReply]) -> None:
        self.reached: ModelCall | None = None
        self._chunk, self._replies = Chunk(None, f"{_MARK} {question}"), replies

    async def on_retrieval(self, retrieval: Retrieval) -> Context:
        others = (chunk for chunk in retrieval.chunks if chunk.text != self._chunk.text)
        return Context((self._chunk, *others))

    async def on_call(self, call: ModelCall) -> Directive:
        if any(_MARK in message.text for message in call.messages):
            self.reached = call
            return Directive(halt=True)
        return Directive(recorded=self._replies.get(call.key or ""))


def _answer(trace: Trace) -> Finding:
    if trace.answer is not None:
        return Finding("answer", True, "The answer was found in the app's result.")
    advice = " ".join(note.text for note in trace.notes if note.kind == "answer")
    return Finding("answer", False, "No answer was found in the app's result.", advice)


def _model(trace: Trace, source: Discovery) -> Finding:
    calls = [call for call in trace.calls if call.generates]
    if not calls:
        unhooked = f"There is no hook for {', '.join(source.other_models)}. "
        advice = unhooked * bool(source.other_models) + (
            "Call the model from the app's own process, through the openai or anthropic SDK or "
            "litellm. Most providers have an OpenAI-compatible address."
        )
        return Finding("model", False, "No model call was seen.", advice)
    models = ", ".join(dict.fromkeys(call.model for call in calls))
    text = f"{count_of(len(calls), 'model call')} to {models}."
    if error := calls[-1].reply and calls[-1].reply.error:
        advice = "The app hid this error. Correct its cause, and check again."
        return Finding("model", False, f"{text} The last one failed: {error}", advice)
    return Finding("model", True, text)


def _retrieval(trace: Trace, question: str, source: Discovery) -> Iterator[Finding]:
    searches = [retrieval for retrieval in trace.retrievals if retrieval.stages]
    chunks = distinct(chunk for retrieval in searches for chunk in retrieval.chunks)
    if not searches:
        yield _no_search(trace, source)
        return
    text = f"{count_of(len(searches), 'retrieval')} gave {count_of(len(chunks), 'chunk')}."
    advice = None if chunks else "Ask something that the app can look up, with --question."
    yield Finding("retrieval", bool(chunks), text, advice)
    if blank := sum(chunk.text is None for chunk in chunks):
        advice = (
            "If the store holds the text, have the search return it, and name its field as "
            f"text_field under [app] in the config. Otherwise {_DECORATE} with their text."
        )
        yield Finding("text", False, f"No text was recorded for {blank} of them.", advice)
    elif chunks and (call := answering_call(trace)):
        shown = len(distinct(item.chunk for item in place(chunks, call, question)))
        text = f"The prompt holds {shown} of {count_of(len(chunks), 'chunk')}."
        advice = None if shown else f"If the app rewrites or swaps what it finds, {_DECORATE}."
        yield Finding("prompt", bool(shown), text, advice)
    counts = [stage.top_k for it in searches for stage in it.stages if stage.top_k is not None]
    if counts:
        yield Finding("top_k", True, f"top_k is {counts[-1]}, and can be changed.")
    else:
        advice = (
            'Name the parameter that sets it, as in @contexteval.retriever(top_k="limit"). '
            "Without one, a diagnosis cannot say how deep the evidence ranks."
        )
        yield Finding("top_k", False, "The number of chunks cannot be changed.", advice)


def _no_search(trace: Trace, source: Discovery) -> Finding:
    if error := next((it.error for it in trace.retrievals if it.error), None):
        return Finding("retrieval", False, f"The search gave no result: {error}")
    unhooked = f"There is no hook for {', '.join(source.other_stores)}. " * bool(
        source.other_stores
    )
    advice = f'{unhooked}If the app searches, {_DECORATE}, as in @contexteval.retriever(top_k="k").'
    return Finding("retrieval", False, "No retrieval was seen.", advice)


def _intervention(marking: _Marking, trace: Trace) -> Finding:
    if call := marking.reached:
        return Finding(
            "intervention", True, f"An injected chunk reached the prompt of {call.model}."
        )
    text = "An injected chunk did not reach a prompt."
    causes = [note.text for note in trace.notes if note.kind == "intervention"]
    causes += [f"The app failed: {trace.failure.message}"] if trace.failure else []
    advice = f"If the app filters its results or looks them up by id, {_DECORATE} after that step."
    if not any(retrieval.stages for retrieval in trace.retrievals):
        causes.append("Asked again, the app did not search.")
        advice = "Turn off any cache of answers or results while you test."
    return Finding("intervention", False, " ".join([text, *causes]), advice)
