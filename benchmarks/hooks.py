"""The CPU time that the hooks add to a call: python benchmarks/hooks.py

Two processes, one with hooks and one without, take turns at the same calls against loopback
servers in this one. The hooked one encodes each event and writes it out, as a worker does.
Times are those of each side's best round, since a busy machine inflates even CPU time.
"""

import contextlib
import functools
import multiprocessing
import os
import statistics
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from contexteval_protocol.framing import encode
from contexteval_protocol.messages import NO_CASE, Envelope, Plan
from contexteval_worker import hooks, ownership
from contexteval_worker.recorder import Recorder, Settings
from support.providers import Provider, embed

ROUNDS, CALLS = 60, 10
REPLY = "word " * 50


class Discard:
    def __init__(self):
        self._file = os.open(os.devnull, os.O_WRONLY)

    def send(self, job, event):
        os.write(self._file, encode(Envelope(event, job)))


def text(kilobytes):
    return ("Refunds are possible within thirty days. " * 26 * kilobytes)[: kilobytes * 1024]


def chat(url, kilobytes=8, turns=2, stream=False):
    import openai

    create = openai.OpenAI(base_url=f"{url}/v1", api_key="k").chat.completions.create
    messages = [{"role": "user", "content": text(kilobytes)[: kilobytes * 1024 // turns]}] * turns
    if stream:
        return lambda: list(create(model="m", messages=messages, stream=True))
    return lambda: create(model="m", messages=messages)


def responses(url):
    import openai

    client = openai.OpenAI(base_url=f"{url}/v1", api_key="k")
    return functools.partial(client.responses.create, model="m", input=text(8))


def messages(url):
    import anthropic

    create = anthropic.Anthropic(base_url=url, api_key="k").messages.create
    asked = [{"role": "user", "content": text(8)}]
    return functools.partial(create, model="m", max_tokens=99, messages=asked)


def chroma(url, count):
    import chromadb

    facts = chromadb.EphemeralClient().create_collection(f"top{count}", embedding_function=None)
    ids = [str(number) for number in range(200)]
    facts.add(ids, [embed(id) for id in ids], [{"page": 1}] * 200, [text(2) + id for id in ids])
    return functools.partial(facts.query, [embed("refunds")], n_results=count)


WORKLOADS = {
    "openai chat, 8 KB": chat,
    "openai chat, 8 KB in 20 messages": functools.partial(chat, turns=20),
    "openai chat, 80 KB": functools.partial(chat, kilobytes=80),
    "openai chat, 8 KB, 50 streamed pieces": functools.partial(chat, stream=True),
    "openai responses, 8 KB": responses,
    "anthropic messages, 8 KB": messages,
    "chromadb query, 4 chunks of 2 KB": functools.partial(chroma, count=4),
    "chromadb query, 40 chunks of 2 KB": functools.partial(chroma, count=40),
}


@functools.cache
def prepared(name, url, hooked):
    sink = Discard()
    if hooked:
        hooks.install(Settings(), Recorder(sink, NO_CASE, Plan()))
    call = WORKLOADS[name](url)
    call()
    return call, sink


def cpu_ms(name, url, hooked):
    call, sink = prepared(name, url, hooked)
    with ownership.running(Recorder(sink, 1, Plan())) if hooked else contextlib.nullcontext():
        began = time.process_time()
        for _ in range(CALLS):
            call()
        return (time.process_time() - began) * 1000 / CALLS


def main():
    process = functools.partial(ProcessPoolExecutor, 1, multiprocessing.get_context("spawn"))
    print(f"{'CPU ms per call':40}{'plain':>8}{'added':>8}{'ratio':>8}{'median ratio':>14}")
    with Provider(REPLY) as server, process() as without, process() as within:
        for name in WORKLOADS:
            plain, hooked = [], []
            for _ in range(ROUNDS):
                plain.append(without.submit(cpu_ms, name, server.url, False).result())
                hooked.append(within.submit(cpu_ms, name, server.url, True).result())
                server.requests.clear()
            base, best = min(plain), min(hooked)
            typical = statistics.median(hooked) / statistics.median(plain)
            print(f"{name:40}{base:8.2f}{best - base:8.2f}{best / base:8.2f}{typical:14.2f}")


if __name__ == "__main__":
    main()
