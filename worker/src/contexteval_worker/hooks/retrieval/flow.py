"""Record a search, gather the searches inside it as stages, and carry out interventions."""

import collections
import contextlib
import functools
import inspect
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from contexteval_protocol.messages import Context
from contexteval_protocol.trace import Retrieval, Stage
from contexteval_worker import ownership
from contexteval_worker.hooks import runtime
from contexteval_worker.hooks.retrieval import lazy
from contexteval_worker.hooks.retrieval.rebuild import rebuild
from contexteval_worker.hooks.retrieval.search import Search
from contexteval_worker.hooks.runtime import ASYNC, SYNC, Guard, Mode
from contexteval_worker.recorder import Recorder

Adapter = Callable[[Any, Any, Any, Any], Search]

_REMEMBERED = 32


def hook(owner: type, adapter: Adapter, *names: str) -> None:
    """Hook those of the methods that the class itself defines."""
    for name in names:
        method = vars(owner).get(name)
        if inspect.isfunction(method) and not getattr(method, "__isabstractmethod__", False):
            setattr(owner, name, _hooked(adapter, method))


def _hooked(adapter: Adapter, method: Any) -> Any:
    """A real function. Apps copy and pickle bound search methods, which a proxy would refuse."""

    def call(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        return intercept(adapter, SYNC, method.__get__(self, type(self)), self, args, kwargs)

    async def call_async(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        return await intercept(adapter, ASYNC, method.__get__(self, type(self)), self, args, kwargs)

    is_async = inspect.iscoroutinefunction(inspect.unwrap(method))
    return functools.wraps(method)(call_async if is_async else call)


def hook_family(base: Any, adapter: Adapter, *names: str) -> None:
    """Hook a class and its subclasses, present and future."""
    family = [base]
    for member in family:
        family += [kind for kind in member.__subclasses__() if kind not in family]
        hook(member, adapter, *names)
    original = vars(base).get("__init_subclass__")

    def init_subclass(subclass: Any, /, **options: Any) -> None:
        inherited = original.__get__(None, subclass) if original else None
        (inherited or super(base, subclass).__init_subclass__)(**options)
        with Guard(ownership.current(), f"hook {subclass.__name__}"):
            hook(subclass, adapter, *names)

    base.__init_subclass__ = classmethod(init_subclass)


def intercept(
    adapter: Adapter, mode: Mode, function: Any, subject: Any, args: Any, kwargs: Any
) -> Any:
    if not runtime.state.recording:
        return function(*args, **kwargs)
    return mode.run(_intercept(adapter, mode, function, subject, args, kwargs))


@dataclass(slots=True)
class _Span:
    """A search under way."""

    search: Search
    recorder: Recorder
    sized: bool = False
    """This search, or one around it, has taken the plan's `top_k`."""
    stages: list[Stage] = field(default_factory=list)
    """Those of the searches inside it."""
    over: bool = False

    @contextlib.contextmanager
    def inside(self) -> Iterator[None]:
        token, self.over = runtime.enclosing.set(self), False
        try:
            yield
        finally:
            self.over = True
            # A coroutine that is collected unfinished ends in another context.
            with contextlib.suppress(ValueError):
                runtime.enclosing.reset(token)

    def reading(self) -> Guard:
        return Guard(self.recorder, f"read the result of {self.search.name}")

    def stages_to(self, items: Sequence[Any], earlier: Sequence[Stage] = ()) -> list[Stage]:
        """Every stage up to these items, the search's own last."""
        search, stages = self.search, [*earlier, *self.stages]
        search.ids |= {c.text: c.id for s in stages for c in s.chunks[::-1] if c.id and c.text}
        chunks = tuple(map(search.read, items))
        top_k = None if search.fixed else search.top_k
        # A wrapper around a reranker must not pass off the reranker's order as a search's.
        if self.stages and top_k is None and stages[-1].kind == "reranker":
            before = [(chunk.id, chunk.text) for chunk in stages[-1].chunks]
            if before == [(chunk.id, chunk.text) for chunk in chunks]:
                return stages
        filtered = search.filtered or any(stage.filtered for stage in self.stages)
        return [*stages, Stage(search.name, search.kind, chunks, top_k, filtered)]


async def _intercept(
    adapter: Adapter, mode: Mode, function: Any, subject: Any, args: Any, kwargs: Any
) -> Any:
    recorder = ownership.current()
    outer: _Span | None = runtime.enclosing.get()
    if outer and (outer.over or outer.recorder is not recorder):
        outer = None
    span = None
    # A method that calls its twin, or `super()`, is still one step.
    if not (outer and outer.search.subject is subject):
        with Guard(recorder, "record a search"):
            span = _Span(adapter(function, subject, args, kwargs), recorder)
    if span is None:
        return await mode.call(function, *args, **kwargs)
    _resize(span, outer)
    return await (_nested(mode, span, outer) if outer else _outermost(mode, span))


def _resize(span: _Span, outer: _Span | None) -> None:
    """The outermost count decides. A search inside it need only supply that many."""
    search, top_k = span.search, span.recorder.plan.top_k
    if outer:
        span.sized = outer.sized
        search.fixed = search.fixed or outer.search.fixed
    if top_k is None or search.top_k is None or search.fixed or span.recorder.closed:
        return
    if search.top_k < top_k or (search.top_k > top_k and not span.sized):
        with Guard(span.recorder, f"set top_k on {search.name}", "intervention"):
            search.resize(top_k)
    span.sized = True


async def _nested(mode: Mode, span: _Span, outer: _Span) -> Any:
    search = span.search

    def report(result: Any, error: Exception | None = None) -> None:
        with span.reading():
            if span.stages and search.passes_through:
                outer.stages += span.stages
                return
            earlier = list(outer.stages)
            for items in search.items(result):
                outer.stages += span.stages_to(items, earlier)[len(earlier) :]

    with span.inside():
        result = await search.send(mode)
    if lazy.is_lazy(result):
        return lazy.Follower(span.recorder, span.inside, report).follow(result)
    report(result)
    return search.deliver(result)


async def _outermost(mode: Mode, span: _Span) -> Any:
    search, recorder = span.search, span.recorder
    if search.kind == "reranker" and not search.candidates:
        return await search.send(mode)
    search.eager = _is_asking(recorder) or recorder.plan.reranker is not None
    entry = _Entry(span)
    try:
        with span.inside():
            result = await search.send(mode)
    except BaseException as error:
        entry.fail(error)
        raise
    if lazy.is_lazy(result):
        return lazy.Follower(recorder, span.inside, entry.report).follow(result)
    with span.reading():
        try:
            found = search.items(result)
            done = entry.completed(found)
        except Exception:
            entry.fail(None)
            raise
        result = await _settle(mode, span, done, found, result)
    if recorder.halted and not recorder.closed:
        raise ownership.halt(recorder)
    return search.deliver(result)


class _Entry:
    """An outermost search in the trace: a new retrieval for each query, or more of an old one."""

    def __init__(self, span: _Span) -> None:
        search, recorder = span.search, ownership.attribute("retrieval")
        self._span, self._recorder, self._began = span, recorder, recorder.now_ms()
        if earlier := _source_of(recorder, search):
            self._opened = [earlier]
            return
        self._opened = [Retrieval(recorder.next_seq(), q, (), self._began) for q in search.queries]
        for retrieval in self._opened:
            runtime.emit(recorder, retrieval)

    def completed(self, found: list[list[Any]]) -> list[Retrieval]:
        return [
            self._ended(retrieval, stages=tuple(self._span.stages_to(items, retrieval.stages)))
            for retrieval, items in zip(self._opened, found, strict=True)
        ]

    def fail(self, error: BaseException | None) -> None:
        text = runtime.describe(error) if error else "Its result could not be read."
        for retrieval in self._opened:
            runtime.emit(self._recorder, self._ended(retrieval, error=text))

    def report(self, items: list[Any], error: Exception | None) -> None:
        if error:
            self.fail(error)
            return
        with self._span.reading():
            for retrieval in self.completed(self._span.search.items(items)):
                self._recorder.emit(retrieval)
                _remember(self._recorder, retrieval)

    def _ended(self, retrieval: Retrieval, **changes: Any) -> Retrieval:
        latency_ms = round(retrieval.latency_ms + self._recorder.now_ms() - self._began, 3)
        return replace(retrieval, latency_ms=latency_ms, **changes)


def _is_asking(recorder: Recorder) -> bool:
    return recorder.plan.ask_retrievals and not (recorder.closed or recorder.halted)


async def _settle(
    mode: Mode, span: _Span, done: list[Retrieval], found: list[list[Any]], result: Any
) -> Any:
    """Report each finished retrieval, and return the result as the plan wants it."""
    search, recorder = span.search, span.recorder
    for index, real in enumerate(done):
        final = _reranked(recorder, real)
        context = Context()
        if _is_asking(recorder):
            context = await mode.wait(recorder.ask(final))
        else:
            recorder.emit(final)
        if context.halt:
            recorder.halt()
        elif context.chunks is not None or final is not real:
            wanted = final.chunks if context.chunks is None else context.chunks
            proposed, final = final, real
            with Guard(recorder, f"change the result of {search.name}", "intervention"):
                with span.inside():
                    items = await rebuild(mode, search, found[index], wanted)
                changed = [*found[:index], items, *found[index + 1 :]]
                stage = Stage("intervention", "intervention", tuple(map(search.read, items)))
                result, found = search.pack(result, changed), changed
                stages = () if context.chunks is None else (stage,)
                final = replace(proposed, stages=(*proposed.stages, *stages))
            recorder.emit(final)
        _remember(recorder, final)
    return result


def _reranked(recorder: Recorder, retrieval: Retrieval) -> Retrieval:
    spec, chunks = recorder.plan.reranker, retrieval.chunks
    if spec is None or recorder.closed or not chunks:
        return retrieval
    with Guard(recorder, f"rerank with {spec}", "intervention"):
        from contexteval_worker.loader import resolve

        query = retrieval.query or recorder.question
        if query is None or any(chunk.text is None for chunk in chunks):
            raise ValueError("the search gave no text for its query or its chunks")
        scores = [float(score) for score in resolve(spec)(query, [c.text for c in chunks])]
        if len(scores) != len(chunks) or not all(map(math.isfinite, scores)):
            raise ValueError(f"it must return one finite score for each of {len(chunks)} texts")
        order = sorted(range(len(chunks)), key=scores.__getitem__, reverse=True)
        stage = Stage(spec, "reranker", tuple(replace(chunks[i], score=scores[i]) for i in order))
        return replace(retrieval, stages=(*retrieval.stages, stage))
    return retrieval


def _remember(recorder: Recorder, retrieval: Retrieval) -> None:
    recent = recorder.state.setdefault("retrievals", collections.deque(maxlen=_REMEMBERED))
    recent.append(retrieval)


def _source_of(recorder: Recorder, search: Search) -> Retrieval | None:
    """The retrieval that supplied most of a reranker's input; among equals, the latest."""
    texts = {chunk.text for chunk in search.candidates} - {None}
    ids = {chunk.id for chunk in search.candidates} - {None}
    if not texts and not ids:
        return None
    latest: dict[int, Retrieval] = {}
    for retrieval in reversed(list(recorder.state.get("retrievals", ()))):
        latest.setdefault(retrieval.seq, retrieval)

    def shared(retrieval: Retrieval) -> int:
        return sum(chunk.text in texts or chunk.id in ids for chunk in retrieval.chunks)

    return max(filter(shared, latest.values()), key=shared, default=None)
