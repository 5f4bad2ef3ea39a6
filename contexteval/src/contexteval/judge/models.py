"""Which model judges by default, what each model accepts, and what a verdict costs."""

import re
from collections.abc import Mapping
from dataclasses import replace

from contexteval.judge.endpoint import host_of, is_official
from contexteval.prices import Price, cost_of
from contexteval.records.judging import JudgeSettings, Provider
from contexteval.records.runs import Spend
from contexteval_protocol.trace import JsonObject, ModelCall, ModelReply, Usage

_DEFAULTS = {"openai": "gpt-6-luna", "anthropic": "claude-haiku-5-5"}
_VERDICT_USAGE = Usage(input_tokens=450, output_tokens=50)

_OPENAI_REASONS = re.compile(r"(^|/)(o\d|gpt-([5-9]|\d\d\b(?!-turbo)))")
_CLAUDE_SAMPLES = re.compile(r"claude-(3|(haiku|sonnet|opus)-4(?!-[7-9]\b))")


def default_model(provider: Provider) -> str | None:
    """None for Azure, where a model is a deployment that the user named, and for `fake`."""
    return _DEFAULTS.get(provider)


def reasons(model: str) -> bool:
    return _OPENAI_REASONS.search(model) is not None


def takes_temperature(model: str) -> bool:
    return bool(_CLAUDE_SAMPLES.search(model)) if "claude" in model else not reasons(model)


def model_of(settings: JudgeSettings) -> str:
    return settings.model or default_model(settings.provider) or ""


def call_of(settings: JudgeSettings) -> ModelCall:
    """What is known of a call before it is made."""
    api = "messages" if settings.provider == "anthropic" else "chat"
    return ModelCall(0, settings.provider, api, model_of(settings), host=host_of(settings))


def typical_spend(
    settings: JudgeSettings, prices: Mapping[str, Price], usage: Usage = _VERDICT_USAGE
) -> Spend:
    """Of one call, by default one that grades an answer."""
    if settings.provider == "fake":
        return Spend()
    reply = ModelReply(0, usage=usage)
    call = replace(call_of(settings), reply=reply)
    return Spend.of(replace(call, reply=replace(reply, cost=cost_of(call, prices))))


class Parameters:
    """The optional parts of a request.

    Known models get what they are known to accept. A deployment or a compatible server can be
    anything, so a parameter that it refuses by name is left out from then on.
    """

    def __init__(self, settings: JudgeSettings) -> None:
        self._settings = settings
        self._model = model_of(settings)
        self._refused: set[str] = set()
        self._reasons = reasons(self._model)
        # Compatible servers know the older name, and some ignore the newer one in silence.
        self._limit_names = ["max_tokens", "max_completion_tokens"]
        if settings.provider == "anthropic":
            self._limit_names.pop()
        elif self._reasons or settings.provider == "azure" or is_official(settings):
            self._limit_names.reverse()

    def body(self, schema: JsonObject, max_tokens: int) -> JsonObject:
        if self._settings.provider == "anthropic":
            return self._for_messages(schema, max_tokens)
        return self._for_chat(schema, max_tokens)

    def learn(self, sent: JsonObject, complaint: str) -> bool:
        """Whether the request would now be different from the one that was refused."""
        complaint = complaint.lower()
        for name, value in sent.items():
            if name == "response_format":
                if re.search(r"response_format|json[_ ](schema|object|mode)", complaint):
                    self._refused.add(value["type"])
                    return True
            elif name == "output_config":
                if re.search(r"output_config|output format|structured output|effort", complaint):
                    only_effort = "effort" in value and "effort" in complaint
                    self._refused.add("effort" if only_effort else name)
                    return True
            elif name.startswith("max_"):
                unknown = re.search(r"support|unrecogni|unknown|not permitted", complaint)
                if unknown and name == self._limit_names[0] and name in complaint:
                    self._refused.add(name)
                    return len(self._limit_names) > 1
            elif name in complaint:
                self._refused.add(name)
                return True
        return False

    def _for_chat(self, schema: JsonObject, max_tokens: int) -> JsonObject:
        body: JsonObject = {}
        if self._model.startswith(_DEFAULTS["openai"]) and "reasoning_effort" not in self._refused:
            body = {"reasoning_effort": "none", "temperature": 0}
        elif not self._reasons:
            body = {"temperature": 0}
        usual, other = self._limit_names
        body[other if usual in self._refused else usual] = max_tokens
        if "json_schema" not in self._refused:
            described = {"name": "reply", "strict": True, "schema": schema}
            body["response_format"] = {"type": "json_schema", "json_schema": described}
        elif "json_object" not in self._refused:
            body["response_format"] = {"type": "json_object"}
        return {name: value for name, value in body.items() if name not in self._refused}

    def _for_messages(self, schema: JsonObject, max_tokens: int) -> JsonObject:
        output: JsonObject = {"format": {"type": "json_schema", "schema": schema}}
        body: JsonObject = {"output_config": output}
        if takes_temperature(self._model):
            body["temperature"] = 0
        elif "effort" not in self._refused:
            output["effort"] = "low"
        kept = {name: value for name, value in body.items() if name not in self._refused}
        return kept | {"max_tokens": max_tokens}
