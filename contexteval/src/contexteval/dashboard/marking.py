"""Text cut into pieces for highlighting. The templates escape each piece."""

import itertools
import re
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
    spans = list(spans)
    edges = sorted({0, len(text), *(edge for span, _ in spans for edge in span)})
    return [
        Piece(text[start:end], " ".join(sorted({it for (a, b), it in spans if a <= start < b})))
        for start, end in itertools.pairwise(edges)
    ]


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
