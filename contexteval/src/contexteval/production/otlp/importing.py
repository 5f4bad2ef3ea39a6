"""Put a tree of OpenTelemetry spans together as one trace."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import replace

from contexteval.production.otlp import attributes as read
from contexteval.production.otlp.files import OtelSpan
from contexteval.production.reading import last_reply, question_in, question_of
from contexteval.records.assembly import Assembly
from contexteval.records.cases import Case
from contexteval_protocol.trace import Failure, Note, Retrieval, Span, SpanKind, Stage, Trace
from contexteval_worker import answers

_NEIGHBOURS = 64
_CALLS = ("llm", "embedding")
_SEARCHES = ("retriever", "reranker")
_NO_CONTENT = Note(
    "capture",
    "A model call's span holds no messages. Turn on content capture in the instrumentation.",
)


def traces_in(spans: Iterable[OtelSpan]) -> Iterator[tuple[Case, Trace] | None]:
    """Oldest first. None stands for a trace that has nothing to do with a model."""
    traces: dict[str, dict[str, OtelSpan]] = {}
    for span in sorted(spans, key=lambda it: (it.start_ns, -it.end_ns)):
        traces.setdefault(span.trace_id, {})[span.id] = span  # An exporter that retries repeats.
    for members in traces.values():
        kinds = {read.kind_of(span) for span in members.values()}
        ours = any("contexteval.case.id" in span.attributes for span in members.values())
        relevant = ours or kinds & {"llm", "retriever", "reranker", "agent"}
        yield _Tree(members).read() if relevant else None


class _Tree:
    def __init__(self, members: dict[str, OtelSpan]) -> None:
        self._members = members
        self._children: dict[str, list[OtelSpan]] = {}
        for span in members.values():
            self._children.setdefault(span.parent_id, []).append(span)
        self._first = next(iter(members.values()))
        self._parts = Assembly()
        self._seqs = itertools.count(1)
        self._inside: dict[str, int | None] = {}

    def read(self) -> tuple[Case, Trace]:
        echoes = self._echoes()
        kept = (it for it in self._members.values() if it.id not in echoes and self._is_kept(it))
        for span in sorted(kept, key=self._order):
            self._add(span)
        # An HTTP server's span, which has no kind, may stand above these.
        tops = [it for it in self._members.values() if read.kind_of(it) and not self._above(it)]
        last = max(tops, key=lambda span: span.end_ns, default=self._first)
        whole = read.kind_of(last) in ("chain", "agent") and last is tops[0]
        end = max(span.end_ns for span in self._members.values())
        trace = self._parts.assembled(
            None, _failure(last), self._ms(end), began_at=self._first.start_ns / 1e9
        )
        question, answer = _said_by(last) if whole else (None, None)
        own = last.attributes if whole else {}
        if answer is None and "contexteval.case.id" not in own and _NO_CONTENT not in trace.notes:
            answer = last_reply(trace)
        policy = read.text_of(own, "contexteval.redaction") or "none"
        trace = replace(trace, answer=None if trace.failure else answer, redaction=policy)
        tags = read.parsed(own.get("tag.tags"))
        tags = tuple(map(str, tags)) if isinstance(tags, list) else ()
        return Case(self._first.trace_id, question or question_of(trace), tags=tags), trace

    def _echoes(self) -> set[str]:
        """A framework and the SDK under it may both report one call. The SDK's span is kept."""
        spans = [it for it in self._members.values() if read.kind_of(it) in _CALLS]
        if len(spans) < 2:
            return set()
        asked = {it.id: read.messages_of(it.attributes, "input")[-1:] for it in spans}
        echoes = set[str]()
        for index, outer in enumerate(spans):
            kind = read.kind_of(outer)
            inner = [it for it in self._below(outer) if read.kind_of(it) == kind]
            # Two instrumentations need not know of each other, and then only the times nest.
            for other in spans[index + 1 : index + _NEIGHBOURS]:
                alike = asked[other.id] == asked[outer.id] and asked[outer.id]
                if alike and other.end_ns <= outer.end_ns and other.name != outer.name:
                    inner.append(other)
            if asked[outer.id] and not any(asked[it.id] for it in inner):
                echoes.update(it.id for it in inner)  # Only the outer one has the content.
            elif inner:
                echoes.add(outer.id)
        return echoes

    def _is_kept(self, span: OtelSpan) -> bool:
        kind = read.kind_of(span)
        if kind in _SEARCHES:
            return not any(read.kind_of(it) in _SEARCHES for it in self._above(span))
        return kind in (*_CALLS, "tool", "agent") or "contexteval.span.kind" in span.attributes

    def _order(self, span: OtelSpan) -> tuple[int, int]:
        return span.start_ns, len(self._above(span))

    def _above(self, span: OtelSpan) -> list[OtelSpan]:
        """Its ancestors that have a kind, nearest first."""
        found, seen = [], {span.id}
        while (parent := self._members.get(span.parent_id)) and parent.id not in seen:
            seen.add((span := parent).id)
            found += [parent] if read.kind_of(parent) else []
        return found

    def _below(self, span: OtelSpan) -> list[OtelSpan]:
        found, seen = [span], {span.id}
        for member in found:
            fresh = [it for it in self._children.get(member.id, ()) if it.id not in seen]
            seen.update(it.id for it in fresh)
            found += fresh
        return found[1:]

    def _ms(self, nanoseconds: int) -> float:
        return round((nanoseconds - self._first.start_ns) / 1e6, 3)

    def _add(self, span: OtelSpan) -> None:
        kind, seq, began = read.kind_of(span), next(self._seqs), self._ms(span.start_ns)
        latency = round(max(0, span.end_ns - span.start_ns) / 1e6, 3)
        parent = next(
            (self._inside[it.id] for it in self._above(span) if it.id in self._inside), None
        )
        if kind in _CALLS:
            call = replace(read.call_of(span, seq, began, latency), parent=parent)
            self._parts.add(call, 0)
            if call.generates and not call.messages:
                self._parts.add(_NO_CONTENT, 0)
        elif kind in _SEARCHES:
            query = ("gen_ai.retrieval.query.text", "reranker.query", "input.value")
            asked, error = read.text_of(span.attributes, *query), read.error_of(span)
            self._search(span, Retrieval(seq, asked, (), began, latency, error, parent))
        else:
            self._inside[span.id] = seq
            timed = Span(seq, "step", "", started_ms=began, latency_ms=latency, parent=parent)
            self._parts.add(_span(span, timed), 0)

    def _search(self, span: OtelSpan, retrieval: Retrieval) -> None:
        """Searches inside it are its earlier stages. A lone reranker continues an earlier one."""
        inner = [it for it in self._below(span) if read.kind_of(it) in _SEARCHES]
        members = (*sorted(inner, key=lambda it: it.end_ns), span)
        stages = tuple(read.stage_of(it) for it in members if it.error is None)
        if retrieval.error:
            stages = ()
        elif read.kind_of(span) == "reranker" and not inner:
            given = read.chunks_of(span.attributes, "reranker.input_documents")
            texts = {chunk.text or chunk.id for chunk in given or stages[0].chunks}
            for earlier in reversed(self._parts.retrievals.values()):
                if any((chunk.text or chunk.id) in texts for chunk in earlier.chunks):
                    retrieval, stages = earlier, (*earlier.stages, *stages)
                    break
            else:
                stages = (Stage("input", "retriever", given), *stages) if given else stages
        self._parts.add(replace(retrieval, stages=stages), 0)


