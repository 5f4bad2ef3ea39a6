"""A setting as an intervention. Another one, such as a replay's, works on top of it."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace

from contexteval.experiments.knobs import CONTEXT, REQUEST, label, own_reranker
from contexteval.experiments.shaping import shape
from contexteval.records.experiments import Knobs
from contexteval.records.interventions import Intervention
from contexteval_protocol.messages import Context, Directive, Plan, RawReply
from contexteval_protocol.trace import JsonObject, ModelCall, Retrieval, Stage, Trace

SharedScorer = Callable[[str, list[str]], Awaitable[tuple[Sequence[float], float]]]
"""Gives the scores, and the seconds that it queued behind other cases."""


class Tuned(Intervention):
    """`inner` sees the app as if the knobs were in its code.

    `reranked` holds the names of the stages after which the app is known to rerank. Knobs wait
    for that reranker, or they would take its candidates away. Executions share the set.
    """

    def __init__(
        self,
        knobs: Knobs,
        question: str,
        inner: Intervention,
        cross_encoder: SharedScorer,
        reranked: set[str],
    ) -> None:
        self._knobs, self._question, self._inner = knobs, question, inner
        self._cross_encoder, self._reranked = cross_encoder, reranked
        self._shaping = {name: knobs[name] for name in CONTEXT[1:] if name in knobs}
        self.plan = Plan(
            inner.plan.top_k or knobs.get("top_k"),
            own_reranker(knobs),
            inner.plan.ask_retrievals or bool(self._shaping),
            inner.plan.ask_calls or any(name in knobs for name in REQUEST),
        )

    def begin(self) -> None:
        self._inner.begin()
        self._shaped_after: dict[int, str] = {}
        self._replaced: set[int] = set()
        self._overridden: set[int] = set()
        self._too_early = False
        self._queued_s = 0.0

    async def carry_out(self, run: Callable[[], Awaitable[Trace]]) -> Trace:
        trace = await self._inner.carry_out(run)
        while self._too_early:
            trace = await self._inner.carry_out(run)
        retrievals = tuple(map(self._named, trace.retrievals))
        latency_ms = round(max(0, trace.latency_ms - 1000 * self._queued_s), 3)
        return replace(trace, retrievals=retrievals, latency_ms=latency_ms)

    async def on_retrieval(self, retrieval: Retrieval) -> Context:
        if (stage := self._shaped_after.get(retrieval.seq)) is not None:
            self._reranked.add(stage)
            self._too_early = True
            return Context(halt=True)
        point = " > ".join(stage.name for stage in retrieval.stages)
        chunks = None
        if self._shaping and point not in self._reranked:
            shaped = retrieval.chunks
            if self._inner.plan.top_k is None:  # A probe only looks, and at thousands of chunks.
                query = retrieval.query or self._question
                shaped = await shape(self._shaping, query, shaped, self._score)
            if shaped != retrieval.chunks:
                chunks, self._shaped_after[retrieval.seq] = shaped, point
            ours = Stage(label(self._shaping), "reranker", shaped)
            retrieval = replace(retrieval, stages=(*retrieval.stages, ours))
        context = Context()
        if self._inner.plan.ask_retrievals:
            context = await self._inner.on_retrieval(retrieval)
        if context.chunks is None:
            return replace(context, chunks=chunks)
        self._replaced.add(retrieval.seq)
        return context

    async def on_call(self, call: ModelCall) -> Directive:
        if call.seq not in self._overridden and (overrides := overrides_for(self._knobs, call)):
            self._overridden.add(call.seq)
            return Directive(overrides=overrides)
        return await self._inner.on_call(call) if self._inner.plan.ask_calls else Directive()

    def on_reply(self, reply: RawReply) -> None:
        self._inner.on_reply(reply)

    async def _score(self, query: str, texts: list[str]) -> Sequence[float]:
        scores, queued_s = await self._cross_encoder(query, texts)
        self._queued_s += queued_s
        return scores

    def _named(self, retrieval: Retrieval) -> Retrieval:
        """So that a diagnosis can say which setting dropped the evidence."""
        if retrieval.seq in self._replaced:
            return retrieval
        name = label(self._shaping)
        stages = (
            replace(s, name=name) if s.kind == "intervention" else s for s in retrieval.stages
        )
        return replace(retrieval, stages=tuple(stages))


def overrides_for(knobs: Knobs, call: ModelCall) -> JsonObject:
    """What a request still lacks. An embedding must keep the model that made the index."""
    present = {"model": call.model, "temperature": call.params.get("temperature")}
    if knobs.get("model") == f"{call.provider}/{call.model}":
        present["model"] = knobs["model"]
    wanted = REQUEST if call.generates else ()
    return {name: knobs[name] for name in wanted if name in knobs and knobs[name] != present[name]}
