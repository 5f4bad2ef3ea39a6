"""Label the failures of a run, and store each label and replay as it is made."""

import functools
import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace

from contexteval.commands.estimate import Estimate, estimate
from contexteval.commands.session import Session
from contexteval.commands.settings import Overrides, overridden
from contexteval.diagnosis.inquiry import Inquiry, Method
from contexteval.diagnosis.limits import inconclusive, is_near_miss
from contexteval.diagnosis.opinion import Ask, NoOpinion, opinion
from contexteval.diagnosis.sampling import Adaptive, Majority
from contexteval.diagnosis.summary import Summary, summarise
from contexteval.project import Project
from contexteval.records.cases import Status
from contexteval.records.diagnosis import Diagnosis
from contexteval.records.runs import Result, Run, RunSettings, Spend
from contexteval.records.trajectory import tool_uses
from contexteval.store import Store
from contexteval.words import count_of
from contexteval_protocol.trace import JsonObject

_ASK_A_JUDGE = (
    "The answer is close to the expected one, and may be right. Choose a judge with "
    "`contexteval init --provider`, or add it as an accepted answer."
)
_PILOT = 48
"""Cases that are rerun before any is labelled, to learn how repeatable the app is."""


@dataclass(frozen=True, slots=True)
class DiagnoseOptions:
    samples: int | None = None
    """An odd number of draws for a fixed majority. None samples adaptively."""
    force: bool = False
    culprits: bool = True
    audit_passes: bool = False
    only: frozenset[str] | None = None
    """The ids of the cases to look at. None means all."""


def diagnosis_settings(
    project: Project, run: Run, overrides: Overrides | None = None
) -> RunSettings:
    """The run's own, with the project's present judge if it has one."""
    judge = project.config().judge
    settings = run.settings if judge.provider == "fake" else replace(run.settings, judge=judge)
    # The run's cluster may be long gone.
    limits = replace(settings.limits, scheduler=project.config().run.scheduler)
    settings = replace(settings, limits=limits)
    return overridden(project, settings, overrides or Overrides())


def pending(store: Store, run: Run, options: DiagnoseOptions) -> Iterator[Result]:
    """The cases that `diagnose_run` will label."""
    statuses: tuple[Status, ...] = ("failed", "passed") if options.audit_passes else ("failed",)
    for result in store.results.of_run(run.id, () if _is_production(run) else statuses):
        assert result.outcome is not None, "only cases that have run are listed"
        if options.only is not None and result.case.id not in options.only:
            continue
        # Declining needs no context, so there is nothing to audit.
        declined = result.case.unanswerable and result.outcome.status == "passed"
        unlabelled = not result.diagnosis or result.diagnosis.worth_retrying
        if _is_production(run) and result.diagnosis and result.diagnosis.cause == "no_evidence":
            unlabelled = True  # There was no judge then.
        if (
            result.outcome.trace.answer is not None
            and not declined
            and (options.force or unlabelled)
        ):
            yield result


def tools_replayed(store: Store, run: Run, options: DiagnoseOptions) -> list[str]:
    """The tools that replays may call again: any that the app used in this run."""
    if _is_production(run) or not any(pending(store, run, options)):
        return []
    outcomes = (result.outcome for result in store.results.of_run(run.id) if result.outcome)
    return sorted({use.name for outcome in outcomes for use in tool_uses(outcome.trace)})


def estimate_diagnosis(
    project: Project, store: Store, run: Run, settings: RunSettings, options: DiagnoseOptions
) -> Estimate | None:
    """None if there is nothing to do."""
    passed = [_passed(result) for result in pending(store, run, options)]
    if not passed:
        return None
    if _is_production(run):
        outcomes = (result.outcome for result in pending(store, run, options))
        readable = sum(it.trace.is_readable for it in outcomes if it)
        judge = _opinions(project, settings, readable)
        return Estimate(count_of(len(passed), "trace"), Spend(), judge)
    failures, passes = passed.count(False), passed.count(True)
    draws = options.samples // 2 + 1 if options.samples else 1
    replays = draws * (failures * (3.5 if options.culprits else 3) + passes)
    what = count_of(failures, "failure") + f" and {count_of(passes, 'pass', 'passes')}" * bool(
        passes
    )
    what += f", about {count_of(round(replays), 'replay')} (up to 3 times that if answers vary)"
    return estimate(project, store, settings, replays, what)


