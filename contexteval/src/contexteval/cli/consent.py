"""Say what a command will spend, and ask first. Afterwards, say what it spent."""

import sys

import click

from contexteval.commands.estimate import Estimate
from contexteval.errors import UserError
from contexteval.records.runs import Bill
from contexteval.report.runs import describe_bill, describe_spend
from contexteval.report.terminal import note


def confirm_estimate(estimate: Estimate, yes: bool) -> None:
    app = "not measured yet" if estimate.app is None else describe_spend(estimate.app)
    basis = f", going by run {estimate.measured_on}" if estimate.measured_on else ""
    note(
        f"Estimate for {estimate.what}{basis}: app: {app}; judge: {describe_spend(estimate.judge)}."
    )
    confirm("Go ahead?", yes)


def confirm(question: str, yes: bool) -> None:
    if yes:
        return
    if not (sys.stdin and sys.stdin.isatty()):
        raise UserError("There is no terminal to ask on, so nothing was done. Add --yes to go on.")
    # Not click.confirm, whose prompt leaves a space on stdout.
    click.echo(f"{question} [y/N] ", err=True, nl=False)
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise UserError("Nothing was done.")


def report_spend(bill: Bill) -> None:
    note(f"Spent: {describe_bill(bill)}.")
