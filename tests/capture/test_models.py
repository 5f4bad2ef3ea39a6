import asyncio
import dataclasses
import gzip
import json
import os
import subprocess
import sys
import threading
from pathlib import Path

import anthropic
import httpx
import openai
import pytest
import requests

from contexteval_protocol.messages import Directive, RawReply, Throttled
from contexteval_protocol.trace import Message, ToolCall, Usage
from contexteval_worker.hooks.models import prompts, replies
from contexteval_worker.recorder import Halted
from support.hooked import case
from support.model_calls import CHAT, MESSAGE, SYSTEM, TEXT, USER, WAYS, call, client, run
from support.providers import Error, Provider, Reply, Response, in_turn, rate_limit

pytestmark = pytest.mark.usefixtures("outside")

APIS = [("openai", "chat.completions"), ("openai", "responses"), ("anthropic", "messages")]
APIS += [(f"async {name}", resource) for name, resource in APIS]
each_api = pytest.mark.parametrize("api", APIS, ids=" ".join)
whole_and_streamed = pytest.mark.parametrize("style", ["create", "stream=True"])


@pytest.mark.parametrize("way", WAYS, ids=" ".join)
def test_every_way_to_call_a_model_is_recorded_once(model, way):
    model.reply = Reply(
        TEXT, input_tokens=100, output_tokens=9, cached_tokens=60, reasoning_tokens=4
    )
    with case() as events:
        call(model.url, *way)
    (recorded,) = events.calls
    assert recorded.provider == way[0].removeprefix("async ")
    assert recorded.messages == (Message("system", SYSTEM), Message("user", USER))
    assert (recorded.model, recorded.host) == ("m", model.url.removeprefix("http://"))
    reply, streamed = recorded.reply, bool(model.requests[0].body.get("stream"))
    assert (reply.text, reply.error) == (TEXT, None)
    assert reply.stop_reason in ("stop", "completed", "end_turn")
    assert (
        0 < reply.first_token_ms <= reply.latency_ms if streamed else reply.first_token_ms is None
    )
    if streamed and recorded.api == "chat":  # It reports usage only if the app asks.
        assert reply.usage == Usage(6, 3, estimated=True)
    else:
        assert reply.usage == Usage(100, 9, cached_tokens=60, reasoning_tokens=4)


def test_the_app_sees_and_sends_the_same_with_and_without_hooks(model):
    model.reply = lambda request: Error(400, "No.") if "/refuse" in request.path else TEXT
    results, sent = {}, {}
    for mode in ("plain", "hooked"):
        done = subprocess.run(
            [sys.executable, "-m", "support.model_calls", model.url, mode],
            env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)},
            cwd=Path(__file__).parents[1],
            capture_output=True,
            check=True,
        )
        results[mode] = json.loads(done.stdout)
        sent[mode] = [(it.path, it.body, sorted(it.headers)) for it in model.requests]
        model.requests.clear()
    assert results["hooked"]["seen"] == results["plain"]["seen"]
    assert sent["hooked"] == sent["plain"]
    assert (results["plain"]["recorded"], results["hooked"]["recorded"]) == (0, 2 * len(WAYS))


@pytest.mark.parametrize("name", ["openai", "anthropic"])
def test_a_stream_reaches_the_app_as_it_comes_and_may_be_closed_early(model, name):
    seen, waits = threading.Event(), []
    model.reply = Reply("one two", input_tokens=7, between=lambda: waits.append(seen.wait(30)))
    sdk = client(name, model.url)
    create, body = (sdk.messages, MESSAGE) if name == "anthropic" else (sdk.chat.completions, CHAT)
    with case() as events:
        with create.create(**body, stream=True) as stream:
            next(event for event in stream if "'one'" in repr(event))
            assert not waits  # The server has not yet sent the second word.
        (recorded,) = events.calls
        seen.set()
    assert (recorded.reply.text, recorded.reply.stop_reason) == ("one", "closed_early")
    assert recorded.reply.usage.estimated


def test_an_abandoned_stream_is_finished_with_its_case(model):
    with case() as events:
        stream = client("openai", model.url).chat.completions.create(**CHAT, stream=True)
        next(stream), next(stream)
    assert events.calls[0].reply.text.startswith("Thirty")
    stream.close()


def test_a_cancelled_call_is_recorded_as_that(model):
    arrived, release = threading.Event(), threading.Event()
    model.reply = lambda request: (arrived.set(), release.wait(30), "late")[-1]

    async def cancel():
        create = client("async openai", model.url).chat.completions.create
        task = asyncio.create_task(create(**CHAT))
        await asyncio.to_thread(arrived.wait, 30)
        task.cancel()
        await asyncio.wait([task])
        return task.cancelled()

    with case() as events:
        assert run(cancel())
    release.set()
    assert events.calls[0].reply.error.startswith("CancelledError")


