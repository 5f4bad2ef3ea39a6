"""Answer a worker that asks before it goes on: interventions, the tape, budgets, rate limits."""

import time
from collections.abc import Callable
from dataclasses import replace

from contexteval.spend import Meter
from contexteval.supervisor.job import Attempt
from contexteval.supervisor.startup import Tape
from contexteval.throttle import Throttle
from contexteval_protocol.messages import Context, Directive, Plan, Question, Throttled
from contexteval_protocol.trace import ModelCall, Retrieval


class Gate:
    def __init__(
        self, meter: Meter, throttle: Throttle, tape: Tape, active: Callable[[], int]
    ) -> None:
        self.meter, self.throttle, self.tape = meter, throttle, tape
        self._active = active

    def plan_for(self, attempt: Attempt) -> Plan:
        plan = attempt.job.intervention.plan
        if attempt.cold or self.meter.budget.limited:
            return replace(plan, ask_calls=True)
        return plan

    async def answer(
        self, question: Question, attempt: Attempt | None, *, first: bool
    ) -> Context | Directive:
        """`attempt` is None at import. `first` is whether this worker records the tape."""
        if isinstance(question, Throttled):
            return Directive(halt=not await self._back_off(question, attempt))
        if attempt is None:
            return Context() if isinstance(question, Retrieval) else self._taped(question, first)
        try:
            with attempt.clock_stopped():
                if isinstance(question, Retrieval):
                    return await attempt.job.intervention.on_retrieval(question)
                return await self._direct(question, attempt, first)
        except Exception as error:
            attempt.error = error
            return Context(halt=True) if isinstance(question, Retrieval) else Directive(halt=True)

    async def _direct(self, call: ModelCall, attempt: Attempt, first: bool) -> Directive:
        intervention = attempt.job.intervention
        directive = await intervention.on_call(call) if intervention.plan.ask_calls else Directive()
        if not directive.sends:
            return directive
        if attempt.cold and not call.generates:
            taped = self._taped(call, first)  # Some apps index their corpus on the first question.
            return replace(taped, keep=taped.keep or directive.keep)
        self.meter.admit_call()
        return directive

    def _taped(self, call: ModelCall, first: bool) -> Directive:
        """Raises `LimitReached`."""
        if (
            (not first or self.tape.inherited)
            and call.key
            and (recorded := self.tape.find(call.key))
        ):
            return Directive(recorded=recorded)
        self.meter.admit_call()
        return Directive(keep=first)

    async def _back_off(self, limit: Throttled, attempt: Attempt | None) -> bool:
        waiting = self.throttle.back_off(limit.retry_after_s, limit.attempt, self._active())
        if attempt is None:
            return await waiting
        began = time.monotonic()
        with attempt.clock_stopped():
            again = await waiting
        attempt.throttled_s += time.monotonic() - began
        return again
