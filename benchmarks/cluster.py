"""Find where the single writer tops out: instant cases on a loopback Dask cluster.

    python benchmarks/cluster.py [--cases 20000]

On one machine the nodes compete with the orchestrator for cores, so the ceiling is worked out from
the orchestrator's own CPU time for each case.
"""

import argparse
import contextlib
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import distributed
import psutil
from runner.workloads import EMPTY, RAG, Workload, loopback_model, write_workload

COMMAND = [Path(sys.executable).with_name("contexteval"), "run", "app:answer", "--yes"]


def measure(source, cases, flags, environment):
    """Wall seconds, and CPU seconds of the orchestrator alone."""
    with tempfile.TemporaryDirectory() as temporary:
        write_workload(Workload(cases, 0, source), folder := Path(temporary))
        (folder / ".env").write_text("".join(f"{k}={v}\n" for k, v in environment.items()))
        began, cpu = time.perf_counter(), 0
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        process = psutil.Popen([*COMMAND, "--cases", "cases.jsonl", *flags], cwd=folder, **quiet)
        while process.poll() is None:
            with contextlib.suppress(psutil.Error):
                cpu = sum(process.cpu_times()[:2])
            time.sleep(0.02)
        assert process.returncode == 0
        return time.perf_counter() - began, cpu


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=20_000)
    cases = parser.parse_args().cases
    options = {"n_workers": 2, "host": "127.0.0.1", "dashboard_address": None}
    with loopback_model(0) as model, distributed.LocalCluster(**options) as cluster:
        flags = ["--scheduler", cluster.scheduler_address, "--workers", "1", "--per-worker", "16"]
        for name, source, count in (("empty", EMPTY, cases), ("RAG", RAG, cases // 5)):
            _, fixed = measure(source, 100, flags, model)
            wall, cpu = measure(source, count, flags, model)
            each = (cpu - fixed) / (count - 100)
            print(
                f"{name}: {count / wall:,.0f} cases a second here. The writer takes "
                f"{each * 1000:.2f} ms a case, so it tops out near {1 / each:,.0f} a second."
            )


if __name__ == "__main__":
    main()
