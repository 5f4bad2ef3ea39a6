"""Text cut into pieces for highlighting. The templates escape each piece."""

import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from difflib import SequenceMatcher

from contexteval.diagnosis.words import Range

_MOST_COMPARED_WORDS = 2000


@dataclass(frozen=True, slots=True)
class Piece:
    text: str
    kinds: str = ""
    """CSS classes."""


def marked(text: str, spans: Iterable[tuple[Range, str]]) -> list[Piece]:
    """Spans may overlap. The pieces join to exactly the text."""
    steps = defaultdict[int, Counter[str]](Counter)
    for (start, end), kind in spans:
        if start < end:
            steps[start][kind] += 1
            steps[end][kind] -= 1
    pieces, inside = [], Counter[str]()
    for start, end in itertools.pairwise(sorted({0, len(text), *steps})):
        inside += steps[start]
        pieces.append(Piece(text[start:end], " ".join(sorted(inside))))
    return pieces


def contrasted(before: str, after: str) -> tuple[list[Piece], list[Piece]]:
    """Both texts, with the words that only one has marked. Unrelated texts stay plain."""
    old, new = (re.findall(r"\w+|\W", text) for text in (before, after))
    if max(len(old), len(new)) <= 2 * _MOST_COMPARED_WORDS:
        matcher = SequenceMatcher(str.isspace, old, new)
        if matcher.ratio() >= 0.5:
            steps = matcher.get_opcodes()
            return (
                [Piece("".join(old[a:b]), "gone" * (it != "equal")) for it, a, b, _, _ in steps],
                [Piece("".join(new[a:b]), "new" * (it != "equal")) for it, _, _, a, b in steps],
            )
    return [Piece(before)], [Piece(after)]
