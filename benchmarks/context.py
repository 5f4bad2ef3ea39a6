"""The views of a long agent trace, and `sources` on a large folder.

    python benchmarks/context.py [--calls 50] [--files 10000]

In the `history` trace each call adds five chunks to a history that is kept at 200 KB. In the
`fresh` one each call has 200 KB of chunks that no other call has. Views are timed with cold
caches, and given as a ratio to loading the trace. `sources` is given as a ratio to only reading
and hashing the files.
"""

import argparse
import hashlib
import json
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from contexteval.dashboard.server import create_app
from contexteval.diagnosis.words import read
from contexteval.project import Project
from contexteval.records.cases import Case, Grade, Outcome
from contexteval.records.runs import App, RunSettings
from contexteval.store import Store
from contexteval.store.runs import Selection
from contexteval_protocol import trace as t

CONTEXT = 200_000
chance = random.Random(0)
WORDS = ["".join(chance.choices("aeioubcdfglmnprst", k=6)) for _ in range(5000)]


def prose(size):
    sentences = (" ".join(chance.choices(WORDS, k=14)).capitalize() for _ in range(size // 100))
    return ".\n".join(sentences) + "."


def agent_trace(calls, fresh):
    searches, made, history = [], [], []
    opening = t.Message("system", prose(3000)), t.Message("user", "What is known?")
    if not fresh:
        history = [t.Message(("user", "assistant")[at % 2], prose(5000)) for at in range(40)]
    for at in range(calls):
        count, size = (105, 2000) if fresh else (6, 1000)
        chunks = tuple(t.Chunk(f"doc{at}#{it}", prose(size)) for it in range(count))
        searches.append(t.Retrieval(2 * at + 1, "query", (t.Stage("index", "store", chunks),)))
        sent = json.dumps([it.text for it in chunks[: 100 if fresh else 5]])
        asked = t.Message("assistant", "", (t.ToolCall(f"call{at}", "search", "{}"),))
        history += [asked, t.Message("tool", sent, tool_call_id=f"call{at}")]
        while len(history) > 2 and sum(len(it.text) for it in history) > CONTEXT:
            del history[0]
        reply = t.ModelReply(2 * at + 2, prose(200), usage=t.Usage(50_000, 50))
        made.append(
            t.ModelCall(reply.seq, "openai", "chat", "m", (*opening, *history), reply=reply)
        )
    return t.Trace(made[-1].reply.text, retrievals=tuple(searches), calls=tuple(made))


def store_run(store, traces):
    facts = {name: it.retrievals[-1].chunks[0].text.split("\n")[2] for name, it in traces.items()}
    cases = [Case(name, "What is known?", (it.split()[5],), (it,)) for name, it in facts.items()]
    rows = store.runs.select(Selection(store.sets.save("cases", "cases.jsonl", cases).id))
    run = store.runs.create(RunSettings(App("app:answer")), "cases", rows, None)
    for result in store.results.unfinished(run.id):
        outcome = Outcome(traces[result.case.id], Grade("failed", "match", "compared"))
        store.results.save(result.id, outcome)
    store.runs.finish(run.id, "complete")


def timed(work):
    def once():
        read.cache_clear()
        start = time.perf_counter()
        work()
        return 1000 * (time.perf_counter() - start)

    return sorted(once() for _ in range(3))[1]


def line(name, ms, base):
    print(f"  {name:<30}{ms:>8,.0f} ms{ms / base:>7.1f}", flush=True)


def command(project, *words):
    words = [sys.executable, "-m", "contexteval", *map(str, words)]
    subprocess.run(words, cwd=project.root, check=True, stdout=subprocess.DEVNULL)


def views(project, store, name, calls):
    client = create_app(project).test_client()

    def get(address):
        assert client.get(address).status_code == 200, address

    print(f"{name}: {calls} calls")
    line("loading the trace", base := timed(lambda: store.results.of_case(1, name)), base)
    line("the case's page", timed(lambda: get(f"/runs/1/case?id={name}")), base)
    line("the last call's page", timed(lambda: get(f"/runs/1/call?id={name}&call={calls}")), base)
    line("show --case", timed(lambda: command(project, "show", 1, "--case", name)), base)
    last = "show", 1, "--case", name, "--call", calls
    line("show --call", timed(lambda: command(project, *last)), base)


def sources(project, store, count):
    files = [project.root / f"docs/{at % 100}/page{at}.md" for at in range(count)]
    for file in files:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(prose(4000))
    traces = {}
    for at in range(1000):
        some = chance.sample(files, 5)
        chunks = tuple(
            t.Chunk(f"{it.name}#1" if at % 2 else None, it.read_text()[500:1300]) for it in some
        )
        prompt = t.Message("user", "\n".join([*(it.text for it in chunks), "What is known?"]))
        search = t.Retrieval(1, "query", (t.Stage("index", "store", chunks),))
        call = t.ModelCall(2, "openai", "chat", "m", (prompt,))
        traces[f"case-{at}"] = t.Trace("it", retrievals=(search,), calls=(call,))
    print(f"sources: {count:,} files of 4 KB")
    base = timed(lambda: [hashlib.sha256(it.read_bytes()).digest() for it in files])
    line("reading and hashing", base, base)
    line("with no run", timed(lambda: command(project, "sources", "docs")), base)
    store_run(store, traces)
    line("with a run of 1,000 cases", timed(lambda: command(project, "sources", "docs")), base)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=50)
    parser.add_argument("--files", type=int, default=10_000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        project = Project.create(Path(folder, "views"))
        with Store(project.database_path) as store:
            kinds = {"history": False, "fresh": True}
            store_run(store, {it: agent_trace(options.calls, kinds[it]) for it in kinds})
            for name in kinds:
                views(project, store, name, options.calls)
        project = Project.create(Path(folder, "sources"))
        with Store(project.database_path) as store:
            sources(project, store, options.files)


if __name__ == "__main__":
    main()
