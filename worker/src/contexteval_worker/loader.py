"""Import the user's functions as plain Python would."""

import difflib
import functools
import importlib
import os
import sys
from collections.abc import Callable
from importlib.machinery import PathFinder
from types import ModuleType
from typing import Any


class BadEntry(Exception):
    """The name does not lead to a function. No traceback would help."""


class _StopImport(BaseException):
    def __init__(self) -> None:
        self.modules = dict(sys.modules)  # Python forgets a module whose import does not end.


_importing: list[str] = []


def stop_importing() -> None:
    """For `evaluate` to call. A script with no `__main__` guard is imported up to that line."""
    if _importing:
        raise _StopImport


def locate(target: str) -> tuple[str, list[str]]:
    """The module that `pkg.module` or `path/file.py` names, and the folders to import from."""
    here = os.getcwd()
    if not target.endswith(".py"):
        top, source = target.partition(".")[0], os.path.join(here, "src")
        in_source = not PathFinder.find_spec(top, [here]) and PathFinder.find_spec(top, [source])
        return target, [source, here] if in_source else [here]
    beside, file = os.path.split(os.path.abspath(target))
    folder, parts = beside, [file.removesuffix(".py")]
    while os.path.isfile(os.path.join(folder, "__init__.py")) and folder != here:
        folder, package = os.path.split(folder)
        parts.insert(0, package)
    return ".".join(parts), list(dict.fromkeys([folder, beside, here]))


def load_module(target: str) -> ModuleType:
    if target.endswith(".py") and not os.path.isfile(target):
        raise BadEntry(f"There is no file {target} in {os.getcwd()}.")
    name, folders = locate(target)
    if added := [folder for folder in folders if folder not in sys.path[: len(folders)]]:
        _yield_names_to(added)
        sys.path[:0] = added
    _importing.append(name)
    try:
        return importlib.import_module(name)
    except _StopImport as stop:
        return sys.modules.setdefault(name, stop.modules[name])
    except ModuleNotFoundError as error:
        if error.name and f"{name}.".startswith(f"{error.name}."):
            raise BadEntry(
                f"There is no module {name!r} in {os.getcwd()}. Run from the app's folder, "
                "or name its file, as in path/app.py:answer."
            ) from None
        raise
    finally:
        _importing.pop()


@functools.cache
def resolve(spec: str) -> Callable[..., Any]:
    """The function that `module:function` or `file.py:function` names."""
    target, _, path = spec.rpartition(":")
    found: Any = load_module(target)
    for name in path.split("."):
        if not hasattr(found, name):
            public = [it for it in dir(found) if it[0] != "_" and callable(getattr(found, it, 0))]
            close = difflib.get_close_matches(name, public) or public[:8]
            hint = f" Did you mean {' or '.join(close)}?" if close else ""
            raise BadEntry(
                f"{target} has no {path!r}.{hint} A worker imports the file, so it sees only what "
                "is defined at the top level, outside any `__main__` guard."
            )
        found = getattr(found, name)
    if not callable(found):
        raise BadEntry(
            f"{spec} is a {type(found).__name__}, not a function. Name a function that takes "
            f"the question, or a method, as in {spec}.invoke."
        )
    return found  # type: ignore[no-any-return]


def _yield_names_to(folders: list[str]) -> None:
    """Let the app's own `queue.py` be `queue`, although the worker has imported the real one."""
    names = {
        entry.removesuffix(".py")
        for folder in folders
        for entry in os.listdir(folder)
        if entry.endswith(".py") or os.path.isfile(os.path.join(folder, entry, "__init__.py"))
    }
    clashes = names & sys.stdlib_module_names - set(sys.builtin_module_names) - {"os", "site"}
    if not clashes:
        return
    for needed_later in ("asyncio", "concurrent.futures.thread"):
        importlib.import_module(needed_later)
    for name in [name for name in sys.modules if name.partition(".")[0] in clashes]:
        del sys.modules[name]
