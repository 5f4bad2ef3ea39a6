"""Whether a file still holds a chunk, across what loaders do to spacing and markup."""

import html
import re
import unicodedata
from typing import Literal

from rapidfuzz import fuzz

_MARKUP = re.compile(r"</?[a-zA-Z][^<>]{0,300}>|\]\([^()\s]{0,500}\)")
_DROPPED = b" \t\r\n\f\v*_#>`|~[]-+\\\"'"
_MARKS = re.compile("[‘’“”•–—\u00ad\u200b]")
_BREAK = re.compile(r"\n|(?<=[.!?])\s|(?<=[。！？])")
_TITLE_END = re.compile(r"[:>|\]] | [-–—] |：")
_NEAR = 75

Match = Literal["current", "edited", "absent"]


def essence(text: str) -> bytes:
    if "<" in text or "](" in text:
        text = _MARKUP.sub("", text)
    text = html.unescape(text)
    if not text.isascii():
        text = _MARKS.sub("", unicodedata.normalize("NFKC", text))
    return text.lower().encode(errors="replace").translate(None, _DROPPED)


def sentences(text: str) -> list[bytes]:
    """Lines count too."""
    return [found for it in _split(text) if (found := _bare(it))]


def match(chunk: str, file: bytes) -> Match:
    """`file` is an essence. A title or a source line that the app added is not an edit."""
    if essence(chunk) in file:
        return "current"
    parts = [(it, bare) for it in _split(chunk) if (bare := _bare(it))]
    found = [at for at, (it, bare) in enumerate(parts) if bare in file or _titled(at, it, file)]
    missing = [at for at in range(len(parts)) if at not in found]
    near = [at for at in missing if fuzz.partial_ratio(parts[at][1], file, score_cutoff=_NEAR)]
    if 2 * sum(len(parts[at][1]) for at in found + near) < sum(len(bare) for _, bare in parts):
        return "absent"
    added = (_is_label(parts[at][0]) and not found[0] < at < found[-1] for at in missing)
    return "current" if not near and all(added) else "edited"


def _split(text: str) -> list[str]:
    return _BREAK.split(_MARKUP.sub("", text))


def _bare(sentence: str) -> bytes:
    return essence(sentence).strip(b".")


def _titled(place: int, sentence: str, file: bytes) -> bool:
    """As in `Returns: We take them for 30 days`, at the start of a chunk."""
    rests = (_bare(sentence[it.end() :]) for it in _TITLE_END.finditer(sentence[:200]))
    return place < 2 and any(len(it) > 5 and not it[:1].isdigit() and it in file for it in rests)


def _is_label(line: str) -> bool:
    """Short, and not a sentence."""
    return len(line) <= 200 and not line.rstrip().endswith((*".!?。！？",))
