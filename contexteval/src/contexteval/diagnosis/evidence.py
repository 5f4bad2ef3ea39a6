"""Whether a text holds the part of a passage that answers a question."""

import enum
import functools
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from rapidfuzz import fuzz

from contexteval.diagnosis.align import Stretch, differences, stretches
from contexteval.diagnosis.words import Range, Text, is_unspaced, negations, read, terms, weight
from contexteval.records.cases import Case

_NOT_QUOTATIONS = {("yes",), ("no",), ("true",), ("false",), ("是",), ("否",), ("不", "是")}
_NEAR_COPY = 70


class Strength(enum.IntEnum):
    PART = 1
    """Another part of the passage than the sentence that matters."""
    MENTION = 2
    """The answer near some of the question's words. Only a replay can show that it is enough."""
    FRAGMENT = 3
    """A cut piece of the sentence that matters, without the words that carry the answer."""
    STATED = 4
    """Other words that state the answer."""
    CUT = 5
    """The words that carry the answer, in a sentence that is cut."""
    WHOLE = 6
    """The whole sentence that matters."""


@dataclass(frozen=True, slots=True)
class Sighting:
    strength: Strength
    span: Range
    """The characters to highlight."""
    covers: Range = (0, 0)
    """The words of the passage that are quoted."""

    @property
    def present(self) -> bool:
        return self.strength >= Strength.STATED


@dataclass(frozen=True, slots=True)
class Key:
    """The sentence of a passage that matters, and the words in it that carry the answer."""

    sentence: Range
    core: Range | None
    """None when the answer is not in the passage's words, so that all of the sentence counts."""


