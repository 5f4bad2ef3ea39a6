"""Record a search, gather the searches inside it as stages, and carry out interventions."""

import collections
import functools
import inspect
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import wrapt

from contexteval_protocol.messages import Context
from contexteval_protocol.trace import Chunk, Retrieval, Stage
from contexteval_worker import ownership
from contexteval_worker.hooks import runtime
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
            mode = ASYNC if inspect.iscoroutinefunction(inspect.unwrap(method)) else SYNC
            wrapt.wrap_function_wrapper(owner, name, functools.partial(intercept, adapter, mode))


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
    over: bool = False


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
    if outer is None:
        return await _outermost(mode, span)
    result = await _send(mode, span)
    with Guard(recorder, f"read the result of {span.search.name}"):
        stages = span.stages
        if not (stages and span.search.passes_through):
            stages += [_stage(span.search, items) for items in span.search.items(result)]
        outer.stages += stages
    return span.search.deliver(result)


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


async def _send(mode: Mode, span: _Span) -> Any:
    token = runtime.enclosing.set(span)
    try:
        return await span.search.send(mode)
    finally:
        span.over = True
        runtime.enclosing.reset(token)


async def _outermost(mode: Mode, span: _Span) -> Any:
    search, recorder = span.search, ownership.attribute("retrieval")
    began = recorder.now_ms()
    earlier = _source_of(recorder, search.candidates)
    if earlier:
        opened = [earlier]
    elif search.kind == "reranker" and not search.candidates:
        return await search.send(mode)
    else:
        opened = [Retrieval(recorder.next_seq(), query, (), began) for query in search.queries]
        for retrieval in opened:
            runtime.emit(recorder, retrieval)

    def ended(retrieval: Retrieval, **changes: Any) -> Retrieval:
        latency_ms = round(retrieval.latency_ms + recorder.now_ms() - began, 3)
        return replace(retrieval, latency_ms=latency_ms, **changes)

    try:
        result = await _send(mode, span)
    except BaseException as error:
        for retrieval in opened:
            runtime.emit(recorder, ended(retrieval, error=runtime.describe(error)))
        raise
    with Guard(recorder, f"read the result of {search.name}"):
        found = search.items(result)
        done = [
            ended(retrieval, stages=(*retrieval.stages, *span.stages, _stage(search, items)))
            for retrieval, items in zip(opened, found, strict=True)
        ]
        result = await _settle(mode, span, done, found, result)
    if recorder.halted and not recorder.closed:
        raise ownership.halt(recorder)
    return search.deliver(result)


async def _settle(
    mode: Mode, span: _Span, done: list[Retrieval], found: list[list[Any]], result: Any
) -> Any:
    """Report each finished retrieval, and return the result as the plan wants it."""
    search, recorder = span.search, span.recorder
    for index, real in enumerate(done):
        final = _reranked(recorder, real)
        context = Context()
        if recorder.plan.ask_retrievals and not (recorder.closed or recorder.halted):
            context = await mode.wait(recorder.ask(final))
        else:
            recorder.emit(final)
        if context.halt:
            recorder.halt()
        elif context.chunks is not None or final is not real:
            wanted = final.chunks if context.chunks is None else context.chunks
            proposed, final = final, real
            with Guard(recorder, f"change the result of {search.name}", "intervention"):
                items = await rebuild(mode, search, found[index], wanted)
                changed = [*found[:index], items, *found[index + 1 :]]
                stage = Stage("intervention", "intervention", tuple(map(search.chunk, items)))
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


def _stage(search: Search, items: Sequence[Any]) -> Stage:
    chunks = tuple(map(search.chunk, items))
    top_k = None if search.fixed else search.top_k
    return Stage(search.name, search.kind, chunks, top_k, search.filtered)


def _remember(recorder: Recorder, retrieval: Retrieval) -> None:
    recent = recorder.state.setdefault("retrievals", collections.deque(maxlen=_REMEMBERED))
    recent.append(retrieval)


def _source_of(recorder: Recorder, candidates: Sequence[Chunk]) -> Retrieval | None:
    """The retrieval that supplied most of a reranker's input; among equals, the latest."""
    texts = {chunk.text for chunk in candidates} - {None}
    ids = {chunk.id for chunk in candidates} - {None}
    if not texts and not ids:
        return None
    latest: dict[int, Retrieval] = {}
    for retrieval in reversed(list(recorder.state.get("retrievals", ()))):
        latest.setdefault(retrieval.seq, retrieval)

    def shared(retrieval: Retrieval) -> int:
        return sum(chunk.text in texts or chunk.id in ids for chunk in retrieval.chunks)

    return max(filter(shared, latest.values()), key=shared, default=None)