@each_api
@whole_and_streamed
def test_tool_calls_in_a_reply(model, api, style):
    model.reply = Reply(tool_calls=[("find", {"q": "refunds"}), ("now", {})])
    with case() as events:
        call(model.url, *api, style)
    expected = (ToolCall("call_0", "find", '{"q": "refunds"}'), ToolCall("call_1", "now", "{}"))
    assert events.calls[0].reply.tool_calls == expected


def test_tools_their_results_and_parameters_in_each_format(model):
    schema = {"type": "object", "properties": {"password": {"type": "string"}}}
    function = {"name": "find", "arguments": "{}"}
    chat = [
        {
            "role": "assistant",
            "tool_calls": [{"id": "c", "type": "function", "function": function}],
        },
        {"role": "tool", "tool_call_id": "c", "content": "found"},
    ]
    items = [
        {"type": "function_call", "call_id": "c", **function},
        {"type": "function_call_output", "call_id": "c", "output": "found"},
    ]
    use = {"type": "tool_use", "id": "c", "name": "find", "input": {}}
    result = {"type": "tool_result", "tool_use_id": "c", "content": "found"}
    turns = [{"role": "assistant", "content": [use]}, {"role": "user", "content": [result]}]
    tool = {"name": "find", "parameters": schema}
    tools = [
        {"type": "function", "function": tool},
        {"type": "function", **tool},
        {"name": "find", "input_schema": schema},
    ]
    common = {"model": "m", "extra_body": {"seed": 3, "api_key": "hidden"}}
    gpt, claude = client("openai", model.url), client("anthropic", model.url)
    with case() as events:
        gpt.chat.completions.create(messages=iter(chat), tools=tools[:1], **common)
        gpt.responses.create(input=items, tools=tools[1:2], **common)
        claude.messages.create(messages=iter(turns), tools=tools[2:], max_tokens=5, **common)
    for recorded, definition, request in zip(events.calls, tools, model.requests, strict=True):
        assert recorded.messages == (
            Message("assistant", "", (ToolCall("c", "find", "{}"),)),
            Message("tool", "found", tool_call_id="c"),
        )
        assert recorded.tools == (definition,)
        assert recorded.params["seed"] == 3
        assert "api_key" not in recorded.params
        assert "found" in request.prompt


def test_a_reply_passed_back_as_an_sdk_object_is_read(model):
    model.reply = in_turn(Reply("Let me look.", [("find", {})]))
    gpt, claude = client("openai", model.url), client("anthropic", model.url)
    message = gpt.chat.completions.create(**CHAT).choices[0].message
    output = gpt.responses.create(model="m", input="q").output
    blocks = claude.messages.create(**MESSAGE).content
    with case() as events:
        gpt.chat.completions.create(model="m", messages=[message])
        gpt.responses.create(model="m", input=output)
        claude.messages.create(**MESSAGE | {"messages": [{"role": "assistant", "content": blocks}]})
    for recorded in events.calls:
        assert "Let me look." in [message.text for message in recorded.messages]
        assert recorded.messages[-1].tool_calls == (ToolCall("call_0", "find", "{}"),)


@pytest.mark.parametrize(
    "held",
    [{"previous_response_id": "r"}, {"tools": [{"type": "file_search"}]}, {"prompt": {"id": "p"}}],
)
def test_a_prompt_that_the_provider_completes_is_marked_as_incomplete(model, held):
    with case(notes=True) as events:
        client("openai", model.url).responses.create(model="m", input=USER, **held)
    assert "the trace cannot show" in events.notes[0]
    assert events.calls[0].reply.text == "Thirty days."


@pytest.mark.parametrize("stream", [False, True])
def test_a_cloud_client_that_moves_the_call_to_its_own_path(stream):
    class Vertex(Provider):
        def respond(self, request):
            return super().respond(dataclasses.replace(request, path="/messages"))

    with Vertex("Thirty days.") as server, case() as events:
        sdk = anthropic.AnthropicVertex(
            region="r", project_id="p", access_token="t", base_url=server.url
        )
        list(sdk.messages.create(**MESSAGE, stream=stream))
    assert "awPredict" in server.requests[0].path
    assert [(it.model, it.reply.text) for it in events.calls] == [("m", "Thirty days.")]


def test_embeddings_outside_any_case_are_still_counted(model, outside):
    client("openai", model.url).embeddings.create(model="e", input=["a b", "c"])
    (recorded,) = outside.calls
    assert (recorded.generates, recorded.messages, recorded.reply.usage) == (False, (), Usage(3))


@each_api
def test_an_error_is_recorded_and_the_sdks_retries_are_one_call(model, api):
    model.reply = Error(500, "Broken.")
    failures = (openai.InternalServerError, anthropic.InternalServerError)
    with case() as events, pytest.raises(failures):
        call(model.url, *api, "create")
    (recorded,) = events.calls
    assert "Broken." in recorded.reply.error
    assert (recorded.reply.usage, len(model.requests)) == (None, 3)


def test_a_compressed_reply_is_read(model):
    body = {"choices": [{"message": {"content": "packed"}, "finish_reason": "stop"}]}
    packed = gzip.compress(json.dumps(body).encode())
    model.reply = Response(packed, headers={"content-encoding": "gzip"})
    with case() as events:
        call(model.url, *APIS[0], "create")
    assert events.calls[0].reply.text == "packed"


