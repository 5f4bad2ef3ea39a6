"""Read and copy records of unknown type: dicts, tuples, dataclasses, models and plain objects."""

import copy
import math
import numbers
from collections.abc import Mapping
from typing import Any

from contexteval_protocol.codec import plain
from contexteval_protocol.trace import Chunk, JsonObject

_LONGEST_LIST = 64
_DEPTH = 4
_CONTAINERS = (Mapping, tuple, list)


def fields(item: Any) -> Mapping[Any, Any]:
    if isinstance(item, Mapping):
        return item
    if isinstance(item, str | bytes | numbers.Number) or item is None:
        return {}
    if isinstance(item, tuple | list):
        return dict(zip(getattr(item, "_fields", range(len(item))), item, strict=True))
    return _attributes(item) or _columns(item)


def _attributes(item: Any) -> Mapping[str, Any]:
    slots = (name for kind in type(item).__mro__ for name in vars(kind).get("__slots__", ()))
    names = (*getattr(item, "__dict__", ()), *slots)
    return {name: getattr(item, name) for name in names if name[0] != "_" and hasattr(item, name)}


def _columns(row: Any) -> Mapping[str, Any]:
    """Of a database row, as sqlite3, asyncpg and SQLAlchemy give them."""
    names = row.keys() if hasattr(type(row), "keys") else getattr(row, "_fields", ())
    return {name: row[index] for index, name in enumerate(names)}


class _Row(tuple[Any, ...]):
    """Stands in for a database row, which only its driver can make."""

    _fields: tuple[str, ...]

    def keys(self) -> list[str]:
        return list(self._fields)

    def __getitem__(self, key: Any) -> Any:
        return super().__getitem__(self._fields.index(key) if isinstance(key, str) else key)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name not in self._fields:
            raise AttributeError(name)
        return self[name]


def field(item: Any, name: Any) -> Any:
    """A key, position or attribute, or None."""
    if isinstance(item, Mapping):
        return item.get(name)
    if isinstance(name, int):
        return item[name]
    if isinstance(name, str) and hasattr(item, "keys") and name in item.keys():  # noqa: SIM118
        return item[name]  # Database rows.
    return getattr(item, name, None)


def changed(item: Any, changes: Mapping[Any, Any]) -> Any:
    """A copy with these fields set. The app or its store may still hold the original."""
    if isinstance(item, _Row) or not (isinstance(item, _CONTAINERS) or _attributes(item)):
        columns = {**fields(item), **changes}
        row = _Row(columns.values())
        row._fields = tuple(columns)
        return row
    if isinstance(item, tuple | list):
        values = {**fields(item), **changes}.values()
        return type(item)(*values) if hasattr(item, "_fields") else type(item)(values)
    if isinstance(item, Mapping) and not isinstance(item, dict):
        return {**item, **changes}
    twin = copy.copy(item)
    for name, value in changes.items():
        if isinstance(twin, dict):
            twin[name] = value
        else:
            try:
                setattr(twin, name, value)
            except (AttributeError, TypeError, ValueError):
                object.__setattr__(twin, name, value)  # It is frozen.
    return twin


def swapped(item: Any, old: str, new: str, depth: int = _DEPTH) -> Any:
    """The item with `new` wherever it held exactly `old`."""
    if isinstance(item, str):
        return new if item == old else item
    if not depth or _is_vector(item):
        return item
    changes = {
        name: after
        for name, value in fields(item).items()
        if (after := swapped(value, old, new, depth - 1)) is not value
    }
    return changed(item, changes) if changes else item


def recorded(metadata: Mapping[Any, Any] | None, *skipped: object) -> JsonObject:
    """Metadata for the trace, without vectors or a framework's private copy of the whole record."""
    return {
        str(name): plain(value)
        for name, value in (metadata or {}).items()
        if name not in skipped and name != "_node_content" and not _is_vector(value)
    }


def blended(neighbour: Mapping[Any, Any] | None, chunk: Chunk) -> dict[Any, Any]:
    """Metadata for a forged item: the neighbour's keys, and the chunk's values where it has any."""
    metadata = dict(neighbour or {})
    for name, value in chunk.metadata.items():
        # A date or the like became text in the trace, and the app would trip over that.
        if name not in metadata or _is_plain(metadata[name]):
            metadata[name] = value
    return metadata


def as_id(value: object) -> str | None:
    return None if value is None else str(value)


def as_text(value: object) -> str | None:
    return str.__str__(value) if isinstance(value, str) else None


def as_score(value: Any) -> float | None:
    is_number = isinstance(value, float | numbers.Real) and not isinstance(value, bool)
    return float(value) if is_number and math.isfinite(value) else None


def as_count(value: Any) -> int | None:
    return int(value) if isinstance(value, numbers.Integral) and 0 <= int(value) < 2**63 else None


def _is_plain(value: object) -> bool:
    return value is None or type(value) in (str, int, float, bool, list, dict)


def _is_vector(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return len(value) > _LONGEST_LIST and isinstance(value[0], numbers.Number)
    return bool(getattr(value, "shape", None))
