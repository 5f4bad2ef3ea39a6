"""Find which field of a store's record holds the text."""

from collections.abc import Mapping
from typing import Any

from contexteval_worker.hooks import runtime

_USUAL = (
    *("text", "chunk_text", "page_content", "content", "chunk", "passage", "body", "document"),
    *("context", "contents"),
)
_SHORTEST_PROSE = 40


def configured_key(record: Mapping[str, Any]) -> str | None:
    name = runtime.state.settings.text_field
    return name if name is not None and isinstance(record.get(name), str) else None


def text_key(record: Mapping[str, Any]) -> str | None:
    """The configured field, a usual name, or the only field that reads like prose."""
    if name := configured_key(record):
        return name
    texts = {key: value for key, value in record.items() if isinstance(value, str)}
    lowered = {str(key).lower(): key for key in texts}
    if usual := next((lowered[name] for name in _USUAL if name in lowered), None):
        return usual
    prose = [key for key, value in texts.items() if _is_prose(value)]
    return prose[0] if len(prose) == 1 else None


def _is_prose(text: str) -> bool:
    if text.startswith(("{", "http://", "https://")):
        return False
    long = len(text.encode(errors="replace")) >= _SHORTEST_PROSE
    return long and (" " in text or not text.isascii())
