import asyncio
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from contexteval.cli import options
from contexteval.cli.consent import confirm_estimate
from contexteval.cli.output import print_json
from contexteval.cli.progress import open_session
from contexteval.commands.check import check_app, default_question
from contexteval.commands.estimate import estimate
from contexteval.commands.settings import Overrides, new_settings, remember_app
from contexteval.discovery import discover
from contexteval.errors import UserError
from contexteval.project import Project
from contexteval.records.checks import Check
from contexteval.records.judging import JudgeSettings
from contexteval.records.runs import RunSettings
from contexteval.report.check import check_document, likely_entries, print_check
from contexteval.spend import Budget
from contexteval.store import Store


@click.command("check")
@click.argument("entry", metavar="[APP]", required=False)
@click.option("--question", "-q", metavar="TEXT", help="Default: the first of the latest test set.")
@options.app
@click.option("--timeout", type=options.POSITIVE, metavar="S", help="For the question.")
@options.spending
@options.as_json
def command(question: str | None, yes: bool, as_json: bool, **flags: Any) -> None:
    """Ask the app one question, and show what was hooked, retrieved and sent.

    A second pass injects a chunk to see whether it reaches the prompt. It reuses the first
    pass's replies, and stops before that prompt is sent.
    """
    known = Project.nearest()
    if not flags["entry"] and not (known and known.config().app.entry):
        likely = likely_entries(discover(Path.cwd()))
        hint = f" Likely, from the source: {likely}." if likely else ""
        raise UserError(f"Name the app's function, as in `contexteval check app:answer`.{hint}")
    project = Project.find_or_create()
    settings = new_settings(project, options.take(Overrides, flags))
    limits = replace(settings.limits, workers=1, per_worker=1, retries=0)
    settings = RunSettings(settings.app, limits, JudgeSettings())
    with Store(project.database_path) as store:
        confirm_estimate(estimate(project, store, settings, 1, "one question"), yes)
        question = question or default_question(store)
        check = asyncio.run(_check(project, store, settings, options.take(Budget, flags), question))
    print_json(check_document(check)) if as_json else print_check(check)
    if failure := check.trace.failure:
        raise UserError(f"The app did not answer: {failure.message}\nFix that, and check again.")
    remembered = project.config().app
    if not remembered.entry or remembered.same_as(settings.app):
        remember_app(project, settings.app)


async def _check(
    project: Project, store: Store, settings: RunSettings, budget: Budget, question: str
) -> Check:
    async with open_session(project, store, settings, budget) as session:
        return await check_app(session, question)
