import json
import subprocess
import sys

import pytest

import contexteval
from contexteval.records.trajectory import delegator_of
from support.providers import Error


def test_importing_has_no_side_effects(tmp_path):
    code = (
        "import sys, threading; before = set(sys.modules); import contexteval;"
        "print([it for it in set(sys.modules) - before if not it.startswith('importlib')"
        " and it != 'warnings'], threading.active_count())"
    )
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.stdout == "['contexteval'] 1\n"
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "wrong",
    [
        {"redact": "hsah"},
        {"sample": 10},
        {"sample": "0.1"},
        {"max_traces": 0},
        {"queue_size": None},
    ],
)
def test_a_wrong_argument_is_refused_at_once(wrong):
    with pytest.raises(contexteval.UserError, match=next(iter(wrong))):
        contexteval.init(**wrong)


def test_unmarked_calls_close_traces_in_the_project_above(project, live):
    (project.root / ".contexteval").mkdir()
    (project.root / "deep").mkdir()
    done = live.run(
        """
        print(json.dumps(contexteval.init("shop")))
        search("first")
        rag("one")
        ask("two")
        search("never used")
        """,
        cwd="deep",
    )
    assert json.loads(done.stdout) == ["httpx", "@retriever search"]
    one, two = live.traces().values()
    assert [it.query for it in one.retrievals] == ["first", "one"]
    assert (one.answer, two.answer, two.retrievals) == ("Re: one", "Re: two", ())
    assert one.calls[0].reply.cost > 0
    assert 0 == one.retrievals[0].started_ms <= one.calls[0].started_ms <= one.latency_ms

    (run,) = project.cli("runs", "--json").json["runs"]
    assert (run["kind"], run["app"], run["dropped"]) == ("production", "shop", 0)
    assert (run["summary"]["ungraded"], run["spend"]["app"]["calls"]) == (2, 2)
    shown = project.cli("show", 1, status=0).stdout
    assert "Run 1: 2 traces." in shown
    assert "passed" not in shown


def test_marks_gather_calls_and_record_delegation(project, live):
    live.run("""
        from concurrent.futures import ThreadPoolExecutor

        @contexteval.trace
        def researcher(question):
            with contexteval.trace("sum it up", name="writer"):
                return rag("sum it up")

        @contexteval.trace(name="lead")
        def lead(user, question):
            with ThreadPoolExecutor() as pool:
                pool.submit(researcher, "look it up").result()
            return {"answer": "done", "sources": []}

        assert lead("ann", "before init")["answer"] == "done"
        contexteval.init()
        lead("ann", question="team")
        with contexteval.trace("block", tags=["eu"]):
            rag("a"), rag("b")
        with contexteval.trace("own") as mark:
            ask("draft")
            mark.answer = "edited"
        try:
            with contexteval.trace("broken"):
                with contexteval.trace("inner"):
                    search("x")
                    raise KeyError("boom")
        except KeyError:
            pass
        else:
            sys.exit("the error was swallowed")
    """)
    traces = live.traces()
    assert {question: trace.answer for question, trace in traces.items()} == {
        "team": "done",
        "block": "Re: b",
        "own": "edited",
        "broken": None,
    }
    assert (len(traces["block"].calls), len(traces["block"].retrievals)) == (2, 2)
    assert traces["broken"].failure.message == "KeyError: 'boom'"
    assert traces["broken"].failure.where.startswith("app.py:")
    team = traces["team"]
    callers = {it.name: (by := delegator_of(team, it)) and by.name for it in team.spans}
    assert callers == {"lead": None, "researcher": "lead", "writer": "researcher"}
    assert team.calls[0].parent == team.spans[-1].seq
    results = live.results()
    assert results[1].case.tags == ("eu",)
    shown = project.cli("show", 1, "--case", results[0].case.id).stdout
    assert "Agent writer, called by researcher" in shown


def test_streams_stay_the_apps_own(live, project):
    project.env.pop("OPENAI_API_KEY")
    live.run("""
        import openai
        contexteval.init()
        KEY = "sk-given-in-code-123456"
        sdk, later = openai.OpenAI(api_key=KEY), openai.AsyncOpenAI(api_key=KEY)
        start = lambda q, sdk=sdk: sdk.chat.completions.create(**body(q, search(q)), stream=True)
        words = lambda piece: piece.choices and piece.choices[0].delta.content or ""

        @contexteval.trace
        def returns_stream(question):
            return start(question)

        @contexteval.trace
        def yields(question):
            for piece in start(question):
                yield words(piece)

        @contexteval.trace
        async def yields_later(question):
            async for piece in await start(question, later):
                yield words(piece)

        async def main():
            assert "".join([it async for it in yields_later("async")]) == "Re: async"

        assert "".join(map(words, returns_stream("returned"))) == "Re: returned"
        pairs = list(zip(yields("left"), yields("right"), strict=True))
        asyncio.run(main())
        assert "".join(map(words, start("bare"))) == "Re: bare"
        unread = start(KEY)
    """)
    traces = live.traces()
    assert traces.pop("[redacted]").calls[0].reply.stop_reason == "closed_early"
    assert traces.keys() == {"returned", "left", "right", "async", "bare"}
    for question, trace in traces.items():
        assert (trace.answer, len(trace.calls)) == (f"Re: {question}", 1)
        assert [it.query for it in trace.retrievals] == [question]
    assert b"sk-given" not in live.stored_bytes()


def test_tasks_and_pools_keep_requests_apart(live):
    live.run("""
        contexteval.init()

        async def bare(http, question):
            chunks = await asyncio.to_thread(search, question)
            await asyncio.sleep(0.01)
            await http.post(URL, json=body(question, chunks))

        async def in_pools(http, question):
            await asyncio.to_thread(ask, question, await asyncio.to_thread(search, question))

        async def marked(http, question):
            async with contexteval.trace(question):
                await asyncio.gather(bare(http, question))

        async def main():
            async with httpx.AsyncClient(timeout=120) as http:
                ways = (bare, in_pools, marked)
                work = (way(http, f"{way.__name__} {n}") for n in range(15) for way in ways)
                await asyncio.gather(*work)

        asyncio.run(main())
    """)
    live.assert_unmixed(f"{way} {n}" for n in range(15) for way in ("bare", "in_pools", "marked"))


def test_a_refused_call_reaches_the_app_and_the_trace(live, model):
    model.reply = Error(429)
    live.run("""
        contexteval.init()
        assert client.post(URL, json=body("busy", ())).status_code == 429
    """)
    assert len(model.requests) == 1
    assert live.traces()["busy"].failure.message == "HTTP 429"


def test_inside_a_worker_it_does_nothing(project, live):
    live.write("""
        assert contexteval.init(redact="hash") == ()
        answer = contexteval.trace(rag)
    """)
    project.write_cases([{"id": "a", "question": "hi", "expected_answer": "Re: hi"}])
    (case,) = project.run(status=0).json["cases"]
    assert (len(case["llm_calls"]), len(case["retrievals"])) == (1, 1)
    assert [run.kind for run in live.runs()] == ["plain"]
