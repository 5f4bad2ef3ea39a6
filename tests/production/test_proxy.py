import contextlib
import gzip
import http.client
import json
import socket
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from contexteval.cli import proxy as command
from support.loopback import Loopback
from support.providers import Error, Reply, Response

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="stops the proxy with a signal")

CHAT = "/v1/chat/completions"
KEY = "sk-only-in-the-header-0123"


@contextlib.contextmanager
def proxy(project, upstream, provider="openai", *flags):
    """Gives its address, as `host:port`."""
    arguments = ("proxy", "--provider", provider, "--upstream", upstream, "--port", 0, *flags)
    with project.start(*arguments) as process:
        try:
            line = process.stdout.readline()
            assert line, process.stderr.read()
            yield line.strip().partition("//")[2].removesuffix("/v1")
        finally:
            process.terminate()
            stderr = process.communicate(timeout=120)[1]
    assert "Traceback" not in stderr, stderr


def asking(question, **more):
    return {"model": "gpt-4o-mini", "messages": [{"role": "user", "content": question}], **more}


def post(address, path, body, method="POST", **headers):
    connection = http.client.HTTPConnection(address, timeout=120)
    connection.request(method, path, body and json.dumps(body), {"connection": "close"} | headers)
    return connection.getresponse()


def test_the_defaults_are_loopback_and_the_providers_own_apis():
    assert command.UPSTREAMS == {
        "openai": "https://api.openai.com",
        "anthropic": "https://api.anthropic.com",
        "ollama": "http://127.0.0.1:11434",
    }
    assert next(it for it in command.command.params if it.name == "host").default == "127.0.0.1"


def test_sdk_calls_become_traces_without_their_headers(project, live, model):
    import anthropic
    import openai

    with proxy(project, model.openai_url) as address:
        headers = {"x-user": "header-value"}
        sdk = openai.OpenAI(base_url=f"http://{address}/v1", api_key=KEY, default_headers=headers)
        with ThreadPoolExecutor(8) as pool:
            replies = pool.map(lambda n: sdk.chat.completions.create(**asking(str(n))), range(30))
        assert [it.choices[0].message.content for it in replies] == [f"Re: {n}" for n in range(30)]
        list(sdk.chat.completions.create(**asking("streamed", stream=True)))
        sdk.responses.create(model="m", input=f"my key is {KEY}")
        assert sdk.embeddings.create(model="e", input="no trace").data
        claude = anthropic.Anthropic(base_url=f"http://{address}", api_key=KEY)
        with claude.messages.stream(**asking("claude", max_tokens=9)) as stream:
            assert stream.get_final_text() == "Re: claude"
    assert model.requests[0].headers["authorization"] == f"Bearer {KEY}"
    assert model.requests[0].headers["host"] == model.url.partition("//")[2]
    traces = live.traces()
    assert traces.keys() == {*map(str, range(30)), "streamed", "claude", "my key is [redacted]"}
    assert all(it.answer == f"Re: {question}" for question, it in traces.items())
    assert traces["0"].calls[0].reply.cost > 0
    assert KEY.encode() not in live.stored_bytes()
    assert b"header-value" not in live.stored_bytes()


