"""Turn a command's app or suite, and the flags of `options.choice`, into work to do."""

from dataclasses import replace
from typing import Any

import click

from contexteval.cli.options import take
from contexteval.commands.planning import Choice, RunPlan, plan_run
from contexteval.commands.settings import Overrides, is_suite
from contexteval.commands.targets import settings_for
from contexteval.project import Project
from contexteval.report.terminal import note
from contexteval.store import Store


def chosen_plan(project: Project, store: Store, flags: dict[str, Any]) -> RunPlan:
    """The app and the cases, for `run`, `experiment` and `compare` alike."""
    overrides = take(Overrides, flags)
    if not is_suite(overrides.entry):
        settings, _ = settings_for(project, store, overrides, Choice(), note)
        plan = plan_run(store, settings, chosen_cases(project, store, flags))
        return replace(plan, remembers_app=True)
    if flags["cases"] or flags["mapping"]:
        raise click.UsageError("A suite brings its own cases. Leave out --cases and --map.")
    choice, encoding = take(Choice, flags), flags["encoding"]
    return plan_run(store, *settings_for(project, store, overrides, choice, note, encoding))


def chosen_cases(project: Project, store: Store, flags: dict[str, Any]) -> Choice:
    choice = take(Choice, flags)
    if flags["cases"] is None:
        if flags["mapping"] or flags["encoding"]:
            raise click.UsageError("--map and --encoding describe the file given with --cases.")
        return choice
    if choice.test_set:
        raise click.UsageError("Give --cases or --test-set, not both.")
    from contexteval.commands.importing import import_set

    imported = import_set(
        project, store, flags["cases"], None, flags["mapping"], flags["encoding"], note
    )
    return replace(choice, test_set=imported.name)
