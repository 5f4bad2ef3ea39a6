"""How long each view takes with many cases stored, and what the end of a run pays for its diff.

    python benchmarks/dashboard.py [--cases 100000] [--runs 1 2 50] [--commands]

The cases are spread evenly over each number of runs in turn. Each has five chunks of 600
characters and a prompt that holds them; a fifth fail and are diagnosed. Times are CPU time. Each
view is also given as a ratio to reading every stored trace of the run, which is what it avoids.
"""

import argparse
import random
import statistics
import tempfile
import time
from pathlib import Path

from contexteval.cli.since import since_previous
from contexteval.dashboard.overview import measure
from contexteval.dashboard.server import create_app
from contexteval.dashboard.standalone import standalone
from contexteval.project import Project
from contexteval.records.cases import Case, Grade, Outcome
from contexteval.records.diagnosis import Diagnosis
from contexteval.records.runs import App, RunSettings
from contexteval.report.exports import FORMATS
from contexteval.store import Store
from contexteval.store.erasing import erase_runs
from contexteval.store.runs import Selection
from contexteval_protocol import trace as t

_CHUNKS = 2000


def fill(store, cases, runs):
    chance = random.Random(0)
    words = ["".join(chance.choices("aeioubcdfglmnprst", k=6)) for _ in range(5000)]

    def sentence():
        return " ".join(chance.choices(words, k=14)).capitalize() + "."

    corpus = [[sentence() for _ in range(6)] for _ in range(_CHUNKS)]
    chunks = [t.Chunk(f"doc#{at}", " ".join(it), 0.5) for at, it in enumerate(corpus)]
    made = [
        Case(f"case-{at}", sentence(), (fact.split()[5],), (fact,), tags=(f"topic-{at % 12}",))
        for at in range(cases // runs)
        for fact in [chance.choice(corpus[at % _CHUNKS])]
    ]
    rows = store.runs.select(Selection(store.sets.save("cases", "cases.jsonl", made).id))
    for _ in range(runs):
        run = store.runs.create(RunSettings(App("app:answer")), "cases", rows, None)
        with store.database.transaction():
            for at, result in enumerate(store.results.unfinished(run.id)):
                found, passed = chance.sample(chunks, 5), chance.random() < 0.8
                if passed:
                    found[chance.randrange(5)] = chunks[at % _CHUNKS]
                trace = _trace(result.case.question, found, sentence(), chance.uniform(300, 3000))
                grade = Grade("passed" if passed else "failed", "match", "compared")
                store.results.save(result.id, Outcome(trace, grade))
                if not passed:
                    label = Diagnosis("missing", sentence(), "not_retrieved", chance.randint(6, 90))
                    store.diagnoses.save(result.id, label)
        store.runs.finish(run.id, "complete")


def _trace(question, chunks, answer, latency):
    prompt = "\n\n".join([*(it.text for it in chunks), question])
    reply = t.ModelReply(2, answer, usage=t.Usage(700, 20), latency_ms=latency, cost=0.0002)
    call = t.ModelCall(2, "openai", "chat", "model", (t.Message("user", prompt),), reply=reply)
    search = t.Retrieval(1, question, (t.Stage("index", "store", tuple(chunks), 5),))
    return t.Trace(answer, retrievals=(search,), calls=(call,), latency_ms=latency)


def cpu_ms(work, times=1):
    def once():
        start = time.process_time()
        work()
        return 1000 * (time.process_time() - start)

    return statistics.median(once() for _ in range(times))


def views(run):
    found = {
        "runs": "/",
        "a run": f"/runs/{run}",
        "by status": f"/runs/{run}?status=failed&page=3",
        "by label": f"/runs/{run}?label=not_retrieved",
        "by tag": f"/runs/{run}?tag=topic-3",
        "search, no match": f"/runs/{run}?q=nowhere+to+be+found",
        "search, all match": f"/runs/{run}?q=e",
        "a case": f"/runs/{run}/case?id=case-7",
    }
    if run > 1:
        found["two runs"] = f"/diff?a={run - 1}&b={run}"
        found["a case in two runs"] = f"/diff/case?a={run - 1}&b={run}&id=case-7"
    return found


def report(project, store, commands):
    run, client = store.runs.get(None), create_app(project).test_client()
    reading = cpu_ms(lambda: sum(1 for _ in store.results.of_run(run.id)))

    def line(name, ms):
        print(f"  {name:<34}{ms:>10,.0f} ms{ms / reading:>9.3f}", flush=True)

    def get(address):
        assert client.get(address).status_code == 200, address

    line("reading every trace", reading)
    line("a run, first view", cpu_ms(lambda: get(f"/runs/{run.id}")))
    line("following all evidence, once", cpu_ms(lambda: measure(store, run.id, float("inf"))))
    for name, address in views(run.id).items():
        line(name, cpu_ms(lambda address=address: get(address), 3))
    line("changes at the end of a run", cpu_ms(lambda: since_previous(store, run), 3))
    if commands:
        line("report", cpu_ms(lambda: sum(map(len, standalone(store, run, None, 300)))))
        for name, it in FORMATS.items():
            line(f"export {name}", cpu_ms(lambda it=it: sum(map(len, it.whole(store, run)))))
        line("rm", cpu_ms(lambda: erase_runs(store.database, [run.id])))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=100_000)
    parser.add_argument("--runs", type=int, nargs="+", default=[1, 2, 50])
    parser.add_argument("--commands", action="store_true", help="Also time report, export and rm.")
    options = parser.parse_args()
    for runs in options.runs:
        print(f"{runs} x {options.cases // runs:,} cases")
        with tempfile.TemporaryDirectory() as folder:
            project = Project.create(Path(folder))
            with Store(project.database_path) as store:
                fill(store, options.cases, runs)
                report(project, store, options.commands)


if __name__ == "__main__":
    main()
