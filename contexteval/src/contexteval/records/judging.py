"""The project's own model: the judge, which also writes test cases."""

from dataclasses import dataclass
from typing import Literal

Provider = Literal["openai", "azure", "anthropic", "fake"]


@dataclass(frozen=True, slots=True)
class JudgeSettings:
    """The `[judge]` table of the config."""

    provider: Provider = "fake"
    model: str | None = None
    """None means the provider's default judge."""
    base_url: str | None = None
    api_key_env: str | None = None
    """The variable that holds the key, if not the SDK's usual one."""
    api_version: str | None = None
    concurrency: int = 8
    timeout: float = 60.0
