"""What `run` does. It is imported while the app's libraries load."""

import asyncio
from pathlib import Path
from typing import Any

from contexteval.cli import options
from contexteval.cli.choosing import chosen_plan
from contexteval.cli.consent import confirm_estimate
from contexteval.cli.files import prepare_output, write_text
from contexteval.cli.output import print_run_json
from contexteval.cli.progress import open_session
from contexteval.cli.report import report_format, write_report
from contexteval.cli.show import print_run
from contexteval.cli.since import since_previous
from contexteval.commands.planning import RunPlan, plan_resume
from contexteval.commands.run import FailedFast, begin_run, finish_run
from contexteval.commands.settings import Overrides, is_suite, remember_app
from contexteval.errors import LimitReached, UserError
from contexteval.project import Project
from contexteval.records.runs import Run
from contexteval.report.changes import print_since
from contexteval.report.terminal import note
from contexteval.spend import Budget
from contexteval.store import Store
from contexteval.supervisor.template import HeadStart


def carry_out(
    project: Project,
    early: HeadStart,
    resume: bool,
    yes: bool,
    as_json: bool,
    flags: dict[str, Any],
) -> int:
    if flags["report"]:
        report_format(flags["report"])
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
            asyncio.run(_run(project, store, plan, options.take(Budget, flags), early, begun))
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
        from contexteval.report.junit import junit

        write_text(xml, junit(store, run))
    if report:
        write_report(store, run, changes, report, report_format(report))


async def _run(
    project: Project,
    store: Store,
    plan: RunPlan,
    budget: Budget,
    early: HeadStart,
    begun: list[Run],
) -> None:
    async with open_session(project, store, plan.settings, budget, head_start=early) as session:
        begun.append(await begin_run(session, plan))
        if plan.remembers_app:
            remember_app(project, plan.settings.app)
        await finish_run(session, begun[0])
