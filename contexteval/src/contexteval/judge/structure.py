"""Ask for JSON of a given shape, and check that a reply has it."""

import itertools
import json
import re
from typing import Any

from contexteval.words import well_formed
from contexteval_protocol.trace import JsonObject

_TYPES: dict[str, tuple[type, ...]] = {
    "object": (dict,),
    "array": (list,),
    "string": (str,),
    "boolean": (bool,),
    "integer": (int,),
    "number": (int, float),
    "null": (type(None),),
}
_DECODER = json.JSONDecoder(strict=False)
_MOST_BRACES = 200
_THOUGHTS = re.compile(r"\A\s*<think>.*?</think>", re.DOTALL)
_FENCED = re.compile(r"```(?:json)?(.*)```", re.DOTALL | re.IGNORECASE)


def closed(schema: JsonObject) -> JsonObject:
    """Providers enforce a schema only if each object requires all its keys and allows no other."""
    if "properties" in schema:
        properties = {name: closed(part) for name, part in schema["properties"].items()}
        rules = {"required": list(properties), "additionalProperties": False}
        return schema | {"properties": properties} | rules
    return schema | {"items": closed(schema["items"])} if "items" in schema else schema


def parse(text: str, schema: JsonObject, data: str) -> JsonObject | None:
    """The one object in a reply that has the shape asked for.

    Local models wrap it in prose. But if `data` names the schema's keys, an object amid prose may
    be one that the graded text planted, so the reply must then be the object and no more.
    """
    text = _THOUGHTS.sub("", text).strip()
    text = fenced[1].strip() if (fenced := _FENCED.fullmatch(text)) else text
    planted = all(name in data for name in schema.get("properties", ()))
    found, end = [], 0
    for brace in itertools.islice(re.finditer("{", text), _MOST_BRACES):
        if brace.start() < end:
            continue
        try:
            value, end = _DECODER.raw_decode(text, brace.start())
        except (ValueError, RecursionError):
            continue
        if _conforms(value, schema) and not (planted and end - brace.start() < len(text)):
            found.append(json.loads(well_formed(json.dumps(value, ensure_ascii=False))))
    return found[0] if len(found) == 1 else None


def _conforms(value: Any, schema: JsonObject) -> bool:
    kinds = schema.get("type", list(_TYPES))
    kinds = [kinds] if isinstance(kinds, str) else kinds
    if not any(type(value) in _TYPES[kind] for kind in kinds):
        return False
    if "enum" in schema and value not in schema["enum"]:
        return False
    if isinstance(value, list):
        return all(_conforms(item, schema.get("items", {})) for item in value)
    parts = schema.get("properties", {}) if isinstance(value, dict) else {}
    return all(name in value and _conforms(value[name], part) for name, part in parts.items())
