"""The sections of each model call in a trace."""

import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import get_args

from contexteval.context.cutting import Cut, Cutter
from contexteval.context.finding import Material
from contexteval.context.tokens import calls_text, shared_out, tool_text
from contexteval.records.trajectory import turns_of
from contexteval.words import describe_file
from contexteval_protocol.tokens import estimate_tokens
from contexteval_protocol.trace import JsonObject, Message, ModelCall, SectionType, Trace

TYPES: tuple[SectionType, ...] = get_args(SectionType)

_HELD_BY_PROVIDER = ("previous_response_id", "conversation")


@dataclass(frozen=True, slots=True)
class Section:
    type: SectionType
    source: str
    """A chunk's id, a tool's name or a message's role."""
    text: str
    size: int | None
    """Its own estimate of its tokens. None for what the trace has no text of."""
    identity: object
    """Equal in two calls if the section did not change."""
    material: Material | None = None
    whole: bool = True


@dataclass(frozen=True, slots=True, eq=False)
class Layout:
    """One call's context."""

    number: int
    """Among the trace's calls, from 1."""
    call: ModelCall
    sections: list[Section]
    tokens: list[int]
    """Of each section. They add up to `total`."""
    estimated: bool
    """The provider reported no total."""
    cuts: list[Cut]
    """Of each message."""
    holds: set[Material]
    thorough: bool

    @property
    def total(self) -> int:
        return sum(self.tokens)

    @property
    def counted(self) -> bool:
        """Whether the sections' counts are the provider's own. It only ever gives their sum."""
        return len(self.sections) == 1 and not self.estimated

    def by_type(self) -> list[tuple[SectionType, int]]:
        totals = Counter[SectionType]()
        for section, tokens in zip(self.sections, self.tokens, strict=True):
            totals[section.type] += tokens
        return [(kind, totals[kind]) for kind in TYPES if kind in totals]


class Layouts:
    """Those of every call that generates text, in order."""

    def __init__(self, question: str, trace: Trace) -> None:
        self.trace = trace
        self._cutter = Cutter(trace)
        self.materials = self._cutter.materials
        self._known: dict[tuple[object, ...], list[Section]] = {}
        self._tools: tuple[tuple[JsonObject, ...], list[Section]] = ((), [])
        turns = turns_of(trace)
        self.all = []
        for number, call in enumerate((it for it in trace.calls if it.generates), 1):
            said = (it.input for it in reversed(turns) if it.seq < call.seq and it.input)
            self.all.append(self._layout(number, call, next(said, question).strip()))

    def _layout(self, number: int, call: ModelCall, question: str) -> Layout:
        cuts = self._cutter.cut(call, question if self.trace.is_readable else "")
        if call.tools != self._tools[0]:
            self._tools = call.tools, [self._tool(it) for it in call.tools]
        groups = [[it] for it in self._tools[1]]
        names = {tool.id: tool.name for it in call.messages for tool in it.tool_calls}
        for message, cut, kind in zip(call.messages, cuts, _types(call.messages), strict=True):
            source = names.get(message.tool_call_id, "tool") if message.role == "tool" else None
            if (key := (message, kind, source, len(cut.marked))) not in self._known:
                self._known[key] = list(self._message(message, cut, kind, source or message.role))
            groups.append(self._known[key])
        if len(call.sizes) == len(groups):
            groups = list(map(_resized, groups, call.sizes))
        sections = list(itertools.chain(*groups))
        if any(call.params.get(it) for it in _HELD_BY_PROVIDER):
            sections.insert(0, Section("history", "held by the provider", "", None, "held"))
        usage = call.reply.usage if call.reply else None
        reported = usage.input_tokens if usage else 0
        return Layout(
            number,
            call,
            sections,
            shared_out([it.size for it in sections], reported),
            not (usage and reported) or usage.estimated,
            cuts,
            set[Material]().union(*(it.holds for it in cuts)),
            all(it.thorough for it in cuts),
        )

    def _tool(self, tool: JsonObject) -> Section:
        text, inner = tool_text(tool), tool.get("function")
        name = (inner if isinstance(inner, dict) else tool).get("name") or tool.get("type")
        return Section("tool_definition", str(name or "tool"), text, estimate_tokens(text), text)

    def _message(
        self, message: Message, cut: Cut, kind: SectionType, source: str
    ) -> Iterator[Section]:
        # What the app wrote around the question is not the user's.
        wraps = kind == "user_message" and any(it.type == kind for it in cut.marked)
        if not self.trace.is_readable:
            text = "\n".join(filter(None, [message.text, calls_text(message)]))
            yield Section(kind, source, text, estimate_tokens(text), text)
        else:
            for piece in cut.pieces():
                text, it = cut.text[piece.start : piece.end], piece.material
                own = kind if piece.type == "user_message" and not it else piece.type
                yield Section(
                    own or ("instruction" if wraps else kind),
                    it.name if it else source,
                    text,
                    estimate_tokens(text),
                    it if it and piece.whole else text.strip(),
                    it,
                    piece.whole,
                )
            if text := calls_text(message):
                yield Section(kind, "tool call", text, estimate_tokens(text), text)
        for file in message.media:
            text = describe_file(file.media_type, file.size)
            yield Section(kind, file.media_type, text, None, file.digest)


def _types(messages: Sequence[Message]) -> Iterator[SectionType]:
    roles = [it.role for it in messages]
    asked = max((at for at, role in enumerate(roles) if role == "user"), default=0)
    replied = max((at for at in range(asked) if roles[at] == "assistant"), default=-1)
    for at, role in enumerate(roles):
        if role in ("system", "developer"):
            yield "instruction" if at else "system_prompt"
        elif role == "tool":
            yield "tool_result"
        else:
            yield "user_message" if role == "user" and at > replied else "history"


def _resized(group: list[Section], size: int) -> list[Section]:
    """With the size from before redaction, which also tells apart texts that now look the same."""
    return [replace(it, size=size, identity=(it.identity, size)) for it in group[:1]] + group[1:]
