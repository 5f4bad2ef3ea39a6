"""Reasons to doubt an answer that contains the expected words.

Containing them proves little: "Not Paris", "Lyon, near Paris" and "Paris or Lyon" all do. So each
other word must be accounted for. It comes from the question, it only frames the answer, or it is
*new*; and new words pass only where they cannot be a different answer.
"""

from collections.abc import Iterator
from functools import cached_property

from contexteval.grading import vocabulary as known
from contexteval.grading.text import (
    ASK,
    CURRENCIES,
    DASH,
    MARKS,
    MONTHS,
    PAUSE,
    STOP,
    UNITS,
    is_number,
    is_unspaced,
    tokens,
    words,
)
from contexteval.records.cases import Case

HERE = "\0"
"""Stands in the answer's tokens wherever the expected words were."""

_ENDS = (STOP, ASK)
_EMPTY = known.FUNCTION_WORDS | MARKS | {HERE}
_TIME = frozenset(
    ("ms", "second", "minute", "hour", "day", "week", "month", "year", *"年月日天周秒")
)
_MOST_NEW_WORDS = 8
_MOST_NEW_CHARACTERS = 3


def _stem(word: str) -> str:
    return word.removesuffix("s").removesuffix("ed").removesuffix("e")[:5] if word > "9" else word


def _is_name(written: str) -> bool:
    return written[0].isupper()


class Asked:
    """What a case says, read only as far as a check needs."""

    def __init__(self, case: Case) -> None:
        self._case = case
        self.tokens, self.written = tokens(case.question)
        self.words = [token for token in self.tokens if token not in MARKS]
        self.stems = {_stem(word) for word in self.words}

    @cached_property
    def names(self) -> set[str]:
        pairs = zip(self.tokens[1:], self.written[1:], strict=True)
        return {token for token, written in pairs if _is_name(written) and token not in _EMPTY}

    @cached_property
    def _evidence(self) -> str:
        return _spaced(words(" ".join(self._case.evidence)))

    def says(self, phrase: list[str]) -> bool:
        return _spaced(phrase) in _spaced(self.words)

    def evidence_always_says(self, phrase: list[str], expected: list[str]) -> bool:
        """Whether `expected` stands in the evidence, and only ever as part of `phrase`."""
        return 0 < self._evidence.count(_spaced(phrase)) == self._evidence.count(_spaced(expected))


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
            if token in _EMPTY:
                continue
            if _stem(token) in asked.stems:
                self.echoed.append(at)
            elif token not in known.FRAMING and at not in framing:
                self.new.append(at)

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
        if not _is_name(self.written[at]):
            return False
        return self.at(at - 1) not in _ENDS or not self.tokens[at].endswith(("ly", "ing", "ed"))

    def quote(self, span: range) -> str:
        parts = self.written[span.start : span.stop]
        return '"' + ("" if is_unspaced(parts[0]) else " ").join(dict.fromkeys(parts)) + '"'


