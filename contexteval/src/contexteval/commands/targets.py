"""What is under test: an app, or whatever a suite names."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from contexteval.commands.planning import Choice
from contexteval.commands.settings import Overrides, is_suite, new_settings
from contexteval.errors import UserError
from contexteval.project import Project
from contexteval.records.runs import RunSettings
from contexteval.store import Store


def settings_for(
    project: Project,
    store: Store,
    overrides: Overrides,
    choice: Choice,
    notify: Callable[[str], None],
    encoding: str | None = None,
) -> tuple[RunSettings, Choice]:
    """`overrides.entry` may be the path of a suite, whose cases are then the ones chosen."""
    if overrides.entry and is_suite(overrides.entry):
        if choice.test_set:
            raise UserError("A suite brings its own cases. Leave out the other test set.")
        from contexteval.commands.suites import open_suite

        path, overrides = Path(overrides.entry), replace(overrides, entry=None)
        settings, name = open_suite(project, store, path, overrides, notify, encoding)
        choice = replace(choice, test_set=name)
    else:
        settings = new_settings(project, overrides)
    if overrides.variant:
        check_variant(settings, overrides.variant)
    return settings, choice


def check_variant(settings: RunSettings, name: str) -> None:
    if name not in settings.variants:
        known = ", ".join(settings.variants)
        advice = f"The suite has: {known}." if known else "Define it under `variants` in a suite."
        raise UserError(f"There is no variant {name!r}. {advice}")
