"""What a worker prints. It goes to a nameless file, so printing never blocks."""

import os
import tempfile
from pathlib import Path

from contexteval_protocol.secrets import Secrets

TAIL = 4_000
_READ = 4 * TAIL
_LARGEST = 8 * 2**20


class Output:
    def __init__(self, scratch: Path) -> None:
        self.file = tempfile.TemporaryFile("a+b", buffering=0, dir=scratch)  # noqa: SIM115
        if os.name == "posix":
            import fcntl

            fcntl.fcntl(self.file, fcntl.F_SETFL, os.O_APPEND)
        self._start = 0
        self._kept = b""

    def mark(self) -> None:
        """Forget what was printed so far."""
        self._start, self._kept = self._size(), b""

    def tail(self, secrets: Secrets) -> str:
        # Masked before it is cut, so that the cut cannot leave half a credential.
        return secrets.mask(self._recent().decode(errors="replace"))[-TAIL:]

    def trim(self) -> None:
        if self._size() > _LARGEST:
            self._kept = self._recent()
            self.file.truncate(0)
            self.file.seek(0)
            self._start = 0

    def _size(self) -> int:
        return os.fstat(self.file.fileno()).st_size

    def _recent(self) -> bytes:
        size = self._size()
        self.file.seek(max(self._start if self._start <= size else 0, size - _READ))
        return (self._kept + (self.file.read(_READ) or b""))[-_READ:]
