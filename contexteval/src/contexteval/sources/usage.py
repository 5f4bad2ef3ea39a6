"""The texts that a run retrieved and sent."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from urllib.parse import unquote

from contexteval.context.sections import Layouts
from contexteval.diagnosis.prompts import chunks_of
from contexteval.records.runs import Result
from contexteval_protocol.trace import Chunk

_NAMING = ("source", "file_path", "filepath", "path", "file", "file_name", "filename", "document")
_PART_NUMBER = re.compile(r"(#.*|(::?|[-_ ])(chunk|part|page|p)?[-_]?\d+)+$", re.I)
_FROM_FILES = ("system_prompt", "instruction", "memory", "tool_result")


@dataclass(slots=True, eq=False)
class Use:
    text: str
    """Empty if the trace does not have it."""
    name: str
    """The file that its metadata or id names, if any."""
    sent: bool = False


@dataclass(slots=True)
class Usage:
    chunks: dict[tuple[str, str], Use] = field(default_factory=dict)
    prompts: set[str] = field(default_factory=set)
    """What was sent beside the chunks, less what the user and the model said."""
    redacted: int = 0


def usage_of(results: Iterable[Result]) -> Usage:
    usage = Usage()
    for result in results:
        assert result.outcome is not None, "only cases that have run are listed"
        trace = result.outcome.trace
        usage.redacted += not trace.is_readable
        layouts = Layouts(result.case.question, trace)
        sent = {it.text for layout in layouts.all for it in layout.holds}
        for chunk in (*chunks_of(trace), *(it.chunk for it in layouts.materials.values())):
            key = (chunk.text or "").strip() * trace.is_readable, _name(chunk, trace.is_readable)
            usage.chunks.setdefault(key, Use(*key)).sent |= key[0] in sent
        if trace.is_readable:
            sections = (it for layout in layouts.all for it in layout.sections)
            usage.prompts |= {
                it.text for it in sections if it.type in _FROM_FILES and not it.material
            }
    return usage


def _name(chunk: Chunk, readable: bool) -> str:
    given = (chunk.metadata.get(it) for it in _NAMING if readable)
    name = next((it for it in given if it and isinstance(it, str)), None)
    name = name or _PART_NUMBER.sub("", (chunk.id or "")[:500])
    return (unquote(name) if "://" in name else name).replace("\\", "/")
