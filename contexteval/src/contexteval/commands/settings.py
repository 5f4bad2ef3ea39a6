"""Put together the app and its limits from what was asked for and what the project remembers."""

import dataclasses
import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

from contexteval.config import update_config
from contexteval.errors import UserError
from contexteval.project import Project
from contexteval.records.runs import App, Limits, RunSettings

T = TypeVar("T", App, Limits, RunSettings)


@dataclass(frozen=True, slots=True)
class Overrides:
    """What the user asked for this time. None leaves a setting as it is."""

    entry: str | None = None
    python: str | None = None
    answer_field: str | None = None
    workers: int | None = None
    per_worker: int | None = None
    timeout: float | None = None
    import_timeout: float | None = None
    max_memory: int | None = None
    retries: int | None = None
    scheduler: str | None = None
    fail_fast: bool | None = None
    fail_under: float | None = None
    repeat: int | None = None
    model: str | None = None
    variant: str | None = None


def is_suite(target: str | None) -> bool:
    return (target or "").lower().endswith((".yaml", ".yml"))


def new_settings(project: Project, overrides: Overrides, app: App | None = None) -> RunSettings:
    config = project.config()
    knobs = {name: value for name in ("model", "variant") if (value := getattr(overrides, name))}
    settings = RunSettings(app or config.app, config.run, config.judge, knobs=knobs)
    settings = overridden(project, settings, overrides)
    if not settings.app.entry:
        raise UserError("Name the app's function once, as in `contexteval run app:answer`.")
    check_entry(settings.app.entry)
    return settings


def overridden(project: Project, settings: RunSettings, overrides: Overrides) -> RunSettings:
    given = {name: it for name, it in dataclasses.asdict(overrides).items() if it is not None}
    app = settings.app
    if overrides.entry:
        named = replace(app, entry=overrides.entry, directory=project.relative(Path.cwd()))
        # Where one app keeps its answer says nothing about another.
        app = named if named.same_as(app) or not app.entry else replace(named, answer_field=None)
    if overrides.python and os.path.lexists(overrides.python):
        given["python"] = project.relative(os.path.abspath(overrides.python))
    limits = _with(settings.limits, given)
    return replace(_with(settings, given), app=_with(app, given), limits=limits)


def check_entry(entry: str) -> None:
    target, _, function = entry.rpartition(":")
    if not target or not all(part.isidentifier() for part in function.split(".")):
        raise UserError(
            f"{entry!r} does not name a function. Write module:function or file.py:function, "
            f"as in {entry.rstrip(':')}:answer."
        )


def remember_app(project: Project, app: App) -> None:
    if project.config().app != app:
        values = dataclasses.asdict(app)
        if app.directory == ".":
            values["directory"] = None
        update_config(project.config_path, app=values)


def _with(record: T, given: dict[str, Any]) -> T:
    names = (field.name for field in dataclasses.fields(record))
    return replace(record, **{name: given[name] for name in names if name in given})
