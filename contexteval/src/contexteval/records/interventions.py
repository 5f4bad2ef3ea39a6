"""What may be changed while a case runs. Replays and experiment rows subclass `Intervention`."""

from collections.abc import Awaitable, Callable

from contexteval_protocol.messages import Context, Directive, Plan, RawReply
from contexteval_protocol.trace import ModelCall, Retrieval, Span, Trace


class Intervention:
    """Changes nothing. The app waits while a method runs, and the case's clock with it.

    `plan` says which events the worker asks about. An instance serves one execution of one case.
    """

    plan: Plan = Plan()

    async def carry_out(self, run: Callable[[], Awaitable[Trace]]) -> Trace:
        """`run` executes the case under this. Override to amend the trace, or to clean up."""
        return await run()

    def begin(self) -> None:
        """Forget any earlier attempt: a case is rerun when a neighbour kills its worker."""

    async def on_retrieval(self, retrieval: Retrieval) -> Context:
        """Called when a search returns, and again (same `seq`) after each later reranker."""
        return Context()

    async def on_call(self, call: ModelCall) -> Directive:
        """Called before a request is sent, and again (same `seq`) after changing it."""
        return Directive()

    def on_reply(self, reply: RawReply) -> None:
        """Receives the responses that a directive asked to `keep`."""

    def on_span(self, span: Span) -> None:
        """Called when a step begins, before any call in it, and again when it ends."""
