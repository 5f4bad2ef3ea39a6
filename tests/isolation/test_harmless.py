"""Things that apps do, and that must cost nothing."""

import pytest

APP = """
import asyncio, multiprocessing, os, signal, subprocess, sys, threading, time
import protocol, queue, worker

print("noise at import")
os.write(1, b"\\x00\\x00\\x00\\x05hello")

def double(number): return 2 * number

def answer(question):
    if question == "binary": sys.stdout.buffer.write(os.urandom(20_000_000))
    if question == "child output": subprocess.run(["head", "-c", "3000000", "/dev/urandom"])
    if question == "loop": asyncio.run(asyncio.sleep(0))
    if question == "signals":
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGALRM, signal.SIGUSR1):
            signal.signal(number, lambda *_: None)
        signal.setitimer(signal.ITIMER_REAL, 0.001, 0.001)
    if question == "thread": threading.Thread(target=time.sleep, args=(1000,)).start()
    if question == "own modules": assert protocol.MINE and queue.MINE and worker.MINE
    if question == "closes stdout": sys.stdout.close(); os.close(0)
    if question == "chdir": os.chdir("/")
    if question == "surrogate": return "surrogate \\ud800"
    return question
"""
CASES = [
    *("binary", "child output", "loop", "signals", "thread", "own modules", "closes stdout"),
    *("chdir", "surrogate", "last"),
]


@pytest.mark.parametrize("start", ["fork", "spawn", "plain"])
def test_habits_of_apps_cost_nothing(project, start):
    project.env["CONTEXTEVAL_START"] = start
    project.write("app.py", APP)
    for name in ("protocol", "queue", "worker"):
        project.write(f"{name}.py", "MINE = True")
    project.write_cases(CASES)
    cases = project.run("--workers", 1).cases
    assert {name: it["error"] for name, it in cases.items()} == dict.fromkeys(CASES)
    assert cases["surrogate"]["answer"] == "surrogate ?"


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_an_app_may_use_multiprocessing(project, method):
    project.write(
        "app.py",
        f"""
        import multiprocessing
        def shout(text): return text.upper()
        def answer(question):
            with multiprocessing.get_context("{method}").Pool(1) as pool:
                return pool.apply(shout, (question,))
        """,
    )
    project.write_cases(["first", "second"])
    project.run("--timeout", 30, status=0)


def test_preloading_libraries_does_not_change_what_the_app_sees(project):
    project.write("setup_env.py", "import os; os.environ['OPENAI_LOG'] = 'debug'")
    project.write(
        "app.py",
        """
        import logging, sys
        import numpy.random
        before = "openai" in sys.modules
        import setup_env
        import openai
        def answer(question):
            return f"{before} {logging.getLogger('openai').level}"
        """,
    )
    project.write_cases(["only"])
    assert project.run().cases["only"]["answer"] == "False 10"


def test_workers_do_not_share_random_state(project):
    project.write(
        "app.py",
        """
        import os, random, time
        import numpy.random
        drawn = f"{random.random()} {numpy.random.random()}"
        def answer(question):
            open(f"worker-{os.getpid()}", "w").close()
            while sum(name.startswith("worker-") for name in os.listdir()) < 3: time.sleep(0.01)
            return drawn
        """,
    )
    project.write_cases(["one", "two", "three"])
    answers = [case["answer"] for case in project.run("--workers", 3).json["cases"]]
    assert len({number for answer in answers for number in answer.split()}) == 6


def test_exit_handlers_run_and_open_files_are_flushed(project):
    project.write(
        "app.py",
        """
        import atexit
        log = open("log.txt", "a")
        atexit.register(lambda: log.write("bye"))
        def answer(question):
            log.write("hello ")
            return question
        """,
    )
    project.write_cases(["only"])
    project.run(status=0)
    assert (project.root / "log.txt").read_text() == "hello bye"


def test_an_answer_past_the_limit_is_ungraded_with_the_limit(project):
    project.write("app.py", "def answer(question): return 'x' * 100_000_000")
    project.write_cases(["only"])
    case = project.run(status=1).cases["only"]
    assert case["status"] == "ungraded"
    assert "1,000,000" in case["grade"]["reason"]
