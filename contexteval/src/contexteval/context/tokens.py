"""Share out a call's input tokens among its sections."""

import json
from collections.abc import Sequence
from dataclasses import replace

from contexteval_protocol.tokens import estimate_tokens
from contexteval_protocol.trace import JsonObject, Message, ModelCall

_UNSEEN_TOKENS = 500
"""For an image, or for text that the provider holds, when nothing better is known."""


def tool_text(tool: JsonObject) -> str:
    return json.dumps(tool, ensure_ascii=False)


def calls_text(message: Message) -> str:
    return "\n".join(f"{it.name} {it.arguments}" for it in message.tool_calls)


def with_sizes(call: ModelCall) -> ModelCall:
    """For a call whose text is about to be hidden."""
    texts = [*map(tool_text, call.tools), *(it.text + calls_text(it) for it in call.messages)]
    return replace(call, sizes=call.sizes or tuple(map(estimate_tokens, texts)))


def shared_out(sizes: Sequence[int | None], total: int | None) -> list[int]:
    """Counts that add up to `total`. What has no size gets what the others do not account for."""
    unseen = sizes.count(None)
    spare = (total or 0) - sum(filter(None, sizes))
    each = spare / unseen if unseen and spare > 0 else _UNSEEN_TOKENS
    weights = [each if size is None else size for size in sizes]
    if not any(weights):
        weights = [1] * len(weights)
    scale = total / sum(weights) if total and weights else 1
    # Rounding the running sum keeps the total exact.
    counts, running, given = [], 0.0, 0
    for weight in weights:
        running += weight * scale
        counts.append(count := round(running) - given)
        given += count
    return counts