async def diagnose_run(
    session: Session, run: Run, options: DiagnoseOptions = DiagnoseOptions()
) -> None:
    """Raises `UserError` if it stops early. Another call goes on from the stored replays."""
    store = session.store
    ids = [result.id for result in pending(store, run, options)]
    if not ids:
        return
    await (session.grader.verify() if _is_production(run) else session.ready())
    if options.force:
        store.diagnoses.forget(ids)
    method = _method(session, run, options)
    begun: dict[int, Inquiry] = {}

    async def rerun(result: Result) -> None:
        begun[result.id] = _inquiry(session, result, method)
        await begun[result.id].rerun()

    async def label(result: Result) -> str:
        if _is_production(run) and result.outcome:
            found = await opinion(result.case, result.outcome.trace, method.ask)
        elif acquittal := await _acquittal(session, result):
            found = acquittal
        else:
            inquiry = begun.pop(result.id, None) or _inquiry(session, result, method)
            found = await (inquiry.audit() if _passed(result) else inquiry.diagnose())
        unjudged = not session.judge and found.label != "inconclusive"
        if unjudged and result.outcome and is_near_miss(result.case, result.outcome):
            found = replace(found, near_miss=True, next_step=_ASK_A_JUDGE)
        store.diagnoses.save(result.id, found)
        return _counted_as(found)

    if not (options.samples or _is_production(run)):
        failures = (result for result in pending(store, run, options) if not _passed(result))
        pilot = list(itertools.islice(failures, _PILOT))
        await session.each(pilot, len(pilot), rerun, "Rerunning")
    await session.each(pending(store, run, options), len(ids), label, "Diagnosing")


def summarise_run(store: Store, run: Run) -> Summary:
    return summarise(run, store.results.of_run(run.id))


def _opinions(project: Project, settings: RunSettings, count: int) -> Spend:
    if settings.judge.provider == "fake":
        return Spend()
    from contexteval.judge.models import typical_spend

    return typical_spend(settings.judge, project.config().prices).times(count)


def _method(session: Session, run: Run, options: DiagnoseOptions) -> Method:
    changed = () if _is_production(run) else tuple(session.app_changed(run))
    if changed:
        session.notify(
            f"The app has changed since run {run.id} ({', '.join(changed)}). Replays use it as "
            "it is now, so no case will be labelled flaky."
        )
    sampler = Majority(options.samples) if options.samples else Adaptive()
    return Method(sampler, _asker(session), options.culprits, changed)


def _asker(session: Session) -> Ask | None:
    if (judge := session.judge) is None:
        return None
    from contexteval.judge.client import JudgeFailed

    async def ask(
        instructions: str, data: JsonObject, schema: JsonObject, *, max_tokens: int
    ) -> JsonObject:
        try:
            return await judge.ask(instructions, data, schema, max_tokens=max_tokens)
        except JudgeFailed as error:
            raise NoOpinion(str(error)) from error

    return ask


async def _acquittal(session: Session, result: Result) -> Diagnosis | None:
    """Replays meet the judge, so an answer that never did must fail it too, or it looks flaky."""
    outcome = result.outcome
    if not (session.judge and outcome and outcome.grade and outcome.grade.by == "unjudged"):
        return None
    grade = await session.grader.grade(result.case, outcome.trace)
    if grade is None or grade.verdict == "failed":
        return None
    if grade.verdict == "ungraded":
        return inconclusive("judge_failed", f"Not judged: {grade.reason}", "Run diagnose again.")
    summary = f"The run had no judge. The judge passes this answer: {grade.reason}"
    return Diagnosis("no_failure", summary, opinion=True, next_step="Run the tests again.")


def _inquiry(session: Session, result: Result, method: Method) -> Inquiry:
    assert result.outcome is not None, "only cases that have run are diagnosed"
    diagnoses = session.store.diagnoses
    return Inquiry(
        result.case,
        result.outcome.trace,
        method,
        functools.partial(session.execute, result.case),
        functools.partial(diagnoses.add_replay, result.id),
        # Those of an interrupted diagnosis may have met another version of the app.
        () if method.changed_files else diagnoses.replays(result.id),
    )


def _is_production(run: Run) -> bool:
    """Its traces were recorded elsewhere, so they cannot be replayed."""
    return run.kind == "production"


def _passed(result: Result) -> bool:
    return result.outcome is not None and result.outcome.status == "passed"


def _counted_as(found: Diagnosis) -> str:
    return found.cause if found.cause == "from_memory" else found.label
