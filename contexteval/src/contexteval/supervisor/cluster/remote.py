"""One node as the orchestrator sees it: the cases that it holds, and the questions that it asks."""

import asyncio
import itertools
from collections.abc import Callable
from dataclasses import replace

from contexteval.spend import Meter
from contexteval.supervisor.cluster import link
from contexteval.supervisor.cluster.link import Link
from contexteval.supervisor.job import Attempt, Job
from contexteval_protocol.messages import Context, Directive, RawReply
from contexteval_protocol.trace import ModelCall, Retrieval, Span, Trace

News = link.Loaded | link.Notice | link.Broken


class Remote:
    def __init__(self, address: str, connection: Link, meter: Meter) -> None:
        self.address, self.link = address, connection
        self.capacity = 0
        """Until it has imported the app."""
        self.attempts: dict[int, Attempt] = {}
        self._meter = meter
        self._numbers = itertools.count(1)
        self._answering: set[asyncio.Task[None]] = set()

    def begin(self, job: Job) -> None:
        plan = job.intervention.plan
        plan = replace(plan, ask_calls=plan.ask_calls or self._meter.budget.limited)
        self.attempts[number := next(self._numbers)] = Attempt(job, cold=False)
        self.link.send(link.Begin(job.question, plan, job.fresh, job.script), number)

    async def listen(self, on_news: Callable[[News], None], on_done: Callable[[], None]) -> None:
        """Returns when the node is gone. Its unfinished cases are then in `attempts`."""
        try:
            async for body, number, ask in self.link.received():
                if isinstance(body, link.Loaded | link.Notice | link.Broken):
                    on_news(body)
                elif isinstance(body, link.Spent):
                    self._meter.record("app", body.call)
                elif isinstance(body, Trace):
                    self._finish(self.attempts.pop(number), body)
                    on_done()
                elif attempt := self.attempts.get(number):
                    self._pass_on(attempt, body, number, ask)
        finally:
            for task in self._answering:
                task.cancel()

    def _finish(self, attempt: Attempt, trace: Trace) -> None:
        if not (result := attempt.job.result).done():
            trace = replace(trace, calls=tuple(map(self._meter.priced, trace.calls)))
            result.set_exception(attempt.error) if attempt.error else result.set_result(trace)

    def _pass_on(self, attempt: Attempt, body: link.Body, number: int, ask: int) -> None:
        intervention = attempt.job.intervention
        if isinstance(body, link.Begun):
            intervention.begin()
        elif isinstance(body, RawReply):
            intervention.on_reply(body)
        elif isinstance(body, Span):
            intervention.on_span(body)
        elif isinstance(body, Retrieval | ModelCall):
            self._answering.add(
                task := asyncio.create_task(self._answer(attempt, body, number, ask))
            )
            task.add_done_callback(self._answering.discard)

    async def _answer(
        self, attempt: Attempt, question: Retrieval | ModelCall, number: int, ask: int
    ) -> None:
        intervention = attempt.job.intervention
        reply: Context | Directive = Directive()
        try:
            if isinstance(question, Retrieval):
                reply = await intervention.on_retrieval(question)
            elif intervention.plan.ask_calls:
                reply = await intervention.on_call(question)
            if isinstance(reply, Directive) and reply.sends:
                self._meter.admit_call()
        except Exception as error:
            attempt.error = error
            reply = Context(halt=True) if isinstance(question, Retrieval) else Directive(halt=True)
        self.link.send(reply, number, ask)