@dataclass(frozen=True)
class Passage:
    text: Text
    question: Text
    answers: tuple[tuple[str, ...], ...]
    alone: bool
    """No other passage is needed, so any text that states the answer can stand in for it."""
    cues: tuple[str, ...] = ()
    """For a view that must be quick: pass over a text with less than a third of these."""
    _sighted: dict[str | None, Sighting | None] = field(default_factory=dict, compare=False)

    def sight(self, source: str | None) -> Sighting | None:
        """The best that `source` shows of this passage."""
        if source not in self._sighted:
            likely = 3 * sum(it in (source or "") for it in self.cues) >= len(self.cues)
            self._sighted[source] = self._sight(read(source or "")) if likely else None
        return self._sighted[source]

    def skimming(self) -> "Passage":
        """One that looks only at texts with the longest words of the sentence that matters."""
        words = {
            self.text.source[slice(*self.text.chars(at, at + 1))]
            for at in range(*self.keys[0].sentence)
        }
        longest = sorted(filter(str.isascii, words), key=lambda it: (-len(it), it))
        return replace(self, cues=tuple(longest[:6]), _sighted={})

    def _sight(self, other: Text) -> Sighting | None:
        if not other.words or not self.text.words:
            return None
        found = [sighting for key in self.keys for sighting in self._quotations(key, other)]
        if not any(sighting.present for sighting in found):
            found += self._restatements(other)
        return max(found or self._other_parts(other), key=_merit, default=None)

    def is_complete(self, sighting: Sighting) -> bool:
        return sighting.covers == (0, len(self.text))

    def is_pieced_together(self, sightings: list[Sighting]) -> bool:
        """Whether fragments add up to a sentence that has no quoted answer to keep in one piece."""
        key = self.keys[0]
        covered = {word for sighting in sightings for word in range(*sighting.covers)}
        return key.core is None and _share(key.sentence, covered) >= 0.8

    def asked_terms(self, sighting: Sighting) -> set[str]:
        """The question's terms that a quotation holds of the sentence that matters."""
        first, last = _overlap(self.keys[0].sentence, sighting.covers)
        return terms(self.text.words[first:last]) & self._asked

    @functools.cached_property
    def keys(self) -> tuple[Key, ...]:
        """Best first. There are several where the question does not single one out."""
        quoted = [core for answer in self.answers for core in self.text.find(answer)]
        if not quoted:
            return (self._unquoted_key(),)
        fits = {core: self._fit(core) for core in quoted}
        best = sorted(fits, key=fits.__getitem__, reverse=True)
        close = [core for core in best if fits[core] >= 0.9 * fits[best[0]]]
        return tuple(Key(self.text.sentence_around(*core), core) for core in close)

    @functools.cached_property
    def _asked(self) -> set[str]:
        return terms(self.question.words)

    def _fit(self, core: Range) -> float:
        """How much of the question stands near these words. A term that is everywhere says less."""
        first, last = self.text.sentence_around(*core)
        words, places = self.text.words, dict[str, list[int]]()
        for index, word in enumerate(words):
            for term in terms(words[index : index + 1 + is_unspaced(word)]) & self._asked:
                places.setdefault(term, []).append(index)

        def nearness(index: int) -> float:
            apart = weight(words[index : core[0]] + words[core[1] : index])
            return (1.0 if first <= index < last else 0.3) * (0.5 + 1 / (1 + apart / 4))

        return sum(max(map(nearness, found)) / len(found) ** 0.5 for found in places.values())

    def _unquoted_key(self) -> Key:
        words = self.text.words
        told = {term for answer in self.answers for term in terms(answer)} - self._asked

        def fit(sentence: Range) -> int:
            held = terms(words[slice(*sentence)])
            return 3 * len(held & told) + len(held & self._asked)

        best = max(self.text.sentences, key=fit, default=(0, 0))
        return Key(best if fit(best) else (0, len(words)), None)

    def _quotations(self, key: Key, other: Text) -> Iterator[Sighting]:
        for stretch in stretches(self.text, key.sentence, other):
            if strength := self._strength(key, stretch, other):
                first, last = _overlap(key.sentence, stretch.wanted)
                begin = stretch.found[0] + first - stretch.wanted[0]
                end = stretch.found[1] - (stretch.wanted[1] - last)
                span = other.chars(*((begin, end) if begin < end else stretch.found))
                yield Sighting(strength, span, stretch.wanted)

    def _strength(self, key: Key, stretch: Stretch, other: Text) -> Strength | None:
        (first, last), (start, end) = key.sentence, stretch.wanted
        if (start > first and not stretch.left.cut) or (end < last and not stretch.right.cut):
            return None
        if not stretch.left.cut and self._changes_subject(start, other):
            return None
        if start == first and _is_denied(other, stretch.found[0]):
            return None
        if start <= first and end >= last:
            return Strength.WHOLE
        length = weight(self.text.words[start:end])
        if key.core is None:
            if _share(key.sentence, set(range(start, end))) >= 0.8:
                return Strength.CUT
        elif start <= key.core[0] and end >= key.core[1]:
            around = length - weight(self.text.words[slice(*key.core)])
            return Strength.CUT if around >= 2 or length >= 4 else None
        return Strength.FRAGMENT if length >= 3 else None

    def _changes_subject(self, start: int, other: Text) -> bool:
        """As "Basic plan. It has 50 GB" does to "Pro plan. It has 50 GB"."""
        before = terms(self.text.words[max(0, start - 2) : start]) & self._asked
        return bool(before - terms(other.words))

    def _other_parts(self, other: Text) -> Iterator[Sighting]:
        if len(self.text.sentences) == 1:
            return
        for stretch in stretches(self.text, (0, len(self.text)), other):
            start, end = stretch.wanted
            bounded = (stretch.left.cut or not start) and (
                stretch.right.cut or end == len(self.text)
            )
            if bounded and weight(self.text.words[start:end]) >= 6:
                yield Sighting(Strength.PART, other.chars(*stretch.found), stretch.wanted)

    def _restatements(self, other: Text) -> Iterator[Sighting]:
        key = self.keys[0]
        ours = self.text.words[slice(*key.sentence)]
        if key.core is None or not self.alone:
            candidates, needed = list(other.sentences), terms(ours)
        else:
            quoted = [core for answer in self.answers for core in other.find(answer)]
            candidates = [other.sentence_around(*core) for core in quoted]
            needed = terms(ours) & self._asked
        if not candidates or not needed:
            return
        names = _specifics(self.question) & terms(self.text.words)
        if key.core is None or not self.alone:
            names = _specifics(self.text, key.sentence)
        if names and not names <= terms(other.words):
            return
        for sentence in candidates:
            theirs = other.words[slice(*sentence)]
            held = terms(theirs)
            share = len(needed & held) / len(needed)
            if share < 1 / 3 or negations(theirs) != negations(ours):
                continue
            if self._is_lookalike(key, other, sentence):
                continue
            enough = share == 1 and len(needed) >= 2
            if key.core is not None and self.alone:
                enough = enough and len(held & self._asked) >= len(self._asked) / 2
            yield Sighting(Strength.STATED if enough else Strength.MENTION, other.chars(*sentence))

    def _is_lookalike(self, key: Key, other: Text, sentence: Range) -> bool:
        """A near copy of the sentence with another number or name, or about something else."""
        ours, theirs = self.text.words[slice(*key.sentence)], other.words[slice(*sentence)]
        if fuzz.ratio(ours, theirs) < _NEAR_COPY:
            return False
        changes = list(differences(ours, theirs))
        for (start, end), (begin, stop) in changes:
            new = range(sentence[0] + begin, sentence[0] + stop)
            if any(other.is_specific(at) or is_unspaced(other.words[at]) for at in new):
                return True
            if new and terms(ours[start:end]) & (self._asked - terms(theirs)):
                return True
        # An exact copy that was refused as a quotation follows another subject, or a denial.
        return not changes


