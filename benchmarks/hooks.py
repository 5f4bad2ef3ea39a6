"""The CPU time that the hooks add to a call: python benchmarks/hooks.py

Real SDKs call a loopback server, with recording switched on for every second call, so that a busy
machine slows both sides alike. Each event is encoded and written out, as a worker does it.
"""

import functools
import os
import statistics
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from contexteval_protocol.framing import encode
from contexteval_protocol.messages import NO_CASE, Envelope, Plan
from contexteval_worker import hooks, ownership
from contexteval_worker.hooks import runtime
from contexteval_worker.recorder import Recorder, Settings
from support.providers import Provider, embed

CALLS = 300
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


def cpu_ms(call):
    """The calling thread's median, without recording and with it."""
    times = {False: [], True: []}
    for recording in (False, True) * CALLS:
        runtime.state.recording = recording
        began = time.thread_time()
        call()
        times[recording].append((time.thread_time() - began) * 1000)
    return statistics.median(times[False]), statistics.median(times[True])


def main():
    sink = Discard()
    hooks.install(Settings(), Recorder(sink, NO_CASE, Plan()))
    print(f"{'CPU ms per call':40}{'plain':>8}{'added':>8}{'ratio':>8}")
    with Provider(REPLY) as server, ownership.running(Recorder(sink, 1, Plan())):
        for name, prepare in WORKLOADS.items():
            plain, hooked = cpu_ms(prepare(server.url))
            server.requests.clear()
            print(f"{name:40}{plain:8.2f}{hooked - plain:8.2f}{hooked / plain:8.2f}")


if __name__ == "__main__":
    main()
