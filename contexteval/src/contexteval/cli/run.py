from typing import Any

import click

from contexteval.cli import options
from contexteval.commands.head_start import head_start
from contexteval.commands.settings import Overrides
from contexteval.project import Project
from contexteval.supervisor.template import HeadStart


@click.command("run")
@click.argument("entry", metavar="[APP | SUITE.yaml]", required=False)
@options.choice
@options.repeat
@click.option("--model", metavar="NAME", help="Use this model, not the app's or the suite's.")
@click.option("--variant", metavar="NAME", help="Use one of the suite's variants.")
@options.app
@options.limits
@click.option("--resume", is_flag=True, help="Continue the newest unfinished run.")
@click.option("--fail-fast", is_flag=True, default=None, help="Stop when a case does not pass.")
@click.option(
    "--fail-under",
    type=options.Number(0, 1),
    metavar="F",
    help="Exit with 1 only if the pass rate is below F, from 0 to 1.",
)
@click.option(
    "--report", type=options.OUTPUT, metavar="FILE", help="Also write a report: .html or .md."
)
@click.option("--junit", type=options.OUTPUT, metavar="FILE", help="Also write JUnit XML, for CI.")
@options.spending
@options.as_json
def command(resume: bool, yes: bool, as_json: bool, **flags: Any) -> int:
    """Run the app on a test set, in isolated workers, and grade its answers.

    APP is module:function or file.py:function. The function takes a question and returns the
    answer. It is remembered for next time. A suite names its own app or model, and its cases.
    """
    project = Project.find() if resume else options.project_for(flags)
    with (
        HeadStart(None) if resume else head_start(project, options.take(Overrides, flags)) as early
    ):
        from contexteval.cli.running import carry_out

        return carry_out(project, early, resume, yes, as_json, flags)
