"""The suite format as a JSON Schema. The loader validates against it, and editors can too."""

from contexteval.grading.checks.table import KINDS, NAME, TEXT, TEXTS, fields
from contexteval_protocol.trace import JsonObject

ROLES = ("user", "assistant", "tool", "system")
SPEAKERS = (*ROLES, *(f"{role}_seed" for role in ROLES))

_OBJECT: JsonObject = {"type": "object"}
_FLAG: JsonObject = {"type": "boolean"}
_NUMBER: JsonObject = {"type": "number", "minimum": 0}
_POSITIVE: JsonObject = {"type": "integer", "minimum": 1}
_ANY_TEXTS = TEXTS | {"minItems": 0}
_CHECKS: JsonObject = {"type": ["array", "string"], "items": {"$ref": "#/$defs/check"}}
_ARGUMENTS = {name: kind.argument for name, kind in KINDS.items()}

_CHECKING = {
    "expected": _ANY_TEXTS,
    "expected_answer": _ANY_TEXTS,
    "pattern": TEXT,
    "rubric": _ANY_TEXTS,
    "scorers": _CHECKS,
    "checks": _CHECKS,
    "constraints": {"$ref": "#/$defs/constraints"},
}
_TURN = fields(
    **dict.fromkeys(SPEAKERS, TEXT),
    **_CHECKING,
    id=TEXT,
    role={"enum": list(ROLES)},
    content=TEXT,
    seeded=_FLAG,
    expect=_OBJECT,
    tool_call_id=NAME,
    tool_calls={"type": "array", "items": fields("name", id=NAME, name=NAME, arguments=_OBJECT)},
)
_CASE = fields(
    **_CHECKING,
    **dict.fromkeys(("id", "name", "description", "question", "prompt", "system"), TEXT),
    input={},
    context={},
    turns={"type": "array", "items": _TURN, "minItems": 1},
    scenario_path=NAME,
    evidence=_ANY_TEXTS,
    unanswerable=_FLAG,
    tags=_ANY_TEXTS,
    extra=_OBJECT,
)
_TUNING = {"model": NAME, "params": _OBJECT}
_TUNINGS = {"type": "object", "additionalProperties": fields(**_TUNING)}
_CASES = {"type": ["array", "string"], "items": {"$ref": "#/$defs/case"}, "minItems": 1}

SCHEMA: JsonObject = {
    "$schema": "https://json-schema.org/draft/2020-12/schema",
    "title": "contexteval suite",
    **fields(
        **dict.fromkeys(("name", "description", "prompt", "system", "config_version"), TEXT),
        entry=NAME,
        answer_field=NAME,
        model=NAME,
        temperature=_NUMBER,
        max_tokens=_POSITIVE,
        judge_model=NAME,
        judge=fields(model=NAME),
        checks=_CHECKS,
        artifacts=_ANY_TEXTS,
        variants={
            "type": "object",
            "additionalProperties": fields(**_TUNING, roles=_TUNINGS, steps=_TUNINGS),
        },
        cases=_CASES,
        scenarios=_CASES,
    ),
    "$defs": {
        "case": _CASE,
        "constraints": fields(**_ARGUMENTS),
        "check": fields(also=("string",), **_ARGUMENTS, step=NAME, turn=_POSITIVE),
    },
}
