"""Run many crash-prone cases while killing the orchestrator at random, and check the result.

python benchmarks/soak.py [--cases 20000] [--per-worker 1] [--seed 0]
"""

import argparse
import contextlib
import json
import random
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import psutil

COMMAND = Path(sys.executable).with_name("contexteval")
APP = """
import ctypes, os, subprocess, time
def answer(question):
    fault = question.split()[0]
    time.sleep(0.002)
    if fault == "segfault": ctypes.string_at(0)
    if fault == "exit": os._exit(1)
    if fault == "exception": raise ValueError(question)
    if fault == "hang":
        subprocess.Popen(["sleep", "1000"], start_new_session=True)
        time.sleep(1000)
    return question
"""
FATES = {
    "fine": (0.968, "passed", None),
    "segfault": (0.01, "crashed", "signal"),
    "exit": (0.01, "crashed", "exit"),
    "exception": (0.01, "crashed", "exception"),
    "hang": (0.002, "timed_out", "timeout"),
}


def processes_in(folder):
    found = []
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            if process.status() != psutil.STATUS_ZOMBIE and process.cwd() == str(folder):
                found.append(process)
    return found


def run_for(seconds, how, arguments, folder):
    """Whether it ended by itself, and the most descriptors that it held."""
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with psutil.Popen([COMMAND, "run", "--yes", *arguments], cwd=folder, **quiet) as process:
        deadline, descriptors = time.monotonic() + seconds, 0
        while process.poll() is None and time.monotonic() < deadline:
            with contextlib.suppress(psutil.Error):
                descriptors = max(descriptors, process.num_fds())
            time.sleep(0.05)
        if process.poll() is None:
            process.send_signal(how)
        process.wait()
    _, alive = psutil.wait_procs(processes_in(folder), timeout=10)
    assert not processes_in(folder), f"left behind: {alive}"
    return descriptors


def show(folder):
    return json.loads(subprocess.check_output([COMMAND, "show", "--json"], cwd=folder))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=20_000)
    parser.add_argument("--per-worker", default="1")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    draw, began = random.Random(options.seed), time.monotonic()
    faults = draw.choices(list(FATES), [fate[0] for fate in FATES.values()], k=options.cases)
    questions = [f"{fault} {n}" for n, fault in enumerate(faults)]
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary).resolve()
        (folder / "app.py").write_text(APP)
        rows = (json.dumps({"id": it, "question": it, "expected_answer": it}) for it in questions)
        (folder / "cases.jsonl").write_text("\n".join(rows))
        first = ["app:answer", "--cases", "cases.jsonl", "--timeout", "1"]
        held = [run_for(6, signal.SIGKILL, [*first, "--per-worker", options.per_worker], folder)]
        stored = {}
        while True:
            run = show(folder)
            now = {case["id"]: case for case in run["cases"]}
            assert all(now[name] == case for name, case in stored.items()), "a result changed"
            stored = now
            if run["status"] == "complete":
                break
            how = draw.choice([signal.SIGKILL, signal.SIGKILL, signal.SIGINT, signal.SIGTERM])
            held.append(run_for(draw.uniform(0.2, 4), how, ["--resume"], folder))
    assert [case["id"] for case in run["cases"]] == questions, "not each case once"
    for case, fault in zip(run["cases"], faults, strict=True):
        assert (case["status"], case["error"] and case["error"]["kind"]) == FATES[fault][1:], case
    print(f"{options.cases:,} cases, {dict(Counter(faults))}")
    print(f"{len(held) - 1} kills in {time.monotonic() - began:.0f} s; {max(held)} descriptors")
    print("Each case is stored once with its own fate, and no process was left.")


if __name__ == "__main__":
    main()
