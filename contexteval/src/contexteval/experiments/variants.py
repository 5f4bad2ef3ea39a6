"""A suite's variant as an intervention: a model and parameters for each role or step."""

from collections.abc import Awaitable, Callable
from dataclasses import replace

from contexteval.experiments.tuning import Tuned
from contexteval_protocol.messages import Directive
from contexteval_protocol.trace import JsonObject, ModelCall, Note, Span, Trace


class Varied(Tuned):
    """The innermost step decides, then its role, then the variant as a whole."""

    def vary(self, variant: JsonObject) -> "Varied":
        self._variant = variant
        self.plan = replace(self.plan, ask_calls=True)
        return self

    def begin(self) -> None:
        super().begin()
        self._spans: dict[int, Span] = {}
        self._varied: set[int] = set()

    async def carry_out(self, run: Callable[[], Awaitable[Trace]]) -> Trace:
        trace = await super().carry_out(run)
        if self._varied or trace.failure or not self._variant:
            return trace
        text = "No model call was made in a step or role that the variant names."
        return replace(trace, notes=(*trace.notes, Note("intervention", text)))

    def on_span(self, span: Span) -> None:
        self._spans[span.seq] = span

    async def on_call(self, call: ModelCall) -> Directive:
        if call.generates and call.seq not in self._varied and (overrides := self._overrides(call)):
            self._varied.add(call.seq)
            return Directive(overrides=overrides)
        return await super().on_call(call)

    def _overrides(self, call: ModelCall) -> JsonObject:
        layers, span = [], self._spans.get(call.parent or 0)
        while span:
            layers += [
                self._variant.get("steps", {}).get(span.name, {}),
                self._variant.get("roles", {}).get(span.role, {}),
            ]
            span = self._spans.get(span.parent or 0)
        overrides: JsonObject = {}
        for layer in reversed([*layers, self._variant]):
            overrides |= layer.get("params", {})
            if "model" in layer:
                overrides["model"] = layer["model"].removeprefix(f"{call.provider}/")
        return overrides
