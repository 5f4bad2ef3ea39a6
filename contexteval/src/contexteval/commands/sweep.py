"""Search for a setting that the diagnoses of a run call for, and confirm it."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import replace

from contexteval import local_model
from contexteval.commands.diagnose import DiagnoseOptions, diagnose_run, diagnosis_settings, pending
from contexteval.commands.estimate import Estimate, estimate
from contexteval.commands.experiment import Begun, has_build
from contexteval.commands.rows import Rows
from contexteval.commands.session import Session
from contexteval.commands.settings import Overrides
from contexteval.errors import UserError
from contexteval.experiments import advice, candidates
from contexteval.experiments.candidates import Candidate, Findings
from contexteval.experiments.knobs import chunking_of
from contexteval.experiments.screening import Glimpse, glimpse
from contexteval.experiments.search import Found, Search, Work
from contexteval.experiments.sharing import Screening
from contexteval.project import Project
from contexteval.records.cases import Case
from contexteval.records.experiments import Design, Experiment, Knobs, Phase, Sample, SweepOptions
from contexteval.records.runs import Run
from contexteval.store import Store
from contexteval.supervisor.queueing import ImportFailed
from contexteval.words import count_of


def plan_sweep(
    project: Project,
    store: Store,
    run: Run,
    overrides: Overrides,
    options: SweepOptions,
    fresh: bool = False,
) -> Design:
    if run.kind != "plain":
        raise UserError(f"Run {run.id} was not made by `contexteval run`. Name one that was.")
    if (tally := store.runs.tally(run.id)).finished < tally.cases:
        raise UserError(f"Run {run.id} is unfinished. Finish it with `contexteval run --resume`.")
    settings = diagnosis_settings(project, run, overrides)
    settings = replace(settings, repeat=overrides.repeat or 1, fail_fast=False, fail_under=None)
    cases = tuple(store.experiments.cases_of(run.id))
    design = Design("sweep", settings, run.test_set, cases, (), fresh, run.id, options)
    if not all(_Split(store, design).halves):
        raise UserError(
            f"Run {run.id} has only one question, and a sweep holds some out. Run a larger set."
        )
    return design


def estimate_sweep(project: Project, store: Store, design: Design) -> Estimate:
    split = _Split(store, design)
    search, holdout = map(len, split.halves)
    undiagnosed = sum(1 for _ in pending(store, split.run, split.diagnosing))
    failures = sum(
        it.case.id in split.searched for it in store.results.of_run(split.run.id, ["failed"])
    )
    answers = 2.5 * search + 2 * holdout + failures * split.options.max_settings / 4
    answers = answers * design.settings.repeat * bool(failures) + 3.5 * undiagnosed
    what = f"a sweep that searches on {count_of(search, 'case')} and holds out {holdout:,}"
    if undiagnosed:
        what += f", after diagnosing {count_of(undiagnosed, 'failure')}"
    what += f" (roughly {count_of(round(answers), 'answer')}, at the baseline's tokens)"
    return estimate(project, store, design.settings, answers, what)


async def run_sweep(
    session: Session, design: Design, resumes: Experiment | None, begun: Begun
) -> None:
    """Raises `UserError` if it stops early. To resume is to search again on the stored answers."""
    store, split = session.store, _Split(session.store, design)
    commit = await asyncio.to_thread(session.project.git_commit)
    await session.ready()
    if changed := session.app_changed(split.run):
        session.notify(
            f"{changed[0]} changed since run {split.run.id}, whose diagnoses guide this."
        )
    can_build, rebuild = has_build(session), split.options.rebuild
    experiment = resumes or store.experiments.create(design)
    begun(experiment)
    await diagnose_run(session, split.run, split.diagnosing)
    session.meter.take_unbilled()  # The diagnoses are the run's, and no row's.
    results = store.results.of_run(split.run.id)
    findings = candidates.gather(it for it in results if it.case.id in split.searched)
    proposed = await _propose(session, findings, split.options)
    found = Found((), None)
    with Rows(session, experiment, commit) as rows:
        if proposed:
            lab = _Lab(session, rows, split, findings)
            found = await Search(lab, split.options, *split.halves, findings).find(proposed)
    conclusion = advice.conclude(found, findings, split.options.holdout)
    fixed = found.winner.pairs.fixed if found.winner and conclusion.recommendation else ()
    conclusion = replace(
        conclusion,
        unfixable=candidates.unfixable(findings, fixed),
        hints=advice.chunking_hint(findings, can_build, rebuild),
        search_cases=tuple(split.halves[0]),
        holdout_cases=tuple(split.halves[1]),
    )
    store.experiments.finish(experiment.id, conclusion)


async def _propose(session: Session, findings: Findings, options: SweepOptions) -> list[Candidate]:
    with_model = options.cross_encoder and local_model.is_installed()
    rerankers = ["cross-encoder", "lexical"] if with_model else ["lexical"]
    proposed = candidates.propose(findings, rerankers)
    if any(it.knobs.get("rerank") == "cross-encoder" for it in proposed):
        try:
            await session.load_cross_encoder()
        except UserError as error:
            session.notify(f"{error} Going on without it.")
            proposed = candidates.propose(findings, ["lexical"])
    may_build = options.rebuild and has_build(session)
    return [it for it in proposed if may_build or not chunking_of(it.knobs)]


class _Split:
    """Depends on the questions and the seed alone, never on a result."""

    def __init__(self, store: Store, design: Design) -> None:
        self.design, self.options = design, design.sweep or SweepOptions()
        self.run = store.runs.get(design.source_run)
        self.cases = store.experiments.cases(design.cases)
        questions = {name: case.question for name, (_, case) in self.cases.items()}
        self.halves = candidates.split(questions, self.options.holdout, self.options.seed)
        self.searched = frozenset(self.halves[0])
        self.diagnosing = DiagnoseOptions(only=self.searched)


class _Lab:
    def __init__(self, session: Session, rows: Rows, split: _Split, findings: Findings) -> None:
        self._session, self._rows, self._split = session, rows, split
        self._diagnoses = findings.diagnoses

    async def run(self, phase: Phase, work: Sequence[Work], times: int = 1) -> list[list[Sample]]:
        experiments = self._session.store.experiments
        repeats = times * self._split.design.settings.repeat
        runs = [self._rows.row(phase, knobs) for knobs, _ in work]
        for run, (_, names) in zip(runs, work, strict=True):
            experiments.enlist(run.id, [self._split.cases[name][0] for name in names], repeats)
        await self._rows.finish(runs, "Searching" if phase == "search" else "Confirming")
        return [
            [it for it in experiments.samples(run.id) if it.case in asked and it.repeat < repeats]
            for run, asked in zip(runs, (set(names) for _, names in work), strict=True)
        ]

    async def screen(
        self, settings: Sequence[Knobs], cases: Sequence[str]
    ) -> list[Mapping[str, Glimpse]]:
        if list(settings) == [{}]:
            return [self._baseline(set(cases))]
        found: list[dict[str, Glimpse]] = [{} for _ in settings]

        async def look(item: tuple[int, Case]) -> None:
            at, case = item
            screening = Screening(self._rows.record, case.id, 0, lambda *_: None)
            knobs = self._session.settings.knobs | settings[at]
            trace = (await self._session.execute(case, screening, knobs=knobs)).trace
            if trace.retrievals and not trace.failure:
                found[at][case.id] = glimpse(case, self._diagnoses.get(case.id), knobs, trace)

        if settings and cases:
            try:
                await self._rows.prepare(settings[0])  # Settings that race together share workers.
            except ImportFailed:
                return list(found)  # Running the row will record why.
            items = ((at, self._split.cases[it][1]) for at in range(len(found)) for it in cases)
            await self._session.each(items, len(found) * len(cases), look, "Screening")
        return list(found)

    def _baseline(self, cases: set[str]) -> dict[str, Glimpse]:
        """Only cases whose model call was seen: another cannot be stopped before it is paid for."""
        found = {}
        for result in self._session.store.results.of_run(self._rows.row("search", {}).id):
            name, outcome = result.case.id, result.outcome
            if outcome and name in cases and not result.repeat:
                found[name] = glimpse(result.case, self._diagnoses.get(name), {}, outcome.trace)
        return {name: it for name, it in found.items() if it.calls}
