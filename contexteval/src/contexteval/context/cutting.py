"""Cut each message into pieces that join to exactly its text."""

import bisect
import functools
import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from contexteval.context.finding import Finder, Material, materials_of
from contexteval.diagnosis.prompts import place
from contexteval_protocol.trace import Message, ModelCall, SectionType, Trace

_CLOSE_READING = 300_000
"""Characters of one trace that are compared word by word, which is a hundred times slower."""
_LONGEST_HEADING = 160
_SHORT = 40
_TAG = re.compile(r"<(memory|memories|instructions?)\b[^<>]{0,200}>")
_WORD = re.compile(r"[^\W\d_]")


@dataclass(frozen=True, slots=True)
class Piece:
    start: int
    end: int
    type: SectionType | None = None
    """None leaves it to the message's role."""
    material: Material | None = None
    whole: bool = True


@dataclass(slots=True)
class Cut:
    text: str
    marked: list[Piece] = field(default_factory=list)
    """In order, and without overlap."""
    holds: set[Material] = field(default_factory=set)
    thorough: bool = True
    """False if a chunk that the app reworded or shortened may have been missed."""

    def claim(self, piece: Piece) -> None:
        at = bisect.bisect_left(self.marked, piece.start, key=lambda it: it.start)
        if not any(
            it.start < piece.end and piece.start < it.end
            for it in self.marked[max(0, at - 1) : at + 1]
        ):
            self.marked.insert(at, piece)

    def gaps(self) -> list[tuple[int, int]]:
        edges = [0, *(edge for it in self.marked for edge in (it.start, it.end)), len(self.text)]
        return [(a, b) for a, b in zip(edges[::2], edges[1::2], strict=True) if a < b]

    def pieces(self) -> Iterator[Piece]:
        """What only separates pieces joins one of them, and a chunk takes its heading."""
        done = 0
        for before, piece, after in zip(
            [None, *self.marked], self.marked, [*self.marked[1:], None], strict=False
        ):
            gap = self.text[done : piece.start]
            heading = before and before.material and piece.material and len(gap) <= _LONGEST_HEADING
            if not heading and _WORD.search(gap):
                yield Piece(done, piece.start)
                done = piece.start
            end = piece.end if after or _WORD.search(self.text, piece.end) else len(self.text)
            yield Piece(done, end, piece.type, piece.material, piece.whole)
            done = end
        if done < len(self.text):
            yield Piece(done, len(self.text))


class Cutter:
    """Give it a trace's calls in order. A message that they repeat is cut once."""

    def __init__(self, trace: Trace) -> None:
        self.materials = materials_of(trace) if trace.is_readable else {}
        self._all = sorted(self.materials.values(), key=lambda it: it.seq)
        self._shortest = min(map(len, self.materials), default=0)
        self._allowance = _CLOSE_READING // max(1, sum(it.generates for it in trace.calls))
        self._cuts: dict[str, Cut] = {}
        self._at_hand = 0
        """How many of the materials were there for the last call."""

    def cut(self, call: ModelCall, question: str) -> list[Cut]:
        older = self._at_hand
        self._at_hand = bisect.bisect(self._all, call.seq, key=lambda it: it.seq)
        newest = Finder(self._all[older : self._at_hand])
        texts = dict.fromkeys(it.text for it in call.messages if it.text not in self._cuts)
        fresh = [self._cuts.setdefault(it, Cut(it)) for it in texts]
        for cut in fresh:
            _mark_copies(cut, newest, [(0, len(cut.text))], call.seq, question)
            if older and (gaps := [(a, b) for a, b in cut.gaps() if b - a >= self._shortest]):
                _mark_copies(cut, self._everything, gaps, call.seq, question)
        cuts = [self._cuts[it.text] for it in call.messages]
        held = set[Material]().union(*(it.holds for it in cuts))
        absent = [it for it in self._all[: self._at_hand] if it not in held]
        self._read_closely(call, fresh, absent, question)
        for cut in fresh:
            _mark_tags(cut)
        asking = next((it for it in reversed(call.messages) if it.role == "user"), None)
        if asking and question:
            _mark_question(self._cuts[asking.text], question)
        return cuts

    @functools.cached_property
    def _everything(self) -> Finder:
        return Finder(self._all)

    def _read_closely(
        self, call: ModelCall, cuts: Sequence[Cut], absent: list[Material], question: str
    ) -> None:
        """As diagnosis does, for what is not there verbatim. The newest chunks go first."""
        gaps = [(it, a, b) for it in cuts for a, b in it.gaps() if _WORD.search(it.text, a, b)]
        if not (gaps and absent):
            return
        room = self._allowance - sum(b - a for _, a, b in gaps)
        absent.sort(key=lambda it: -it.seq)
        sizes = itertools.accumulate(len(it.text) for it in absent)
        tried = absent[: sum(1 for _ in itertools.takewhile(room.__ge__, sizes))]
        for cut, _, _ in gaps:
            cut.thorough = len(tried) == len(absent)
        if not tried:
            return
        rest = replace(call, messages=tuple(Message("user", it.text[a:b]) for it, a, b in gaps))
        by_chunk = {id(it.chunk): it for it in tried}
        for shown in place([it.chunk for it in tried], rest, question):
            (cut, offset, _), it = gaps[shown.message], by_chunk[id(shown.chunk)]
            cut.holds.add(it)
            cut.claim(
                Piece(offset + shown.span[0], offset + shown.span[1], it.type, it, shown.whole)
            )


def _mark_copies(
    cut: Cut, finder: Finder, within: list[tuple[int, int]], seq: int, question: str
) -> None:
    found = [(a + i, a + j, it) for a, b in within for i, j, it in finder.find(cut.text[a:b])]
    asked = cut.text.rfind(question) if question and found else -1
    for start, end, it in sorted(found, key=lambda it: (it[0] - it[1], it[0])):
        in_question = 0 <= asked <= start and end <= asked + len(question)
        if it.seq < seq and not (in_question and end - start < _SHORT):
            cut.holds.add(it)
            cut.claim(Piece(start, end, it.type, it))


def _mark_tags(cut: Cut) -> None:
    for opening in _TAG.finditer(cut.text) if "<" in cut.text else ():
        if (end := cut.text.find(closing := f"</{opening[1]}>", opening.end())) >= 0:
            kind: SectionType = "memory" if opening[1].startswith("m") else "instruction"
            start, end = opening.start(), end + len(closing)
            cut.marked = [
                replace(it, type=kind) if start <= it.start < end and kind == "memory" else it
                for it in cut.marked
            ]
            for a, b in cut.gaps():
                if max(a, start) < min(b, end):
                    cut.claim(Piece(max(a, start), min(b, end), kind))


def _mark_question(cut: Cut, question: str) -> None:
    if not any(it.type == "user_message" for it in cut.marked):
        for a, b in reversed(cut.gaps()):
            if (at := cut.text.rfind(question, a, b)) >= 0:
                return cut.claim(Piece(at, at + len(question), "user_message"))
    return None
