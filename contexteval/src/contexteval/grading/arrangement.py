"""Whether the expected words stand where an answer would, or only in a list or a remark."""

from collections.abc import Iterator

from contexteval.grading import vocabulary as known
from contexteval.grading.reading import ENDS, HERE, Reading
from contexteval.grading.text import ASK, PAUSE

_LIST = "beside what may be another answer"
_REMARK = "only after saying something else"


def misplaced(reading: Reading) -> Iterator[str]:
    """Reasons for doubt, from the clauses that do not hold the expected words."""
    place = reading.tokens.index(HERE)
    sentence = reading.span(place, ENDS)
    anchors = _count(reading.echoed, reading.span(place, (*ENDS, PAUSE)))
    for other in reading.clauses:
        said = reading.tokens[other.start : other.stop]
        new, echoed = _count(reading.new, other), _count(reading.echoed, other)
        if HERE in said or not (new or echoed):
            continue
        if other.start not in sentence:
            yield from _other_sentence(reading, reading.span(other.start, ENDS), sentence)
        elif _is_circumstance(reading, other, anchors):
            continue
        elif known.CLAUSE_WORDS.isdisjoint(said) and (new or not anchors):
            yield _LIST
        elif new and echoed > anchors:
            yield _REMARK


def _is_circumstance(reading: Reading, clause: range, anchors: int) -> bool:
    """As in "To reset it, click here" and "Paris, France"."""
    if known.opens_phrase(reading.tokens[clause.start]):
        return bool(anchors or _count(reading.echoed, clause))
    is_echo = not _count(reading.new, clause)
    return is_echo and (reading.restates or _is_whereabouts(reading, clause))


def _other_sentence(reading: Reading, other: range, sentence: range) -> Iterator[str]:
    said = reading.tokens[other.start : other.stop]
    if HERE in said:
        return
    if not _count(reading.new, other) and (
        reading.at(other.stop) == ASK or _holds_question(reading, other)
    ):
        return
    if "answer" in said or "答" in said or known.CLAUSE_WORDS.isdisjoint(said):
        yield _LIST
    # Something was said first, so the mention must be at least as much about the question.
    anchors = _count(reading.echoed, sentence)
    if other.start < sentence.start and anchors < max(1, _count(reading.echoed, other)):
        yield _REMARK


def _count(places: list[int], span: range) -> int:
    return sum(at in span for at in places)


def _holds_question(reading: Reading, span: range) -> bool:
    return set(reading.asked.words) <= set(reading.tokens[span.start : span.stop])


def _is_whereabouts(reading: Reading, clause: range) -> bool:
    """The "France" of "Paris, France", asked for a city of France."""
    said = reading.tokens[clause.start : clause.stop]
    return reading.is_name(clause.start) and any(
        reading.asked.says([preposition, *said]) for preposition in ("of", "in")
    )
