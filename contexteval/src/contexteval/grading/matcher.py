"""The free grader. It passes what is plainly right, and leaves the rest to a judge."""

import re
import unicodedata
from collections.abc import Iterator
from typing import Literal

from contexteval.grading import vocabulary as known
from contexteval.grading.declining import declines
from contexteval.grading.mention import Mention
from contexteval.grading.reading import HERE, Asked, Reading
from contexteval.grading.statement import statement
from contexteval.grading.text import MARKS, PAUSE, STOP, UNITS, is_number, normalise, tokens
from contexteval.records.cases import Case, Grade

_MOST_EXTRA_CHARACTERS = 1500
"""An answer this much longer than the expected one says too much to be plainly right."""

_SKIPPED = MARKS | {"the"}
_LEADING = ("a", "an", "in", "on", "at")
_PADDED_DECIMAL = re.compile(r"(-?\d+\.\d*[1-9])0")
_ACCENTED = re.compile(r"\w*[À-ÿĀ-ſ]\w*")

_SAME = Grade("passed", "match", "the same as the expected answer")
_STATED = Grade("passed", "match", "states the expected answer")
_QUOTED = Grade("passed", "match", "quotes the evidence that holds the expected answer")
_ABSENT = "does not state the expected answer"


def match(case: Case, answer: str, strict: bool = False) -> Grade:
    """`strict` is for when there is a judge: every word must then be accounted for."""
    if not (case.expected or case.unanswerable):
        # A judge can still compare the answer with the evidence.
        by: Literal["unjudged", "match"] = "unjudged" if case.evidence else "match"
        return Grade("ungraded", by, "the case has no expected answer")
    if not answer.strip():
        return Grade("failed", "match", "the answer is empty")
    if case.unanswerable:
        return _match_declining(case, answer)
    if answer.strip() in case.expected:
        return _SAME
    said = statement(answer)
    if not said.strip():
        return Grade("failed", "unjudged", _ABSENT)
    if len(said) > max(map(len, case.expected)) + _MOST_EXTRA_CHARACTERS:
        return Grade("failed", "unjudged", "too long to grade without a judge")
    found, written = tokens(said)
    reason = _ABSENT
    for expected in case.expected:
        grade = _match_one(case, expected, said, found, written, strict)
        if isinstance(grade, Grade):
            return grade
        reason = grade or reason
    return Grade("failed", "unjudged", reason)


def _match_one(
    case: Case, expected: str, said: str, found: list[str], written: list[str], strict: bool
) -> Grade | str | None:
    """A pass, a reason for doubt, or None if the expected words are not there."""
    all_wanted, spelled = tokens(expected)
    wanted = [token for token in all_wanted if token not in _SKIPPED]
    if not wanted or _accents_differ(expected, said):
        return None
    if not UNITS.isdisjoint(found):
        # $4.50 is $4.5, though version 3.10 is not 3.1.
        wanted, found = _unpadded(wanted), _unpadded(found)
    if wanted == [token for token in found if token not in _SKIPPED] and (
        "?" not in found or "?" in all_wanted
    ):
        return _SAME
    for ours, theirs in ((known.YES, known.NO), (known.NO, known.YES)):
        if range(len(wanted)) in ours.find(wanted):
            return _match_polar(Reading(Asked(case), found, written), said, ours, theirs)
    asked: Asked | None = None
    for form in _forms(wanted, case):
        if marked := _mark(form, found, written, spelled):
            asked = asked or Asked(case)
            named = any(word[0].isupper() for word in spelled if word.lower() in form) or any(
                word[0].isupper() for word in spelled[1:]
            )
            doubt = Mention(asked, *marked, form, named).doubt(strict)
            if doubt and asked.is_quoted(found, form):
                return _QUOTED
            return f"mentions the expected answer {doubt}" if doubt else _STATED
    return None


def _unpadded(found: list[str]) -> list[str]:
    return [
        padded[1] if token[-1] == "0" and (padded := _PADDED_DECIMAL.fullmatch(token)) else token
        for token in found
    ]