class Mention(Reading):
    """An answer in which `HERE` stands for the expected words."""

    def __init__(
        self, asked: Asked, found: list[str], written: list[str], expected: list[str], named: bool
    ) -> None:
        super().__init__(asked, found, written)
        self.expected, self.named = expected, named
        self.places = [at for at, token in enumerate(found) if token == HERE]
        self.sentence = self.span(self.places[0], _ENDS)
        self.numeric = any(map(is_number, expected[:2])) and len(expected) <= 6

    def doubt(self) -> str | None:
        checks = (self._wording, self._neighbours, self._echo, self._rivals, self._drift)
        return next((reason for check in checks for reason in check()), None)

    def _wording(self) -> Iterator[str]:
        if self.at(self.sentence.stop) == ASK:
            yield "only in a question"
        spans = known.DOUBTS.find(self.tokens)
        harmless = {at for span in known.HARMLESS.find(self.tokens) for at in span} if spans else ()
        used: list[str] = []
        for span in spans:
            if span.start in harmless:
                continue
            used.append(self.tokens[span.start])
            if not self._repeats_question(span) or used.count(used[-1]) > self.asked.words.count(
                used[-1]
            ):
                yield f"with {self.quote(span)}"
        if not self.numeric:
            for at in self.sentence:
                if self.tokens[at] in known.CHOICES and not self._repeats_question(
                    range(at, at + 1)
                ):
                    yield "among alternatives"

    def _repeats_question(self, span: range) -> bool:
        """As the "not" of "Basic does not include it", asked which plan does not include it."""
        phrase = self.tokens[span.start : span.stop]
        before, after = self.at(span.start - 1), self.at(span.stop)
        if self.asked.says([*phrase, after]) and after != "the":
            return True
        if phrase[0] in ("not", "不", "没") and _stem(after) not in self.asked.stems - _EMPTY:
            return False
        return self.asked.says([before, *phrase]) or (
            self.asked.says(phrase) and span.stop in self.echoed
        )

    def _neighbours(self) -> Iterator[str]:
        for place in self.places:
            for step in (-1, 1):
                at = place + step
                while self.at(at) in ("the", "a", "an") and step < 0:
                    at += step
                glued = self.at(at) == DASH
                at += step * glued
                if self.at(at) not in _ENDS and self._changes_meaning(at, step, glued):
                    beside = [self.tokens[at], *self.expected]
                    phrase = beside if step < 0 else [*self.expected, self.tokens[at]]
                    if not self.asked.evidence_always_says(phrase, self.expected):
                        yield f"next to {self.quote(range(at, at + 1))}"
        for span in known.BOUND_PHRASES.find(self.tokens):
            touches = HERE in (self.at(span.start - 1), self.at(span.stop))
            if touches and not self.asked.says(self.tokens[span.start : span.stop]):
                yield f"next to {self.quote(span)}"

    def _changes_meaning(self, at: int, step: int, glued: bool) -> bool:
        token, beyond = self.tokens[at], at + step
        if token in known.JOINERS:
            while self.at(beyond) in ("the", "a", "an", PAUSE):
                beyond += step
            if token in known.CHOICES or (self.numeric and self.at(beyond) in ("more", "up")):
                return True
            return beyond in self.new and (not self.numeric or is_number(self.tokens[beyond]))
        if token in (known.BOUNDS if step < 0 else known.BOUNDS_AFTER):
            if token == "least" and not self.asked.stems.isdisjoint(("minim", "must", "need")):
                return False
            return token not in self.asked.words
        if self.numeric and step > 0 and token in UNITS and is_number(self.expected[-1]):
            return self._is_another_unit(token)
        if self.numeric and token in ("per", "each") and step > 0:
            return beyond in self.new and not _TIME.isdisjoint(self.asked.words)
        if token in (("of", "之") if step < 0 else ("'s", "的")) and not self.numeric:
            return beyond in self.new
        if at not in self.new:
            # 北京 is not 北京大学, even if the question happens to hold 大.
            return is_unspaced(token) and at in self.echoed and beyond in self.new
        if is_number(token) or glued:
            return not (self.numeric and (step > 0) and not is_number(token)) and not (
                self.numeric and token.endswith("th") and self.at(beyond) in MONTHS
            )
        if self.numeric:
            return False
        return not self.named or is_unspaced(token) or self.is_name(at)

    def _is_another_unit(self, unit: str) -> bool:
        asked = self.asked.words
        if unit in asked:
            return False
        if unit == "%":
            return self.asked.stems.isdisjoint(("perce", "rat", "shar", "propo", "比", "率"))
        counted = [asked[at + 1] for at, word in enumerate(asked[:-1]) if word in ("many", "少")]
        return any(word in UNITS for word in counted) or (
            unit in CURRENCIES and not CURRENCIES.isdisjoint(asked)
        )

    def _echo(self) -> Iterator[str]:
        """Words from the question prove nothing by being repeated: "Is A or B larger?"."""
        if not self.asked.says(self.expected):
            return
        place = self.places[0]
        before = [at for at in self.echoed if at < place]
        if not known.CHOICES.isdisjoint(self.asked.words) or self.asked.says(["还", "是"]):
            if self.new or any(self.is_name(at) or is_number(self.tokens[at]) for at in before):
                yield "beside another choice from the question"
            if before and self.at(place - 1) not in ("is", "was", "are", "were", "是", PAUSE):
                yield "beside another choice from the question"
        elif self.new or (self.echoed and len(self.places) == 1):
            yield "only as the question does"

    def _rivals(self) -> Iterator[str]:
        """A second number or name, where the first could be an aside."""
        settled = self._is_settled()
        lacks_subject = not self.asked.names <= set(self.tokens)
        for at in self.new:
            if at > self.sentence.stop and settled and self._is_elaboration(at):
                continue
            token = self.tokens[at]
            if is_number(token):
                rival = self._is_rival_number(at)
            elif self.is_name(at) and token not in UNITS:
                if HERE in (self.at(at - 1), self.at(at + 1)) and not self.numeric:
                    continue  # Already accepted as a neighbour.
                opens = self.at(at - 1) in _ENDS
                rival = self.named or (lacks_subject and not opens and token not in MONTHS)
            else:
                rival = at not in self.sentence and not self.numeric and not self.named
            if rival:
                yield f"but also {self.quote(range(at, at + 1))}"

    def _is_rival_number(self, at: int) -> bool:
        if self.written[at].lower() in ("one", "first", "一") and self.at(at + 1) not in UNITS:
            return self.numeric and self.at(at + 1) in MARKS
        numbers = [token for token in self.expected if is_number(token)]
        if not numbers:
            return False
        if self.tokens[at].endswith("th") and self.at(at - 1) in MONTHS:
            return any(number.endswith("th") for number in numbers)
        ours = next((token for token in self.expected if token in UNITS), None)
        theirs = self.at(at + 1)
        if ours is None or theirs not in UNITS:
            return True
        kinds = {
            "time" if unit in _TIME else "money" if unit in CURRENCIES else unit == "%"
            for unit in (ours, theirs)
        }
        return len(kinds) == 1

    def _is_settled(self) -> bool:
        """Whether the first mention answers the question, so that more detail may follow."""
        new = sum(at in self.sentence for at in self.new)
        return not new or sum(at in self.sentence for at in self.echoed) >= min(new, 2)

    def _is_elaboration(self, at: int) -> bool:
        """A later sentence that is neither an item of a list nor a second answer."""
        sentence = self.span(at, _ENDS)
        said = self.tokens[sentence.start : sentence.stop]
        if "answer" in said or "答" in said or "also" in said:
            return False
        if is_number(self.tokens[at]) and self.numeric and self.at(at + 1) in self.expected:
            return False
        new = [index for index in self.new if index in sentence]
        plain = sum(not _is_name(self.written[i]) and not is_number(self.tokens[i]) for i in new)
        echoed = sum(index in sentence for index in self.echoed)
        if is_unspaced(self.tokens[at]):
            return said[0] in "它他她这该其" and plain >= 5 and echoed <= 2
        return plain >= 2 and echoed < max(2, plain) and not known.FUNCTION_WORDS.isdisjoint(said)

    def _drift(self) -> Iterator[str]:
        """New words that may be the real answer, with the expected ones as a remark."""
        if not self.new:
            return
        new = [at for at in self.new if at <= self.sentence.stop or not self._is_elaboration(at)]
        if not self._is_understood():
            yield "in words that the matcher cannot read"
        characters = sum(is_unspaced(self.tokens[at]) for at in new)
        most = _MOST_NEW_WORDS if self.numeric else _MOST_NEW_CHARACTERS
        if characters > most or len(new) - characters > _MOST_NEW_WORDS:
            yield "among much else"
        clause = self.span(self.places[0], (*_ENDS, PAUSE))
        inside = sum(at in clause for at in self.echoed)
        if self.numeric or self.named:
            # A rival would have stood out, so only a remark about something else is left.
            if not inside and len(self.echoed) and sum(at in clause for at in new) > 1:
                yield "in a remark on something else"
        elif (
            any(at not in clause for at in new)
            or (not inside and len(new) > 1)
            or (any(self.tokens[at] in known.JOINERS for at in clause) and len(new) > 1)
        ):
            yield "beside what may be another answer"
        if not self.numeric and not self.echoed and new and self.asked.words:
            beside = (self.at(at) for at in range(self.places[0] + 1, clause.stop))
            if any(token in ("is", "was", "are", "were", "has", "是") for token in beside):
                yield "in a remark on something else"

    def _is_understood(self) -> bool:
        new = [self.tokens[at] for at in self.new]
        if any("\u3040" <= token < "\u3100" for token in self.tokens):
            return False  # Japanese negates in word endings.
        if any(not token.isascii() and token.isalpha() and token < "\u3400" for token in new):
            return False
        if all(is_unspaced(token) or not token.isalpha() for token in new):
            return True
        return len(known.ENGLISH.intersection((*self.tokens, *self.asked.words))) >= min(
            2, len(self.asked.words) // 3
        )
