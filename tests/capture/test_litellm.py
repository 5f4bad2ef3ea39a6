import pytest

from contexteval_protocol.messages import Directive, RawReply, Throttled
from contexteval_worker import answers
from contexteval_worker.recorder import Halted
from support.hooked import case
from support.model_calls import CHAT, USER, run
from support.providers import in_turn, rate_limit

pytestmark = [
    pytest.mark.usefixtures("outside"),
    pytest.mark.parametrize("provider", ["openai", "anthropic"]),
    pytest.mark.parametrize("function", ["completion", "acompletion"]),
]


def ask(model, provider, function, **options):
    import litellm  # It takes seconds, which collecting the other tests should not.

    url = model.openai_url if provider == "openai" else model.url
    options |= {**CHAT, "model": f"{provider}/m", "api_base": url, "api_key": "k"}
    return run(answers.read_async(getattr(litellm, function)(**options), None))


@pytest.mark.parametrize("stream", [False, True])
def test_a_call_is_recorded_changed_retried_and_reused(model, provider, function, stream):
    model.reply = in_turn(rate_limit(), "Thirty days.")
    with case(on_call=lambda call: Directive(("New.", USER), keep=True)) as events:
        assert ask(model, provider, function, stream=stream) == "Thirty days."
    (call,), (kept,) = events.calls, events.of(RawReply)
    assert (call.provider, call.reply.text, len(events.of(Throttled))) == (
        provider,
        "Thirty days.",
        1,
    )
    with case(on_call=lambda call: Directive(recorded=kept)):
        assert ask(model, provider, function, stream=stream) == "Thirty days."
    assert [request.prompt for request in model.requests] == [f"New.\n{USER}"] * 2


def test_a_halted_call_is_not_sent(model, provider, function):
    # Outside the case's own task a halt is an `Exception`, which litellm wraps in one of its own.
    with (
        case(on_call=lambda call: Directive(halt=True)) as events,
        pytest.raises((Halted, Exception), match=r"^$|ended early"),
    ):
        ask(model, provider, function)
    assert (events.recorder.halted, model.requests) == (True, [])
