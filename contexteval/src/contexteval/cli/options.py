"""Flags that several commands share, so that they read and behave alike."""

import dataclasses
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from contexteval.commands.settings import is_suite
from contexteval.config import parse_size
from contexteval.project import Project

F = TypeVar("F", bound=Callable[..., Any])
T = TypeVar("T")


class Number(click.FloatRange):
    """Click's own range lets `nan` through."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        number = super().convert(value, param, ctx)
        if not math.isfinite(number):
            self.fail(f"{value!r} is not a number.", param, ctx)
        return number


COUNT = click.IntRange(1, 10**9)
OUTPUT = click.Path(dir_okay=False, readable=False, writable=True, path_type=Path)
POSITIVE = Number(0, min_open=True)


def take(kind: type[T], flags: dict[str, Any]) -> T:
    """Build a record from the flags that are named after its fields."""
    names = (field.name for field in dataclasses.fields(kind))  # type: ignore[arg-type]
    return kind(**{name: flags[name] for name in names if name in flags})


def project_for(flags: dict[str, Any]) -> Project:
    """Cases given on the command line need no earlier step."""
    return (
        Project.find_or_create() if flags["cases"] or is_suite(flags["entry"]) else Project.find()
    )


def together(*options: Callable[[Any], Any]) -> Callable[[F], F]:
    def decorate(function: F) -> F:
        for option in reversed(options):
            function = option(function)
        return function

    return decorate


def _pairs(_: click.Context, __: click.Parameter, values: tuple[str, ...]) -> dict[str, str]:
    if bad := [value for value in values if not all(value.partition("=")[:2])]:
        raise click.BadParameter(f"{bad[0]!r} should be FIELD=COLUMN, as in question=Prompt.")
    return dict(value.split("=", 1) for value in values)


as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON document.")

yes = click.option("--yes", "-y", is_flag=True, help="Do not ask first.")

spending = together(
    click.option("--max-cost", type=POSITIVE, metavar="USD", help="Stop before spending more."),
    click.option("--max-calls", type=COUNT, metavar="N", help="Stop after N model calls."),
    yes,
)
"""`take(Budget, flags)`, and `yes`."""

app = together(
    click.option("--python", metavar="PATH", help="The app's interpreter or virtual environment."),
    click.option("--answer-field", metavar="NAME", help="Where the answer is in the result."),
)
"""`take(Overrides, flags)`."""

limits = together(
    click.option(
        "--workers",
        type=click.IntRange(1, 1024),
        metavar="N",
        help="Processes. Default: up to 16, as the backlog and memory allow.",
    ),
    click.option(
        "--per-worker",
        type=click.IntRange(1, 4096),
        metavar="N",
        help="Cases at once in each process, for a thread-safe or async app. Default: 1.",
    ),
    click.option("--timeout", type=POSITIVE, metavar="S", help="For a case. Default: 120."),
    click.option("--import-timeout", type=POSITIVE, metavar="S", help="For import. Default: 600."),
    click.option(
        "--max-memory",
        type=parse_size,
        metavar="SIZE",
        help="For a worker and its children, as in 600M. Default: up to 4G more than at import.",
    ),
    click.option(
        "--retries",
        type=click.IntRange(0),
        metavar="N",
        help="Reruns of a crashed or hung case. Default: 0.",
    ),
    click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster, or on none."),
)
"""`take(Overrides, flags)`."""

reading = together(
    click.option(
        "--map",
        "mapping",
        multiple=True,
        callback=_pairs,
        metavar="FIELD=COLUMN",
        help="The column that holds a field, as in question=Prompt.",
    ),
    click.option("--encoding", metavar="NAME", help="The file's encoding. Default: detected."),
)

choice = together(
    click.option(
        "--cases",
        type=click.Path(exists=True, path_type=Path),
        help="Import this file or folder, and use it.",
    ),
    reading,
    click.option("--test-set", metavar="NAME", help="Default: the set imported last."),
    click.option("--tag", "tags", multiple=True, metavar="TAG", help="Only cases with this tag."),
    click.option("--limit", type=COUNT, metavar="N", help="Only the first N cases."),
    click.option("--only-failed", is_flag=True, help="Only cases that did not pass last time."),
)
"""`cli.choosing.chosen_cases` reads these."""

redact = click.option(
    "--redact",
    metavar="POLICY",
    help="hash, truncate, drop_content, or your own module:function from text to text.",
)

app_name = click.option("--app-name", metavar="NAME", help="The app's name in the list of runs.")

repeat = click.option(
    "--repeat", type=click.IntRange(1, 1000), metavar="N", help="Run each case N times."
)

call = together(
    click.option("--call", type=COUNT, metavar="N", help="The case's Nth model call."),
    click.option("--repeat", type=COUNT, metavar="N", help="The case's Nth repeat."),
)
