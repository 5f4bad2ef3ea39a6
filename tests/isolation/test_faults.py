"""Each fault costs one case, and is named with its cause, its line and its output."""

import pytest

from support.processes import left_behind
from support.project import ProjectFolder

APP = """\
import asyncio, ctypes, os, re, signal, subprocess, sys, threading, time

HOG = "import time; held = b'x' * 500_000_000; time.sleep(1000)"

def answer(question):
    print("working on", question)
    if question == "exception": raise ValueError("boom")
    if question == "base": raise KeyboardInterrupt
    if question == "sys_exit": sys.exit(0)
    if question == "os_exit": os._exit(3)
    if question == "segfault": ctypes.string_at(0)
    if question == "abort": os.abort()
    if question == "sigkill": os.kill(os.getpid(), signal.SIGKILL)
    if question == "stdin": input()
    if question == "sleep": time.sleep(1000)
    if question == "gil": re.match(r"(a+)+$", "a" * 60 + "b")
    if question == "stubborn":
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        while True:
            try: time.sleep(1000)  # stubborn
            except BaseException: pass
    if question == "memory":
        held = []
        while True: held.append(b"x" * 20_000_000); time.sleep(0.005)  # memory
    if question == "child_memory": subprocess.run([sys.executable, "-c", HOG])
    if question == "children":
        subprocess.Popen(["sleep", "1000"], start_new_session=True)
        subprocess.run("(setsid sleep 1000 &)", shell=True)
        try: time.sleep(1000)  # children
        finally: open("cleaned", "w").close()
    if question == "forked":
        if os.fork() == 0: time.sleep(1000)
        ctypes.string_at(0)  # forked
    return question
"""

FAULTS = {
    "exception": ("crashed", "exception", "ValueError: boom"),
    "base": ("crashed", "exception", "KeyboardInterrupt"),
    "sys_exit": ("crashed", "exit", "sys.exit(0)"),
    "os_exit": ("crashed", "exit", "status 3"),
    "segfault": ("crashed", "signal", "SIGSEGV"),
    "abort": ("crashed", "signal", "SIGABRT"),
    "sigkill": ("crashed", "signal", "SIGKILL"),
    "stdin": ("crashed", "exception", "stdin"),
    "sleep": ("timed_out", "timeout", "no answer within"),
    "gil": ("timed_out", "timeout", "no answer within"),
    "stubborn": ("timed_out", "timeout", "no answer within"),
    "memory": ("crashed", "memory", "300 MiB"),
    "child_memory": ("crashed", "memory", "300 MiB"),
    "children": ("timed_out", "timeout", "no answer within"),
    "forked": ("crashed", "signal", "SIGSEGV"),
}


def line_of(fault):
    lines = APP.splitlines()
    marked = [n for n, line in enumerate(lines, 1) if line.endswith(f"# {fault}")]
    return (marked or [n for n, line in enumerate(lines, 1) if f'"{fault}"' in line])[0]


@pytest.mark.parametrize("start", ["fork", "spawn", "plain"])
def test_each_fault_costs_one_case(tmp_path, start):
    project = ProjectFolder(tmp_path)
    project.env["CONTEXTEVAL_START"] = start
    project.write("app.py", APP)
    project.write_cases([name for fault in FAULTS for name in (f"before {fault}", fault)])
    cases = project.run("--timeout", 3, "--max-memory", "300M", "--workers", 6, status=1).cases

    for fault, (status, kind, words) in FAULTS.items():
        error = cases[fault]["error"]
        assert cases[f"before {fault}"]["status"] == "passed"
        assert (fault, cases[fault]["status"], error["kind"]) == (fault, status, kind)
        assert words in error["message"]
        assert error["output"].startswith(f"working on {fault}\n")
        if fault != "sigkill":
            assert error["where"] == f"app.py:{line_of(fault)}", fault
            assert "app.py" in error["stack"]
    assert (tmp_path / "cleaned").exists()
    if start != "plain":  # That way of starting is for Windows, where a job object does this.
        assert left_behind(project) == []
    for stray in left_behind(project):
        stray.kill()


@pytest.mark.parametrize("kind", ["def", "async def"])
def test_in_a_shared_worker_only_the_guilty_case_is_blamed(project, kind):
    pause = "await asyncio.sleep" if kind == "async def" else "time.sleep"
    project.write(
        "app.py",
        f"""
        import asyncio, ctypes, time
        {kind} answer(question):
            {pause}(0.05)
            if question == "segfault": ctypes.string_at(0)
            if question == "block": time.sleep(1000)
            if question == "wait": {pause}(1000)
            if question == "exit": raise SystemExit(0)
            {pause}(0.1)
            return question
        """,
    )
    good = [f"good {n}" for n in range(24)]
    project.write_cases([*good[:5], "segfault", *good[5:15], "block", "exit", "wait", *good[15:]])
    cases = project.run("--workers", 2, "--per-worker", 8, "--timeout", 2, status=1).cases
    blamed = {name: it["error"]["where"] for name, it in cases.items() if it["status"] != "passed"}
    assert blamed == {
        "segfault": "app.py:4",
        "block": "app.py:5",
        "wait": "app.py:6",
        "exit": "app.py:7",
    }


def test_a_thread_left_by_one_case_does_not_get_the_next_blamed(project):
    project.write(
        "app.py",
        """
        import ctypes, threading, time
        go = threading.Event()
        def answer(question):
            if question == "leaves":
                threading.Thread(target=lambda: go.wait() and ctypes.string_at(0)).start()
            else:
                go.set()
                time.sleep(0.3)
            return question
        """,
    )
    project.write_cases(["leaves", "innocent"])
    assert project.run("--workers", 1).cases["innocent"]["status"] == "passed"


def test_a_slow_leak_is_not_blamed_on_the_case_that_crosses_the_limit(project):
    project.write(
        "app.py",
        """
        import time
        held = []
        def answer(question):
            held.append(b"x" * 30_000_000)
            time.sleep(0.12)
            return question
        """,
    )
    project.write_cases([f"case {n}" for n in range(14)])
    project.run("--workers", 1, "--max-memory", "300M", status=0)


def test_a_crashed_case_keeps_what_it_had_retrieved(project):
    project.write(
        "app.py",
        """
        import os, contexteval
        @contexteval.retriever(top_k=None)
        def search(query): return [{"id": "a", "text": "found it"}]
        def answer(question):
            search(question)
            os.abort()
        """,
    )
    project.write_cases(["only"])
    (retrieval,) = project.run(status=1).cases["only"]["retrievals"]
    assert [(it["id"], it["text"]) for it in retrieval["chunks"]] == [("a", "found it")]


def test_retries_rerun_a_crash_but_not_a_wrong_answer(project):
    project.write(
        "app.py",
        """
        import os
        def answer(question):
            with open(question, "a") as tries: tries.write("x")
            if question == "twice" and os.path.getsize(question) < 3: os.abort()
            return question.replace("wrong", "other")
        """,
    )
    project.write_cases(["twice", "wrong"])
    cases = project.run("--retries", 2, status=1).cases
    assert cases["twice"]["status"] == "passed"
    assert (project.root / "wrong").read_text() == "x"
