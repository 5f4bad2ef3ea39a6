import base64
import copy
import json

from hypothesis import given, settings
from hypothesis import strategies as st

from contexteval_worker.hooks.models import prompts, replies
from support.providers import Provider, Reply, Request

quick = settings(max_examples=100, derandomize=True, deadline=None, database=None)
PATHS = {"chat": "/chat/completions", "responses": "/responses", "messages": "/messages"}
apis = st.sampled_from(list(PATHS))
texts = st.text('ab \n\r\u2028é😀"\\{data:', max_size=20)


def stream_of(api, text):
    request = Request("POST", PATHS[api], {}, {"stream": True})
    provider = Provider.__new__(Provider)  # It needs no socket for this.
    provider.reply = Reply(text, [("find", {"q": text})])
    return list(provider.respond(request).body)


@quick
@given(apis, texts, st.floats(0, 1), st.sampled_from([b"\n", b"\r\n"]))
def test_a_stream_cut_anywhere_gives_the_beginning_of_its_text(api, text, share, newline):
    body = b"".join(stream_of(api, text)).replace(b"\n", newline)
    whole = replies.read(api, body, ended=True)
    assert (whole.text, whole.complete) == (text, True)
    assert [json.loads(call.arguments) for call in whole.tool_calls] == [{"q": text}]
    cut = replies.read(api, body[: int(len(body) * share)], ended=False)
    assert text.startswith(cut.text)
    assert not cut.complete or (cut.text, cut.tool_calls) == (text, whole.tool_calls)


def test_bedrocks_binary_frames_are_read():
    events = (piece.partition(b"data: ")[2] for piece in stream_of("messages", "Thirty days."))
    frames = (b'\0\0\1\0:event-type{"bytes":"%s"}\x9a\x01' % base64.b64encode(it) for it in events)
    assert replies.read("messages", b"".join(frames), ended=True).text == "Thirty days."


blocks = st.lists(texts.map(lambda text: {"type": "text", "text": text}), min_size=1, max_size=3)


@quick
@given(apis, st.lists(st.tuples(texts | blocks, texts.filter(str.strip)), min_size=1, max_size=3))
def test_new_texts_read_back_and_the_apps_own_body_is_untouched(api, pairs):
    messages = [{"role": "user", "content": content} for content, _ in pairs]
    body = {"input" if api == "responses" else "messages": messages}
    before, wanted = copy.deepcopy(body), [text for _, text in pairs]
    changed = prompts.with_texts(api, body, wanted)
    assert [message.text for message in prompts.messages_of(api, changed)] == wanted
    assert body == before
