"""Text as comparable words that remember where they stand.

Escaping, case, accents, punctuation and spacing are gone from the words, so that a passage reads
the same in a document, in a chunk and in a prompt. In scripts without spaces a character is a word.
"""

import bisect
import functools
import html
import itertools
import operator
import re
import threading
import unicodedata
from array import array
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import cachetools

Range = tuple[int, int]
"""From the first word or character up to, and not including, the last."""

_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30fa\u30fc-\u30ff\u3400-\u9fff"
_UNSPACED += "\uf900-\ufaff\U00020000-\U0003ffff"
_MARKS = "\u00ad\u0300-\u036f\u0591-\u05bd\u064b-\u065f\u0900-\u0963\u0981-\u0dff"
_NUMERALS = "零〇一二三四五六七八九十百千万亿两"
_WORD = re.compile(
    rf"""</?[a-z][a-z0-9]{{0,9}}\s?/?> | \[\d{{1,3}}\]  # Tags and citations are not words.
    | ( [{_NUMERALS}]+ | [{_UNSPACED}]
      | (?:(?<![\w%)])[-−])? \d+(?:[.,]\d+)*
      | (?:[^\W\d_{_UNSPACED}]|[{_MARKS}])+ (?:['’]t\b|\+\+|\#(?!\w))?
      | [$€£¥%] )""",
    re.VERBOSE,
)
_ESCAPE = re.compile(
    r"""\\+u[dD][89abAB][0-9a-fA-F]{2}\\+u[0-9a-fA-F]{4} | \\+u[0-9a-fA-F]{4} | \\+x[0-9a-f]{2}
    | \\+[nrtf"'/] | &(?:amp;)*\#?[0-9A-Za-z]{2,8};""",
    re.VERBOSE,
)
_CODE_POINT = re.compile(r"\\+u([dD][89abAB]..)\\+u(....)|\\+[ux](\w+)")
_CONTROLS = {"n": "\n", "r": "\r", "t": "\t", "f": "\f"}
_FOLDED = dict.fromkeys([*range(0x300, 0x370), 0xAD]) | {0x2019: "'", 0x2212: "-"}
_THOUSANDS = re.compile(r",(?=\d{3}(?!\d))")
_IS_UNSPACED = re.compile(f"[{_UNSPACED}]").match
_HAS_UNSPACED = re.compile(f"[{_UNSPACED}]").search
_KEPT_CHARACTERS = 2_500_000
"""Of the texts last read. Once it is indexed, a text takes some 20 bytes a character."""


def _set_of(words: str) -> frozenset[str]:
    return frozenset(words.split())


_HARD_END = re.compile(r"[。！？।]|\n\s*\n|\n\s*[-*•|#]")
_SOFT_END = re.compile(r"[.!?؟]\S*\s")
_TITLES = _set_of("mr mrs ms dr st jr sr prof vs no inc ltd co mt gen rev")

FILLERS = _set_of("a an the that which also is are was were has have s")
"""Words whose loss or exchange leaves a statement as it was."""

_COMMON = FILLERS | _set_of(
    """about after all and any as at be been before being between by can could did do does during
    for from had he her him his how i if in into it its kind many may me much my name of on one or
    our she should so some than their them there these they this those to type us we what when
    where who whom whose why will with would you your
    的 了 是 在 和 与 有 什 么 哪 谁 多 少 几 吗 呢 个 为 何 这 那 些"""
)
_NEGATIONS = _set_of(
    """no not never cannot none nor neither without nicht kein keine pas jamais nunca não non не
    不 没 未 无 非 沒 無"""
)


