"""Suites through the real command, workers and SDKs."""

import json
import shutil

import pytest

from support.providers import Provider, Reply

EVALKIT = """
name: capitals
model: MODEL
judge_model: gpt-6-luna
temperature: 0.0
max_tokens: 50
cases:
  - {id: same, prompt: "Say {input}", input: Paris, expected: say paris}
  - {id: part, prompt: "Say {input}", input: Paris, expected: Paris}
  - {id: rated, prompt: "Say {input}", input: hi, scorers: [llm_judge], rubric: Kind}
"""
AEVALS = """
config_version: 1
entry: bot:main
judge: {model: openai/gpt-6-luna}
scenarios:
  - name: books
    input: Book it
    rubric: [It searches first, It sings]
    constraints: {tool_sequence: [search, book], output_contains: [booked], max_duration_ms: 60000}
  - {name: unseen, input: Book it, constraints: {max_steps: 5}}
"""
BOT = """
import contexteval
def main(request):
    contexteval.record_tool_call("search", {"for": request}, "a flight")
    contexteval.record_tool_call("book")
    return "Booked."
"""


def judging(request):
    """Plays the judge where it is asked to, and otherwise repeats the last message."""
    said = request.messages[-1][1]
    if "JSON object of data" not in request.prompt:
        return said
    data = json.loads(said)
    if "criteria" in data:
        return json.dumps({"reason": "kind enough", "score": 4})
    if "statement" in data:
        right = "searches" in data["statement"] and "a flight" in json.dumps(data["trajectory"])
    else:
        right = data["expected"][0] in data["answer"]
    return json.dumps({"reason": "because", "verdict": "pass" if right else "fail"})


@pytest.fixture
def provider(project):
    with Provider(judging) as provider:
        project.env |= provider.env
        yield provider


def run(project, *flags, suite="suite.yaml", status=None):
    return project.cli("run", suite, "--yes", "--json", *flags, status=status)


def verdicts(case):
    return [check["verdict"] for check in case["checks"]]


@pytest.mark.parametrize(("model", "api"), [("llama3", "chat"), ("claude-haiku-4-5", "messages")])
def test_a_prompt_goes_straight_to_the_model_even_in_a_fake_project(project, provider, model, api):
    project.write("app.py", "raise SystemExit")
    project.cli("init", "--provider", "fake", "--app", "app:answer")
    project.write("suite.yaml", EVALKIT.replace("MODEL", model))
    cases = run(project, status=1).cases
    assert [case["status"] for case in cases.values()] == ["passed", "failed", "ungraded"]
    assert cases["part"]["checks"][0]["score"] == 0.5
    assert verdicts(cases["rated"]) == ["pending"]
    sent = {
        (it.api, it.model, it.body["temperature"], it.body["max_tokens"])
        for it in provider.requests
    }
    assert (sent, len(provider.requests)) == ({(api, model, 0, 50)}, 3)
    assert 'entry = "app:answer"' in (project.root / ".contexteval/config.toml").read_text()


def test_the_suites_judge_is_used_and_model_flags_cross_providers(project, provider):
    project.write("suite.yaml", EVALKIT.replace("MODEL", "llama3"))
    done = run(project, "--model", "gpt-6.1-terra")
    assert (done.cases["rated"]["status"], done.cases["rated"]["checks"][0]["score"]) == (
        "passed",
        4,
    )
    tested = [it.body for it in provider.requests if it.model == "gpt-6.1-terra"]
    assert [("temperature" in it, it["max_completion_tokens"]) for it in tested] == [
        (False, 50)
    ] * 3

    provider.requests.clear()
    project.cli("compare", "suite.yaml", "--models", "anthropic/claude-x,b", "--yes", status=0)
    assert {(it.api, it.model) for it in provider.requests} >= {
        ("messages", "claude-x"),
        ("chat", "b"),
    }


