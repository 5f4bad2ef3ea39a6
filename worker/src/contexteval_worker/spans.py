"""What an app can add to its trace: steps, tool calls and files. Idle until recording begins."""

import base64
import contextlib
import dataclasses
import json
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from contexteval_protocol.codec import plain
from contexteval_protocol.trace import Attachment, Note, Span, SpanKind
from contexteval_worker import ownership
from contexteval_worker.hooks import runtime
from contexteval_worker.recorder import Halted, open_span

LARGEST_ATTACHMENT = 20 * 2**20


@dataclass(slots=True)
class Step:
    output: object = None
    """Text or a structured value. By default, the last model reply in the step."""


class Said(NamedTuple):
    text: str | None
    value: Any


@contextlib.contextmanager
def step(name: str, *, role: str | None = None) -> Iterator[Step]:
    """Name a part of the workflow, so that it gets its own output, usage and checks.

    Steps that share a `role` can be given one model by a suite's variants.
    """
    with span("step", name, role=role) as found:
        yield found


@contextlib.contextmanager
def span(
    kind: SpanKind, name: str, *, role: str | None = None, given: str | None = None
) -> Iterator[Step]:
    result, recorder = Step(), ownership.current()
    if not (runtime.state.recording and recorder.is_case):
        yield result
        return
    begun = Span(recorder.next_seq(), kind, str(name), role, given, started_ms=recorder.now_ms())
    runtime.emit(recorder, begun)
    outer, error = open_span.get(), None
    open_span.set((recorder, begun.seq))
    try:
        yield result
    except BaseException as raised:
        error = None if isinstance(raised, GeneratorExit | Halted) else runtime.describe(raised)
        raise
    finally:
        open_span.set(outer)  # Not `reset`: a generator may end in another context.
        with runtime.Guard(recorder, f"record the {kind} {name}"):
            text, value = _said(result.output)
            latency = recorder.now_ms() - begun.started_ms
            recorder.emit(replace(begun, output=text, value=value, error=error, latency_ms=latency))


def record_tool_call(name: str, arguments: object = None, result: object = None) -> None:
    """Record a tool call that no captured model traffic shows."""
    recorder = ownership.current()
    if runtime.state.recording and recorder.is_case:
        with runtime.Guard(recorder, f"record the tool call {name}"):
            given = as_text({} if arguments is None else arguments)
            output = None if result is None else as_text(result)
            seq, now = recorder.next_seq(), recorder.now_ms()
            recorder.emit(Span(seq, "tool", str(name), None, given, output, started_ms=now))


def attach(
    file: "str | os.PathLike[str] | bytes", name: str | None = None, media_type: str | None = None
) -> None:
    """Keep a file, such as an image or audio, with the case. Give its path or its bytes."""
    import mimetypes

    recorder = ownership.current()
    if not (runtime.state.recording and recorder.is_case):
        return
    with runtime.Guard(recorder, "attach a file"):
        if isinstance(file, bytes | bytearray | memoryview):
            name, data = name or "attachment", bytes(file)
        else:
            with open(file, "rb") as source:
                name, data = name or os.path.basename(file), source.read(LARGEST_ATTACHMENT + 1)
        if len(data) > LARGEST_ATTACHMENT:
            text = f"{name} was not attached: the limit is {LARGEST_ATTACHMENT >> 20} MiB."
            recorder.emit(Note("answer", text))
            return
        media_type = media_type or mimetypes.guess_type(name)[0] or "application/octet-stream"
        recorder.emit(
            Attachment(name, f"data:{media_type};base64,{base64.b64encode(data).decode()}")
        )


def structured(value: Any) -> Any:
    """A dict, list, dataclass or pydantic model as JSON values. None for anything else."""
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    elif hasattr(type(value), "model_dump"):
        value = value.model_dump()
    if isinstance(value, Mapping):
        return {str(key): _data(item) for key, item in value.items()}
    return [_data(item) for item in value] if isinstance(value, list | tuple) else None


def _data(value: object) -> Any:
    return plain(value) if (found := structured(value)) is None else found


def _said(output: object) -> Said:
    if isinstance(output, Said):
        return output
    return Said(None if output is None else as_text(output), structured(output))


def as_text(value: object) -> str:
    data = _data(value)
    return data if isinstance(data, str) else json.dumps(data, ensure_ascii=False)