def test_streams_are_not_buffered_and_faults_are_passed_on(project, live, model):
    seen = threading.Event()

    def cut_short():
        yield b'data: {"choices": [{"delta": {"content": "half"}}]}\n\n'
        raise ConnectionError

    whole = {"choices": [{"message": {"content": "small"}, "finish_reason": "stop"}]}
    zipped = gzip.compress(json.dumps(whole).encode())
    replies = {
        "slow": Reply("one two", between=lambda: seen.wait(120)),
        "busy": Error(429, "Slow down.", headers={"retry-after": "7"}),
        "cut": Response(cut_short(), headers={"content-type": "text/event-stream"}),
        "zipped": Response(zipped, headers={"content-encoding": "gzip"}),
    }
    model.reply = lambda request: replies[request.prompt]
    with proxy(project, model.url) as address:
        slow = post(address, CHAT, asking("slow", stream=True))
        while b"one" not in (line := slow.readline()):
            assert line
        seen.set()
        assert b"[DONE]" in slow.read()

        busy, direct = (post(it, CHAT, asking("busy")) for it in (address, model.url[7:]))
        assert (busy.status, busy.headers["retry-after"], busy.read()) == (429, "7", direct.read())
        with pytest.raises(http.client.IncompleteRead):
            post(address, CHAT, asking("cut", stream=True)).read()
        assert post(address, CHAT, asking("zipped")).read() == zipped
    traces = live.traces()
    assert (traces["slow"].answer, traces["zipped"].answer) == ("one two", "small")
    assert traces["busy"].failure.message == "HTTP 429"
    assert (traces["cut"].answer, traces["cut"].calls[0].reply.text) == (None, "half")


class Elsewhere(Loopback):
    def respond(self, request):
        return Response({})


def test_it_reaches_only_its_upstream(project, model):
    with Elsewhere() as other, proxy(project, model.url) as address:
        place = other.url.partition("//")[2]
        model.reply = Response(b"", 307, {"location": other.url + CHAT})
        assert post(address, CHAT, asking("q")).status == 307
        assert post(address, other.url + CHAT, asking("q")).status == 400
        assert post(address, f"//{place}/x", None, "GET").status == 404
        assert post(address, "/x?a=%2F", None, "GET", host=place).status == 404
        assert model.requests[-1].path == "/x?a=%2F"
        assert post(address, CHAT, asking("q"), host="rebound.test").status == 403
    assert not other.requests


def test_a_dead_upstream_is_a_502(project, live):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        upstream = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        with proxy(project, upstream, "openai", "--redact", "hash") as address:
            assert post(address, CHAT, asking("q")).status == 502
    ((question, trace),) = live.traces().items()
    assert (question[:7], trace.redaction) == ("sha256:", "hash")


class Ollama(Loopback):
    def respond(self, request):
        end = {"done": True, "done_reason": "stop", "prompt_eval_count": 7, "eval_count": 2}
        if request.path == "/api/generate":
            return Response({"model": "tiny", "response": "Whole.", **end})
        call = {"function": {"name": "look", "arguments": {"at": 1}}}
        said = [{"content": "In "}, {"content": "parts."}, *[{"tool_calls": [call]}] * 2]
        lines = [*({"message": it, "done": False} for it in said), {"message": {}, **end}]
        text = "".join(json.dumps(line) + "\n" for line in lines).encode()
        return Response(text[at : at + 25] for at in range(0, len(text), 25))


def test_ollamas_own_api(project, live):
    with Ollama() as ollama, proxy(project, ollama.url, "ollama") as address:
        post(address, "/api/chat", asking("chat", options={"temperature": 0})).read()
        post(address, "/api/generate", {"model": "tiny", "prompt": "go", "system": "Be."}).read()
        post(address, "/api/generate", {"model": "tiny"}).read()
    chat, go = live.traces().values()
    assert (chat.answer, go.answer) == ("In parts.", "Whole.")
    assert [it.arguments for it in chat.calls[0].reply.tool_calls] == ['{"at": 1}'] * 2
    assert (chat.calls[0].params, chat.calls[0].reply.usage.input_tokens) == ({"temperature": 0}, 7)
    assert [it.text for it in go.calls[0].messages] == ["Be.", "go"]


def test_bad_settings_are_refused(project, model):
    start = ("proxy", "--provider", "openai", "--upstream")
    assert "http or https" in project.cli(*start, model.url[7:], status=2).stderr
    assert "no policy" in project.cli(*start, model.url, "--redact", "x", status=2).stderr
    taken = model.url.rpartition(":")[2]
    assert "another --port" in project.cli(*start, model.url, "--port", taken, status=2).stderr
