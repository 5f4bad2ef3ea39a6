import sys
from pathlib import Path

import click

from contexteval.cases.exporting import FORMATS, exported, row_of
from contexteval.cli import options
from contexteval.cli.consent import confirm
from contexteval.cli.files import write_file
from contexteval.cli.output import print_json
from contexteval.errors import UserError
from contexteval.project import Project
from contexteval.report.sets import print_sets, print_test_case, set_document
from contexteval.report.terminal import note, out
from contexteval.store import Store
from contexteval.words import count_of

_MOST_SHOWN = 20


@click.group("sets", invoke_without_command=True)
@options.as_json
@click.pass_context
def command(context: click.Context, as_json: bool) -> None:
    """List, show, export and delete test sets."""
    if context.invoked_subcommand is None:
        context.invoke(list_sets, as_json=as_json)
    elif as_json:
        context.default_map = {context.invoked_subcommand: {"as_json": True}}


@command.command("list")
@options.as_json
def list_sets(as_json: bool) -> None:
    """List the sets. The first is the one that `run` uses by default."""
    with Store(Project.find().database_path) as store:
        sets = store.sets.all()
    if as_json:
        print_json({"sets": [set_document(found) for found in sets]})
    elif sets:
        print_sets(sets)
    else:
        note("There is no test set yet. Add one with `contexteval build-tests --import FILE`.")


@command.command()
@click.argument("name", required=False)
@click.option("--all", "everything", is_flag=True, help=f"Not just the first {_MOST_SHOWN} cases.")
@options.as_json
def show(name: str | None, everything: bool, as_json: bool) -> None:
    """Show the cases of a set, by default the one imported last."""
    with Store(Project.find().database_path) as store:
        found = store.sets.get(name)
        cases = store.sets.cases(found.id, None if everything or as_json else _MOST_SHOWN)
    if as_json:
        print_json(set_document(found) | {"cases": [row_of(case) for case in cases]})
        return
    out(f"{found.name}: {count_of(found.size, 'case')} from {found.source}\n")
    for case in cases:
        print_test_case(case)
    if found.size > len(cases):
        out(f"… and {found.size - len(cases):,} more. Add --all to see them.")


@command.command()
@click.argument("name")
@click.option(
    "--output", "-o", "file", type=options.OUTPUT, metavar="FILE", help="Default: stdout."
)
@click.option("--format", "form", type=click.Choice(FORMATS), help="Default: by FILE, or jsonl.")
@click.option("--force", is_flag=True, help="Replace FILE if it exists.")
def export(name: str, file: Path | None, form: str | None, force: bool) -> None:
    """Write a set to FILE, or to stdout, in a form that --import reads back."""
    form = form or (file.suffix[1:].lower().replace("yml", "yaml") if file else "jsonl")
    if form not in FORMATS:
        raise UserError(f"End {file} with one of .{', .'.join(FORMATS)}, or give --format.")
    if file is None and form == "xlsx":
        raise UserError("Name the workbook to write, as in `sets export NAME -o cases.xlsx`.")
    if file and file.exists() and not force:
        raise UserError(f"{file} exists. Choose another name, or add --force to replace it.")
    with Store(Project.find().database_path) as store:
        cases = store.sets.cases(store.sets.get(name).id)
    data = exported(cases, form)
    if file is None:
        sys.stdout.buffer.write(data)
        return
    write_file(file, [data])
    note(f"Wrote {count_of(len(cases), 'case')} to {file}.")


@command.command()
@click.argument("name")
@options.yes
@options.as_json
def delete(name: str, yes: bool, as_json: bool) -> None:
    """Delete a set. Runs keep the cases that they used."""
    with Store(Project.find().database_path) as store:
        found = store.sets.get(name)
        confirm(f"Delete {name!r}, with its {count_of(found.size, 'case')}?", yes)
        store.sets.delete(name)
    print_json({"deleted": set_document(found)}) if as_json else out(f"Deleted {name!r}.")
