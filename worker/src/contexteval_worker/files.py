"""Which of the project's files make up the app, so that a later change to it can be noticed."""

import builtins
import io
import os
import sys
from typing import Any

from contexteval_protocol.stacks import is_app_file
from contexteval_worker.stores import is_store_file

_MOST_FILES = 5_000


class FileWatch:
    """Stands in for `open` while the app sets itself up, to see its prompts and documents."""

    def __init__(self) -> None:
        self._root = os.getcwd() + os.sep
        self._read: set[str] = set()
        self._written: set[str] = set()
        self._watching = True
        self._open = builtins.open
        builtins.open = io.open = self

    def __call__(self, file: Any, mode: Any = "r", *args: Any, **kwargs: Any) -> Any:
        opened = self._open(file, mode, *args, **kwargs)
        if self._watching and not isinstance(file, int):
            path = os.path.abspath(os.fsdecode(file))
            if path.startswith(self._root) and len(self._read) < _MOST_FILES:
                (self._written if set(mode) & set("wax+") else self._read).add(path)
        return opened

    def stop(self) -> None:
        self._watching = False
        current: object = builtins.open
        if current is self:
            builtins.open = io.open = self._open

    def files(self) -> tuple[str, ...]:
        """What the app writes, such as a cache or a log, is not part of it."""
        # Not getattr: on a lazy module that would trigger an import.
        sources = (
            object.__getattribute__(module, "__dict__").get("__file__")
            for module in list(sys.modules.values())
            if issubclass(type(module), type(sys))
        )
        # Snapshots read a chroma store's files, and those change whenever it is opened.
        read = {path for path in self._read - self._written if not is_store_file(path)}
        paths = {path for path in sources if isinstance(path, str)} | read
        return tuple(sorted(filter(is_app_file, paths)))
