"""Frozen dataclasses to and from plain data, checked against their type hints."""

import dataclasses
import functools
import math
import types
import typing
from collections.abc import Callable, Mapping
from typing import Any, Literal, TypeVar

T = TypeVar("T")

_DEPTH = 24


class DecodeError(ValueError):
    """The data does not have the shape of the type asked for."""


def fields_of(record: Any) -> dict[str, Any]:
    """One level of a dataclass, less its defaults: a `default=` hook for msgpack and json."""
    return {
        name: value
        for name, default in _defaults(record.__class__)
        if (value := getattr(record, name)) != default
    }


def decode(kind: type[T], data: object) -> T:
    """Build `kind` from what `fields_of` wrote."""
    try:
        return typing.cast(T, _decoder(typing.cast(Any, kind))(data))
    except (TypeError, KeyError, AttributeError) as error:
        name = str(getattr(kind, "__name__", kind)).replace("typing.", "")
        choices = typing.get_args(kind) if typing.get_origin(kind) is Literal else ()
        problem = f"not one of {', '.join(choices)}" if choices else f"not a valid {name}: {error}"
        raise DecodeError(problem) from error


def plain(value: object, depth: int = 0) -> Any:
    """Reduce an app's value to what both JSON and msgpack hold. The rest becomes text."""
    if value is None or type(value) in (str, bool):
        return value
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, int):
        return int(value) if -(2**63) <= value < 2**63 else hex(value)
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else str(value)
    if depth >= _DEPTH:
        return "…"
    if isinstance(value, Mapping):
        return {str(key): plain(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        return [plain(item, depth + 1) for item in value]
    return str(value)


@functools.cache
def _defaults(kind: Any) -> tuple[tuple[str, object], ...]:
    return tuple(
        (f.name, f.default if f.default_factory is dataclasses.MISSING else f.default_factory())
        for f in dataclasses.fields(kind)
    )


@functools.cache
def _decoder(kind: Any) -> Callable[[Any], Any]:
    origin, args = typing.get_origin(kind), typing.get_args(kind)
    if kind is Any:
        return lambda data: data
    if dataclasses.is_dataclass(kind):
        build: Any = kind
        parts = {name: _decoder(hint) for name, hint in typing.get_type_hints(kind).items()}
        return lambda data: build(**{name: parts[name](item) for name, item in data.items()})
    if origin is tuple:
        each, sequence = _decoder(args[0]), _instance_of(list, tuple)
        return lambda data: tuple(map(each, sequence(data)))
    if origin in (types.UnionType, typing.Union):
        (inner,) = (_decoder(arg) for arg in args if arg is not types.NoneType)
        return lambda data: None if data is None else inner(data)
    if origin is Literal:
        return {choice: choice for choice in args}.__getitem__
    return _instance_of(int, float) if kind is float else _instance_of(origin or kind)


def _instance_of(*kinds: type) -> Callable[[Any], Any]:
    def check(data: object) -> object:
        if isinstance(data, kinds):
            return data
        raise TypeError(f"expected {kinds[0].__name__}, found {type(data).__name__}")

    return check
