"""What a trace or its replays cannot prove, said with the reason and the next step."""

from collections import Counter
from collections.abc import Sequence

from contexteval.diagnosis.replays import Unproven
from contexteval.diagnosis.staging import Recording
from contexteval.diagnosis.trail import PassageTrail, Trail
from contexteval.diagnosis.words import read, terms
from contexteval.grading.statement import statement
from contexteval.records.cases import Case, Outcome
from contexteval.records.diagnosis import Cause, Diagnosis, Replay
from contexteval_protocol.trace import Trace

_DECORATE = "Put @contexteval.retriever on the function that returns the texts for the prompt."
_NEXT_STEPS: dict[Cause, str] = {
    "cached": "Turn off the app's answer cache while testing, then diagnose with --force.",
    "not_applied": _DECORATE,
    "replay_failed": "Fix that, or wait for it to pass, and run diagnose again.",
}


def inconclusive(cause: Cause, summary: str, next_step: str) -> Diagnosis:
    return Diagnosis("inconclusive", summary, cause, next_step=next_step)


def unproven(error: Unproven) -> Diagnosis:
    fresh = ", even in a fresh worker. It seems to have a cache" if error.cause == "cached" else ""
    summary = f"No replay counts: {' '.join(error.detail.split()).rstrip('.')}{fresh}."
    return inconclusive(error.cause, summary, _NEXT_STEPS[error.cause])


def unseen_call() -> Diagnosis:
    return inconclusive(
        "not_captured",
        "No model call was recorded, so what the model read is unknown.",
        "If the app has an answer cache, turn it off. Otherwise check that it calls its model "
        "through a supported client.",
    )


def blind_spot(recording: Recording, trail: Trail) -> Diagnosis | None:
    """Why the evidence cannot be followed through this trace, if it cannot."""
    doubts = [note.text for note in recording.trace.notes if note.kind in ("capture", "ownership")]
    chunks = [chunk for retrieval in recording.searches for chunk in retrieval.chunks]
    absent = [each for each in trail.passages if not each.holders]
    if doubts and (absent or not recording.searches):
        return inconclusive("not_captured", "The trace is incomplete.", doubts[0])
    if not recording.searches:
        errors = [retrieval.error for retrieval in recording.trace.retrievals if retrieval.error]
        if errors:
            summary = f"The search failed, and the app answered anyway: {errors[0]}"
            return inconclusive("not_captured", summary, "Fix the search, and run the tests again.")
        return inconclusive("not_captured", "No retrieval was recorded.", _DECORATE)
    if recording.call is None and (trail.retrieved or not trail.passages):
        return unseen_call()
    if any(mark.shown is None for each in trail.passages for mark in each.holders):
        summary = "The evidence is in the prompt, but in no recorded chunk, so it cannot be moved."
        return inconclusive("not_captured", summary, _DECORATE)
    if any(chunk.text is None for chunk in chunks):
        return inconclusive("not_captured", "The search returned chunks without text.", _DECORATE)
    if any(_passed_on_in_other_words(each, recording) for each in absent):
        summary = "An earlier model call reworded the evidence, so it cannot be followed."
        return inconclusive(
            "not_captured", summary, "Read the calls with `contexteval show --case`."
        )
    return None


def changed_app(files: Sequence[str], recording: Recording, reruns: list[Replay]) -> str | None:
    """What has changed, if that may be why a failed case now passes."""
    if files:
        return ", ".join(files[:3]) + (" and more" if len(files) > 3 else "")
    passed = [replay.outcome.trace for replay in reruns if replay.outcome.status == "passed"]
    # A prompt or a model may be chosen in the environment or a database, which no digest covers.
    if len(passed) == len(reruns) and all(
        _request(it) != _request(recording.trace) for it in passed
    ):
        return "its model request"
    return None


def is_near_miss(case: Case, outcome: Outcome) -> bool:
    """An unjudged answer with the expected words and more, or with only some of them."""
    if not outcome.grade or outcome.grade.by != "unjudged":
        return False
    said = terms(read(statement(outcome.trace.answer or "")).words)
    wanted = (terms(read(expected).words) for expected in case.expected)
    return any(said and each and (said <= each or each <= said) for each in wanted)


def _request(trace: Trace) -> object:
    """The first request, without what differs by design: order, and ids and times."""
    for call in trace.calls:
        if call.generates:
            words = (word for message in call.messages for word in message.text.split())
            plain = Counter(word for word in words if not any(map(str.isdigit, word)))
            return call.model, call.params.get("temperature"), plain
    return None


def _passed_on_in_other_words(trail: PassageTrail, recording: Recording) -> bool:
    if recording.call is None or not any(stop.holders for stop in trail.stops):
        return False
    prompt = [read(message.text) for message in recording.call.messages]
    for call in recording.trace.calls:
        if call.seq < recording.call.seq and call.reply:
            reply = read(call.reply.text)
            # A filter's "2, 3" is no rewording, even if the answer is 3.
            tells = len(reply) > 3 and any(map(reply.find, trail.passage.answers))
            if tells and any(text.find(reply.words) for text in prompt):
                return True
    return False
