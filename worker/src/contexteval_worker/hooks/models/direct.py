"""Model requests that an app, or a library such as litellm, posts without a provider's SDK."""

import json
from urllib.parse import urlsplit

from contexteval_worker.hooks.models.exchange import Exchange, api_at, is_model_request
from contexteval_worker.hooks.models.prompts import Body
from contexteval_worker.hooks.runtime import Mode

_HOSTS = {
    "azure": "azure",
    "cohere": "cohere",
    "voyageai": "voyageai",
    "mistral": "mistral",
    "googleapis": "google",
    "pinecone": "pinecone",
}


def exchange_for(mode: Mode, method: str, url: str, content: object) -> Exchange | None:
    parts = urlsplit(url)
    api = api_at(parts.path)
    if api is None or method != "POST" or not isinstance(content, bytes | str):
        return None
    try:
        body = json.loads(content)
    except ValueError:
        return None
    if not is_model_request(api, body):
        return None
    labels = (parts.hostname or "").split(".")
    by_format = "anthropic" if api == "messages" else "openai"
    provider = next((_HOSTS[label] for label in labels if label in _HOSTS), by_format)
    return Exchange(mode, provider, api, url, body)


def encode(body: Body) -> bytes:
    return json.dumps(body).encode()
