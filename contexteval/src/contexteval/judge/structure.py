"""Ask for JSON of a given shape, and check that a reply has it."""

import json
import re
from typing import Any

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
_THOUGHTS = re.compile(r"\A\s*<think>.*?</think>", re.DOTALL)
_FENCED = re.compile(r"```(?:json)?(.*)```", re.DOTALL | re.IGNORECASE)


def well_formed(text: str) -> str:
    """JSON can hold half a surrogate pair, which neither a request nor the store can."""
    return text.encode(errors="replace").decode()


def closed(schema: JsonObject) -> JsonObject:
    """Providers enforce a schema only if each object requires all its keys and allows no other."""
    if "properties" in schema:
        properties = {name: closed(part) for name, part in schema["properties"].items()}
        rules = {"required": list(properties), "additionalProperties": False}
        return schema | {"properties": properties} | rules
    return schema | {"items": closed(schema["items"])} if "items" in schema else schema


def parse(text: str, schema: JsonObject) -> JsonObject | None:
    """The reply must be the object and no more: one found amid prose may be quoted data."""
    text = _THOUGHTS.sub("", text).strip()
    fenced = _FENCED.fullmatch(text)
    try:
        value = json.loads(fenced[1] if fenced else text, strict=False)
        value = json.loads(well_formed(json.dumps(value, ensure_ascii=False)))
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) and _conforms(value, schema) else None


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
