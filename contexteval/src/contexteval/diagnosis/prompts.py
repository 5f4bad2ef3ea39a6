"""Which call produced the answer, where chunks stand in its prompt, and how to move them."""

import hashlib
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from rapidfuzz import fuzz
from rapidfuzz.distance import Prefix

from contexteval.diagnosis.align import Stretch, stretches
from contexteval.diagnosis.words import Range, Text, read, weight
from contexteval_protocol.trace import Chunk, ModelCall, Trace

_SAME_ANSWER = 80

Identity = tuple[str | None, str | None]


@dataclass(frozen=True, slots=True)
class Shown:
    """A chunk as it stands in a prompt."""

    chunk: Chunk
    text: str
    """As the model read it: perhaps escaped, reflowed or shortened."""
    whole: bool = True
    message: int = 0
    span: Range = (0, 0)

    @property
    def words(self) -> tuple[str, ...]:
        return read(self.text).words


def identity(chunk: Chunk) -> Identity:
    """The same chunk has another score in another search."""
    return chunk.id, chunk.text


def distinct(chunks: Iterable[Chunk]) -> list[Chunk]:
    found: dict[Identity, Chunk] = {}
    for chunk in chunks:
        found.setdefault(identity(chunk), chunk)
    return list(found.values())


def name_of(chunk: Chunk) -> str:
    """Its id. A chunk without one gets a name that is the same in every case."""
    digest = hashlib.sha256((chunk.text or "").encode(errors="replace")).hexdigest()
    return chunk.id if chunk.id is not None else f"text:{digest[:8]}"


def chunks_of(trace: Trace) -> list[Chunk]:
    """Every chunk that retrieval saw, beginning with those that the app was handed."""
    handed = (chunk for retrieval in trace.retrievals for chunk in retrieval.chunks)
    stages = (stage for retrieval in trace.retrievals for stage in retrieval.stages)
    return distinct(itertools.chain(handed, *(stage.chunks for stage in stages)))


def answering_call(trace: Trace) -> ModelCall | None:
    """The call whose reply became the answer, not one that filters, checks or rewords."""
    calls = [call for call in trace.calls if call.generates]
    if len(calls) <= 1:
        return calls[0] if calls else None
    answer = read(trace.answer or "").words
    fits = [_resemblance(_reply(call), answer) for call in calls]
    good = [index for index, fit in enumerate(fits) if fit >= max(max(fits) - 5, _SAME_ANSWER)]
    chosen = good[-1] if good else len(calls) - 1
    chunks = chunks_of(trace)
    for earlier in reversed(range(chosen)):
        draft = _reply(calls[earlier])
        rewords = _resemblance(draft, _reply(calls[chosen])) >= _SAME_ANSWER and any(
            read(message.text).find(draft) for message in calls[chosen].messages
        )
        if rewords and not place(chunks, calls[chosen]):
            chosen = earlier
    return calls[chosen]


def echoes_a_reply(trace: Trace) -> bool:
    """Whether the answer is what a model said in this very trace."""
    answer = read(trace.answer or "").words
    return any(_resemblance(_reply(call), answer) >= _SAME_ANSWER for call in trace.calls)


def place(chunks: Iterable[Chunk], call: ModelCall, question: str = "") -> tuple[Shown, ...]:
    """The chunks that a prompt holds, whole or in part, in the order that the model read them.

    Each word of the prompt belongs to at most one chunk, so a chunk is not found in a neighbour
    that overlaps or resembles it, nor in the question. Ties go to the chunk given first.
    """
    prompt = [read(message.text) for message in call.messages]
    taken: list[set[int]] = [set() for _ in prompt]
    asked = Chunk(None, question)
    texts = [(chunk, text) for chunk in (*chunks, asked) if (text := read(chunk.text or "")).words]
    shown: list[Shown] = []

    def claim(chunk: Chunk, message: int, found: Range, whole: bool) -> bool:
        if not taken[message].isdisjoint(range(*found)):
            return False
        taken[message].update(range(*found))
        if chunk is not asked:
            span = _with_punctuation(prompt[message], found, read(chunk.text or ""))
            shown.append(Shown(chunk, prompt[message].source[slice(*span)], whole, message, span))
        return True

    rest = []
    for chunk, text in sorted(texts, key=lambda pair: -len(pair[1])):
        copies = [(at, found) for at, body in enumerate(prompt) for found in body.find(text.words)]
        if not sum(claim(chunk, at, found, True) for at, found in copies) and chunk is not asked:
            rest.append(chunk)
    parts = [
        (found[1] - found[0], -order, chunk, at, found, whole)
        for order, (chunk, text) in enumerate(texts)
        if chunk in rest
        for at, body in enumerate(prompt)
        for found, whole in _parts(text, body, taken[at])
    ]
    for _, _, chunk, at, found, whole in sorted(parts, key=lambda part: part[:2], reverse=True):
        if chunk in rest and claim(chunk, at, found, whole):
            rest.remove(chunk)
    return tuple(sorted(shown, key=lambda item: (item.message, item.span)))


def remainder(call: ModelCall, shown: Sequence[Shown]) -> Iterator[tuple[int, int, str]]:
    """The text of a prompt around its chunks: message, offset and text."""
    for index, message in enumerate(call.messages):
        edges = [edge for item in shown if item.message == index for edge in item.span]
        for start, end in zip([0, *edges[1::2]], [*edges[::2], len(message.text)], strict=True):
            yield index, start, message.text[start:end]


