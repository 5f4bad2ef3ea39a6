"""What a model call costs: the config's prices first, then those of genai-prices."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from contexteval_protocol.trace import ModelCall, Usage


@dataclass(frozen=True, slots=True)
class Price:
    """A `[prices."MODEL"]` table of the config, in US dollars per million tokens."""

    input: float
    output: float = 0.0
    cached: float | None = None

    def of(self, usage: Usage) -> float:
        cached = self.input if self.cached is None else self.cached
        fresh = usage.input_tokens - usage.cached_tokens
        total = fresh * self.input + usage.cached_tokens * cached
        return (total + usage.output_tokens * self.output) / 1e6


def cost_of(call: ModelCall, overrides: Mapping[str, Price]) -> float | None:
    """None when the price or the usage is unknown."""
    reply = call.reply
    if reply is None:
        return None
    if reply.usage is None:
        return 0.0 if reply.error else None  # Providers do not bill a refused request.
    # An Azure request names a deployment, and only its reply names the model.
    names = [name for name in (reply.model, call.model) if name]
    for name in reversed(names):
        if name in overrides:
            return overrides[name].of(reply.usage)
    for name in names:
        if (source := _source(name, call.provider, call.host)) is not None:
            return _listed(name, source, reply.usage)
    return None


def load_price_list() -> None:
    """Takes half a second. Call it while waiting for something else."""
    _source("", "openai", "")


@functools.cache
def _source(model: str, provider: str, host: str) -> dict[str, str] | None:
    """The host knows best: other providers serve the OpenAI format at their own prices."""
    for source in ({"provider_api_url": f"https://{host}/"}, {"provider_id": provider}, {}):
        if _listed(model, source, Usage()) is not None:
            return source
    return None


def _listed(model: str, source: dict[str, Any], usage: Usage) -> float | None:
    import genai_prices

    counted = genai_prices.Usage(
        input_tokens=usage.input_tokens,
        output_tokens=usage.output_tokens,
        cache_read_tokens=usage.cached_tokens,
        cache_write_tokens=usage.cache_write_tokens,
    )
    try:
        return float(genai_prices.calc_price(counted, model, **source).total_price)
    except (LookupError, ValueError):
        return None
