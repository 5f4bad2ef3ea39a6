"""What was at hand for a call and not sent, with the reason where the trace shows one."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

from contexteval.context.finding import Material
from contexteval.context.sections import Layout, Layouts
from contexteval.diagnosis.prompts import Identity, distinct, identity, name_of
from contexteval_protocol.tokens import estimate_tokens
from contexteval_protocol.trace import Packing, Retrieval, SectionType


@dataclass(frozen=True, slots=True)
class LeftOut:
    name: str
    text: str
    tokens: int | None
    reason: str
    """An assembler's, or `reranker`, `retriever`, `intervention`, `other_call`, `unknown`."""
    detail: str
    type: SectionType = "retrieval"
    source: str | None = None


def packings_of(layouts: Layouts, layout: Layout) -> list[Packing]:
    """The assemblers whose work this call carries."""
    since = layouts.all[layout.number - 2].call.seq if layout.number > 1 else 0
    earlier = [it for it in layouts.trace.packings if it.seq < layout.call.seq]

    def carried(packing: Packing) -> bool:
        kept = [layouts.materials.get(it.text.strip()) for it in packing.items if not it.reason]
        return not layout.holds.isdisjoint(kept) if any(kept) else packing.seq > since

    fresh = [it for it in earlier if it.seq > since and carried(it)]
    return fresh or list(itertools.islice(filter(carried, reversed(earlier)), 1))


def left_out(layouts: Layouts, layout: Layout) -> Iterator[LeftOut]:
    """The newest first. In a redacted trace, only what an assembler or a later stage dropped."""
    listed: set[object] = set()
    for packing in packings_of(layouts, layout):
        for it in packing.items:
            if it.reason:
                listed |= {it.id, it.text.strip()}
                yield LeftOut(it.id, it.text, it.tokens, it.reason, it.detail, it.type, it.source)
    readable, nearest = layouts.trace.is_readable, dict[Material | None, int]()
    for other in sorted(layouts.all, key=lambda it: -abs(it.number - layout.number)):
        nearest |= dict.fromkeys(other.holds, other.number)
    for retrieval in reversed(layouts.trace.retrievals):
        stages = retrieval.stages[::-1] if retrieval.seq < layout.call.seq else ()
        dropped = _dropped(retrieval) if stages else {}
        for chunk in distinct(chunk for stage in stages for chunk in stage.chunks):
            text = (chunk.text or "").strip()
            key = text if readable and text else chunk.id
            material = layouts.materials.get(text)
            if key in listed or chunk.id in listed or material in layout.holds:
                continue
            # With no text to look for, it may well have been sent.
            absent = _not_found(layout, nearest.get(material)) if material else None
            if why := dropped.get(identity(chunk), absent):
                listed.add(key)
                tokens = estimate_tokens(text) if readable and text else None
                yield LeftOut(name_of(chunk), text, tokens, *why)


def _dropped(retrieval: Retrieval) -> dict[Identity, tuple[str, str]]:
    found: dict[Identity, tuple[str, str]] = {}
    for stage, following in itertools.pairwise(retrieval.stages):
        kind = "retriever" if following.kind == "store" else following.kind
        why = kind, f"{following.name} kept {len(following.chunks)}"
        found |= dict.fromkeys(map(identity, stage.chunks), why)
    # A store may give only ids, for the retriever around it to add the text.
    handed = {it.id or identity(it) for it in retrieval.chunks}
    return {key: why for key, why in found.items() if (key[0] or key) not in handed}


def _not_found(layout: Layout, sent_in: int | None) -> tuple[str, str]:
    if sent_in:
        return "other_call", f"sent in call {sent_in}"
    if not layout.thorough:
        return "unknown", "not there word for word, but it may be there shortened"
    return "unknown", "the app had it, and did not send it"
