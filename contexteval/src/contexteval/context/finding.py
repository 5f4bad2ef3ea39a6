"""Find the texts that a trace retrieved or assembled in its prompts, in linear time."""

import itertools
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from json.encoder import encode_basestring, encode_basestring_ascii

from ahocorasick_rs import AhoCorasick

from contexteval.diagnosis.prompts import name_of
from contexteval_protocol.trace import Chunk, SectionType, Trace

_ANCHOR = 16
_SHORT = 24
_ESCAPED = re.compile(r'[^ -~]|["\\]').search
_FORMS: tuple[Callable[[str], str], ...] = (
    str,
    lambda text: encode_basestring_ascii(text)[1:-1],
    lambda text: encode_basestring(text)[1:-1],
    lambda text: repr(text + "\"'")[1:-4].replace("\\'", "'"),
)
"""As written, and as in JSON or a printed list."""


@dataclass(slots=True, eq=False)
class Material:
    """A text that was at hand for the prompts."""

    chunk: Chunk
    text: str
    seq: int
    """When it was first at hand."""
    type: SectionType = "retrieval"
    source: str | None = None

    @property
    def name(self) -> str:
        return self.source or name_of(self.chunk)


def materials_of(trace: Trace) -> dict[str, Material]:
    """By text."""
    found: dict[str, Material] = {}
    for retrieval in trace.retrievals:
        for chunk in itertools.chain(*(stage.chunks for stage in retrieval.stages[::-1])):
            if (text := (chunk.text or "").strip()) and text not in found:
                found[text] = Material(chunk, text, retrieval.seq)
    for packing in trace.packings:
        for item in sorted(packing.items, key=lambda it: it.reason is not None):
            if (text := item.text.strip()) and text not in found:
                chunk = Chunk(item.id, item.text, item.score, {"source": item.source})
                found[text] = Material(chunk, text, packing.seq, item.type, item.source)
            elif text and not item.reason:
                found[text].type = item.type
    return found


class Finder:
    def __init__(self, materials: Iterable[Material]) -> None:
        anchors: dict[str, list[Material]] = {}
        for it in materials:
            # From the middle, since many chunks open with the same title.
            start = max(0, len(it.text) - _ANCHOR) // 2
            anchor = it.text[start : start + _ANCHOR]
            for written in {form(anchor) for form in _FORMS} if _ESCAPED(anchor) else [anchor]:
                anchors.setdefault(written, []).append(it)
        self._owners, self._forms = list(anchors.values()), list(_FORMS)
        self._search = AhoCorasick(anchors, store_patterns=False)

    def find(self, text: str) -> Iterator[tuple[int, int, Material]]:
        """Every whole copy, with its start and end. Copies may overlap."""
        hits = self._search.find_matches_as_indexes(text, overlapping=True) if self._owners else ()
        for index, at, after in hits:
            for it in self._owners[index]:
                for tried, form in enumerate(self._forms):
                    written = form(it.text)
                    start = at - written.find(text[at:after])
                    if 0 <= start <= at and text.startswith(written, start):
                        self._forms.insert(0, self._forms.pop(tried))  # Its neighbours are alike.
                        end = start + len(written)
                        if len(written) > _SHORT or not _inside_a_word(text, start, end):
                            yield start, end, it
                        break


def _inside_a_word(text: str, start: int, end: int) -> bool:
    edges = text[max(0, start - 1) : start + 1], text[end - 1 : end + 1]
    return any(len(it) == 2 and it.isascii() and it.isalnum() for it in edges)
