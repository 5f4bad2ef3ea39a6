"""Stretches that two texts share, across differences that change nothing."""

import itertools
import re
from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass

from rapidfuzz.distance import Levenshtein

from contexteval.diagnosis.words import FILLERS, Range, Text

_LOOKAHEAD = 10
_COMMON_PAIR = 4
_BREAK = re.compile(r"\n|\.\.\.|…")
_FULL_STOP = re.compile(r"(?<!\.)[.!?。！？](?!\.)")

Words = tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Edge:
    """Why a shared stretch goes no further in one direction."""

    cut: bool
    """The other text stops or breaks off here. Otherwise it goes on in other words."""
    stub: int = 0
    """1 if the cut left part of a word behind."""


@dataclass(frozen=True, slots=True)
class Stretch:
    wanted: Range
    found: Range
    left: Edge
    right: Edge


def stretches(
    wanted: Text, within: Range, other: Text, avoid: Container[int] = ()
) -> Iterator[Stretch]:
    """Each longest stretch of `wanted` in `other` that has two words in a row from `within`."""
    first, last = within
    seed = min(2, last - first)
    seen: list[Stretch] = []
    starts: Iterable[int] = range(first, last - seed + 1)
    if last - first > len(other):  # A passage may be a whole document.
        places = (wanted.pairs.get(pair, []) for pair in itertools.pairwise(other.words))
        telling = {start for found in places if len(found) <= _COMMON_PAIR for start in found}
        starts = sorted(start for start in telling if first <= start <= last - seed)
    for start in starts:
        for at, _ in other.find(wanted.words[start : start + seed]):
            if at not in avoid and not any(_holds(known, start, at) for known in seen):
                seen.append(_grow(wanted, start, other, at))
                yield seen[-1]


def differences(ours: Words, theirs: Words) -> Iterator[tuple[Range, Range]]:
    """The places where two near copies differ in more than spelling."""
    for op in Levenshtein.opcodes(ours, theirs):
        here, there = (op.src_start, op.src_end), (op.dest_start, op.dest_end)
        if op.tag != "equal" and not _harmless(ours[slice(*here)], theirs[slice(*there)]):
            yield here, there


def _holds(stretch: Stretch, start: int, at: int) -> bool:
    (first, last), (begin, end) = stretch.wanted, stretch.found
    slack = abs((last - first) - (end - begin))
    return first <= start < last and abs((at - begin) - (start - first)) <= slack


def _grow(wanted: Text, start: int, other: Text, at: int) -> Stretch:
    room = 2 * min(len(wanted), len(other)) + _LOOKAHEAD
    before = (
        wanted.words[max(0, start - room) : start][::-1],
        other.words[max(0, at - room) : at][::-1],
    )
    after = wanted.words[start : start + room], other.words[at : at + room]
    back, back_there, edited_left = _reach(*before, step=-1)
    on, on_there, edited_right = _reach(*after, step=1)
    ours, theirs = (start - back, start + on), (at - back_there, at + on_there)
    return Stretch(
        ours,
        theirs,
        Edge(False) if edited_left else _left_edge(wanted, ours[0], other, theirs[0]),
        Edge(False) if edited_right else _right_edge(wanted, ours[1], other, theirs[1]),
    )


def _reach(ours: Words, theirs: Words, step: int) -> tuple[int, int, bool]:
    """How many words of each agree, and whether they agree again after a real difference."""
    here = there = 0
    while here < len(ours) and there < len(theirs):
        if ours[here] == theirs[there]:
            here, there = here + 1, there + 1
            continue
        ahead = ours[here : here + _LOOKAHEAD], theirs[there : there + _LOOKAHEAD]
        for block in Levenshtein.opcodes(*ahead).as_matching_blocks():
            if block.size >= 2 or (block.size and here + block.a + 1 == len(ours)):
                break
        else:
            # With nothing left to agree on, a respelt last word still belongs to the stretch.
            rest = ahead[0][::step]
            for count in (1, 2):
                if len(rest) <= 2 and _respelt(rest, ahead[1][:count][::step]):
                    return len(ours), there + count, False
            break
        if not _harmless(ahead[0][: block.a][::step], ahead[1][: block.b][::step]):
            return here, there, max(block.a, block.b) <= 4
        here, there = here + block.a, there + block.b
    return here, there, False


def _harmless(ours: Words, theirs: Words) -> bool:
    return _respelt(ours, theirs) or all(word in FILLERS for word in ours + theirs)


def _respelt(ours: Words, theirs: Words) -> bool:
    """One word broken across lines, or the same word with a plural ending."""
    one, other = "".join(ours), "".join(theirs)
    if not (one.isalpha() and other.isalpha()):
        return False
    return one == other or (len(one) > 4 and one.removesuffix("s") == other.removesuffix("s"))


def _left_edge(wanted: Text, start: int, other: Text, at: int) -> Edge:
    if _breaks(other, at):
        return Edge(True)
    stub = start > 0 and wanted.words[start - 1].endswith(other.words[at - 1])
    return Edge(True, 1) if stub and _breaks(other, at - 1) else Edge(False)


def _right_edge(wanted: Text, end: int, other: Text, at: int) -> Edge:
    stub = at < len(other) and end < len(wanted) and wanted.words[end].startswith(other.words[at])
    for extra in (1, 0) if stub else (0,):
        # A sentence that ends sooner than ours is another sentence, not a cut one.
        ends = _FULL_STOP.search(other.gap(at + extra)) and not _FULL_STOP.search(wanted.gap(end))
        if _breaks(other, at + extra) and not ends:
            return Edge(True, extra)
    return Edge(False)


def _breaks(text: Text, index: int) -> bool:
    return index in (0, len(text)) or bool(_BREAK.search(text.gap(index)))
