"""A model call as ContextPack JSON."""

import hashlib
from collections import Counter

from contexteval.context.drift import drift
from contexteval.context.left_out import left_out, packings_of
from contexteval.context.sections import Layout, Layouts
from contexteval.records.runs import Result
from contexteval_protocol.trace import JsonObject, ModelReply

FORMAT_VERSION = "0.1.0"


def context_pack(run_id: int, result: Result, layouts: Layouts, layout: Layout) -> JsonObject:
    call, names = layout.call, _section_ids(layout)
    reply, packings = call.reply or ModelReply(call.seq), packings_of(layouts, layout)
    return {
        "format_version": FORMAT_VERSION,
        "run_id": str(run_id),
        "step_id": f"{result.case.id}/{result.repeat + 1}/{layout.number}",
        "step_index": layout.number - 1,
        "sections": [
            {
                "type": it.type,
                "section_id": name,
                "source": it.source,
                "token_count": tokens,
                "token_count_estimated": not layout.counted,
                "content": it.text,
            }
            for it, name, tokens in zip(layout.sections, names, layout.tokens, strict=True)
        ],
        "token_budget": {
            "total_budget": sum(it.budget for it in packings) if packings else None,
            "total_used": sum(it.used for it in packings) if packings else layout.total,
            "rejected": [
                {
                    "type": it.type,
                    "section_id": it.name,
                    "source": it.source,
                    "token_count": it.tokens,
                    "reason": it.reason,
                    "detail": it.detail,
                    "content": it.text,
                }
                for it in left_out(layouts, layout)
            ],
        },
        "drift": _drift(layouts.all[layout.number - 2], layout) if layout.number > 1 else None,
        "model": call.model,
        "output": reply.text if call.reply else None,
        "tool_calls": reply.tool_calls,
        "metrics": {
            "input_tokens": layout.total,
            "output_tokens": reply.usage and reply.usage.output_tokens,
            "tokens_estimated": layout.estimated,
            "latency_ms": call.reply and reply.latency_ms,
            "cost": reply.cost,
        },
        "redaction_policy": layouts.trace.redaction,
    }


def _section_ids(layout: Layout) -> list[str]:
    """From the content, so that a section keeps its id from call to call."""
    seen, names = Counter[str](), []
    for it in layout.sections:
        text = it.material.text if it.material and it.whole else it.text.strip()
        name = hashlib.sha256(text.encode()).hexdigest()[:12]
        seen[name] += 1
        names.append(name if seen[name] == 1 else f"{name}-{seen[name]}")
    return names


def _drift(before: Layout, after: Layout) -> JsonObject:
    found, old, new = drift(before, after), _section_ids(before), _section_ids(after)
    return {
        "added": [new[at] for at in found.added],
        "removed": [old[at] for at in found.removed],
        "changed": [{"from": old[a], "to": new[b]} for a, b in found.changed],
    }