def passages_of(case: Case) -> tuple[Passage, ...]:
    answers = _quotable(case)
    wanted = [text for text in map(read, case.evidence) if text.words]
    return tuple(Passage(text, read(case.question), answers, len(wanted) == 1) for text in wanted)


def locate_by_answer(case: Case, source: str | None) -> tuple[float, str] | None:
    """For a case without evidence: the sentence with the expected answer that best fits the
    question, and the share of the question's terms that stand in it or just before it."""
    other, question = read(source or ""), read(case.question)
    asked, found = terms(question.words), []
    if not asked or not _specifics(question) <= terms(other.words):
        return None
    for answer in _quotable(case):
        for core in other.find(answer):
            first, last = other.sentence_around(*core)
            lead = other.sentence_around(first - 1, first)[0] if first else 0
            near, before = terms(other.words[first:last]), terms(other.words[lead:first])
            share = (len(asked & near) + len(asked & before - near) / 2) / len(asked)
            if negations(other.words[first:last]) != negations(question.words + answer):
                share /= 2
            start, end = other.chars(first, last)
            found.append((share, other.source[start:end] + other.gap(last)[:1].strip()))
    return max(found, default=None)


def _is_denied(text: Text, index: int) -> bool:
    """As "It is not true that" does to the words that follow it."""
    start = index
    while start > max(0, index - 8) and not text.gap(start).strip(" "):
        start -= 1
    return negations(text.words[start:index]) > 0


def _quotable(case: Case) -> tuple[tuple[str, ...], ...]:
    answers = (read(answer).words for answer in case.expected)
    return tuple(words for words in answers if words and words not in _NOT_QUOTATIONS)


def _specifics(text: Text, within: Range | None = None) -> set[str]:
    """Names and numbers. A capital that opens the text shows nothing."""
    first, last = within or (0, len(text))
    found = [text.words[at] for at in range(first + 1, last) if text.is_specific(at)]
    return {term for word in found for term in terms((word,))}


def _merit(sighting: Sighting) -> tuple[int, int]:
    return sighting.strength, sighting.covers[1] - sighting.covers[0]


def _overlap(one: Range, other: Range) -> Range:
    return max(one[0], other[0]), min(one[1], other[1])


def _share(sentence: Range, covered: set[int]) -> float:
    return len(covered.intersection(range(*sentence))) / max(1, sentence[1] - sentence[0])
