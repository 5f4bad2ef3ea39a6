import dataclasses
import types
import typing

import pytest

from contexteval.production.redaction import POLICIES, STRUCTURE, Redactor
from contexteval.records.cases import Case
from contexteval.store.database import dump, load
from contexteval_protocol.secrets import Secrets
from contexteval_protocol.trace import Trace

PRIVATE = "x" * 100 + " private"
NUMBER = 4111111111111111
NAMES_AND_IDS = {
    *("Case.id", "Case.tags", "Chunk.id", "Stage.name", "ToolCall.id", "ToolCall.name"),
    *("Message.role", "Message.tool_call_id", "ModelReply.stop_reason", "ModelReply.model"),
    *("ModelCall.provider", "ModelCall.api", "ModelCall.model", "ModelCall.host"),
    *("Span.name", "Span.role", "Trace.redaction", "ContextItem.id", "Media.media_type"),
}


def filled(kind, place=""):
    """A value with private text wherever its type allows text, found by walking the type."""
    origin, args = typing.get_origin(kind), typing.get_args(kind)
    if dataclasses.is_dataclass(kind):
        hints = typing.get_type_hints(kind).items()
        return kind(**{name: filled(it, f"{kind.__name__}.{name}") for name, it in hints})
    if origin in (types.UnionType, typing.Union):
        return filled(args[0], place)
    if origin is tuple:
        return tuple(filled(it, place) for it in args if it is not ...)
    if origin is typing.Literal:
        return args[0]
    if kind is typing.Any or origin is dict:
        return {"field": {PRIVATE: [PRIVATE, NUMBER]}}
    if kind is str:
        return "none" if place in NAMES_AND_IDS else PRIVATE
    return {int: 1, float: 1.5, bool: True}[kind]


def clean(policy, trace):
    return Redactor(policy).clean(filled(Case), trace, Secrets())


@pytest.mark.parametrize("policy", [*POLICIES, lambda text: "gone"])
def test_every_text_field_is_redacted_whatever_fields_a_trace_has(policy):
    case, trace = clean(policy, filled(Trace))
    written = dump([case, trace])
    assert "private" not in written
    assert policy == "truncate" or str(NUMBER) not in written
    assert trace.redaction == (policy if isinstance(policy, str) else "custom:<lambda>")
    assert load(Trace, dump(trace)) == trace
    assert (trace.calls[0].reply.usage.input_tokens, trace.attachments[0].size) == (1, 0)


def test_only_names_and_ids_are_exempt():
    exempt = {f"{kind.__name__}.{name}" for kind, names in STRUCTURE.items() for name in names}
    assert exempt == NAMES_AND_IDS


@dataclasses.dataclass(frozen=True)
class Novelty:
    reason: str
    more: tuple[str, ...]


@dataclasses.dataclass(frozen=True)
class FutureTrace(Trace):
    novelties: tuple[Novelty, ...] = ()
    blob: bytes | None = None


def test_a_new_field_is_covered_and_an_unknown_type_is_refused():
    _, trace = clean("hash", FutureTrace(novelties=(Novelty(PRIVATE, (PRIVATE,)),)))
    assert "private" not in repr(trace)
    with pytest.raises(TypeError):
        clean("hash", FutureTrace(blob=b"private"))


def test_a_key_is_masked_before_truncation_can_halve_it():
    trace = Trace("x" * 90 + "sk-0123456789abcdefghij, \ud800")
    _, cut = Redactor("truncate").clean(Case("a", "q"), trace, Secrets(["sk-0123456789abcdefghij"]))
    assert cut.answer == "x" * 90 + "[redacted]…"


def test_nothing_private_reaches_the_disk(project, live):
    done = live.run("""
        def hide(text):
            if "poison" in text:
                raise ValueError(text)
            ask("the redactor's own call")
            return text.replace("ann@example.com", "EMAIL")

        contexteval.init(redact=hide)
        rag("poison from ann@example.com")
        rag("I am ann@example.com, with " + os.environ["OPENAI_API_KEY"])
        contexteval.init(redact="drop_content")
        rag("ann@example.com")
    """)
    assert {question: trace.redaction for question, trace in live.traces().items()} == {
        "I am EMAIL, with [redacted]": "custom:hide",
        "[redacted]": "drop_content",
    }
    assert live.runs()[0].absent.dropped == 1
    for private in ("ann@example.com", "sk-loopback"):
        assert private.encode() not in live.stored_bytes() + done.stderr.encode()
    assert "redacted custom:hide" in project.cli("show", 1).stdout
