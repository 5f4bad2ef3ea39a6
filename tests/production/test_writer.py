import json
import signal
import socket
import sqlite3
import subprocess
import sys
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from contexteval.records.cases import Case
from contexteval.records.runs import Absent
from contexteval.store import Store
from contexteval.store.traffic import Traffic
from contexteval_protocol.trace import Trace

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs fork and signals")


@posix
def test_four_processes_of_eight_threads_lose_and_mix_nothing(live):
    live.run("""
        import multiprocessing
        contexteval.init()
        rag("parent")  # Still queued at the fork. Only the parent may store it.

        def requests(name):
            for number in range(10):
                (contexteval.trace(rag) if number % 2 else rag)(f"{name}-{number}")

        def child(name):
            global client
            client = httpx.Client(timeout=120)
            threads = [threading.Thread(target=requests, args=[f"{name}-{n}"]) for n in range(8)]
            [it.start() for it in threads], [it.join() for it in threads]

        fork = multiprocessing.get_context("fork")
        children = [fork.Process(target=child, args=[n]) for n in range(4)]
        [it.start() for it in children], [it.join() for it in children]
    """)
    names = [f"{a}-{b}-{c}" for a in range(4) for b in range(8) for c in range(10)]
    live.assert_unmixed(["parent", *names])
    (run,) = live.runs()
    assert (run.bill.app.calls, run.absent) == (321, Absent())


SERVED = """
    contexteval.init()

    def wsgi(environ, start):
        answer = rag(environ["PATH_INFO"][1:])
        start("200 OK", [])
        return [answer.encode()]

    from starlette.applications import Starlette
    from starlette.responses import StreamingResponse
    from starlette.routing import Route

    @contexteval.trace
    def streamed(question):
        def pieces():
            yield from rag(question).partition(" ")
        return StreamingResponse(pieces())

    asgi = Starlette(routes=[Route("/{q}", lambda request: streamed(request.path_params["q"]))])
"""


@posix
@pytest.mark.parametrize(
    "server",
    [
        "gunicorn app:wsgi --preload --workers 2 --threads 4 --bind fd://{}",
        "uvicorn app:asgi --fd {}",
    ],
)
def test_servers_store_every_request_before_they_stop(project, live, server):
    live.write(SERVED)
    project.env |= {"HOME": str(project.root), "XDG_RUNTIME_DIR": str(project.root)}
    questions = [f"q{number}" for number in range(40)]
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url, fd = f"http://127.0.0.1:{listener.getsockname()[1]}/", listener.fileno()
        command = [sys.executable, "-m", *server.format(fd).split()]
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with subprocess.Popen(command, cwd=project.root, env=project.env, pass_fds=[fd]) as process:
            try:
                with ThreadPoolExecutor(8) as pool:
                    got = list(
                        pool.map(lambda q: opener.open(url + q, timeout=120).read(), questions)
                    )
            finally:
                process.send_signal(signal.SIGTERM)
    assert got == [f"Re: {question}".encode() for question in questions]
    live.assert_unmixed(questions)


def test_a_locked_database_costs_traces_and_counts_them(project, live):
    done = live.run("""
        import sqlite3
        contexteval.init(queue_size=3)
        rag("before")
        contexteval.flush()
        other = sqlite3.connect(".contexteval/contexteval.db", isolation_level=None)
        other.execute("BEGIN IMMEDIATE")
        assert [rag(str(n)) for n in range(8)] == [f"Re: {n}" for n in range(8)]
        print(contexteval.flush(0.5))
        other.execute("ROLLBACK")
        print(contexteval.flush())
    """)
    assert done.stdout.splitlines() == [
        "Counts(stored=1, waiting=3, dropped=5, sampled_out=0)",
        "Counts(stored=4, waiting=0, dropped=5, sampled_out=0)",
    ]
    assert list(live.traces()) == ["before", "0", "1", "2"]
    assert "4 traces, 5 dropped" in project.cli("runs").stdout


@posix
def test_a_full_disk_breaks_no_request(live):
    done = live.run("""
        import resource
        contexteval.init()
        rag("before")
        contexteval.flush()
        _, most = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (1, most))
        assert rag("during") == "Re: during"
        while contexteval.flush(0.1).waiting and not contexteval.production.api._writer._warned:
            pass
        resource.setrlimit(resource.RLIMIT_FSIZE, (most, most))
    """)
    assert "cannot store traces for now" in done.stderr
    live.assert_unmixed(["before", "during"])


def test_sampling_keeps_whole_traces(live):
    live.run("""
        contexteval.init(sample=0.5)
        for number in range(200):
            with contexteval.trace(str(number)):
                search("a"), search("b")
    """)
    traces = live.traces()
    assert 50 < len(traces) < 150
    assert {len(trace.retrievals) for trace in traces.values()} == {2}
    assert live.runs()[0].absent == Absent(sampled_out=200 - len(traces))


def test_retention_erases_the_oldest_with_their_texts(live):
    live.run("""
        contexteval.init("other")
        rag("untouched")
        contexteval.init("shop", max_traces=2)
        for name in ("oldest", "older", "new", "newest"):
            rag(f"{name}-secret " * 20)
            contexteval.flush()
    """)
    assert [question.split("-")[0] for question in live.traces(2)] == ["new", "newest"]
    assert list(live.traces(1)) == ["untouched"]
    assert live.runs()[0].absent == Absent(expired=2)
    assert b"oldest-secret" not in live.stored_bytes()


def test_traces_expire_by_age(tmp_path):
    ages = {"week": 7, "hour": 1 / 24}
    batch = [(Case(it, it), Trace("a", began_at=time.time() - ages[it] * 86_400)) for it in ages]
    with Store(tmp_path / "db") as store:
        traffic = Traffic(store.database)
        traffic.add(run := traffic.run_for("app", "test"), Traffic.prepare(batch), Absent())
        assert traffic.expire(run, None, 2) == 1
        assert [result.case.id for result in store.results.of_run(run)] == ["hour"]
    with closing(sqlite3.connect(tmp_path / "db")) as db:
        assert [json.loads(data)["id"] for (data,) in db.execute("SELECT data FROM cases")] == [
            "hour"
        ]
