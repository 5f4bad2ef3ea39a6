"""A real Dask cluster of several processes, on loopback."""

import json
import os
import signal
import subprocess
import sys

import pytest

from support.processes import wait_until_none_left
from support.project import wait_until
from support.providers import Provider

CLUSTER = """
import distributed, sys
if __name__ == "__main__":
    options = dict(host="127.0.0.1", dashboard_address=None)
    with distributed.LocalCluster(n_workers=2, threads_per_worker=2, **options) as cluster:
        print(cluster.scheduler_address, flush=True)
        sys.stdin.read()
"""
APP = """
import ctypes, os, time
import contexteval, openai
client = openai.OpenAI()
client.embeddings.create(model="text-embedding-3-small", input="the corpus")
DOCS = ["Parcels ship on Monday.", "Returns are taken for 30 days."]
@contexteval.retriever
def search(query, k=1): return DOCS[:k]
def answer(question):
    if question == "segfault": ctypes.string_at(0)
    if question == "hang": time.sleep(1000)
    if question == "threads": return os.environ.get("OMP_NUM_THREADS", "threads")
    messages = [{"role": "user", "content": "\\n".join([*search(question), question])}]
    reply = client.chat.completions.create(model="gpt-6-luna", messages=messages)
    return reply.choices[0].message.content
"""
SLOW = """
import os, psutil, time
def answer(question):
    node = psutil.Process().parents()[2].pid  # Above the warden and the template.
    open(f"node-{node}", "w").close()
    while question.endswith("7") and not os.path.exists("go"): time.sleep(0.02)
    time.sleep(0.03)
    return question
"""


@pytest.fixture(scope="module")
def scheduler(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cluster")
    (folder / "cluster.py").write_text(CLUSTER)
    env = {k: v for k, v in os.environ.items() if not k.startswith(("OPENAI_", "OMP_"))}
    command = [sys.executable, "cluster.py"]
    with subprocess.Popen(command, cwd=folder, env=env, stdin=-1, stdout=-1, text=True) as cluster:
        yield cluster.stdout.readline().strip()


def comparable(case):
    error = case["error"] and (case["error"]["kind"], case["error"]["where"])
    costs = [call["cost"] for call in case["llm_calls"]]
    return (
        case["status"],
        case["answer"],
        error,
        costs,
        case["retrievals"] and case["retrievals"][0]["chunks"],
    )


def test_a_cluster_gives_the_results_of_a_local_run(project, scheduler):
    project.write("app.py", APP)
    returns = {"id": "returns", "question": "Returns?", "expected_answer": "30 days"}
    returns["evidence"] = "Returns are taken for 30 days."
    project.write_cases(["Monday", "segfault", "hang", "threads", returns])
    project.env.pop("OMP_NUM_THREADS", None)
    on_cluster = ("--scheduler", scheduler, "--yes", "--json")
    with Provider(lambda it: "30 days" if "30 days" in it.prompt else "Monday") as provider:
        project.write(".env", "".join(f"{name}={it}\n" for name, it in provider.env.items()))
        local = project.run("--timeout", 4)
        provider.requests.clear()
        remote = project.run("--timeout", 4, *on_cluster, status=1)
        assert [it.api for it in provider.requests].count("embeddings") == 1
        assert list(map(comparable, remote.json["cases"])) == list(
            map(comparable, local.json["cases"])
        )
        assert remote.json["spend"] == local.json["spend"]

        found = project.cli("diagnose", *on_cluster, status=0).cases["returns"]["diagnosis"]
        assert (found["label"], found["rank"], found["injection_fixes"]) == ("missing", 2, True)
    wait_until_none_left(project)


def test_an_import_error_on_a_node_is_reported(project, scheduler):
    project.write("app.py", "raise ValueError('no index')")
    project.write_cases(["only"])
    assert (
        "app.py:1: ValueError: no index" in project.run("--scheduler", scheduler, status=2).stderr
    )


@pytest.mark.parametrize("victim", ["orchestrator", "node"])
def test_a_kill_loses_no_case_and_leaves_no_process(project, scheduler, victim):
    project.write("app.py", SLOW)
    project.write_cases(f"case {n}" for n in range(60))
    run = (
        "run",
        "app:answer",
        "--cases",
        "cases.jsonl",
        "--scheduler",
        scheduler,
        "--yes",
        "--json",
    )
    with project.start(*run) as process:
        nodes = wait_until(lambda: len(it := list(project.root.glob("node-*"))) > 1 and it)
        os.kill(process.pid if victim == "orchestrator" else int(nodes[0].name[5:]), signal.SIGKILL)
        if victim == "orchestrator":
            wait_until_none_left(project)
        project.write("go", "")
        stdout = process.communicate(timeout=120)[0]
    if victim == "orchestrator":
        stdout = project.cli("run", "--resume", "--yes", "--json", status=0).stdout
    cases = json.loads(stdout)["cases"]
    assert [(it["id"], it["status"]) for it in cases] == [
        (f"case {n}", "passed") for n in range(60)
    ]
    wait_until_none_left(project)
