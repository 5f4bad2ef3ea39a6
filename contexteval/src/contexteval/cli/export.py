from pathlib import Path

import click

from contexteval.cli import options
from contexteval.cli.files import prepare_output, write_file, write_text
from contexteval.errors import UserError
from contexteval.project import Project
from contexteval.report.document import to_json
from contexteval.report.exports import FORMATS, BinaryFormat
from contexteval.report.rows import ROWS
from contexteval.report.terminal import note
from contexteval.store import Store
from contexteval.words import count_of

_PACK = "contextpack"


@click.command("export")
@click.argument("run_id", metavar="[RUN]", type=int, required=False)
@click.option("--output", "-o", type=options.OUTPUT, metavar="FILE", help="Default: stdout.")
@click.option(
    "--format", "form", type=click.Choice([*FORMATS, _PACK]), help="Default: by FILE, or json."
)
@click.option("--rows", type=click.Choice(ROWS), help="Write a flat row for each of these.")
@click.option("--endpoint", metavar="URL", help="Send it to this OTLP/HTTP collector.")
@click.option("--case", "case_id", metavar="ID", help="Write one model call of this case.")
@options.call
def command(
    run_id: int | None,
    output: Path | None,
    form: str | None,
    rows: str | None,
    endpoint: str | None,
    case_id: str | None,
    call: int | None,
    repeat: int | None,
) -> None:
    """Write a run, by default the latest, for a spreadsheet, a script or `diff`.

    `baseline` holds only what `diff` needs, and is made to be kept in git. `contextpack` is one
    model call of --case, by default the one that gave the answer.
    """
    if form == _PACK or case_id is not None or call or repeat:
        if case_id is None or rows or endpoint or form not in (None, _PACK):
            raise UserError("To write a model call, give --format contextpack and --case ID.")
        _write_call(run_id, case_id, repeat or 1, call, output)
        return
    if endpoint is not None:
        if output or rows or not (form or "otlp").startswith("otlp"):
            raise UserError("--endpoint sends OTLP. Leave out --output, --rows and --format.")
        _send(run_id, endpoint)
        return
    if form == "otlp" and output and output.suffix.lower() == FORMATS["otlp-proto"].suffix:
        form = "otlp-proto"
    chosen = FORMATS[form or _format_of(output)]
    if rows and not chosen.flat:
        flat = ", ".join(name for name, it in FORMATS.items() if it.flat)
        raise UserError(f"--rows needs one of these formats: {flat}.")
    project = Project.find()
    with Store(project.database_path) as store:
        run = store.runs.get(run_id)
        if output:
            prepare_output(project, store, output)
        with store.database.snapshot():
            if rows and chosen.flat:
                write_text(output, chosen.flat(store, run, ROWS[rows]))
            elif not isinstance(chosen, BinaryFormat):
                write_text(output, chosen.whole(store, run))
            elif output and str(output) != "-":
                write_file(output, chosen.whole(store, run))
            else:
                raise UserError("This format is binary. Name a file, as in --output run.pb.")
    if output:
        note(f"Wrote run {run.id} to {output}.")


def _write_call(
    run_id: int | None, case_id: str, repeat: int, call: int | None, output: Path | None
) -> None:
    from contexteval.commands.calls import chosen_call, one_repeat, repeats_of
    from contexteval.context.pack import context_pack

    project = Project.find()
    with Store(project.database_path) as store:
        run = store.runs.get(run_id)
        result = one_repeat(repeats_of(store, run.id, case_id), repeat)
        layouts, layout = chosen_call(result, call)
        if output:
            prepare_output(project, store, output)
    write_text(output, [to_json(context_pack(run.id, result, layouts, layout)), "\n"])
    if output:
        note(f"Wrote call {layout.number} of {case_id} to {output}.")


def _send(run_id: int | None, endpoint: str) -> None:
    from contexteval.production.otlp.sending import send

    project = Project.find()
    project.load_env()
    with Store(project.database_path) as store:
        run = store.runs.get(run_id)
        sent = send(run, store.results.of_run(run.id), endpoint)
    note(f"Sent {count_of(sent, 'trace')} of run {run.id} to {endpoint}.")


def _format_of(file: Path | None) -> str:
    if file is None or str(file) == "-":
        return "json"
    names = {it.suffix: name for name, it in FORMATS.items() if it.suffix}
    if name := names.get(file.suffix.lower()):
        return name
    raise UserError(f"End {file} with one of {', '.join(names)}, or give --format.")
