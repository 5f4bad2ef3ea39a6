"""The judge's view of a trace, for cases that replays cannot settle."""

from collections.abc import Awaitable
from typing import Protocol

from contexteval.diagnosis.limits import inconclusive
from contexteval.diagnosis.prompts import answering_call, chunks_of, name_of, place
from contexteval.records.cases import Case
from contexteval.records.diagnosis import Cause, Diagnosis, Label
from contexteval_protocol.trace import JsonObject, Trace

_MOST_CHARACTERS = 60_000
_INSTRUCTIONS = """\
You review one answer of a retrieval-augmented app. `context` is what its model read, and \
`left_out` was retrieved but not sent. Use only these texts, and `expected` if it is given. \
First give your reason in one sentence. Then choose a label:
- no_failure: the answer is right and supported, or rightly declines an off-topic question.
- missing: `context` lacks what is needed to answer.
- irrelevant: `context` has what is needed, but the answer follows another chunk that misleads. \
If `should_decline` is true, the answer follows a chunk that does not answer the question.
- ignored: `context` has what is needed, and the answer overlooks it.
- not_context: the answer uses the right chunks and is still wrong, or is made up.
- inconclusive: you cannot tell.
In `evidence` give the numbers of the chunks that hold what is needed, and in `misleading` those \
that led the answer astray."""

_LABELS: tuple[Label, ...] = (
    *("no_failure", "missing", "irrelevant", "ignored", "not_context", "inconclusive"),
)
_NUMBERS = {"type": "array", "items": {"type": "integer"}}
_SCHEMA = {
    "type": "object",
    "properties": {
        "reason": {"type": "string"},
        "label": {"type": "string", "enum": list(_LABELS)},
        "evidence": _NUMBERS,
        "misleading": _NUMBERS,
    },
}


class NoOpinion(Exception):
    """The judge gave no usable reply."""


class Ask(Protocol):
    def __call__(
        self, instructions: str, data: JsonObject, schema: JsonObject, *, max_tokens: int
    ) -> Awaitable[JsonObject]:
        """Raises `NoOpinion`."""


async def opinion(case: Case, trace: Trace, ask: Ask | None) -> Diagnosis:
    if not trace.is_readable:
        summary = f"The trace is redacted ({trace.redaction}), so the judge cannot read it."
        advice = "To have traces labelled, redact with a function that hides only what is private."
        return inconclusive("not_captured", summary, advice)
    if ask is None:
        return inconclusive(
            "no_evidence",
            "The case has no evidence to follow, and there is no judge to ask.",
            "Give the case its `evidence`, or choose a judge with `contexteval init --provider`.",
        )
    call, chunks = answering_call(trace), chunks_of(trace)
    shown = place(chunks, call, case.question) if call else ()
    sent = [item.chunk for item in shown]
    listed = [*sent, *(chunk for chunk in chunks if chunk not in sent and chunk.text)]
    texts = [item.text for item in shown] + [chunk.text or "" for chunk in listed[len(sent) :]]
    numbered = [{"number": at, "text": text} for at, text in enumerate(texts, 1)]
    data: JsonObject = {
        "question": case.question,
        "expected": list(case.expected),
        "should_decline": case.unanswerable,
        "answer": trace.answer,
        "context": numbered[: len(sent)],
        "left_out": numbered[len(sent) :],
    }
    if call is None:  # With no prompt to go by, what the app retrieved is the best guess at it.
        data["context"], data["left_out"], sent = numbered, [], listed
    elif not shown:
        data["context"] = [{"role": it.role, "text": it.text} for it in call.messages]
    if not data["context"] or len(str(data["context"])) > _MOST_CHARACTERS:
        problem = "is too long for the judge" if data["context"] else "was not captured"
        advice = "Give the case its `evidence`, and check that its searches and calls are recorded."
        return inconclusive("not_captured", f"The context {problem}.", advice)
    while len(str(data)) > _MOST_CHARACTERS and data["left_out"]:
        data["left_out"] = data["left_out"][: len(data["left_out"]) // 2]
    try:
        reply = await ask(_INSTRUCTIONS, data, _SCHEMA, max_tokens=300)
    except NoOpinion as error:
        return inconclusive("judge_failed", f"The judge failed: {error}.", "Run diagnose again.")
    return _read(reply, [name_of(chunk) for chunk in listed], len(sent))


def _read(reply: JsonObject, names: list[str], sent: int) -> Diagnosis:
    label: Label = reply["label"]
    evidence = [at for at in reply["evidence"] if 1 <= at <= len(names)]
    misleading = [names[at - 1] for at in reply["misleading"] if 1 <= at <= sent]
    cause: Cause | None = None
    if label == "missing":
        cause = "dropped" if any(at > sent for at in evidence) else "not_retrieved"
    return Diagnosis(
        label,
        f"The judge's opinion: {' '.join(reply['reason'].split())}",
        cause,
        culprits=tuple(dict.fromkeys(misleading)) if label == "irrelevant" else (),
        opinion=True,
        position=max((at for at in evidence if at <= sent), default=None),
        next_step=None
        if label == "no_failure"
        else "To test this by replay, give the case an expected answer and its `evidence`.",
    )
