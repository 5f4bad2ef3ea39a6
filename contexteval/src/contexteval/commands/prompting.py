"""What a worker is given for a case that is more than a question, or that has no app."""

from dataclasses import replace
from typing import Literal

from contexteval.records.cases import Case
from contexteval.records.runs import Prompted, RunSettings
from contexteval_protocol.messages import Script, Turn
from contexteval_protocol.trace import JsonObject, Message

PROMPTED_ENTRY = "contexteval.prompted:answer"
_MAX_TOKENS = 4096
"""Anthropic's API requires a limit."""


def script_for(case: Case, settings: RunSettings, knobs: JsonObject) -> Script | None:
    if prompted := settings.prompted:
        turns = case.turns or (Turn(Message("user", case.question), live=True),)
        model = knobs.get("model", prompted.model)
        return Script(request_for(replace(prompted, model=model)), turns)
    if case.turns or case.checks or case.input is not None:
        return Script(case.input, case.turns)
    return None


def provider_and_name(model: str) -> tuple[Literal["openai", "anthropic"], str]:
    """Any model that is not plainly Anthropic's is reached through Chat Completions."""
    prefix, slash, name = model.partition("/")
    if slash and prefix in ("openai", "anthropic"):
        return ("openai" if prefix == "openai" else "anthropic"), name
    return ("anthropic" if model.startswith("claude") else "openai"), model


def request_for(prompted: Prompted) -> JsonObject:
    from contexteval.judge.models import reasons, takes_temperature

    provider, name = provider_and_name(prompted.model)
    parameters: JsonObject = {}
    if prompted.temperature is not None and takes_temperature(name):
        parameters["temperature"] = prompted.temperature
    if limit := prompted.max_tokens or (provider == "anthropic" and _MAX_TOKENS):
        parameters["max_completion_tokens" if reasons(name) else "max_tokens"] = limit
    return {"provider": provider, "model": name, "parameters": parameters}
