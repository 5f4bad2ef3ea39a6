"""Decide what a run will do. Nothing here starts the app or costs money."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from contexteval.commands.estimate import Estimate, estimate
from contexteval.commands.settings import Overrides, overridden
from contexteval.errors import UserError
from contexteval.fingerprint import changed_files
from contexteval.project import Project
from contexteval.records.runs import Run, RunSettings
from contexteval.store import Store
from contexteval.store.runs import Selection
from contexteval.words import count_of


@dataclass(frozen=True, slots=True)
class Choice:
    """Which cases to run."""

    test_set: str | None = None
    """None: the set imported last."""
    tags: tuple[str, ...] = ()
    limit: int | None = None
    only_failed: bool = False
    ids: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class RunPlan:
    settings: RunSettings
    test_set: str
    executions: int
    cases: Sequence[int] = ()
    """Row ids, for a new run."""
    resumes: Run | None = None
    remembers_app: bool = False

    def estimate(self, project: Project, store: Store) -> Estimate:
        what = f"{count_of(self.executions, 'case')} of {self.test_set}"
        if self.resumes:
            what = f"the remaining {what}, in run {self.resumes.id}"
        return estimate(project, store, self.settings, self.executions, what)


def plan_run(store: Store, settings: RunSettings, choice: Choice) -> RunPlan:
    chosen = store.sets.get(choice.test_set)
    earlier = _last_run_of(store, settings, chosen.name) if choice.only_failed else None
    cases = store.runs.select(Selection(chosen.id, choice.tags, earlier, choice.limit, choice.ids))
    if not cases:
        wanted = [f"has the tag {' or '.join(choice.tags)}"] if choice.tags else []
        wanted += [f"did not pass in run {earlier}"] if earlier else []
        raise UserError(
            f"Nothing to run: {chosen.name} has no case that {' and '.join(wanted) or 'is left'}. "
            f"`contexteval sets show {chosen.name}` lists its cases."
        )
    return RunPlan(settings, chosen.name, len(cases) * settings.repeat, cases)


def plan_resume(
    project: Project, store: Store, overrides: Overrides, notify: Callable[[str], None]
) -> RunPlan:
    unfinished = [it for it in store.runs.all() if it.kind == "plain" and it.status != "complete"]
    run = next((it for it in unfinished if it.status != "running"), None)
    if run is None:
        if unfinished:
            raise UserError(f"Run {unfinished[0].id} is still going in another process.")
        raise UserError("There is no unfinished run. Leave out --resume to start a new one.")
    settings = overridden(project, run.settings, overrides)
    if not settings.app.same_as(run.settings.app) or settings.repeat != run.settings.repeat:
        raise UserError(
            f"Run {run.id} is of {run.settings.app.entry} with --repeat {run.settings.repeat}, and "
            "resuming cannot change that. Use --resume alone, or leave it out for a new run."
        )
    if changed := changed_files(project, run.fingerprint):
        notify(f"{changed[0]} changed since run {run.id} began, so it will mix two versions.")
    return RunPlan(settings, run.test_set, store.results.count_unfinished(run.id), resumes=run)


def _last_run_of(store: Store, settings: RunSettings, test_set: str) -> int:
    runs = [run for run in store.runs.all() if run.kind == "plain" and run.test_set == test_set]
    if not runs:
        raise UserError(f"{test_set} has not been run yet. Leave out --only-failed.")
    return next((run for run in runs if run.settings.app.same_as(settings.app)), runs[0]).id
