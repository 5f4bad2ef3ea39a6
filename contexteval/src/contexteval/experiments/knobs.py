"""Read `KNOB=v1,v2` arguments into settings, and name settings."""

import dataclasses
import difflib
import itertools
import math
import re
from collections.abc import Callable, Iterable, Sequence

from contexteval.chunking import Chunking
from contexteval.errors import UserError
from contexteval.records.experiments import Knobs
from contexteval_protocol.secrets import secrets_in

CONTEXT = ("top_k", "rerank", "max_chunks", "compress", "order")
"""In the order in which they apply."""
CHUNKING = ("chunk_size", "overlap", "title")
REQUEST = ("model", "temperature")
MOST_ROWS = 200

_NEUTRAL = {"rerank": "none", "order": "as_is"}
_RERANKERS = ("none", "lexical", "cross-encoder")
_ORDERS = ("as_is", "reverse", "ends")
_YES, _NO = ("true", "yes", "on", "1"), ("false", "no", "off", "0")
_COMMA = re.compile(r"(?<!\\),")


def _whole(least: int, most: int) -> Callable[[str], int]:
    def read(text: str) -> int:
        if not (text.isdecimal() and len(text) < 10 and least <= int(text) <= most):
            raise ValueError(f"a whole number from {least} to {most:,}")
        return int(text)

    return read


def _reranker(text: str) -> str:
    target, _, function = text.rpartition(":")
    if target and all(part.isidentifier() for part in function.split(".")):
        return text
    if (name := text.lower().replace("_", "-")) not in _RERANKERS:
        raise ValueError(f"{', '.join(_RERANKERS)} or module:function")
    return name


def _order(text: str) -> str:
    if (name := text.lower().replace("-", "_")) not in _ORDERS:
        raise ValueError("as_is, reverse or ends")
    return name


def _switch(text: str) -> bool:
    if text.lower() not in _YES + _NO:
        raise ValueError("true or false")
    return text.lower() in _YES


def _model(text: str) -> str:
    if not text:
        raise ValueError("the name of a model")
    return text


def _temperature(text: str) -> float:
    if not re.fullmatch(r"\d+\.?\d*|\.\d+", text) or float(text) > 2:
        raise ValueError("a number from 0 to 2")
    return float(text)


_READERS: dict[str, Callable[[str], object]] = {
    "top_k": _whole(1, 10_000),
    "rerank": _reranker,
    "max_chunks": _whole(1, 10_000),
    "compress": _whole(1, 10_000),
    "order": _order,
    "chunk_size": _whole(1, 1_000_000),
    "overlap": _whole(0, 1_000_000),
    "title": _switch,
    "model": _model,
    "temperature": _temperature,
    "variant": _model,
}


def combinations(arguments: Iterable[str]) -> tuple[Knobs, ...]:
    """Every distinct setting, the baseline first. Raises `UserError`."""
    axes: dict[str, list[object]] = {}
    for name, values in map(_axis, arguments):
        axes[name] = list(dict.fromkeys([*axes.get(name, ()), *values]))
    if (count := math.prod(map(len, axes.values()))) > MOST_ROWS:
        raise UserError(
            f"That makes {count:,} combinations, and the limit is {MOST_ROWS}. "
            "Name fewer values, or let `contexteval sweep` choose."
        )
    rows: list[Knobs] = [{}]
    for chosen in itertools.product(*axes.values()):
        if (row := tidy(dict(zip(axes, chosen, strict=True)))) not in rows:
            rows.append(row)
    if len(rows) == 1:
        raise UserError(
            "There is nothing to compare with the baseline. Name a knob and its values, as in "
            "`contexteval experiment top_k=3,8 order=ends`."
        )
    return tuple(rows)


def tidy(knobs: Knobs) -> Knobs:
    """In one order, without the values that change nothing. Raises `UserError`."""
    if chunking := chunking_of(knobs):
        try:
            # The app's own size is unknown, so say which size `build` will be given.
            knobs = {**knobs, "chunk_size": Chunking(**chunking).chunk_size}
        except ValueError as error:
            raise UserError(f"{label(chunking)} cannot be built: {error}") from None
    order = {name: place for place, name in enumerate(_READERS)}
    names = sorted(knobs, key=lambda name: order.get(name, len(order)))
    return {name: knobs[name] for name in names if knobs[name] != _NEUTRAL.get(name)}


def beyond(base: Knobs, knobs: Knobs) -> Knobs:
    """A row's own knobs, where the baseline has some too, as a suite's model is."""
    return tidy({name: value for name, value in knobs.items() if base.get(name) != value})


def label(knobs: Knobs) -> str:
    """As it would be typed."""
    pairs = ((name, str(it).lower() if isinstance(it, bool) else it) for name, it in knobs.items())
    return " ".join(f"{name}={value}" for name, value in pairs) or "baseline"


def chunking_of(knobs: Knobs) -> Knobs:
    return {name: knobs[name] for name in CHUNKING if name in knobs}


def env_of(knobs: Knobs) -> dict[str, str]:
    return {name[4:]: value for name, value in knobs.items() if name.startswith("env.")}


def own_reranker(knobs: Knobs) -> str | None:
    """The user's `module:function`, which runs in the app's process."""
    name: str = knobs.get("rerank", "")
    return name if ":" in name else None


@dataclasses.dataclass(frozen=True, slots=True)
class Setup:
    """What a worker is started with. Rows that differ in it cannot share workers."""

    env: dict[str, str]
    chunking: Knobs

    @staticmethod
    def of(knobs: Knobs) -> "Setup":
        return Setup(env_of(knobs), chunking_of(knobs))


def by_setup(rows: Sequence[Knobs]) -> list[list[Knobs]]:
    """Those that call `build` come last, because it may overwrite what the others read."""
    groups: dict[str, list[Knobs]] = {}
    for knobs in sorted(rows, key=lambda it: bool(chunking_of(it))):
        groups.setdefault(repr(Setup.of(knobs)), []).append(knobs)
    return list(groups.values())


def _axis(argument: str) -> tuple[str, list[object]]:
    name, equals, given = (part.strip() for part in argument.partition("="))
    if not equals:
        raise UserError(f"{argument!r} should be KNOB=v1,v2 without spaces, as in top_k=3,8.")
    texts = [text.strip().replace("\\,", ",") for text in _COMMA.split(given)]
    if name.startswith("env."):
        _check_variable(name[4:], texts)
        return name, list(texts)
    name = name.lower().lstrip("-").replace("-", "_")
    if name not in _READERS:
        close = difflib.get_close_matches(name, _READERS, 1)
        hint = f"Did you mean {close[0]}? " if close else ""
        raise UserError(
            f"There is no knob {name!r}. {hint}The knobs are {', '.join(_READERS)} and env.NAME."
        )
    values = []
    for text in texts:
        try:
            values.append(_READERS[name](text))
        except ValueError as error:
            raise UserError(f"{name} cannot be {text!r}. Give {error}.") from None
    return name, values


def _check_variable(name: str, values: list[str]) -> None:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
        raise UserError(f"{name!r} is not the name of a variable. Write env.NAME=v1,v2.")
    if any(secrets_in({name: value}) for value in values):
        raise UserError(
            f"env.{name} looks like a credential, and a row's knobs are stored and shown. Keep "
            "credentials in .env, and have the app choose among them by another variable."
        )
