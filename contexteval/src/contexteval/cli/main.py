"""The `contexteval` command. A subcommand's module is imported only when it is used."""

import atexit
import gc
import importlib
import io
import os
import signal
import sys
from typing import NoReturn

import click

from contexteval.errors import UserError

COMMANDS = {
    "demo": "Run, diagnose and fix a sample app, offline and with no key.",
    "init": "Set up a project, and choose its judge.",
    "check": "Ask one question, and show what can be seen and changed.",
    "build-tests": "Import a test set, or have a model write one from documents.",
    "sets": "List, show, export and delete test sets.",
    "run": "Run the app on a test set.",
    "grade": "Grade a run again without running the app, or overrule a grade.",
    "diagnose": "Find out why each wrong answer was wrong.",
    "sweep": "Find the setting that fixes the diagnosed failures, and confirm it.",
    "experiment": "Compare settings of the app, such as top_k=3,8.",
    "compare": "Compare models, case by case.",
    "runs": "List the runs.",
    "show": "Show a run, one of its cases, or the context of a model call.",
    "sources": "List a folder's documents, and what a run did with each.",
    "ui": "Open the dashboard.",
    "report": "Write a run as one HTML file, or as Markdown for a pull request.",
    "diff": "List the cases that got worse and better between two runs.",
    "export": "Write a run as JSON, CSV, JUnit XML or a baseline for CI.",
    "rm": "Erase runs for good.",
    "purge": "Erase all of the project's data for good.",
    "proxy": "Record an app in any language, by relaying its model calls.",
    "import-traces": "Import OpenTelemetry traces as a production run.",
    "schema": "Print the JSON Schema of a suite.",
    "mcp": "Serve runs and diagnoses to a coding agent.",
}
"""Each is `command` in the module of that name. The summaries are here to keep --help quick."""


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        module = importlib.import_module(f"contexteval.cli.{cmd_name.replace('-', '_')}")
        command: click.Command = module.command
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="contexteval")
def cli() -> None:
    """Find out why your RAG app answered wrongly, and which fix works."""


def main() -> NoReturn:
    # Most of what we allocate lives to the end. The default would scan it again and again.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            encoding = stream.encoding if stream.isatty() else "utf-8"
            stream.reconfigure(encoding=encoding, errors="backslashreplace")
    # A cancelled CI job should end as cleanly as Ctrl-C does.
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
    try:
        sys.exit(cli.main(prog_name="contexteval", standalone_mode=False) or 0)
    except click.ClickException as error:
        error.show()
        _fail(error.format_message(), 2, shown=True)
    except (click.Abort, KeyboardInterrupt):
        _fail("Interrupted.", 130)
    except UserError as error:
        _fail(f"Error: {error}", 2)
    except OSError as error:
        _fail(f"Error: {error}. Check the path, its permissions and the free space.", 2)
    except Exception:  # Python's own status would be 1, which means that a case did not pass.
        import traceback

        _fail(f"{traceback.format_exc()}\nThis is a fault in contexteval. Please report it.", 2)


def _fail(message: str, status: int, shown: bool = False) -> NoReturn:
    from contexteval.cli import output
    from contexteval.report.terminal import note
    from contexteval_protocol.secrets import Secrets, secrets_in

    message = Secrets(secrets_in(os.environ)).mask(message)
    if not shown:
        note(message)
    if "--json" in sys.argv and not output.printed_json:
        output.print_json({"error": message.removeprefix("Error: ")})
    sys.exit(status)
