"""What production capture costs: python benchmarks/production.py [capture|writer|proxy|otlp|import]

Every server is on loopback. Where two sides are compared they alternate call by call, so that a
busy machine slows both alike.
"""

import contextlib
import http.client
import json
import multiprocessing
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import hooks as workloads  # It also makes the test servers importable.

import contexteval
from support.project import COMMAND
from support.providers import Provider

CHUNKS = [{"id": str(number), "text": f"{number} {workloads.text(2)}"} for number in range(4)]


def serve(urls):
    with Provider(workloads.REPLY) as server:
        urls.put(server.url)
        while True:
            time.sleep(1)
            server.requests.clear()


@contextlib.contextmanager
def provider():
    """In a process of its own, so that it takes no share of this one's GIL."""
    spawn = multiprocessing.get_context("spawn")
    process = spawn.Process(target=serve, args=(urls := spawn.Queue(),))
    process.start()
    try:
        yield urls.get()
    finally:
        process.kill()


def capture(url):
    contexteval.init("capture")
    print(f"{'CPU ms per call, on its thread':42}{'plain':>8}{'added':>8}{'marked':>8}")
    for name, prepare in workloads.WORKLOADS.items():
        call = prepare(url)
        plain, bare = workloads.cpu_ms(call)
        unmarked, marked = workloads.cpu_ms(contexteval.trace("question")(call))
        print(f"{name:42}{plain:8.2f}{bare - plain:8.2f}{marked - unmarked:8.2f}")
    print(contexteval.flush())


def fill(url, count):
    """Traces of one search and one call, each with a prompt of its own."""
    import httpx

    search = contexteval.retriever(lambda query: CHUNKS)
    reply = httpx.post(f"{url}/v1/chat/completions", json={"model": "gpt-4o-mini", "messages": []})
    transport = httpx.MockTransport(lambda _: httpx.Response(200, content=reply.content))
    client = httpx.Client(transport=transport)
    for number in range(count):
        question = f"Question {number} at {time.time()}?"
        prompt = "\n".join([*(chunk["text"] for chunk in search(question)), question * 4])
        body = {"model": "gpt-4o-mini", "messages": [{"role": "user", "content": prompt}]}
        client.post(f"{url}/v1/chat/completions", json=body)


def writer(url):
    for count, options in ((2000, {}), (20_000, {}), (2000, {"redact": "hash"})):
        contexteval.init(f"writer {count} {options}", **options)
        whole, own, began = time.process_time(), time.thread_time(), time.perf_counter()
        fill(url, count)
        rate = count / (time.perf_counter() - began)
        counts = contexteval.flush(600)
        ms = (time.process_time() - whole - time.thread_time() + own) * 1000 / counts.stored
        print(f"{count:6,} at {rate:5,.0f}/s {options}: writer CPU {ms:.2f} ms each, {counts}")


def proxy(url):
    command = [*COMMAND, "proxy", "--provider", "openai", "--upstream", url, "--port", "0"]
    with subprocess.Popen(command, stdout=-1, stderr=subprocess.DEVNULL, text=True) as process:
        addresses = [it.split("/")[2] for it in (url, process.stdout.readline())]
        sides = [http.client.HTTPConnection(address) for address in addresses]
        print(f"{'Wall ms per call':24}{'direct':>8}{'added':>8}{'at p90':>8}")
        for kilobytes, stream in ((8, False), (80, False), (8, True)):
            messages = [{"role": "user", "content": workloads.text(kilobytes)}]
            body = json.dumps({"model": "m", "messages": messages, "stream": stream}).encode()
            times = [], []
            for side in (0, 1) * 500:
                began = time.perf_counter()
                sides[side].request("POST", "/v1/chat/completions", body)
                sides[side].getresponse().read()
                times[side].append((time.perf_counter() - began) * 1000)
            direct, relayed = (statistics.quantiles(it, n=10) for it in times)
            name = f"{kilobytes} KB" + ", 50 pieces" * stream
            added = (relayed[at] - direct[at] for at in (4, 8))
            print(f"{name:24}{direct[4]:8.2f}" + "".join(f"{it:8.2f}" for it in added))
        process.terminate()


def child_cpu_s(*command):
    before = os.times()
    subprocess.run(command, check=True, capture_output=True)
    return sum(os.times()[2:4]) - sum(before[2:4])


def otlp(url):
    for count in (500, 5000):
        contexteval.init(f"otlp {count}")
        fill(url, count)
        contexteval.flush(600)
        run = str(
            json.loads(subprocess.check_output([*COMMAND, "runs", "--json"]))["runs"][0]["run"]
        )
        for name in ("run.pb", "run.otlp"):
            out = child_cpu_s(*COMMAND, "export", run, "-o", name)
            back = child_cpu_s(*COMMAND, "import-traces", name)
            size = Path(name).stat().st_size / 2**20
            print(
                f"{count:6,} traces, {name}, {size:.0f} MiB: CPU {out:.1f} s out, {back:.1f} s in"
            )


def start_up(url):
    code = "import time; a = time.process_time(); import contexteval; b = time.process_time();"
    code += "contexteval.init(); print(b - a, time.process_time() - b)"
    runs = [subprocess.check_output([sys.executable, "-c", code]).split() for _ in range(5)]
    loading, starting = (statistics.median(map(float, it)) * 1000 for it in zip(*runs, strict=True))
    print(f"CPU ms: import {loading:.1f}, init {starting:.0f}")


PARTS = {"capture": capture, "writer": writer, "proxy": proxy, "otlp": otlp, "import": start_up}


def main():
    with provider() as url, tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        Path(".contexteval").mkdir()
        for name in sys.argv[1:] or PARTS:
            PARTS[name](url)
        contexteval.flush()


if __name__ == "__main__":
    main()
