"""Time the runner on four workloads, beside bare Python and any peers that are given.

    python benchmarks/runner [--peer-python PATH] [--promptfoo PATH] [--namesake PATH]

Times are whole-process wall time, with bytecode cached. With peers it runs in a network namespace
that has only loopback, because some of them report usage.
"""

import argparse
import contextlib
import os
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from functools import partial
from pathlib import Path

import contenders
import psutil
from workloads import WORKLOADS, loopback_model, write_workload

THREADS = ("--workers", "2", "--per-worker", "32")


def entrants(name, options):
    """Ours come first. Each is a label, a maker of the command, and the share that must pass."""
    ours, at_once = contenders.ours, WORKLOADS[name].at_once
    if name == "waiting":
        yield "ours, 2 x 32", lambda folder: ours(folder, *THREADS), 1
        yield "ours, 64 workers", lambda folder: ours(folder, "--workers", "64"), 1
    elif name == "rag":
        yield "ours, 2 x 32", lambda folder: ours(folder, *THREADS), 1
        yield "ours, 32 workers", lambda folder: ours(folder, "--workers", "32"), 1
        yield "ours, no flags, crashing", partial(ours, entry="app:crashing"), 0.9
    yield "ours, no flags", ours, 1
    if name in ("empty", "cpu"):
        yield "ours, imported before", contenders.ours_prepared, 1
    if name in ("waiting", "rag"):
        yield "bare thread pool", partial(contenders.bare, at_once=at_once), 1
    if name == "cpu" or (name == "rag" and options.serial):
        yield "serial loop", partial(contenders.bare, at_once=1), 1
    if python := options.peer_python:
        yield (
            "pydantic-evals",
            partial(contenders.pydantic_evals, python=python, at_once=at_once),
            1,
        )
        if name != "rag":
            yield "prism-evals", partial(contenders.prism_evals, python=python, at_once=at_once), 1
    if options.namesake and name in ("empty", "cpu"):  # It is serial.
        yield "namesake", partial(contenders.namesake, command=options.namesake), 1
    if command := options.promptfoo:
        for workers in {"empty": [2], "cpu": [2], "waiting": [64], "rag": [8, 12, 16]}[name]:
            make = partial(contenders.promptfoo, command=command, at_once=workers, workers=workers)
            yield f"promptfoo, {workers} workers", make, 1


def measure(name, make, share, environment, watch_memory=False):
    """Seconds, or with `watch_memory` the peak PSS per worker in MiB, which is slow to read."""
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        write_workload(WORKLOADS[name], folder)
        command, count_passed = make(folder)
        environment = environment | {"PROMPTFOO_CONFIG_DIR": str(folder / "promptfoo")}
        began, peaks = time.perf_counter(), []
        with psutil.Popen(
            command, cwd=folder, env=environment, stdout=-1, stderr=-1, text=True
        ) as process:
            if watch_memory:
                threading.Thread(target=watch, args=(process, peaks), daemon=True).start()
            stdout, stderr = process.communicate()
        seconds = time.perf_counter() - began
        try:
            assert count_passed(stdout) == round(WORKLOADS[name].cases * share)
        except Exception as error:
            sys.exit(
                f"{command} did not do the work ({error!r}):\n{stdout[-2000:]}{stderr[-2000:]}"
            )
        return max(peaks) / 32 / 2**20 if watch_memory else seconds


def watch(process, totals):
    """Wardens and the template count as part of the workers."""
    while process.returncode is None:
        with contextlib.suppress(psutil.Error):
            totals.append(sum(it.memory_full_info().pss for it in process.children(recursive=True)))
        time.sleep(0.3)


def time_help(environment):
    times = []
    for _ in range(21):
        began = time.perf_counter()
        command = [Path(sys.executable).with_name("contexteval"), "--help"]
        subprocess.run(command, env=environment, check=True, capture_output=True)
        times.append(time.perf_counter() - began)
    return statistics.median(times)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=list(WORKLOADS))
    parser.add_argument("--peer-python", help="A Python with pydantic-evals and prism-evals.")
    parser.add_argument("--promptfoo", help="The promptfoo command.")
    parser.add_argument("--namesake", help="The command of the other tool named contexteval.")
    parser.add_argument("--serial", action="store_true", help="Also time RAG serially: 100 s.")
    parser.add_argument("--rounds", type=int, default=3, help="The median is shown.")
    options = parser.parse_args()
    with_peers = options.peer_python or options.promptfoo or options.namesake
    if with_peers and set(psutil.net_if_addrs()) != {"lo"}:
        inside = ["sh", "-c", 'ip link set lo up && exec "$@"', "sh", sys.executable, *sys.argv]
        os.execvp("unshare", ["unshare", "--map-root-user", "--net", *inside])
    environment = dict(os.environ, PROMPTFOO_DISABLE_TELEMETRY="1", PROMPTFOO_DISABLE_UPDATE="1")
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    print(f"--help: {time_help(environment) * 1000:.0f} ms")
    with loopback_model() as model:
        for name in options.workloads:
            compare(name, options, environment | model)


def compare(name, options, environment):
    field = list(entrants(name, options))
    times = {label: [] for label, _, _ in field}
    for _ in range(options.rounds):
        for label, make, share in field:
            if sum(times[label]) < 15:  # One round is enough of what is far behind.
                times[label].append(measure(name, make, share, environment))
    first = statistics.median(times[field[0][0]])
    print(f"\n{name}: {WORKLOADS[name].cases} cases")
    for label, taken in times.items():
        median = statistics.median(taken)
        print(f"  {label:<28}{median:7.2f} s {median / first:7.2f} x the first", flush=True)
    if name == "rag" and psutil.LINUX:
        memory = measure(name, field[1][1], 1, environment, watch_memory=True)
        print(f"  PSS with 32 workers: {memory:.0f} MiB each")


if __name__ == "__main__":
    main()
