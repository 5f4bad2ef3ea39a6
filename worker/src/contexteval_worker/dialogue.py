"""How a case is put to the app: one question, a structured input, or a conversation."""

import contextlib
import functools
import inspect
import os
from collections.abc import Callable, Iterator
from typing import Any

from contexteval_protocol.messages import RunCase, Script
from contexteval_protocol.trace import JsonObject, Message, Note
from contexteval_worker import loader, spans
from contexteval_worker.answers import NoAnswer
from contexteval_worker.hooks import runtime
from contexteval_worker.recorder import Recorder

_HISTORY = ("history", "chat_history")
_IDENTITY = ("session_id", "conversation_id", "thread_id")


class Entry:
    """The app's function. The names of its parameters say what it wants besides the question."""

    def __init__(self, name: str, function: Callable[..., Any]) -> None:
        self._function = function
        names: list[str] = []
        with contextlib.suppress(ValueError):  # A built-in function may have no signature.
            names = list(inspect.signature(function).parameters)
        self._takes_messages = names[:1] == ["messages"]
        self._extras = [it for it in names[1:] if it in (*_HISTORY, *_IDENTITY, "context")]
        self.takes_history = self._takes_messages or any(it in _HISTORY for it in self._extras)
        self.separates_conversations = self.takes_history or any(it in _IDENTITY for it in names)
        self.is_async = any(
            test(candidate)
            for test in (inspect.iscoroutinefunction, inspect.isasyncgenfunction)
            for candidate in (function, type(function).__call__)
        )
        self._check_signature(name)

    def call(self, said: Any, history: list[JsonObject], identity: str, context: Any) -> Any:
        if self._takes_messages and isinstance(said, str):
            said = [*history, {"role": "user", "content": said}]
        values = {**dict.fromkeys(_HISTORY, history), **dict.fromkeys(_IDENTITY, identity)}
        if context is not None:
            values["context"] = context
        return self._function(said, **{it: values[it] for it in self._extras if it in values})

    def _check_signature(self, name: str) -> None:
        try:
            signature = inspect.signature(self._function, follow_wrapped=False)
        except ValueError:
            return
        try:
            signature.bind("question", **dict.fromkeys(self._extras))
        except TypeError as error:
            raise loader.BadEntry(
                f"{name} takes {signature}, and cannot be called with just the question ({error}). "
                "Add a function that can, and name that."
            ) from None


class Dialogue:
    """Gives the calls to make. Its user makes each inside `turn`, and sets `answer`."""

    def __init__(self, entry: Entry, case: RunCase, recorder: Recorder) -> None:
        self.answer: str | None = None
        self._entry, self._question, self._recorder = entry, case.question, recorder
        self._script = case.script or Script()
        self.field = "answer" if self._script.function else None
        self._said = case.question
        self._value: Any = None
        self._is_scripted = case.script is not None

    def calls(self) -> Iterator[Callable[[], Any]]:
        script, identity = self._script, os.urandom(8).hex()
        if script.function:
            yield lambda: _run_check(script)
        elif not script.turns:
            said = self._question if script.input is None else script.input
            yield functools.partial(self._entry.call, said, [], identity, None)
        elif not (self._entry.takes_history or all(turn.live for turn in script.turns)):
            text = "The case has seeded turns. Give the app a `history` parameter to receive them."
            self._recorder.emit(Note("answer", text))
        else:
            yield from self._conversation(identity)

    def keep(self, result: Any) -> Any:
        """Notes what the app returned, for checks on its structure."""
        if self._is_scripted:
            with runtime.Guard(self._recorder, "record the app's result"):
                self._value = spans.structured(result)
        return result

    @contextlib.contextmanager
    def turn(self) -> Iterator[None]:
        self.answer = self._value = None
        scope = spans.span("turn", "turn", given=self._said) if self._is_scripted else None
        with scope or contextlib.nullcontext(spans.Step()) as turn:
            try:
                yield
            except NoAnswer as problem:
                self._recorder.emit(Note("answer", str(problem)))
            turn.output = spans.Said(self.answer, self._value)

    def _conversation(self, identity: str) -> Iterator[Callable[[], Any]]:
        history: list[Message] = []
        for turn in self._script.turns:
            if turn.live:
                self._said = turn.message.text
                earlier = [_as_dict(message) for message in history]  # The app may change its copy.
                context = self._script.input
                yield functools.partial(self._entry.call, self._said, earlier, identity, context)
                history += [turn.message, Message("assistant", self._reply())]
            else:
                history.append(turn.message)

    def _reply(self) -> str:
        return spans.as_text(self._value or "") if self.answer is None else self.answer


def _as_dict(message: Message) -> JsonObject:
    """In the format of OpenAI's Chat Completions, which most frameworks accept."""
    fields: JsonObject = {"role": message.role, "content": message.text}
    if message.tool_call_id:
        fields["tool_call_id"] = message.tool_call_id
    if message.tool_calls:
        fields["tool_calls"] = [
            {
                "id": call.id,
                "type": "function",
                "function": {"name": call.name, "arguments": call.arguments},
            }
            for call in message.tool_calls
        ]
    return fields


def _run_check(script: Script) -> JsonObject:
    """Call the user's check with the values that it names. Its verdict stands in for an answer."""
    function, offered = loader.resolve(script.function), script.input
    first, *rest = inspect.signature(function).parameters.values()
    takes_all = any(parameter.kind is parameter.VAR_KEYWORD for parameter in (first, *rest))
    names = offered if takes_all else [it.name for it in rest if it.name in offered]
    named = {name: offered[name] for name in names if name != first.name}
    try:
        if first.kind is first.VAR_KEYWORD:
            verdict = function(**named)
        else:
            verdict = function(offered.get(first.name, offered["answer"]), **named)
        if inspect.iscoroutine(verdict):
            verdict = _outside_any_loop(verdict)
    except AssertionError as error:
        verdict = False, str(error) or "an assertion failed"
    if hasattr(verdict, "item"):  # A numpy scalar.
        verdict = verdict.item()
    return {"answer": "", "verdict": verdict}


def _outside_any_loop(work: Any) -> Any:
    import asyncio
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(1) as thread:
        return thread.submit(asyncio.run, work).result()