def rewrite(call: ModelCall, slots: Sequence[Shown], wanted: Sequence[Shown]) -> tuple[str, ...]:
    """The call's messages with `wanted` where `slots` stand."""
    texts = [message.text for message in call.messages]
    if not slots:
        roles = [message.role for message in call.messages]
        last = max((at for at, role in enumerate(roles) if role == "user"), default=len(roles) - 1)
        texts[last] = "\n\n".join([*(item.text for item in wanted), texts[last]])
        return tuple(texts)
    starts = _heading_starts(texts, slots)
    headings = {
        slot.words: texts[slot.message][start : slot.span[0]]
        for slot, start in zip(slots, starts, strict=True)
    }
    pattern = _numbering(list(headings.values()))
    blocks = [
        (pattern(at) if pattern else headings.get(item.words, "")) + item.text
        for at, item in enumerate(wanted)
    ]
    spare = max(0, len(blocks) - len(slots))
    blocks[: spare + 1] = [_separator(texts, slots, starts).join(blocks[: spare + 1])]
    filled = itertools.zip_longest(slots, starts, blocks)
    for slot, start, block in reversed(list(filled)):
        text = texts[slot.message]
        texts[slot.message] = text[:start] + (block or "") + text[slot.span[1] :]
    # Providers refuse an empty message.
    return tuple(
        new if new.strip() or not old.text.strip() else "(none)"
        for new, old in zip(texts, call.messages, strict=True)
    )


def _separator(texts: list[str], slots: Sequence[Shown], starts: list[int]) -> str:
    """The line breaks that the app puts between chunks, or else those that its message uses."""
    text = texts[slots[0].message]
    if len(slots) > 1 and slots[1].message == slots[0].message:
        gap = text[slots[0].span[1] : starts[1]]
        if gap.isspace() and "\n" in gap:
            return gap
    return "\n\n" if "\n\n" in text else "\n"


def _numbering(headings: list[str]) -> Callable[[int], str] | None:
    """For headings that only count, or are all the same: the one for each place, from 0."""
    if len(set(headings)) == 1:
        return lambda at: headings[0]
    first = int("1" in headings[0])
    before, _, after = headings[0].partition(str(first))

    def heading(at: int) -> str:
        return f"{before}{at + first}{after}"

    return heading if headings == list(map(heading, range(len(headings)))) else None


def _heading_starts(texts: list[str], slots: Sequence[Shown]) -> list[int]:
    """Where the title or source line of each chunk begins, so that it can move with the chunk."""
    bare = [slot.span[0] for slot in slots]
    if len(slots) < 2 or slots[0].message != slots[-1].message:
        return bare
    text = texts[slots[0].message]
    gaps = [text[one.span[1] : other.span[0]] for one, other in itertools.pairwise(slots)]
    divider = next((mark for mark in ("\n\n", "\n") if all(mark in gap for gap in gaps)), None)
    if divider is None or any(gap.partition(divider)[0].strip() for gap in gaps):
        return bare
    headings = [gap.partition(divider)[2] for gap in gaps]
    if not all(heading.strip() for heading in headings) or any("</" in gap for gap in gaps):
        return bare
    lines = text[: bare[0]].split("\n")
    headings.insert(0, "\n".join(lines[-1 - headings[0].count("\n") :]))
    return [start - len(heading) for start, heading in zip(bare, headings, strict=True)]


def _parts(chunk: Text, prompt: Text, taken: set[int]) -> Iterator[tuple[Range, bool]]:
    """Where a shortened chunk may stand: its beginning, its end, or some of its sentences."""
    if not prompt.words:
        return
    starts = [first for first, _ in chunk.sentences]
    seeds = [(at, min(at + 2, len(chunk))) for at in (*starts, max(0, len(chunk) - 2))]
    pieces: dict[Range, Stretch] = {}
    for seed in seeds:
        for stretch in stretches(chunk, seed, prompt, avoid=taken):
            length = weight(chunk.words[slice(*stretch.wanted)])
            if length >= (3 if stretch.wanted[0] == 0 else 5):
                pieces[stretch.found] = stretch
    joined: list[Range] = []
    for (start, end), stretch in sorted(pieces.items()):
        while end > start and end - 1 in taken:
            end -= 1
        following = chunk.words[stretch.wanted[1] : stretch.wanted[1] + 1]
        if following and end < len(prompt) and end not in taken:
            end += following[0].startswith(prompt.words[end])
        if stretch.wanted == (0, len(chunk)):
            yield (start, end), True
        elif joined and start <= joined[-1][1]:
            joined[-1] = joined[-1][0], max(end, joined[-1][1])
        else:
            joined.append((start, end))
    yield from ((found, False) for found in joined if found[0] < found[1])


def _with_punctuation(prompt: Text, found: Range, chunk: Text) -> Range:
    """The span of some words, with the marks that the chunk has around them."""
    start, end = prompt.chars(*found)
    first, last = chunk.chars(0, len(chunk))
    before, after = chunk.source[:first].lstrip(), chunk.source[last:].rstrip()
    if prompt.source.endswith(before, 0, start):
        start -= len(before)
    return start, end + Prefix.similarity(after, prompt.source[end : end + len(after)])


def _reply(call: ModelCall) -> tuple[str, ...]:
    if call.reply is None:
        return ()
    # Structured answers often arrive as the arguments of a forced tool call.
    return read(call.reply.text or " ".join(tool.arguments for tool in call.reply.tool_calls)).words


def _resemblance(one: tuple[str, ...], other: tuple[str, ...]) -> float:
    """Mostly whether one holds the other, since apps trim replies and add sources to them."""
    if not one or not other:
        return 0.0
    return 0.85 * fuzz.partial_ratio(one, other) + 0.15 * fuzz.ratio(one, other)