@dataclass(frozen=True)
class Text:
    source: str
    plain: str
    """The source with its escapes read."""
    words: tuple[str, ...]
    _starts: Sequence[int] = field(compare=False)
    _ends: Sequence[int] = field(compare=False)
    _shifts: tuple[Range, ...]
    """After each escape: the offset in `plain`, and how much further on the source is."""

    def __len__(self) -> int:
        return len(self.words)

    def chars(self, start: int, end: int) -> Range:
        """Where these words stand in the source."""
        return self._in_source(self._starts[start]), self._in_source(self._ends[end - 1])

    def gap(self, index: int) -> str:
        """What stands before a word, or after the last one."""
        start = self._ends[index - 1] if index else 0
        return self.plain[start : self._starts[index] if index < len(self) else None]

    def is_specific(self, index: int) -> bool:
        """A number, or a name as far as capitals show it."""
        first = self.plain[self._starts[index]]
        word = self.words[index]
        return word[-1].isdigit() or first in _NUMERALS or (first.isupper() and word not in _COMMON)

    def find(self, words: tuple[str, ...]) -> list[Range]:
        """Every occurrence of these words in a row."""
        if not words:
            return []
        wanted, line, found = _in_line(words), self._line, []
        index = counted = 0
        at = line.find(wanted)
        while at >= 0:
            index, counted = index + line.count("\0", counted, at), at
            found.append((index, index + len(words)))
            at = line.find(wanted, at + 1)
        return found

    def sentence_around(self, start: int, end: int) -> Range:
        return (
            next(first for first, last in self.sentences if last > start),
            next(last for _, last in self.sentences if last >= end),
        )

    @functools.cached_property
    def _line(self) -> str:
        return _in_line(self.words)

    @functools.cached_property
    def pairs(self) -> dict[tuple[str, str], list[int]]:
        found: dict[tuple[str, str], list[int]] = {}
        for index, pair in enumerate(itertools.pairwise(self.words)):
            found.setdefault(pair, []).append(index)
        return found

    @functools.cached_property
    def sentences(self) -> tuple[Range, ...]:
        starts = [index for index in range(len(self)) if not index or self._opens_sentence(index)]
        return tuple(itertools.pairwise([*starts, len(self)]))

    def _opens_sentence(self, index: int) -> bool:
        gap = self.gap(index)
        if len(gap) < 2 and gap in " ,":
            return False
        if _HARD_END.search(gap):
            return True
        before = self.words[index - 1]
        shortened = before in _TITLES or (
            len(before) == 1 and before.isascii() and before.isalpha()
        )
        goes_on = self.plain[self._starts[index]].islower()
        return bool(_SOFT_END.search(gap)) and not shortened and not goes_on

    def _in_source(self, offset: int) -> int:
        passed = bisect.bisect_right(self._shifts, offset, key=lambda shift: shift[0])
        return offset + (self._shifts[passed - 1][1] if passed else 0)


def _in_line(words: Sequence[str]) -> str:
    """As one string, which is quick to search. No word holds the separator."""
    return "\0".join(("", *words, ""))


def _room_for(text: Text) -> int:
    """Even a huge text is kept, since it would be the slowest to read again."""
    return min(len(text.source) + 100, _KEPT_CHARACTERS // 4)


@cachetools.cached(cachetools.LRUCache(_KEPT_CHARACTERS, _room_for), str, threading.Lock())
def read(source: str) -> Text:
    plain, shifts = _unescape(source)
    found = list(filter(operator.attrgetter("lastindex"), _WORD.finditer(plain)))
    words = tuple(map(_fold, map(operator.itemgetter(0), found)))
    starts, ends = array("I", map(re.Match.start, found)), array("I", map(re.Match.end, found))
    return Text(source, plain, words, starts, ends, shifts)


def weight(words: Iterable[str]) -> float:
    """A length that compares across scripts: two unspaced characters make about one word."""
    return sum(0.5 if _IS_UNSPACED(word) else 1.0 for word in words)


def is_unspaced(word: str) -> bool:
    return bool(_IS_UNSPACED(word))


def terms(words: tuple[str, ...]) -> set[str]:
    """What a text is about: stems of its content words, and pairs of unspaced characters."""
    if not _HAS_UNSPACED("".join(words)):
        return set(map(_stem, set(words) - _COMMON))
    found = set()
    for word, following in itertools.zip_longest(words, words[1:], fillvalue=""):
        if word in _COMMON:
            continue
        if not _IS_UNSPACED(word):
            found.add(_stem(word))
        elif _IS_UNSPACED(following) and following not in _COMMON:
            found.add(word + following)
    return found


def negations(words: Iterable[str]) -> int:
    return sum(word in _NEGATIONS or word.endswith("n't") for word in words)


@functools.lru_cache(maxsize=65536)
def _stem(word: str) -> str:
    return re.sub(r"(?<=\w{3})(?:ing|ed|es|e|s)$", "", word)[:7] if word.isalpha() else word


@functools.lru_cache(maxsize=65536)
def _fold(word: str) -> str:
    folded = unicodedata.normalize("NFKD", word).casefold().translate(_FOLDED)
    return _THOUSANDS.sub("", folded) or word


def _unescape(source: str) -> tuple[str, tuple[Range, ...]]:
    shifts: list[Range] = []

    def replace(match: re.Match[str]) -> str:
        text = _meaning(match[0])
        ahead = (shifts[-1][1] if shifts else 0) + len(match[0]) - len(text)
        shifts.append((match.end() - ahead, ahead))
        return text

    return _ESCAPE.sub(replace, source), tuple(shifts)


def _meaning(escape: str) -> str:
    if escape[0] == "&":
        return html.unescape(re.sub(r"^&(amp;)+(?=.)", "&", escape))
    if code := _CODE_POINT.fullmatch(escape):
        units = "".join(chr(int(part, 16)) for part in code.groups() if part)
        return units.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return _CONTROLS.get(escape[-1], escape[-1])
