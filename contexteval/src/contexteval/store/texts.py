"""Text that repeats across traces is stored once.

In a stored trace, a long string is a list of pieces: short strings, and ids in the `texts` table.
A prompt is cut at the chunks and `data:` URLs in it, so that it shares their rows. Large metadata
and tool definitions are one id each, of their JSON. The row also lists every id that it uses.
"""

import hashlib
import json
import os
import sqlite3
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from contexteval.errors import UserError
from contexteval.store.database import MOST_ROWS, Database, dump, insert_all
from contexteval_protocol.codec import fields_of
from contexteval_protocol.data_urls import DATA_URL
from contexteval_protocol.trace import (
    Attachment,
    Chunk,
    ContextItem,
    Failure,
    Media,
    Message,
    ModelCall,
    ModelReply,
    Span,
    ToolCall,
)

_LONG = 80
_INDEX = 9
_MARK = str(10**24 + int.from_bytes(os.urandom(9)))
"""A stand-in is this number and then an index. No trace holds it by chance."""
_TEXT = {
    Chunk: "text",
    Message: "text",
    ModelReply: "text",
    Failure: "stack",
    Span: "output",
    Attachment: "url",
    Media: "url",
    ToolCall: "arguments",
    ContextItem: "text",
}
_JSON = {Chunk: "metadata", ModelCall: "tools"}

Pieces = list[str | int]


def pack(db: sqlite3.Connection, record: object) -> tuple[str, str]:
    """The JSON of a trace, or of a record that holds one, and the ids that it uses."""
    bundle = Bundle()
    bundle.add(record)
    return bundle.packed(db)[0]


class Bundle:
    """Packs many records before the database is locked, with stand-ins for the texts' ids."""

    def __init__(self) -> None:
        self._stand_ins: dict[str, int] = {}
        self._texts: list[tuple[bytes, str]] = []
        self._records: list[tuple[str, str]] = []

    def add(self, record: object) -> None:
        packer = _Packer(self._stand_in)
        self._records.append((dump(record, packer.fields), dump(list(packer.ids.values()))))

    def packed(self, db: sqlite3.Connection) -> list[tuple[str, str]]:
        """Stores the texts, and gives what `pack` would for each record."""
        if not self._texts:
            return self._records
        insert_all(db, "texts (digest, text)", self._texts, "INSERT OR IGNORE")
        digests, found = [digest for digest, _ in self._texts], dict[str, int]()
        for start in range(0, len(digests), MOST_ROWS):
            some = digests[start : start + MOST_ROWS]
            sql = "SELECT json_group_object(lower(hex(digest)), id) FROM texts WHERE digest IN"
            row = db.execute(f"{sql} ({','.join('?' * len(some))})", some).fetchone()
            found |= json.loads(row[0])
        ids = [str(found[digest.hex()]) for digest in digests]

        def filled(text: str) -> str:
            first, *rest = text.split(_MARK)
            return first + "".join([ids[int(it[:_INDEX])] + it[_INDEX:] for it in rest])

        return [(filled(data), filled(used)) for data, used in self._records]

    def _stand_in(self, text: str) -> int:
        if (known := self._stand_ins.get(text)) is None:
            known = self._stand_ins[text] = int(f"{_MARK}{len(self._texts):0{_INDEX}}")
            self._texts.append((hashlib.sha256(text.encode()).digest()[:16], text))
        return known


def unpack(database: Database, trace: dict[str, Any], ids: str) -> None:
    """Put the text back into a parsed trace."""
    if ids == "[]":
        return
    sql = "SELECT texts.id, text FROM json_each(?) JOIN texts ON texts.id = value"
    texts = dict(database.rows(sql, ids))
    if len(texts) <= ids.count(","):
        raise UserError("Another command erased this run while it was being read.")
    joined: dict[tuple[str | int, ...], str] = {}  # Each call of an agent repeats its history.
    for kind, fields in _holders(trace):
        if isinstance(pieces := fields.get(_TEXT.get(kind)), list):
            if (key := tuple(pieces)) not in joined:
                joined[key] = "".join([texts[it] if type(it) is int else it for it in pieces])
            fields[_TEXT[kind]] = joined[key]
        if isinstance(text_id := fields.get(_JSON.get(kind)), int):
            fields[_JSON[kind]] = json.loads(texts[text_id])


def drop_unused(db: sqlite3.Connection) -> None:
    """Call after deleting traces or replays. It reads the id list of every one that is left."""
    db.execute(
        "DELETE FROM texts WHERE id NOT IN (SELECT value FROM traces, json_each(traces.texts)"
        " UNION ALL SELECT value FROM replays, json_each(replays.texts))"
    )


def _holders(trace: dict[str, Any]) -> Iterator[tuple[type, dict[Any, Any]]]:
    for retrieval in trace.get("retrievals", ()):
        for stage in retrieval["stages"]:
            yield from ((Chunk, chunk) for chunk in stage["chunks"])
    for call in trace.get("calls", ()):
        yield ModelCall, call
        yield ModelReply, call.get("reply", {})
        yield from ((ToolCall, it) for it in call.get("reply", {}).get("tool_calls", ()))
        for message in call.get("messages", ()):
            yield Message, message
            yield from ((ToolCall, it) for it in message.get("tool_calls", ()))
            yield from ((Media, it) for it in message.get("media", ()))
    for packing in trace.get("packings", ()):
        yield from ((ContextItem, item) for item in packing["items"])
    yield from ((Span, span) for span in trace.get("spans", ()))
    yield from ((Attachment, file) for file in trace.get("attachments", ()))
    yield Failure, trace.get("failure", {})


class _Packer:
    def __init__(self, id_of: Callable[[str], int]) -> None:
        self.ids: dict[str, int] = {}
        self._id_of = id_of
        self._chunks: dict[str, None] = {}
        """A trace's retrievals come before its calls, so these are known when a prompt is cut."""
        self._prompts: dict[str, Pieces] = {}

    def fields(self, record: object) -> dict[str, Any]:
        fields, kind = fields_of(record), type(record)
        if (name := _TEXT.get(kind)) and len(text := fields.get(name) or "") >= _LONG:
            if kind is Chunk:
                self._chunks[text] = None
            fields[name] = self._cut(text) if kind is Message else self._pieces([text])
        if (name := _JSON.get(kind)) in fields and len(text := dump(fields[name])) >= _LONG:
            fields[name] = self._id(text)
        return fields

    def _cut(self, prompt: str) -> Pieces:
        if prompt not in self._prompts:
            self._prompts[prompt] = self._pieces(self._at_chunks(prompt))
        return self._prompts[prompt]

    def _pieces(self, texts: Iterable[str]) -> Pieces:
        parts = (part for it in texts for part in (DATA_URL.split(it) if "data:" in it else [it]))
        return [self._id(it) if len(it) >= _LONG else it for it in parts if it]

    def _at_chunks(self, prompt: str) -> Iterator[str]:
        spans, end = [], 0
        for chunk in self._chunks:
            # Chunks are mostly in order, so look after the last one first.
            if (start := prompt.find(chunk, end)) >= 0 or (start := prompt.find(chunk)) >= 0:
                spans.append((start, end := start + len(chunk), chunk))
        done = 0
        for start, end, chunk in sorted(spans):
            if start >= done:
                yield from (prompt[done:start], chunk)
                done = end
        yield prompt[done:]

    def _id(self, text: str) -> int:
        self.ids[text] = found = self._id_of(text)
        return found