def _failure(span: OtelSpan) -> Failure | None:
    if not (error := read.error_of(span)):
        return None
    stack = read.text_of(read.exception_of(span), "exception.stacktrace")
    timed_out = span.attributes.get("contexteval.status") == "timed_out"
    return Failure("timeout" if timed_out else "exception", error, stack)


def _span(span: OtelSpan, timed: Span) -> Span:
    found = span.attributes
    kinds: tuple[SpanKind, ...] = ("turn", "step", "tool", "agent")
    named = found.get("contexteval.span.kind", read.kind_of(span))
    question, answer = _said_by(span) if named == "agent" else (None, None)
    return replace(
        timed,
        kind=next((kind for kind in kinds if kind == named), "step"),
        name=read.text_of(found, "gen_ai.tool.name", "tool.name")
        or read.text_of(found, "gen_ai.agent.name", "agent.name")
        or span.name,
        input=question or read.text_of(found, "gen_ai.tool.call.arguments", "input.value"),
        output=answer or read.text_of(found, "gen_ai.tool.call.result", "output.value"),
        error=read.error_of(span),
    )


def _said_by(span: OtelSpan) -> tuple[str | None, str | None]:
    """A chain's or an agent's question and answer, where they are evident."""
    found = span.attributes
    given, returned = read.text_of(found, "input.value"), read.text_of(found, "output.value")
    asked = [it.text for it in read.messages_of(found, "input") if it.role == "user"]
    said = [it.text for it in read.messages_of(found, "output") if it.role == "assistant"]
    if found.get("input.mime_type") != "text/plain" and (data := read.parsed(given)) is not given:
        given = question_in(data) if isinstance(data, dict) else None
    if found.get("output.mime_type") != "text/plain" and returned is not None:
        try:
            returned = answers.peek(read.parsed(returned), None, None)
        except answers.NoAnswer:
            returned = None
    return asked[-1] if asked else given, said[-1] if said else returned
