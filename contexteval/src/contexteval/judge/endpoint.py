"""Where the judge is, which key it gets, and the official SDK that speaks to it."""

import importlib
import importlib.util
import os
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from contexteval.errors import UserError
from contexteval.records.judging import JudgeSettings
from contexteval_protocol.trace import JsonObject


@dataclass(frozen=True, slots=True)
class _Provider:
    sdk: str
    client: str
    key_variable: str
    url_variable: str
    url: str = ""


_PROVIDERS = {
    "openai": _Provider(
        "openai", "AsyncOpenAI", "OPENAI_API_KEY", "OPENAI_BASE_URL", "https://api.openai.com/v1"
    ),
    "azure": _Provider(
        "openai", "AsyncAzureOpenAI", "AZURE_OPENAI_API_KEY", "AZURE_OPENAI_ENDPOINT"
    ),
    "anthropic": _Provider(
        "anthropic",
        "AsyncAnthropic",
        "ANTHROPIC_API_KEY",
        "ANTHROPIC_BASE_URL",
        "https://api.anthropic.com",
    ),
}
OR_NO_JUDGE = "or go without a judge: `contexteval init --provider fake`"
_AZURE_VERSION = "2024-10-21"
"""The first stable version with structured output."""
_NO_KEY = "none"
"""The SDKs insist on a key, even for a server that wants none."""


def url_of(settings: JudgeSettings) -> str:
    provider = _PROVIDERS[settings.provider]
    url = settings.base_url or os.environ.get(provider.url_variable) or provider.url
    return url.strip().rstrip("/")


def host_of(settings: JudgeSettings) -> str:
    return _host(url_of(settings))


def is_official(settings: JudgeSettings) -> bool:
    return host_of(settings) == _host(_PROVIDERS[settings.provider].url)


def _host(url: str) -> str:
    try:
        parts = urlsplit(url)
        return (parts.hostname or "") if parts.port != 0 and "http" in parts.scheme else ""
    except ValueError:
        return ""


@dataclass(frozen=True, slots=True)
class Response:
    status: int
    body: bytes
    headers: Any


class Unreachable(Exception):
    """No response came."""


class Endpoint:
    def __init__(self, settings: JudgeSettings) -> None:
        self._settings = settings
        self._provider = provider = _PROVIDERS[settings.provider]
        self.url = url_of(settings)
        if not _host(self.url):
            raise UserError(
                "The judge needs a full URL, such as http://localhost:11434/v1. Set base_url "
                f"under [judge] in the config, or {provider.url_variable}."
            )
        self.key = self._find_key()
        if importlib.util.find_spec(provider.sdk) is None:
            raise UserError(
                f"The {settings.provider} judge needs its SDK. Run `pip install {provider.sdk}`, "
                f"{OR_NO_JUDGE}."
            )
        self._sdk: Any = None
        self._client: Any = None
        self._create: Any = None

    @property
    def key_advice(self) -> str:
        if self.key:
            return f"Check {self._settings.api_key_env or self._provider.key_variable}."
        return "No key was sent: name its variable with api_key_env under [judge] in the config."

    def _find_key(self) -> str:
        settings, provider = self._settings, self._provider
        variable = settings.api_key_env or provider.key_variable
        key = os.environ.get(variable, "").strip()
        required = settings.api_key_env or settings.provider == "azure" or is_official(settings)
        if required and not key:
            # A key pasted in place of its variable's name must not be echoed.
            name = variable if variable.isidentifier() else "the variable that api_key_env names"
            raise UserError(
                f"The {settings.provider} judge has no key. Set {name} in the environment or in "
                f".env, {OR_NO_JUDGE}."
            )
        if not (key.isascii() and key.isprintable()):
            raise UserError(f"{variable} holds characters that no key has. Copy the key again.")
        # The usual key belongs to the provider, so another company's server is not shown it.
        usual = _host(os.environ.get(provider.url_variable, ""))
        trusted = host_of(settings) in (usual, "localhost", "127.0.0.1", "::1")
        return key if required or trusted else ""

    def open(self) -> None:
        """Importing an SDK takes a second or two, so call this in a thread."""
        settings = self._settings
        self._sdk = importlib.import_module(self._provider.sdk)
        where: JsonObject = {"base_url": self.url}
        if settings.provider == "azure":
            version = settings.api_version or os.environ.get("OPENAI_API_VERSION")
            where = {"azure_endpoint": self.url, "api_version": version or _AZURE_VERSION}
        self._client = client = getattr(self._sdk, self._provider.client)(
            api_key=self.key or _NO_KEY, max_retries=0, timeout=settings.timeout, **where
        )
        resource = client.messages if settings.provider == "anthropic" else client.chat.completions
        self._create = resource.with_raw_response.create

    async def post(self, model: str, system: str, user: str, body: JsonObject) -> Response:
        """`body` travels as `extra_body`, which every version of the SDKs passes on as it is."""
        messages = [{"role": "user", "content": user}]
        if self._settings.provider == "anthropic":
            named = {"system": system, "max_tokens": body["max_tokens"], "messages": messages}
        else:
            named = {"messages": [{"role": "system", "content": system}, *messages]}
        try:
            response = (await self._create(model=model, extra_body=body, **named)).http_response
            await response.aread()
        except self._sdk.APIStatusError as error:
            response = error.response
        except self._sdk.APITimeoutError as error:
            raise TimeoutError from error
        except Exception as error:  # The HTTP library's own errors can pass through the SDK.
            raise Unreachable(str(error.__cause__ or "") or str(error)) from error
        return Response(response.status_code, response.content, response.headers)

    async def close(self) -> None:
        if self._client is not None:
            await self._client.close()
