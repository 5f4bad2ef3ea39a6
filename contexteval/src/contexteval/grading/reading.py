"""A question and an answer as tokens, with each word of the answer sorted by its origin."""

import itertools
from functools import cached_property

from contexteval.grading import vocabulary as known
from contexteval.grading.text import (
    ASK,
    MARKS,
    PAUSE,
    STOP,
    is_unspaced,
    stem,
    tokens,
)
from contexteval.records.cases import Case

HERE = "\0"
"""Stands in the answer's tokens wherever the expected words were."""

ENDS = (STOP, ASK)
EMPTY = known.FUNCTION_WORDS | MARKS | {HERE}
_MOST_NEW_IN_ASIDE = 3
_MOST_QUOTED = 2


def is_capitalised(written: str) -> bool:
    return written[0].isupper()


class Asked:
    """What a case says, read only as far as a check needs."""

    def __init__(self, case: Case) -> None:
        self._case = case
        self.tokens, self.written = tokens(case.question)
        self.words = [token for token in self.tokens if token not in MARKS]
        self.stems = {stem(word) for word in self.words}

    @cached_property
    def subject(self) -> set[str]:
        """The stems of the words that say what is asked about."""
        return {stem(word) for word in self.words if word not in EMPTY}

    @cached_property
    def names(self) -> set[str]:
        pairs = zip(self.tokens[1:], self.written[1:], strict=True)
        return {token for token, written in pairs if is_capitalised(written) and token not in EMPTY}

    @cached_property
    def _sentences(self) -> list[str]:
        found = tokens("\n".join(self._case.evidence))[0]
        return [_spaced(sentence) for sentence in sentences_of(found)]

    @cached_property
    def _evidence(self) -> str:
        return "".join(self._sentences)

    def is_quoted(self, found: list[str], expected: list[str]) -> bool:
        """Whether an answer is just the whole sentences of the evidence that hold `expected`.

        The case itself says that these answer its question, whatever else is in them.
        """
        if not self._case.evidence:
            return False
        quoted = {_spaced(sentence) for sentence in sentences_of(found)}
        holding = {it for it in self._sentences if _spaced(expected) in it}
        return len(quoted) <= _MOST_QUOTED and set() < holding <= quoted <= {*self._sentences}

    def vouches(self, found: list[str], expected: list[str]) -> bool:
        """Whether the evidence uses all these words where it gives the expected answer."""
        holding = (it for it in self._sentences if _spaced(expected) in it)
        return {*map(stem, found)} <= {stem(word) for it in holding for word in it.split()}

    def says(self, phrase: list[str]) -> bool:
        return _spaced(phrase) in _spaced(self.words)

    def evidence_always_says(self, phrase: list[str], expected: list[str]) -> bool:
        """Whether `expected` stands in the evidence, and only ever as part of `phrase`."""
        return 0 < self._evidence.count(_spaced(phrase)) == self._evidence.count(_spaced(expected))


def sentences_of(found: list[str]) -> list[list[str]]:
    runs = itertools.groupby(found, lambda token: token in ENDS)
    return [[word for word in run if word not in MARKS] for is_end, run in runs if not is_end]


def _spaced(phrase: list[str]) -> str:
    return f" {'  '.join(word for word in phrase if word != 'the')} "


class Reading:
    """An answer's tokens, sorted into the question's, framing and new."""

    def __init__(self, asked: Asked, found: list[str], written: list[str]) -> None:
        self.asked, self.tokens, self.written = asked, found, written
        framing = {at for span in known.FRAMING_PHRASES.find(found) for at in span}
        self.echoed: list[int] = []
        self.new: list[int] = []
        for at, token in enumerate(found):
            if token in EMPTY:
                continue
            if stem(token) in asked.stems:
                self.echoed.append(at)
            elif token not in known.FRAMING and at not in framing:
                self.new.append(at)
        if self.new:
            excused = {at for clause in self.clauses if self._is_aside(clause) for at in clause}
            self.new = [at for at in self.new if at not in excused]

    @cached_property
    def clauses(self) -> list[range]:
        marks = [at for at, token in enumerate(self.tokens) if token in (*ENDS, PAUSE)]
        bounds = itertools.pairwise([-1, *marks, len(self.tokens)])
        return [range(start + 1, stop) for start, stop in bounds if stop > start + 1]

    @cached_property
    def restates(self) -> bool:
        """Whether most of the question is repeated, so that its words are no rival answer."""
        repeated = {stem(self.tokens[at]) for at in self.echoed}
        return 2 * len(repeated) > len(self.asked.subject)

    def _is_aside(self, clause: range) -> bool:
        """Whether it is only a courtesy, or says where an answer is from: "going by page 2"."""
        said = self.tokens[clause.start : clause.stop]
        new = [at for at in self.new if at in clause]
        size = sum(0.5 if is_unspaced(self.tokens[at]) else 1 for at in new)
        if HERE in said or not 0 < size <= _MOST_NEW_IN_ASIDE:
            return False
        is_courtesy = any(span.start == 0 for span in known.COURTESIES.find(said))
        if not (is_courtesy or (known.opens_phrase(said[0]) and known.SOURCES.find(said))):
            return False
        places = (self.at(at - 1) for at in new if self.tokens[at].isdigit())
        return all(place in known.PLACES for place in places) and not any(
            self.is_name(at) for at in new if at != clause.start
        )

    def at(self, index: int) -> str:
        return self.tokens[index] if 0 <= index < len(self.tokens) else STOP

    def span(self, at: int, ends: tuple[str, ...]) -> range:
        """The sentence or clause around a token."""
        start, stop = at, at
        while self.at(start - 1) not in ends:
            start -= 1
        while self.at(stop) not in ends:
            stop += 1
        return range(start, stop)

    def is_name(self, at: int) -> bool:
        """A capital says little at the start of a sentence, so adverbs and participles are out."""
        if not is_capitalised(self.written[at]):
            return False
        return self.at(at - 1) not in ENDS or not self.tokens[at].endswith(("ly", "ing", "ed"))

    def quote(self, span: range) -> str:
        parts = self.written[span.start : span.stop]
        return '"' + ("" if is_unspaced(parts[0]) else " ").join(dict.fromkeys(parts)) + '"'