def _accents_differ(expected: str, said: str) -> bool:
    """Leaving accents off is a way of typing. Other accents make another word: bán, bàn."""
    if expected.isascii() or said.isascii():
        return False
    ours, theirs = (set(_ACCENTED.findall(normalise(text).lower())) for text in (expected, said))
    return not {*map(_bare, ours - theirs)}.isdisjoint(map(_bare, theirs - ours))


def _bare(word: str) -> bytes:
    return unicodedata.normalize("NFD", word).encode("ascii", "ignore")


def _forms(wanted: list[str], case: Case) -> Iterator[list[str]]:
    """The expected words, then without those that a right answer may leave out."""
    yield wanted
    while len(wanted) > 1 and wanted[0] in _LEADING and wanted[1] not in ("least", "most"):
        wanted = wanted[1:]
        yield wanted
    if len(wanted) == 2 and is_number(wanted[0]) and wanted[1] in UNITS:
        asked = Asked(case)
        if asked.says(["many", wanted[1]]) or asked.says(["少", wanted[1]]):
            yield wanted[:1]


def _mark(
    wanted: list[str], found: list[str], written: list[str], spelled: list[str]
) -> tuple[list[str], list[str]] | None:
    """Replace each mention with `HERE`."""
    if wanted[0] not in found:
        return None
    places = [at for at, token in enumerate(found) if token not in _SKIPPED]
    content = [found[at] for at in places]
    # "US", "IT" and "A" are answers; "us", "it" and "a" are not mentions of them.
    common = len(wanted) == 1 and (wanted[0] in known.FUNCTION_WORDS or wanted[0] in known.FRAMING)
    marked: list[str] = []
    shown: list[str] = []
    done = 0
    for index, token in enumerate(content):
        if token != wanted[0] or places[index] < done:
            continue
        if content[index : index + len(wanted)] != wanted:
            continue
        start, stop = places[index], places[index + len(wanted) - 1] + 1
        if common and not _stands_out(found, written, start, spelled):
            continue
        marked += [*found[done:start], HERE]
        shown += [*written[done:start], HERE]
        done = stop
    return (marked + found[done:], shown + written[done:]) if marked else None


def _stands_out(found: list[str], written: list[str], at: int, spelled: list[str]) -> bool:
    ends_clause = at + 1 == len(found) or found[at + 1] in MARKS
    word = written[at].replace(".", "")
    if word.islower():
        return ends_clause and not any(map(str.isupper, spelled))
    return ends_clause or (len(word) > 1 and word.isupper())


def _match_polar(
    reading: Reading, said: str, ours: known.Phrases, theirs: known.Phrases
) -> Grade | str | None:
    """Yes and no count only as a clause of their own: "no" is not "There is no information"."""
    found, start = reading.tokens, 0
    for opening in (["the", "answer", "is"], ["answer"], ["答", "案", "是"], ["答", "案"], [PAUSE]):
        if found[start : start + len(opening)] == opening:
            start += len(opening)

    def alone(span: range) -> bool:
        return span.stop == len(found) or found[span.stop] in (STOP, PAUSE)

    if not any(span.start == start and alone(span) for span in ours.find(found)):
        return None
    both = any(
        alone(span) and span.start > start and found[span.start - 1] in (*MARKS, "and", "or")
        for span in theirs.find(found)
    )
    doubts = [span for span in known.DOUBTS.find(found) if span.start > start]
    # "Yes, we do not ship there", and "No, we do ship there".
    affirms = reading.restates and not doubts and all(at <= start + 1 for at in reading.new)
    contradicts = doubts if ours is known.YES else affirms
    if both or contradicts or known.RETRACTIONS.find(found) or declines(said):
        return "begins with the expected answer, and then qualifies it"
    return _STATED


def _match_declining(case: Case, answer: str) -> Grade:
    said = statement(answer)
    if len(said) > _MOST_EXTRA_CHARACTERS or not declines(said):
        return Grade("failed", "unjudged", "does not plainly decline an unanswerable question")
    reading = Reading(Asked(case), *tokens(said))
    if any(reading.tokens[at] not in known.DECLINING_WORDS for at in reading.new):
        return Grade("failed", "unjudged", "declines, but may also give an answer")
    return Grade("passed", "match", "declines to answer, as it should")
