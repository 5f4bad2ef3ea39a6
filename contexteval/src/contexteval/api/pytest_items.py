"""A suite as pytest items. Its selected cases run together, in one parallel run."""

import dataclasses
from collections.abc import Iterator
from typing import Any

import pytest

from contexteval.api.calls import plan_for
from contexteval.api.operations import Operator, operating, wait_for
from contexteval.cases.suites.loading import load_suite
from contexteval.commands.diagnose import DiagnoseOptions
from contexteval.commands.planning import Choice
from contexteval.commands.settings import Overrides
from contexteval.errors import UserError
from contexteval.project import Project
from contexteval.records.runs import Bill, Result
from contexteval.report.runs import brief_lines, describe_bill
from contexteval.report.terminal import safe
from contexteval.spend import Budget


@dataclasses.dataclass(eq=False)
class _Ledger:
    """A plugin that holds what all suites spent, and says so at the end."""

    spent: Bill = dataclasses.field(default_factory=Bill)
    notices: list[str] = dataclasses.field(default_factory=list)

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        for line in (*dict.fromkeys(self.notices), f"Spent: {describe_bill(self.spent)}."):
            terminalreporter.write_line(safe(f"contexteval: {line}"))


class SuiteFile(pytest.File):
    def collect(self) -> Iterator[pytest.Item]:
        try:
            suite = load_suite(self.path)
        except UserError as error:
            raise self.CollectError(safe(str(error))) from None
        self._problems: dict[str, str | None] = {}
        for case in suite.cases:
            item = CaseItem.from_parent(self, name=case.id)
            item.extra_keyword_matches.update(case.tags)
            yield item

    def problem_of(self, case_id: str) -> str | None:
        if case_id not in self._problems:
            ids = tuple(item.name for item in self.session.items if item.parent is self)
            if hasattr(self.config, "workerinput"):  # xdist gives the others to other processes.
                ids = (case_id,)
            try:
                self._problems |= wait_for(self._run(ids))
            except UserError as error:
                self._problems |= dict.fromkeys(ids, str(error))
        return self._problems[case_id]

    async def _run(self, ids: tuple[str, ...]) -> dict[str, str | None]:
        plugins, option = self.config.pluginmanager, self.config.option
        if (ledger := plugins.get_plugin("contexteval-ledger")) is None:
            plugins.register(ledger := _Ledger(), "contexteval-ledger")
        assert isinstance(ledger, _Ledger)
        budget = Budget(option.contexteval_max_cost, option.contexteval_max_calls)
        if budget.limited and hasattr(self.config, "workerinput"):
            raise UserError("A spending limit cannot be shared under xdist. Leave out -n.")
        project = Project.nearest(self.path.parent) or Project.create(self.config.rootpath)
        with operating(project, budget.less(ledger.spent.total)) as operator:
            operator.notify = ledger.notices.append
            try:
                return await self._run_and_label(operator, ids)
            finally:
                ledger.spent += operator.spent

    async def _run_and_label(
        self, operator: Operator, ids: tuple[str, ...]
    ) -> dict[str, str | None]:
        store, option = operator.store, self.config.option
        plan = plan_for(operator, Overrides(str(self.path)), None, Choice(ids=ids), resume=False)
        run = store.runs.get(await operator.run(plan))
        # A bare prompt has no retrieved context to diagnose.
        wanted = not (option.contexteval_no_diagnose or run.settings.prompted)
        if wanted and run.status == "complete" and store.runs.tally(run.id).failed:
            try:
                why = await operator.diagnose(
                    run, DiagnoseOptions(), option.contexteval_replay_tools
                )
            except UserError as error:
                why = str(error).replace("replay_tools", "--contexteval-replay-tools")
            if why:
                operator.notify(why)
        problems: dict[str, str | None] = dict.fromkeys(ids, f"not run: {run.message}")
        return problems | {it.case.id: _problem(it, run.id) for it in store.results.of_run(run.id)}


class CaseItem(pytest.Item):
    def runtest(self) -> None:
        assert isinstance(self.parent, SuiteFile)
        if problem := self.parent.problem_of(self.name):
            pytest.fail(safe(problem), pytrace=False)

    def reportinfo(self) -> tuple[Any, int, str]:
        return self.path, 0, self.name


def _problem(result: Result, run_id: int) -> str | None:
    if result.outcome is None or result.outcome.status == "passed":
        return None
    label = f" ({result.diagnosis.label})" if result.diagnosis else ""
    lines = [result.outcome.status + label, f"question  {result.case.question}"]
    lines += [f"{heading:<10}{text}" for heading, text in brief_lines(result)]
    return "\n".join([*lines, f"See `contexteval show {run_id} --case {result.case.id}`."])
