"""Find credentials in an environment and mask them in text."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

MASK = "[redacted]"

_NAME = re.compile(r"(KEYS?|TOKENS?|SECRET|PASSWORD|PASSWD|CREDENTIALS?)(?![A-Z])", re.IGNORECASE)
_URL_PASSWORD = re.compile(r"://[^/:@\s]*:([^/@\s]+)@")
# Placeholders such as "ollama" or "EMPTY" are not credentials, and masking them damages answers.
SHORTEST = 8


def secrets_in(environment: Mapping[str, str]) -> tuple[str, ...]:
    found: list[str] = []
    for name, value in environment.items():
        found += _URL_PASSWORD.findall(value)
        if _NAME.search(name):
            found += [value.strip(), *(part.strip() for part in value.split(","))]
    return tuple({text: None for text in found if len(text) >= SHORTEST})


class Secrets:
    def __init__(self, values: Iterable[str] = ()) -> None:
        self._values: list[str] = []
        self._encoded: list[bytes] = []
        self.add(values)

    def add(self, values: Iterable[str]) -> None:
        # Longest first, so that a key that contains another is masked whole.
        self._values = sorted({*self._values, *values}, key=len, reverse=True)
        self._encoded = [value.encode(errors="replace") for value in self._values]

    def occur_in(self, data: bytes) -> bool:
        return any(value in data for value in self._encoded)

    def mask(self, text: str) -> str:
        for value in self._values:
            text = text.replace(value, MASK)
        return text

    def mask_bytes(self, data: bytes) -> bytes:
        for value in self._encoded:
            data = data.replace(value, MASK.encode())
        return data

    def mask_data(self, data: Any) -> Any:
        if isinstance(data, str):
            return self.mask(data)
        if isinstance(data, list):
            return [self.mask_data(item) for item in data]
        if isinstance(data, dict):
            return {self.mask(key): self.mask_data(item) for key, item in data.items()}
        return data
