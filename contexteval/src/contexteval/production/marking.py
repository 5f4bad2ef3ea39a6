"""Where a request begins and ends: a `with` block, a call, or the stream that a call returns."""

import contextlib
import functools
import inspect
import os
from collections.abc import AsyncIterator, Callable, Generator, Iterator
from typing import TYPE_CHECKING, Any, Self, TypeVar

from contexteval.production.reading import question_in
from contexteval_worker import answers, ownership, spans
from contexteval_worker.faults import failure_of
from contexteval_worker.hooks import runtime
from contexteval_worker.hooks.custom import like
from contexteval_worker.recorder import Recorder, open_span

if TYPE_CHECKING:
    from contexteval.production.requests import Request

F = TypeVar("F", bound=Callable[..., Any])

new_request: "Callable[[], Request] | None" = None
"""Set by `init`."""
answer_field: str | None = None


class Mark:
    """One request, or one agent's part in it. Set its fields at any time before it ends."""

    def __init__(self, question: object, name: str | None, tags: tuple[str, ...]) -> None:
        self.question, self.name, self.tags = question, name, list(tags)
        self.answer: object = None
        self.id: str | None = None
        """The trace's case id, once it has begun. None if nothing is being recorded."""
        self._claim: ownership.Claim | None = None
        self._request: Request | None = None
        self._agent: tuple[Any, spans.Step] | None = None
        self._span: tuple[Recorder, int] | None = None
        self._outer: Any = (None, None)
        self._pieces: list[Any] | None = None
        self._field: str | None = None

    def __call__(self, function: F) -> F:
        return decorated(function, self.question, self.name, tuple(self.tags))

    def __enter__(self) -> Self:
        self._begin()
        self._step_in()
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._step_out()
        self._end(error)

    async def __aenter__(self) -> Self:
        return self.__enter__()

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self.__exit__(kind, error, traceback)

    def _begin(self) -> None:
        held = ownership.claim.get()
        owner = held.owner if held else None
        if owner and owner.is_case and not owner.closed:
            self.id, outer = getattr(owner, "id", None), open_span.get()
            with runtime.Guard(owner, "record an agent"):
                span = spans.span("agent", self.name or "agent", given=_text(self.question))
                self._agent = span, span.__enter__()
                self._claim, self._span = held, open_span.get()
                open_span.set(outer)
        elif new_request:
            self._request = new_request()
            self.id, self._field = self._request.id, answer_field
            self._claim = ownership.Claim(self._request, body=ownership.unit())

    def _step_in(self) -> None:
        if self._claim:
            self._outer = ownership.claim.get(), open_span.get()
            ownership.claim.set(self._claim)
            open_span.set(self._span)

    def _step_out(self) -> None:
        # A generator may be ended in another context, whose own request must be left alone.
        held = ownership.claim.get()
        if self._claim and held and held.owner is self._claim.owner:
            self._span = open_span.get()
            ownership.claim.set(self._outer[0])
            open_span.set(self._outer[1])

    @contextlib.contextmanager
    def _active(self) -> Iterator[None]:
        """Around each piece of the app's work. An error ends the request."""
        self._step_in()
        try:
            try:
                yield
            finally:
                self._step_out()
        except BaseException as error:
            self._end(error)
            raise

    def _end(self, error: BaseException | None) -> None:
        claim, self._claim = self._claim, None
        if claim is None or claim.owner is None:
            return
        error = None if isinstance(error, GeneratorExit) else error
        question = answer = failure = None
        with runtime.Guard(claim.owner, "read the question and the answer"):
            failure = failure_of(error, os.getcwd()) if error and self._request else None
            question, answer = _text(self.question), self._answer()
        if self._agent:
            span, step = self._agent
            step.output, outer = answer, open_span.get()
            # `throw` adds the span's frames to the app's traceback.
            traceback = error.__traceback__ if error else None
            span.__exit__(type(error) if error else None, error, traceback)
            if error:
                error.__traceback__ = traceback
            open_span.set(outer)
        elif self._request:
            self._request.end(question, answer, failure, self.name, self.tags)
        self._agent = self._request = None

    def _answer(self) -> str | None:
        """None leaves it to the last model reply."""
        if self.answer is None and self._pieces is None:
            return None
        try:
            return answers.peek(self.answer, self._pieces, self._field)
        except answers.NoAnswer:
            return None

    def _call(self, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        self._begin()
        with self._active():
            result = function(*args, **kwargs)
        return self._await(result) if inspect.iscoroutine(result) else self._returned(result)

    async def _await(self, coroutine: Any) -> Any:
        if self._claim and self._request:  # The task that awaits it may not be the one that called.
            self._claim.body = ownership.unit()
        with self._active():
            result = await coroutine
        return self._returned(result)

    def _returned(self, result: Any) -> Any:
        if inspect.isgenerator(result):
            return self._follow(result)
        if inspect.isasyncgen(result):
            return self._follow_async(result)
        # Starlette's streaming response does its work after the endpoint has returned.
        if inspect.isasyncgen(body := getattr(result, "__dict__", {}).get("body_iterator")):
            result.body_iterator = self._follow_async(body)
        else:
            self.answer = result
            self._end(None)
        return result

    def _follow(self, source: Any) -> Generator[Any, Any, Any]:
        self._pieces = pieces = list[Any]()
        resume, value = source.send, None
        while True:
            with self._active():
                try:
                    piece = resume(value)
                except StopIteration as end:
                    returned = end.value
                    break
            pieces += [piece] * (len(pieces) < answers.LONGEST_ANSWER)
            try:
                resume, value = source.send, (yield piece)
            except BaseException as error:
                resume, value = source.throw, error
        self._end(None)
        return returned

    async def _follow_async(self, source: Any) -> AsyncIterator[Any]:
        self._pieces = pieces = list[Any]()
        resume, value = source.asend, None
        while True:
            with self._active():
                try:
                    piece = await resume(value)
                except StopAsyncIteration:
                    break
            pieces += [piece] * (len(pieces) < answers.LONGEST_ANSWER)
            try:
                resume, value = source.asend, (yield piece)
            except BaseException as error:
                resume, value = source.athrow, error
        self._end(None)


def decorated(function: F, question: object, name: str | None, tags: tuple[str, ...]) -> F:
    name = name or getattr(function, "__name__", type(function).__name__)
    parameters = list(inspect.signature(function).parameters)

    def marked(*args: Any, **kwargs: Any) -> Any:
        asked = question
        if asked is None:
            with contextlib.suppress(Exception):  # Then the model's prompt supplies it.
                asked = question_in(dict(zip(parameters, args, strict=False)) | kwargs)
        return Mark(asked, name, tags)._call(function, args, kwargs)

    wrapper = like(function, lambda: marked if runtime.state.recording else function)
    return functools.wraps(function)(wrapper)  # type: ignore[return-value]


def _text(question: object) -> str | None:
    return None if question is None else spans.as_text(question)