def test_rubrics_are_pending_until_there_is_a_judge(project, provider):
    project.write("evals/suite.yaml", AEVALS)
    project.write("evals/bot.py", BOT)
    project.cli("init", "--provider", "fake")
    cases = run(project, suite="evals/suite.yaml", status=1).cases
    assert verdicts(cases["books"]) == ["passed"] * 3 + ["pending"] * 2
    assert (cases["books"]["status"], cases["unseen"]["status"]) == ("passed", "ungraded")
    assert "pending" in project.cli("show").stdout

    project.cli("init", "--provider", "openai")
    books = project.cli("grade", "--yes", "--json", status=0).cases["books"]
    assert (books["status"], verdicts(books)) == ("failed", ["passed"] * 4 + ["failed"])


def test_the_users_own_checks_run_isolated(project):
    project.write("app.py", "def answer(order): return {'total': order['count'] * 2}")
    project.write(
        "evals/own.py",
        """
        import ctypes, time
        def right(value, input): return value["total"] == input["count"] * 2
        async def scored(answer): return {"passed": False, "score": 0.25, "reason": "meh"}
        def asserts(answer): assert False, "no good"
        def crashes(answer): ctypes.string_at(0)
        def hangs(answer): time.sleep(1000)
        def forgets(answer): pass
        """,
    )
    names = ["right", "scored", "asserts", "crashes", "hangs", "forgets"]
    cases = [{"id": it, "input": {"count": 2}, "checks": [{"python": f"own:{it}"}]} for it in names]
    project.write("evals/suite.yaml", json.dumps({"cases": cases}))
    project.cli("init", "--app", "app:answer")
    found = run(project, "--timeout", 2, suite="evals/suite.yaml").cases
    assert [it["status"] for it in found.values()] == [
        "passed",
        "failed",
        "failed",
        *["ungraded"] * 3,
    ]
    assert found["right"]["value"] == {"total": 4}
    assert found["scored"]["checks"][0]["score"] == 0.25
    assert found["asserts"]["checks"][0]["reason"] == "no good"
    assert "own.py:5: SIGSEGV" in found["crashes"]["checks"][0]["reason"]


@pytest.mark.parametrize("flags", [("--workers", 1), ("--per-worker", 4)])
def test_an_app_with_its_own_memory_never_mixes_conversations(project, flags):
    project.write(
        "app.py",
        "heard = []\nasync def answer(text):\n heard.append(text)\n return '+'.join(heard)",
    )
    talks = [
        {"id": it, "turns": [{"user": it, "expected": it}, {"user": "z", "expected": f"{it}+z"}]}
        for it in "abcd"
    ]
    seeded = {"id": "seeded", "turns": [{"assistant": "Hi"}, {"user": "x", "expected": "x"}]}
    project.write("suite.yaml", json.dumps({"entry": "app:answer", "cases": [*talks, seeded]}))
    cases = run(project, *flags).cases
    assert [case["status"] for case in cases.values()] == ["passed"] * 4 + ["ungraded"]
    assert [turn["output"] for turn in cases["b"]["turns"]] == ["b", "b+z"]
    assert "`history` parameter" in cases["seeded"]["grade"]["reason"]


