"""Every kind of check, with the JSON Schema of its argument. A new one is a row here."""

from collections.abc import Callable
from typing import Any, NamedTuple

from contexteval.grading.checks import conduct, output
from contexteval.grading.checks.findings import Finding, Subject
from contexteval_protocol.trace import JsonObject


class Kind(NamedTuple):
    decide: Callable[[Any, Subject], Finding] | None
    """None if it takes a judge, a worker or a model, which `commands.checking` provides."""
    argument: JsonObject
    uses_expected: bool = False
    """With no argument, it goes by the case's expected answer."""
    validate: Callable[[Any], object] = lambda _: None
    """Raises `ValueError` for what the schema cannot see."""


def fields(*required: str, also: Any = (), **properties: JsonObject) -> JsonObject:
    """An object with these properties and no others, or a value of the types in `also`."""
    closed = {"properties": properties, "additionalProperties": False}
    return {"type": ["object", *also], **closed, **({"required": [*required]} if required else {})}


TEXT: JsonObject = {"type": ["string", "number", "boolean"]}
TEXTS: JsonObject = {"type": [*TEXT["type"], "array"], "items": TEXT, "minItems": 1}
NAME: JsonObject = {"type": "string", "minLength": 1}
_TEXTS_OR_NONE = TEXTS | {"type": [*TEXTS["type"], "null"]}
_NAMES: JsonObject = {"type": ["string", "array"], "items": NAME}
_AMOUNT: JsonObject = {"type": "number", "minimum": 0}
_COUNT: JsonObject = {"type": "integer", "minimum": 0}


def _validate_pattern(argument: Any) -> None:
    if isinstance(argument, dict):
        output.compiled_regex(str(argument["pattern"]))


def _validate_function(name: str) -> None:
    if not all(name.rpartition(":")):
        raise ValueError(f"{name!r} should be module:function")


KINDS = {
    "answer": Kind(None, _TEXTS_OR_NONE, True),
    "exact": Kind(
        output.exact,
        _TEXTS_OR_NONE | fields("pattern", also=tuple(_TEXTS_OR_NONE["type"]), pattern=TEXT),
        True,
        _validate_pattern,
    ),
    "contains": Kind(output.contains, _TEXTS_OR_NONE, True),
    "output_contains": Kind(output.contains, TEXTS),
    "not_contains": Kind(output.not_contains, TEXTS),
    "regex": Kind(output.regex, TEXT, validate=lambda it: output.compiled_regex(str(it))),
    "approx": Kind(
        output.approx,
        fields(
            also=("number", "null"), value={"type": "number"}, tolerance=_AMOUNT, relative=_AMOUNT
        ),
        True,
    ),
    "length": Kind(output.length, fields(min=_COUNT, max=_COUNT) | {"minProperties": 1}),
    "non_empty": Kind(output.non_empty, {"enum": [None, True]}),
    "json_path": Kind(
        output.json_path,
        fields("path", also=("string",), path=NAME, equals={}),
        validate=lambda it: output.compiled_path(it if isinstance(it, str) else it["path"]),
    ),
    "embed": Kind(None, _TEXTS_OR_NONE, True),
    "llm_judge": Kind(None, {"type": ["string", "null"]}, True),
    "rubric": Kind(None, NAME),
    "max_steps": Kind(conduct.max_steps, _COUNT),
    "max_duration_ms": Kind(conduct.max_duration_ms, _AMOUNT),
    "max_cost": Kind(conduct.max_cost, _AMOUNT),
    "tool_sequence": Kind(conduct.tool_sequence, _NAMES),
    "no_repeat_calls": Kind(conduct.no_repeat_calls, {"type": "integer", "minimum": 1}),
    "tool_called": Kind(conduct.tool_called, _NAMES),
    "tool_not_called": Kind(conduct.tool_not_called, _NAMES),
    "tool_called_with": Kind(
        conduct.tool_called_with,
        fields("name", "arguments", name=NAME, arguments={"type": "object"}),
    ),
    "python": Kind(None, NAME, validate=_validate_function),
}
