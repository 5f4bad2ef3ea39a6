"""What a setting does to a case's prompt, seen without paying for the answer."""

from dataclasses import dataclass, replace

from contexteval.diagnosis.trail import follow
from contexteval.experiments.reading import reading_of
from contexteval.records.cases import Case
from contexteval.records.diagnosis import Diagnosis
from contexteval.records.experiments import Knobs
from contexteval_protocol.trace import Trace


@dataclass(frozen=True, slots=True)
class Glimpse:
    context: str
    """As in `Reading`."""
    calls: int
    evidence: bool | None
    """Whether it is in the last prompt. None if the case has none, or there was no prompt."""
    size: int
    """The characters that the app was handed."""
    applied: bool


def glimpse(case: Case, diagnosis: Diagnosis | None, knobs: Knobs, trace: Trace) -> Glimpse:
    if not case.evidence and diagnosis and diagnosis.located:
        case = replace(case, evidence=(diagnosis.located,))
    reading = reading_of(knobs, case.question, trace)
    evidence = None
    if case.evidence and reading.calls and reading.searches:
        evidence = follow(case, trace).in_prompt
    size = sum(len(chunk.text or "") for it in trace.retrievals for chunk in it.chunks)
    return Glimpse(reading.context, reading.calls, evidence, size, not reading.missed)


def may_fix(before: Glimpse, after: Glimpse) -> bool:
    """False only where retrieval alone decides: the same prompt, or one without the evidence."""
    if after.calls != before.calls:  # It was stopped before the call that answers.
        return True
    return after.context != before.context and after.evidence is not False


def loses_evidence(before: Glimpse, after: Glimpse) -> bool:
    return after.calls == before.calls and before.evidence is True and after.evidence is False
