from typing import Any

import click

from contexteval.cli import options
from contexteval.cli.experimenting import run_rows, shared_options
from contexteval.commands.settings import is_suite
from contexteval.experiments.knobs import combinations


@click.command("experiment")
@click.argument("arguments", metavar="[APP] KNOB=V1,V2...", nargs=-1)
@options.choice
@options.app
@shared_options
def command(arguments: tuple[str, ...], **flags: Any) -> None:
    """Run every combination of the values, and compare each with the app as it is.

    \b
    top_k, max_chunks           a count
    rerank                      none, lexical, cross-encoder or module:function
    order                       as_is, reverse or ends
    compress                    the sentences to keep of each chunk
    chunk_size, overlap, title  passed to the app's build(chunking)
    model, temperature          set in the app's model calls
    variant                     one of the variants of a suite, given as APP
    env.NAME                    an environment variable for the app
    """
    named = (
        bool(arguments)
        and "=" not in arguments[0]
        and (":" in arguments[0] or is_suite(arguments[0]))
    )
    flags["entry"], knobs = (arguments[0], arguments[1:]) if named else (None, arguments)
    if knobs and (flags["resume"] or flags["show"] is not None):
        raise click.UsageError("--resume and --show use the knobs that were stored. Give none.")
    run_rows("experiment", lambda: combinations(knobs), flags)
