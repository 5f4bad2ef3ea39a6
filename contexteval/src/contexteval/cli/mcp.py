import importlib.util
import os
from pathlib import Path

import click

from contexteval.cli import options
from contexteval.errors import UserError
from contexteval.spend import Budget


@click.command("mcp")
@click.option(
    "--project",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="The folder to work in. Default: this one.",
)
@click.option("--max-cost", type=options.POSITIVE, default=1.0, metavar="USD", help="Default: 1.")
@click.option("--max-calls", type=options.COUNT, default=2000, metavar="N", help="Default: 2000.")
def command(project: Path | None, max_cost: float, max_calls: int) -> None:
    """Serve list, run, diagnose, show and diff to a coding agent, over stdio.

    The limits are for all that the server spends until it ends. A call of unknown price counts
    only toward --max-calls.
    """
    if importlib.util.find_spec("mcp") is None:
        raise UserError(
            "This needs the MCP SDK. Run `pip install mcp`, or `pip install '.[mcp]'` in a "
            "checkout."
        )
    from contexteval.api.mcp_server import serve

    os.chdir(project or ".")
    serve(Budget(max_cost, max_calls, allows_unpriced=True))