def test_steps_have_their_own_output_usage_checks_and_models(project, provider):
    project.write(
        "app.py",
        """
        from concurrent.futures import ThreadPoolExecutor
        import contexteval, openai
        client = openai.OpenAI()
        def ask(text):
            messages = [{"role": "user", "content": text}]
            reply = client.chat.completions.create(model="own", messages=messages)
            return reply.choices[0].message.content
        def answer(question):
            with contexteval.step("plan", role="thinker"), ThreadPoolExecutor() as pool:
                pool.submit(ask, "a plan").result()
            with contexteval.step("write") as step:
                step.output = {"words": [ask("one"), ask("two")]}
            contexteval.attach(b"PNG", "chart.png")
            return ask("done")
        """,
    )
    project.write("notes.txt", "as it was")
    project.write(
        "suite.yaml",
        """
        entry: app:answer
        artifacts: ["*.txt"]
        variants:
          mixed:
            roles: {thinker: {model: big}}
            steps: {write: {params: {top_p: 0.50}}}
        cases:
          - id: only
            input: Go
            checks:
              - {exact: a plan, step: plan}
              - {max_steps: 1, step: write}
              - {json_path: {path: words.1, equals: two}, step: write}
              - {non_empty: true, step: review}
        """,
    )
    case = run(project, "--variant", "mixed").cases["only"]
    assert verdicts(case) == ["passed", "failed", "passed", "failed"]
    assert [(step["name"], step["calls"]) for step in case["steps"]] == [("plan", 1), ("write", 2)]
    sent = [(it.model, it.body.get("top_p")) for it in provider.requests]
    assert sent == [("big", None), ("own", 0.5), ("own", 0.5), ("own", None)]
    assert case["attachments"] == [{"name": "chart.png", "media_type": "image/png", "size": 3}]
    project.write("notes.txt", "changed")
    assert project.cli("show", "--artifact", "notes.txt").stdout == "as it was"
    assert "Step write" in project.cli("show", "--case", "only").stdout
    assert "has: mixed" in run(project, "--variant", "other", status=2).stderr
    project.cli("experiment", "suite.yaml", "variant=mixed", "--yes", status=0)


def test_an_agent_whose_retrieval_is_a_tool_is_diagnosed_after_naming_its_tools(project, provider):
    def agent(request):
        role, text = request.messages[-1]
        if role != "tool":
            return Reply(tool_calls=[("search", {})])
        return "30 days" if "30 days" in text else "No idea"

    provider.reply = agent
    project.write(
        "app.py",
        """
        import contexteval, openai
        client = openai.OpenAI()
        DOCS = ["Parcels ship on Mondays.", "Cards are accepted.", "Returns are taken for 30 days."]
        @contexteval.retriever
        def search(query, k=2): return DOCS[:k]
        def answer(question):
            messages = [{"role": "user", "content": question}]
            ask = lambda: client.chat.completions.create(model="m", messages=messages)
            while (reply := ask().choices[0].message).tool_calls:
                result = "\\n".join(search(question))
                messages += [reply, {"role": "tool", "tool_call_id": "call_0", "content": result}]
            return reply.content
        """,
    )
    evidence = "Returns are taken for 30 days."
    project.write_cases(
        [{"id": "a", "question": "Returns?", "expected_answer": "30 days", "evidence": evidence}]
    )
    project.run(status=1)
    assert "may call again: search" in project.cli("diagnose", status=2).stderr
    assert len(provider.requests) == 2
    found = project.cli("diagnose", "--yes", "--json").cases["a"]["diagnosis"]
    assert (found["label"], found["rank"], found["injection_fixes"]) == ("missing", 3, True)


def order_desk(request):
    order = 1043 if "1043" in request.prompt else 1042
    results = [text for role, text in request.messages if role == "tool"]
    if "tools" in request.body and len(results) <= order - 1042:
        return Reply(tool_calls=[("cancel" if results else "look_up", {"order": order})])
    replies = {"Review": "negative", "JSON": '{"order": 1042}', "refunded": "249", "day?": "Monday"}
    return next(
        (it for cue, it in replies.items() if cue in request.prompt), "1042 left on Monday."
    )


@pytest.mark.parametrize("example", ["agent", "conversation", "prompt_suite"])
def test_the_examples_run(request, project, provider, example):
    provider.reply = order_desk
    shutil.copytree(request.config.rootpath / "examples" / example, project.root / example)
    run(project, suite=f"{example}/suite.yaml", status=0)


def test_init_writes_a_suite_that_runs(project, provider):
    provider.reply = lambda request: "Paris" if "France" in request.prompt else "Hello Ada"
    project.cli("init", "--suite", status=0)
    run(project, status=0)
    assert "cases" in project.cli("schema").json["properties"]
