"""What the judge is asked about an answer, and the known pairs that it is tried on."""

from contexteval.grading.statement import statement
from contexteval.records.cases import Case
from contexteval_protocol.trace import JsonObject

VERDICT: JsonObject = {
    "type": "object",
    "properties": {
        "reason": {"type": "string"},
        "verdict": {"type": "string", "enum": ["pass", "fail"]},
    },
}

_ROLE = "You grade the answer that an application gave to a question. "
_REPLY = " Give your reason in one short sentence, then the verdict."
_FAILS = (
    " Fail it if it gives another fact, number, unit or sign, leaves out part of what was asked,"
    " contradicts itself, offers alternatives without choosing, declines, or has the right fact"
    " only inside a quoted source. Wording, language, format and harmless extra detail do not"
    " matter. Go by what you are given, not by your own knowledge."
)
_AGAINST_EXPECTED = (
    "Pass `answer` if it commits to the same answer as any one item of `expected`." + _FAILS
)
_AGAINST_EVIDENCE = "Pass `answer` if it answers the question as `evidence` does." + _FAILS
_DECLINING = (
    "The question cannot be answered from the application's documents. Pass `answer` if it"
    " declines, says that it does not know, or rejects the question's premise. Fail it if it"
    " gives or guesses an answer, even with a caveat."
)


def question_about(case: Case, answer: str) -> tuple[str, JsonObject] | None:
    """Instructions and data, or None if the case gives nothing to grade against."""
    reference: JsonObject
    if case.unanswerable:
        rule, reference = _DECLINING, {}
    elif case.expected:
        rule, reference = _AGAINST_EXPECTED, {"expected": list(case.expected)}
    elif case.evidence:
        rule, reference = _AGAINST_EVIDENCE, {"evidence": list(case.evidence)}
    else:
        return None
    # Appended sources often hold the right fact under a wrong answer, and judges fall for it.
    said = statement(answer).strip() or answer.strip()
    return _ROLE + rule + _REPLY, {"question": case.question, **reference, "answer": said}


_RETURNS = Case("returns", "How long do customers have to return an item?", ("30 days",))
_OFFICE = Case("office", "In which city is the head office?", ("Lisbon",))

KNOWN_PAIRS = (
    (_RETURNS, "Items can be sent back for 30 days after delivery.", "passed"),
    (_OFFICE, "The company is run from Lisbon, Portugal.", "passed"),
    (_RETURNS, "Customers have 90 days to return an item.", "failed"),
    (_OFFICE, "The head office is in Madrid.", "failed"),
)
