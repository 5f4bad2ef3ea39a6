import asyncio
from pathlib import Path
from typing import Any

import click

from contexteval.cli import options
from contexteval.cli.choosing import chosen_plan, project_for
from contexteval.cli.consent import confirm_estimate
from contexteval.cli.files import OUTPUT, prepare_output, write_text
from contexteval.cli.output import print_run_json
from contexteval.cli.progress import open_session
from contexteval.cli.report import report_format, write_report
from contexteval.cli.show import print_run
from contexteval.cli.since import since_previous
from contexteval.commands.planning import RunPlan, plan_resume
from contexteval.commands.run import FailedFast, begin_run, finish_run
from contexteval.commands.settings import Overrides, remember_app
from contexteval.commands.targets import is_suite
from contexteval.errors import LimitReached, UserError
from contexteval.project import Project
from contexteval.records.runs import Run
from contexteval.report.changes import print_since
from contexteval.report.junit import junit
from contexteval.report.terminal import note
from contexteval.spend import Budget
from contexteval.store import Store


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
@click.option("--report", type=OUTPUT, metavar="FILE", help="Also write a report: .html or .md.")
@click.option("--junit", type=OUTPUT, metavar="FILE", help="Also write JUnit XML, for CI.")
@options.spending
@options.as_json
def command(resume: bool, yes: bool, as_json: bool, **flags: Any) -> int:
    """Run the app on a test set, in isolated workers, and grade its answers.

    APP is module:function or file.py:function. The function takes a question and returns the
    answer. It is remembered for next time. A suite names its own app or model, and its cases.
    """
    if flags["report"]:
        report_format(flags["report"])
    project = Project.find() if resume else project_for(flags)
    entry = None if is_suite(flags["entry"]) else flags["entry"]
    with Store(project.database_path) as store:
        if resume:
            plan = plan_resume(
                project, store, options.take(Overrides, flags | {"entry": entry}), note
            )
        else:
            plan = chosen_plan(project, store, flags)
        for file in filter(None, (flags["report"], flags["junit"])):
            prepare_output(project, store, file)
        confirm_estimate(plan.estimate(project, store), yes)
        begun: list[Run] = []
        try:
            asyncio.run(_run(project, store, plan, options.take(Budget, flags), begun))
        except FailedFast as stop:
            note(str(stop))
        except LimitReached as error:
            raise UserError(f"{error} Continue with `contexteval run --resume`.") from error
        except KeyboardInterrupt:
            if begun:
                note("Finished cases are stored. Continue with `contexteval run --resume`.")
            raise
        finally:
            for run in begun:
                _conclude(store, store.runs.get(run.id), as_json, flags["report"], flags["junit"])
        tally, fail_under = store.runs.tally(begun[0].id), plan.settings.fail_under
        return int(tally.pass_rate < (1 if fail_under is None else fail_under))


def _conclude(store: Store, run: Run, as_json: bool, report: Path | None, xml: Path | None) -> None:
    """Also for a run that stopped early, which is when CI most needs its files."""
    changes = since_previous(store, run) if report or not as_json else None
    if as_json:
        print_run_json(store, run.id)
    else:
        print_run(store, run.id)
        if changes and changes.shared:
            print_since(changes)
    if xml:
        write_text(xml, junit(store, run))
    if report:
        write_report(store, run, changes, report, report_format(report))


async def _run(
    project: Project, store: Store, plan: RunPlan, budget: Budget, begun: list[Run]
) -> None:
    async with open_session(project, store, plan.settings, budget) as session:
        begun.append(await begin_run(session, plan))
        if plan.remembers_app:
            remember_app(project, plan.settings.app)
        await finish_run(session, begun[0])
