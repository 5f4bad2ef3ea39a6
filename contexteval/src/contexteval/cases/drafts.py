"""What a model is asked to write about a passage, and which of its drafts make sound cases."""

import re
from collections import Counter

from contexteval.cases.building import derived_id
from contexteval.cases.documents import Passage
from contexteval.grading import vocabulary
from contexteval.grading.text import is_number, words
from contexteval.records.cases import Case
from contexteval_protocol.trace import JsonObject

INSTRUCTIONS = """\
You write test cases for a question-answering system. From `passage`, which is part of `document`, \
write up to `count` cases, each about a different fact, in the language of the passage.
- evidence: the one to three consecutive sentences that state the fact, copied exactly, with any \
markup, and with nothing left out or corrected.
- question: what a user who has never seen the passage would ask. It names its subject in full, \
has one right answer, and never refers to a passage, text, document, section or author.
- answer: the shortest complete answer, in the words of the evidence.
Write no case if the passage states no fact worth asking about, as in a table of contents."""

_TEXT = {"type": "string"}
_DRAFT = {"type": "object", "properties": {"evidence": _TEXT, "question": _TEXT, "answer": _TEXT}}
SCHEMA: JsonObject = {"type": "object", "properties": {"cases": {"type": "array", "items": _DRAFT}}}

INCOMPLETE = "a part was empty"
NOT_QUOTED = "the evidence is not in the document word for word"
NOT_ALONE = "the question does not stand alone"
UNSUPPORTED = "the answer is not in the evidence"
DUPLICATE = "it repeats another case"

_SOURCE = r"(?:passage|text|document|context|excerpt|article|paragraph|section|snippet|table|list)"
_POINTS_AT_PASSAGE = re.compile(
    rf"""\b(?:this|these|the\ (?:given|provided|above|following|preceding))\ {_SOURCE}s?\b
    | \bthe\ (?:{_SOURCE}|author)(?:\s*[,?.]|'s|\ (?:above|below|provided|given|says?|states?
        |mentions?|describes?|discuss(?:es)?|suggests?|recommends?|lists?)\b)
    | \b(?:mentioned|described|listed|discussed|shown|stated)(?:\s*\?|\ (?:above|below|here)\b)
    | \bthe\ (?:aforementioned|above|latter)\b
    | 本文|文中|上文|该文|这段|这篇|本段|上述|根据(?:文档|文本|文章|材料|段落|上下文)""",
    re.IGNORECASE | re.VERBOSE,
)
_PRONOUNS = frozenset(
    (
        "he",
        "she",
        "it",
        "they",
        "him",
        "them",
        "his",
        "her",
        "its",
        "their",
        "this",
        "these",
        *"他她它",
    )
)
_EMPTY_IT = re.compile(r"\bit (?:\w+ ){1,2}(?:to|for|that|when|if)\b", re.IGNORECASE)
"""As in "How long does it take to ship an order?"."""
_MEASURES = frozenset(("long", "often", "old", "far", "year", "date", "time"))
_STRAIGHT = str.maketrans("‘’“”‐‑–\u00a0", "''\"\"--- ")
_LATIN_OR_DIGITS = re.compile(r"[0-9A-Za-zÀ-ž]{2}|\d[.,]\d")


class Sieve:
    """Keeps the drafts that are sound, and counts the others by their fault."""

    def __init__(self) -> None:
        self.cases: list[Case] = []
        self.discarded: Counter[str] = Counter()
        self._seen: set[object] = set()

    def add(self, passage: Passage, draft: JsonObject) -> None:
        question, answer = draft["question"].strip(), draft["answer"].strip()
        evidence = quotation(draft["evidence"], passage.text)
        marks = tuple(words(question)), (evidence, *words(answer))
        if not (question and answer and draft["evidence"].strip()):
            self.discarded[INCOMPLETE] += 1
        elif evidence is None:
            self.discarded[NOT_QUOTED] += 1
        elif not stands_alone(question):
            self.discarded[NOT_ALONE] += 1
        elif not _is_supported(answer, evidence):
            self.discarded[UNSUPPORTED] += 1
        elif not self._seen.isdisjoint(marks):
            self.discarded[DUPLICATE] += 1
        else:
            self._seen.update(marks)
            case_id, tags = derived_id(question, [answer]), (passage.document,)
            extra = {"document": passage.document} | (
                {"page": passage.page} if passage.page else {}
            )
            self.cases.append(Case(case_id, question, (answer,), (evidence,), False, tags, extra))


def quotation(quoted: str, text: str) -> str | None:
    """The document's own characters, where only spacing and the style of quotes differ."""
    places = [at for at, character in enumerate(text) if not character.isspace()]
    squeezed = "".join(text.translate(_STRAIGHT).split())
    wanted = "".join(quoted.translate(_STRAIGHT).split())
    at = squeezed.find(wanted) if wanted else -1
    while at >= 0:
        start, stop = places[at], places[at + len(wanted) - 1] + 1
        if not (_splits_a_word(text, start) or _splits_a_word(text, stop)):
            return text[start:stop]
        at = squeezed.find(wanted, at + 1)
    return None


def _splits_a_word(text: str, at: int) -> bool:
    """ "5 days" is not a quotation from "15 days" or "1.5 days"."""
    around = (_LATIN_OR_DIGITS.match(text, start) for start in range(max(0, at - 2), at))
    return any(found and found.end() > at for found in around)


def stands_alone(question: str) -> bool:
    """No mention of the passage, and no pronoun before anything that it could stand for."""
    if _POINTS_AT_PASSAGE.search(question):
        return False
    for word in words(_EMPTY_IT.sub("", re.sub(r"\bIT\b|其[他它]", "x", question))):
        if word in _PRONOUNS:
            return False
        if word not in vocabulary.FUNCTION_WORDS and word not in _MEASURES:
            return True
    return False


def _is_supported(answer: str, evidence: str) -> bool:
    """An invented answer would fail an app that is right, so numbers must be the evidence's own."""
    said, given = words(answer), set(words(evidence))
    polar = (*vocabulary.YES.find(said), *vocabulary.NO.find(said))
    if any(is_number(word) and word not in given for word in said):
        return False
    content = set(said) - vocabulary.FUNCTION_WORDS or set(said)
    return any(span.start == 0 for span in polar) or 2 * len(content & given) >= len(content)