@pytest.mark.parametrize("broken", [(prompts, "messages_of"), (replies, "read")])
def test_a_capture_error_never_reaches_the_app(model, monkeypatch, broken):
    monkeypatch.setattr(*broken, lambda *args: 1 / 0)
    with case(notes=True) as events:
        (completion,) = call(model.url, *APIS[0], "create")
    assert completion.choices[0].message.content == "Thirty days."
    assert "ZeroDivisionError" in events.notes[0]


@pytest.mark.parametrize("library", [httpx, requests])
def test_a_request_without_an_sdk_is_recorded_changed_and_retried(model, library):
    model.reply = in_turn(rate_limit(), "Thirty days.")
    with case(on_call=lambda call: Directive(texts=("New.", USER))) as events:
        response = library.post(f"{model.openai_url}/chat/completions", json=CHAT)
    assert response.json()["choices"][0]["message"]["content"] == events.calls[0].reply.text
    assert [request.prompt for request in model.requests] == [f"New.\n{USER}"] * 2


def test_another_services_messages_are_not_a_model_call(model):
    with case() as events:
        httpx.post(f"{model.url}/channels/1/messages", json={"text": "hello"})
    assert events.all == []


@each_api
def test_texts_and_parameters_are_changed_and_asked_about_again(model, api):
    change = Directive(texts=("Be exact.", USER), overrides={"model": "other", "seed": 1})
    with case(on_call=lambda call: change) as events:
        call(model.url, *api, "create")
    (request,), (first, second) = model.requests, events.asked
    assert request.messages == [("system", "Be exact."), ("user", USER)]
    assert (request.model, request.body["seed"]) == ("other", 1)
    assert (second.seq, second.model, second.messages[0].text) == (first.seq, "other", "Be exact.")
    assert first.key != second.key
    assert CHAT["messages"][0]["content"] == SYSTEM


def test_an_override_of_none_removes_the_parameter(model):
    with case(on_call=lambda call: Directive(overrides={"temperature": None})):
        client("openai", model.url).chat.completions.create(**CHAT, temperature=1)
    assert "temperature" not in model.requests[0].body


def test_unchanged_blocks_keep_their_cache_marks(model):
    marked = {"type": "text", "text": "Rules.", "cache_control": {"type": "ephemeral"}}
    blocks = [marked, {"type": "text", "text": "Noise."}, {"type": "text", "text": "Fact."}]
    with case(on_call=lambda call: Directive(texts=("Rules.\nFact.", USER))):
        client("anthropic", model.url).messages.create(**MESSAGE | {"system": blocks})
    assert model.requests[0].body["system"] == [marked, blocks[2]]


@each_api
@whole_and_streamed
def test_a_kept_reply_answers_the_same_call_without_a_request(model, api, style):
    with case(on_call=lambda call: Directive(keep=True)) as first:
        paid = call(model.url, *api, style)
    (kept,) = first.of(RawReply)
    with case(on_call=lambda call: Directive(recorded=kept)) as second:
        free = call(model.url, *api, style)
    assert (free[-1], len(free), len(model.requests)) == (paid[-1], len(paid), 1)
    assert kept.key == first.calls[0].key == second.calls[0].key
    assert (second.calls[0].reply.text, second.calls[0].reply.reused) == ("Thirty days.", True)


@pytest.mark.parametrize("api", APIS[:3], ids=" ".join)
def test_a_halted_case_sends_nothing_even_if_the_app_tries_again(model, api):
    with case(on_call=in_turn(Directive(halt=True), Directive())) as events:
        for _ in range(2):
            with pytest.raises(Halted):
                call(model.url, *api, "create")
    assert (events.recorder.halted, model.requests) == (True, [])


@each_api
@pytest.mark.parametrize("status", [429, 529])
def test_a_rate_limit_is_waited_out_past_the_sdks_own_retries(model, api, status):
    model.reply = in_turn(*[rate_limit(2.5, status)] * 4, "At last.")
    with case() as events:
        call(model.url, *api, "stream=True")
    assert events.of(Throttled) == [Throttled(2.5, attempt) for attempt in (1, 2, 3, 4)]
    assert [recorded.reply.text for recorded in events.calls] == ["At last."]


def test_giving_up_on_a_rate_limit_shows_the_app_the_error(model):
    model.reply = rate_limit()
    with (
        case(on_throttled=lambda asked: Directive(halt=True)) as events,
        pytest.raises(openai.RateLimitError, match="Rate limit reached"),
    ):
        call(model.url, *APIS[0], "create")
    assert (len(model.requests), events.recorder.halted) == (1, False)


def test_an_empty_account_is_not_waited_out(model):
    model.reply = Error(429, "You exceeded your quota.", "insufficient_quota")
    with case() as events, pytest.raises(openai.RateLimitError, match="quota"):
        call(model.url, *APIS[0], "create")
    assert events.of(Throttled) == []
