"""Turn the flags of `options.choice` into a choice of stored cases."""

from dataclasses import replace
from typing import Any

import click

from contexteval.cli.options import take
from contexteval.commands.planning import Choice
from contexteval.project import Project
from contexteval.report.terminal import note
from contexteval.store import Store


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
