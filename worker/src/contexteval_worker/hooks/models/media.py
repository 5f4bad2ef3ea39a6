"""The images, sounds and files in a request's content blocks."""

import hashlib
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from contexteval_protocol.data_urls import type_and_size
from contexteval_protocol.trace import Media, Message
from contexteval_worker.recorder import Recorder

_MOST_KEPT = 20 * 2**20
_KINDS = {
    "image_url": "image",
    "input_image": "image",
    "image": "image",
    "computer_screenshot": "image",
    "input_audio": "audio",
    "file": "file",
    "input_file": "file",
    "document": "file",
}
_PLACES = ("url", "image_url", "file_data", "data", "file_url", "file_id")


def media_in(content: Any) -> tuple[Media, ...]:
    if isinstance(content, Mapping):
        content = [content]
    if not isinstance(content, list | tuple):
        return ()
    return tuple([it for block in content if isinstance(block, Mapping) for it in _media(block)])


def kept_once(recorder: Recorder, seq: int, messages: tuple[Message, ...]) -> tuple[Message, ...]:
    """An agent sends every earlier screenshot again with each call, which would fill its trace."""
    if not any(it.media for it in messages):
        return messages
    state = recorder.state if recorder.is_case else {}
    firsts: dict[str, tuple[int, int]] = state.setdefault("media", {})

    def kept(file: Media) -> Media:
        if sum(size for _, size in firsts.values()) + len(file.url) <= _MOST_KEPT:
            firsts.setdefault(file.digest, (seq, len(file.url)))
        return file if firsts.get(file.digest, (0, 0))[0] == seq else replace(file, url="")

    return tuple([replace(it, media=tuple(map(kept, it.media))) for it in messages])


def _media(block: Mapping[str, Any]) -> Iterator[Media]:
    name = str(block.get("type"))
    inner = block.get("source") or block.get(name)
    fields = inner if isinstance(inner, Mapping) else block
    given = next((it for it in map(fields.get, _PLACES) if isinstance(it, str)), None)
    if name not in _KINDS or given is None or fields.get("type") == "text":
        return
    digest = hashlib.sha256(given.encode(errors="replace")).hexdigest()[:16]
    if given.startswith("data:"):
        url = given
    elif "data" in fields or "file_data" in fields:
        sound = "format" in fields and f"audio/{fields['format']}"
        url = f"data:{fields.get('media_type') or sound or ''};base64,{given}"
    else:  # An address may hold a signature, so it is not kept.
        yield Media(_KINDS[name], digest)
        return
    media_type, size = type_and_size(url)
    yield Media(media_type or _KINDS[name], digest, size, url)
