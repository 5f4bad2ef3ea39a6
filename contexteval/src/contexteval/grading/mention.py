"""Reasons to doubt an answer that contains the expected words.

Containing them proves little: "Not Paris", "Lyon, near Paris" and "Paris or Lyon" all do. So each
other word must be accounted for. It comes from the question, it only frames the answer, or it is
*new*; and new words pass only where they cannot be a different answer.
"""

from collections.abc import Iterator

from contexteval.grading import vocabulary as known
from contexteval.grading.arrangement import misplaced
from contexteval.grading.reading import EMPTY, ENDS, HERE, Asked, Reading, is_capitalised
from contexteval.grading.text import (
    ASK,
    CURRENCIES,
    DASH,
    MARKS,
    MONTHS,
    PAUSE,
    SLASH,
    UNITS,
    is_number,
    is_unspaced,
    stem,
)

_TIME = frozenset(
    ("ms", "second", "minute", "hour", "day", "week", "month", "year", *"年月日天周秒")
)
_MOST_NEW_WORDS = 8
_MOST_NEW_CHARACTERS = 3


class Mention(Reading):
    """An answer in which `HERE` stands for the expected words."""

    def __init__(
        self, asked: Asked, found: list[str], written: list[str], expected: list[str], named: bool
    ) -> None:
        super().__init__(asked, found, written)
        self.expected, self.named = expected, named
        self.places = [at for at, token in enumerate(found) if token == HERE]
        self.sentence = self.span(self.places[0], ENDS)
        self._excuse_region()
        self.numeric = any(map(is_number, expected[:2])) and len(expected) <= 6

    def _excuse_region(self) -> None:
        """In "in Lisbon, Portugal." the last name says where the first is. A list needs "and"."""
        place = self.places[0]
        region = range(place + 2, self.sentence.stop)
        opens = self.named and (self.at(place - 1), self.at(place + 1)) == ("in", PAUSE)
        if opens and len(region) <= 2 and all(map(self.is_name, region)):
            self.new = [at for at in self.new if at not in region]

    def doubt(self, strict: bool) -> str | None:
        checks = (
            self._wording,
            self._neighbours,
            self._echo,
            self._rivals,
            self._drift,
            self._footing,
            self._reported,
        )
        reasons = (reason for check in checks for reason in check())
        reason = next(reasons, None) or next(misplaced(self), None)
        new = [self.tokens[at] for at in self.new]
        if strict and new and not (reason or self.asked.vouches(new, self.expected)):
            return "with words from neither the question nor the evidence"
        return reason

    def _wording(self) -> Iterator[str]:
        if ASK in (self.at(self.sentence.stop), self.at(self.sentence.stop + 1)):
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
        for at in self.new:
            if not known.OPPOSITES.get(stem(self.tokens[at]), set()).isdisjoint(self.asked.stems):
                yield f"with {self.quote(range(at, at + 1))}"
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
        if phrase[0] in ("not", "不", "没") and stem(after) not in self.asked.stems - EMPTY:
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
                if self.at(at) not in ENDS and self._changes_meaning(at, step, glued):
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
            return self._joins_another(at, step)
        if token in (known.BOUNDS if step < 0 else known.BOUNDS_AFTER):
            if token == "least" and not self.asked.stems.isdisjoint(("minim", "must", "need")):
                return False
            if token in ("over", "above") and "threshold" in self.asked.words:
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

    def _joins_another(self, at: int, step: int) -> bool:
        token, beyond = self.tokens[at], at + step
        while self.at(beyond) in ("the", "a", "an", PAUSE):
            beyond += step
        if token in known.CHOICES or (self.numeric and self.at(beyond) in ("more", "up")):
            return True
        if token == SLASH and self.numeric and step > 0 and self.at(beyond) in known.RATES:
            return False
        if not self.restates and (token == SLASH or self.written[at] == "、"):
            return True
        if self.numeric:
            return is_number(self.at(beyond))
        return beyond in self.new or (beyond in self.echoed and not self.restates)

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
                opens = self.at(at - 1) in ENDS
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
        sentence = self.span(at, ENDS)
        said = self.tokens[sentence.start : sentence.stop]
        if "answer" in said or "答" in said or "also" in said:
            return False
        if is_number(self.tokens[at]) and self.numeric and self.at(at + 1) in self.expected:
            return False
        new = [index for index in self.new if index in sentence]
        plain = sum(
            not is_capitalised(self.written[i]) and not is_number(self.tokens[i]) for i in new
        )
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
        clause = self.span(self.places[0], (*ENDS, PAUSE))
        inside = sum(at in clause for at in self.echoed)
        if self.numeric or self.named:
            # A rival would have stood out, so only a remark about something else is left.
            if not inside and len(self.echoed) and sum(at in clause for at in new) > 1:
                yield "in a remark on something else"
        else:
            listed = any(self.tokens[at] in known.JOINERS for at in clause)
            if any(at not in clause for at in new) or (len(new) > 1 and (listed or not inside)):
                yield "beside what may be another answer"
        if not self.numeric and not self.echoed and new and self.asked.words:
            beside = (self.at(at) for at in range(self.places[0] + 1, clause.stop))
            if any(token in ("is", "was", "are", "were", "has", "是") for token in beside):
                yield "in a remark on something else"

    def _footing(self) -> Iterator[str]:
        """No list holds every way to disown an answer, so unknown words need something behind them.

        That is the question's own words, or the evidence, or the shape of a plain statement.
        """
        new = [at for at in self.new if at in self.sentence and self.tokens[at] not in known.RATES]
        anchors = {self.tokens[at] for at in self.echoed if at in self.sentence}
        if not new or sum(1 if is_unspaced(word) else 2 for word in anchors) >= 2:
            return
        place = before = self.places[0]
        while self.at(before := before - 1) in ("the", "a", "an"):
            pass
        clause = self.span(place, (*ENDS, PAUSE))
        is_plain = (
            (self.numeric or self.named)
            and self.at(before) in known.LINKS
            and all(at in clause for at in new)
            and (self.at(place + 1) in MARKS or self.at(place + 1) in known.TAILS)
            # "The documents are silent on it" is about the sources, and not about the subject.
            and known.NARRATORS.isdisjoint(self.tokens[clause.start : place])
        )
        if not (is_plain or self.asked.vouches([self.tokens[at] for at in new], self.expected)):
            yield "in words that the matcher cannot vouch for"

    def _reported(self) -> Iterator[str]:
        """In "It is a stretch to say that …", all turns on a word that is not known."""
        place = self.places[0]
        clause = self.span(place, (*ENDS, PAUSE))
        start = min(at for at in (*self.echoed, place) if at in clause)
        lead = [self.tokens[at] for at in self.new if clause.start <= at < start]
        narrated = not known.NARRATORS.isdisjoint(self.tokens[clause.start : start])
        # A word right before one of the question's nouns is an adjective: "Standard shipping".
        describes = start - 1 in self.new and start != place and not is_unspaced(self.tokens[start])
        framed = lead and (narrated or (self.restates and self._opens_bare(clause, describes)))
        if framed and not self.asked.vouches(lead, self.expected):
            yield "only as something said"  # "I wish …", with no "that" to give it away.
        for at in range(self.sentence.start, place):
            token = self.tokens[at]
            if token in known.REPORTING and not self.asked.says(self.tokens[at : at + 2]):
                # Chinese puts the comment after what it reports.
                reach = clause if is_unspaced(token) else range(at)
                new = [self.tokens[i] for i in self.new if i in reach and i in self.sentence]
                if new and not self.asked.vouches(new, self.expected):
                    yield "only as something said"

    def _opens_bare(self, clause: range, describes: bool) -> bool:
        """Whether an unknown word opens the clause, as a command would: "Imagine the …"."""
        first = clause.start
        if is_unspaced(self.tokens[first]):
            return True
        return first in self.new and not describes and self.at(first + 1) in ("the", "a", HERE)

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
