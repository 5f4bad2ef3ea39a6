"""What a run adds up to. Evidence is looked for on first view, so that a run never waits for it."""

import time
from collections import Counter
from dataclasses import dataclass

from contexteval.diagnosis.prompts import answering_call
from contexteval.diagnosis.summary import has_recall, recall_of, top_ks_of
from contexteval.diagnosis.trail import follow, follow_searches, is_sent_verbatim
from contexteval.records.runs import Result, Run, Tally
from contexteval.store import Store
from contexteval.store.browsing import Reach, Reached

_BATCH = 5000


class Totals:
    """A line of the list of runs."""

    def __init__(self, store: Store, run: Run) -> None:
        self.run = run
        self.tally = tally = store.runs.tally(run.id)
        graded = tally.passed + tally.failed or (
            run.kind != "production" and tally.finished > tally.ungraded
        )
        self.accuracy = tally.passed / tally.finished if graded else None
        """Of the cases that have run. None if nothing grades them."""
        times = store.browsing.latencies(run.id, tally.finished)
        self.median_ms = (times[len(times) // 2] + times[~(len(times) // 2)]) / 2 if times else None
        self.p95_ms = times[int(len(times) * 0.95)] if times else None


@dataclass(frozen=True, slots=True)
class Step:
    """Of the funnel. Each holds only cases of the one before."""

    name: str
    cases: int
    loss: str = ""
    """What became of the rest."""
    reached: str = ""
    status: str = ""
    """With `reached`, the filter that lists the rest."""


class Overview(Totals):
    def __init__(self, store: Store, run: Run) -> None:
        super().__init__(store, run)
        self.causes = store.browsing.causes(run.id)
        self.labels = Counter[str]()
        for label, _, count in self.causes:
            self.labels[label] += count
        self.undiagnosed = max(0, self.tally.failed - self.labels.total())
        self.tags = store.browsing.tags(run.id)
        self.artifacts = store.artifacts.sizes(run.id)
        self.sources = store.sources.counts(run.id)
        self.unmeasured = max(0, self.tally.finished - store.browsing.count_reaches(run.id))
        reaches = (
            Counter[tuple[Reach, bool]]()
            if self.unmeasured > _BATCH
            else store.browsing.reaches(run.id)
        )
        ranks, top_ks = Counter[int | None](), Counter[int | None]()
        for (reach, _), count in reaches.items():
            ranks[reach.rank] += count
            top_ks[reach.top_k] += count
        self.top_k = next((k for k, _ in top_ks.most_common() if k), None)
        self.recall = recall_of(ranks, self.top_k)
        self.with_evidence = ranks.total()
        self.funnel = _funnel(self.tally, reaches)
        passed = sum(count for (_, passed), count in reaches.items() if passed)
        self.passed_anyway = passed - self.funnel[-1].cases if reaches else 0


def _funnel(tally: Tally, reaches: Counter[tuple[Reach, bool]]) -> list[Step]:
    def count(*places: Reached, passed: bool = False) -> int:
        return sum(n for (it, ok), n in reaches.items() if it.reached in places and ok >= passed)

    steps = [Step("Cases", tally.finished)]
    if not reaches:
        answered = tally.finished - tally.crashed - tally.timed_out
        steps.append(Step("Gave an answer", answered, "crashed or timed out"))
        if graded := tally.passed + tally.failed:
            steps += [Step("Graded", graded, "ungraded", status="ungraded")] * (graded < answered)
            steps.append(Step("Passed", tally.passed, "failed", status="failed"))
        return steps
    if reaches.total() < tally.finished:
        steps.append(Step("Graded, with evidence", reaches.total(), "set aside"))
    retrieved = count("retrieval", "prompt", "unseen")
    steps.append(Step("Evidence retrieved", retrieved, "not retrieved", "nowhere"))
    last: Reached = "unseen"
    if count("prompt", "retrieval"):
        last = "prompt"
        loss = "left out" + " or with no prompt seen" * bool(count("unseen"))
        steps.append(Step("In the prompt", count("prompt"), loss, "retrieval"))
    steps.append(
        Step("Answered right", count(last, passed=True), "answered wrongly", last, "failed")
    )
    return steps


def measure(store: Store, run_id: int, seconds: float) -> None:
    """Follow the evidence of the cases that are new since last time, for about this long."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline and (left := store.browsing.without_reach(run_id, _BATCH)):
        found = [(result_id, Reach()) for result_id, has_evidence in left if not has_evidence]
        for result in store.results.by_ids([it for it, has_evidence in left if has_evidence]):
            found.append((result.id, _reach(result)))
            if time.monotonic() > deadline:
                break
        store.browsing.save_reaches(run_id, found)


def _reach(result: Result) -> Reach:
    if not (result.outcome and has_recall(result.case, trace := result.outcome.trace)):
        return Reach()
    trail, call = follow_searches(result.case, trace), answering_call(trace)
    reached: Reached = "nowhere"
    if (
        trail.passages
        and call
        and (is_sent_verbatim(trail, call) or follow(result.case, trace).in_prompt)
    ):
        reached = "prompt"
    elif trail.passages and trail.retrieved:
        reached = "retrieval" if call else "unseen"
    return Reach(reached, trail.rank, next(top_ks_of(trace), None))
