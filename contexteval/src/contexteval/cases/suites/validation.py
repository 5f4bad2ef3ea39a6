"""Give a suite's values their types, check them against the schema, and explain what is wrong."""

import difflib
import functools
from collections.abc import Iterable
from typing import Any

from contexteval.cases.suites.schema import SCHEMA, SPEAKERS
from contexteval.cases.yaml_files import Bare
from contexteval_protocol.trace import JsonObject

Path = tuple[str | int, ...]

_FREE_FORM = ("input", "context", "equals", "arguments", "params", "expect", "extra")
_NUMERIC = (
    *("temperature", "max_tokens", "max_steps", "max_duration_ms", "max_cost", "approx", "value"),
    *("tolerance", "relative", "min", "max", "seeded", "unanswerable", "non_empty"),
)
_KINDS = {"object": "a mapping", "array": "a list", "string": "text", "integer": "a whole number"}
_KINDS |= {"number": "a number", "boolean": "true or false", "null": "empty"}
_MAY_BE_EMPTY = (*SPEAKERS, "content")


class Mistake(Exception):
    """Whoever knows the file turns the path into a line."""

    def __init__(self, path: Path, problem: str) -> None:
        super().__init__(problem)
        self.path = path


def validated(document: Any, part: str | None = None) -> JsonObject:
    """`part` names a definition of the schema, such as `case`. Raises `Mistake`."""
    typed: JsonObject = _typed(document, False)
    for error in _validator(part).iter_errors(typed):
        raise _explained(error)
    return typed


def suggestion(word: str, known: Iterable[str]) -> str:
    close = difflib.get_close_matches(word.lower(), known := list(known), n=1)
    return f"Did you mean {close[0]!r}?" if close else f"Use one of: {', '.join(known)}."


def _typed(value: Any, as_data: bool) -> Any:
    """A bare `0.10` is a number in a limit or an argument, and the text as typed elsewhere."""
    if type(value) is Bare:
        return value.typed() if as_data else str(value)
    if isinstance(value, list | tuple):
        return [_typed(item, as_data) for item in value]
    if not isinstance(value, dict):
        return value
    if as_data:
        return {str(key): _typed(item, True) for key, item in value.items()}
    typed = {}
    for key, item in value.items():
        if key in ("checks", "scorers") and isinstance(item, list):
            # In a list of checks, `- contains:` with nothing after it still names a check.
            typed[key] = [_named_check(_typed(it, False), it) for it in item]
        elif item is not None or key == "equals" or key in _MAY_BE_EMPTY:
            free = key in _FREE_FORM and not (key == "input" and type(item) is Bare)
            typed[str(key)] = _typed(item, free or (key in _NUMERIC and not isinstance(item, dict)))
    return typed | {key: "" for key in _MAY_BE_EMPTY if key in typed and typed[key] is None}


def _named_check(typed: Any, written: Any) -> Any:
    return dict.fromkeys(written) | typed if isinstance(written, dict) else typed


@functools.cache
def _validator(part: str | None) -> Any:
    import jsonschema_rs

    schema = {"$ref": f"#/$defs/{part}", "$defs": SCHEMA["$defs"]} if part else SCHEMA
    return jsonschema_rs.Draft202012Validator(schema)


def _explained(error: Any) -> Mistake:
    path, details = tuple(error.instance_path), error.kind.as_dict()
    name = next((repr(step) for step in reversed(path) if isinstance(step, str)), "the file")
    if path and isinstance(path[-1], int):
        name = f"an item of {name}"
    if error.kind.name == "additionalProperties":
        key, node = details["unexpected"][0], SCHEMA
        for step in error.schema_path[:-1]:
            node = node[step]
        return Mistake(
            (*path, key), f"{key!r} is not known here. {suggestion(key, node['properties'])}"
        )
    if error.kind.name == "type":
        kinds = [kind for kind in details["types"] if kind != "null"]
        if "string" in kinds and "boolean" in kinds:
            kinds = [kind for kind in kinds if kind not in ("number", "boolean")]
        hint = " If it is text, put it in quotes." * ("string" in kinds)
        return Mistake(path, f"{name} must be {' or '.join(_KINDS[it] for it in kinds)}.{hint}")
    return Mistake(path, f"in {name}, {error.message[:200]}.")
