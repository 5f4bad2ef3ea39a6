import asyncio
from typing import Any, Literal

import click

from contexteval.cli import options
from contexteval.cli.consent import confirm, report_spend
from contexteval.cli.output import print_run_json
from contexteval.cli.progress import showing
from contexteval.commands.grade import ANSWERED, Regrading, finished_run, overrule, withdraw
from contexteval.errors import LimitReached, UserError
from contexteval.project import Project
from contexteval.records.cases import Grade
from contexteval.records.runs import Run
from contexteval.report.runs import describe_spend, print_tally
from contexteval.report.terminal import note
from contexteval.spend import Budget
from contexteval.store import Store
from contexteval.words import count_of


@click.command("grade")
@click.argument("run_id", metavar="[RUN]", type=int, required=False)
@click.option("--only-ungraded", is_flag=True, help="Leave passed and failed cases as they are.")
@click.option("--afresh", is_flag=True, help="Ask the judge even where its verdict is cached.")
@click.option("--case", "case_id", metavar="ID", help="The case to overrule.")
@click.option("--pass", "passes", is_flag=True, help="Its answer is right.")
@click.option("--fail", "fails", is_flag=True, help="Its answer is wrong.")
@click.option("--clear", is_flag=True, help="Withdraw your verdict.")
@click.option("--reason", metavar="TEXT", help="Why, for the record.")
@click.option("--repeat", type=options.COUNT, metavar="N", help="Which repeat's answer.")
@options.spending
@options.as_json
def command(run_id: int | None, as_json: bool, **flags: Any) -> None:
    """Grade a run's answers again without running the app, or overrule a grade.

    RUN defaults to the latest. Your verdict is reused whenever the case gets the same answer.
    """
    verdicts = flags["passes"] + flags["fails"] + flags["clear"]
    if flags["case_id"] is None:
        if verdicts or flags["reason"] or flags["repeat"]:
            raise click.UsageError("Name the case to overrule with --case ID.")
    elif verdicts != 1 or flags["afresh"] or flags["only_ungraded"]:
        raise click.UsageError("--case takes one of --pass, --fail and --clear.")
    project = Project.find()
    with Store(project.database_path) as store:
        run = finished_run(store, run_id)
        if flags["clear"]:
            _withdraw(project, store, run, flags)
        elif verdicts:
            verdict: Literal["passed", "failed"] = "passed" if flags["passes"] else "failed"
            grade = Grade(verdict, "user", flags["reason"] or "your verdict")
            overrule(store, run, flags["case_id"], flags["repeat"], grade)
            note(f"Marked {flags['case_id']} as {verdict}, now and whenever it gives this answer.")
        else:
            _regrade(project, store, run, flags)
        if as_json:
            print_run_json(store, run.id)
        else:
            print_tally(store.runs.get(run.id), store.runs.tally(run.id))


def _withdraw(project: Project, store: Store, run: Run, flags: dict[str, Any]) -> None:
    needs_judge = withdraw(project, store, run, flags["case_id"], flags["repeat"])
    note(f"Withdrew your verdict on {flags['case_id']}.")
    if needs_judge:
        note(f"The judge has not seen this answer. Ask it with `contexteval grade {run.id}`.")


def _regrade(project: Project, store: Store, run: Run, flags: dict[str, Any]) -> None:
    job = Regrading(project, store, run, options.take(Budget, flags))
    statuses = ANSWERED[-1:] if flags["only_ungraded"] else ANSWERED
    job.plan(store.results.of_run(run.id, statuses), flags["afresh"])
    if job.for_judge:
        answers = count_of(len(job.for_judge), "answer")
        note(f"Estimate for {answers}: judge: {describe_spend(job.estimate())}.")
        confirm("Go ahead?", flags["yes"])
    elif project.config().judge.provider == "fake":
        note("There is no judge, so only the matcher was used. `contexteval init` chooses one.")
    job.save_free_grades()
    try:
        asyncio.run(_judge(job))
    except LimitReached as error:
        raise UserError(f"{error} Continue with `contexteval grade {run.id}`.") from error
    finally:
        report_spend(job.meter.bill)
        for reason, count in job.failures.most_common(3):
            note(f"No verdict on {count_of(count, 'answer')}: {reason}")
        for (before, after), count in job.changes.most_common():
            note(f"{count:,} went from {before} to {after}.")


async def _judge(job: Regrading) -> None:
    async with showing(lambda: f"Judging {job.judged:,}/{len(job.for_judge):,}"):
        await job.judge()
