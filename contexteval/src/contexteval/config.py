"""`.contexteval/config.toml`: read it strictly, and edit it without losing comments."""

import difflib
import os
import re
import tomllib
import typing
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from contexteval.errors import UserError
from contexteval.prices import Price
from contexteval.records.judging import JudgeSettings
from contexteval.records.runs import App, Limits
from contexteval_protocol.codec import DecodeError, decode

T = TypeVar("T")

TEMPLATE = """\
# Flags override these settings. Keys belong in the environment or in .env, not here.

[app]
# entry = "app:answer"         # module:function or file.py:function
# python = ".venv/bin/python"  # run the app in its own environment
# answer_field = "answer"      # where the answer is, if the app returns a dict or an object
# text_field = "text"          # where a chunk's text is, in a store's records

[judge]
# provider = "openai"  # or azure, anthropic, or fake for no judge even if a suite names one
# model = "NAME"
# base_url = "http://localhost:11434/v1"
# api_key_env = "JUDGE_API_KEY"
# concurrency = 8
# timeout = 60

[run]
# workers = 4
# per_worker = 1
# timeout = 120
# import_timeout = 600
# max_memory = "2G"
# retries = 0

# US dollars per million tokens, for models whose price is not known:
# [prices."my-model"]
# input = 0.10
# output = 0.50
# cached = 0.01
"""

_POSITIVE = {"workers", "per_worker", "timeout", "import_timeout", "max_memory", "concurrency"}


@dataclass(frozen=True, slots=True)
class Config:
    app: App = App()
    judge: JudgeSettings = JudgeSettings()
    run: Limits = Limits()
    prices: Mapping[str, Price] = field(default_factory=dict)
    judge_is_chosen: bool = False
    """The file names a provider. Otherwise there is no judge, unless a suite names one."""


def parse_size(text: str) -> int:
    """`600M`, `1.5 GB` or `2GiB`, in bytes. A bare number is ambiguous and refused."""
    found = re.fullmatch(r"\s*(\d+(?:\.\d+)?)\s*([KMGT])(?:i?B)?\s*", text, re.IGNORECASE)
    if not found or not float(found[1]):
        raise ValueError(f"{text!r} is not a size. Give a number and a unit, such as 600M or 2G")
    return int(float(found[1]) * 1024 ** ("KMGT".index(found[2].upper()) + 1))


def read_config(path: Path) -> Config:
    if not path.exists():
        return Config()
    try:
        tables = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        _refuse_unknown(tables, ("app", "judge", "run", "prices"), "the file")
        if "max_memory" in (run := tables.get("run", {})):
            run["max_memory"] = parse_size(str(run["max_memory"]))
        return Config(
            _table(App, tables.get("app", {}), "app"),
            _table(JudgeSettings, tables.get("judge", {}), "judge"),
            _table(Limits, run, "run"),
            {
                model: _table(Price, table, f'prices."{model}"')
                for model, table in tables.get("prices", {}).items()
            },
            "provider" in tables.get("judge", {}),
        )
    except (ValueError, TypeError, AttributeError) as error:
        raise UserError(f"{path}: {error}. Correct the file and try again.") from error


def update_config(path: Path, **tables: Mapping[str, object]) -> None:
    """Set keys in the named tables. None removes a key."""
    import tomlkit

    document = tomlkit.parse(path.read_text(encoding="utf-8-sig") if path.exists() else TEMPLATE)
    for name, values in tables.items():
        table = document.setdefault(name, tomlkit.table())
        for key, value in values.items():
            if value is None:
                table.pop(key, None)
            else:
                table[key] = value
    draft = path.with_name(f"{path.name}.{os.getpid()}")
    draft.write_text(tomlkit.dumps(document), encoding="utf-8")
    draft.replace(path)


def _table(kind: type[T], values: Any, name: str) -> T:
    if not isinstance(values, dict):
        raise ValueError(f"{name} must be a table, written [{name}]")
    hints = typing.get_type_hints(kind)
    _refuse_unknown(values, hints, f"[{name}]")
    for key, value in values.items():
        try:
            decode(hints[key], value)
        except DecodeError as error:
            raise ValueError(f"{key} = {value!r} in [{name}] is {error}") from error
        if isinstance(value, int | float) and (value < 0 or (key in _POSITIVE and not value)):
            raise ValueError(f"{key} = {value!r} in [{name}] is too small")
    return decode(kind, values)


def _refuse_unknown(given: Iterable[str], allowed: Iterable[str], where: str) -> None:
    known = list(allowed)
    for key in given:
        if key not in known:
            close = difflib.get_close_matches(key, known, n=1)
            hint = f"did you mean {close[0]!r}?" if close else f"known: {', '.join(known)}"
            raise ValueError(f"{where} has no setting {key!r} ({hint})")
