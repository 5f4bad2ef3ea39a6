"""Name a function so that a worker, which is another process, can import it."""

import os
import sys
from collections.abc import Iterator
from importlib.machinery import PathFinder
from types import ModuleType

from contexteval.errors import UserError
from contexteval_protocol.stacks import is_app_file

_ADVICE = "Define it at the top level of a .py file, and pass that function."


def entry_of(function: object) -> str:
    own = sys.modules.get(getattr(function, "__module__", None) or "")
    found = False
    for module in filter(None, (own, *list(sys.modules.values()))):
        file = (
            object.__getattribute__(module, "__dict__").get("__file__") if _plain(module) else None
        )
        if module is own or (isinstance(file, str) and is_app_file(file)):
            for name in _names_for(function, module):
                found = True
                if isinstance(file, str) and os.path.isfile(file) and file.endswith(".py"):
                    return f"{_target(module, file)}:{name}"
    name = getattr(function, "__qualname__", repr(function))
    reason = "is defined in a notebook or at a prompt" if found else "has no top-level name"
    if not found and "<locals>" in name:
        reason = "is defined inside another function"
    raise UserError(
        f"Each case runs in a worker process, which has to import the app, and {name} {reason}. "
        + _ADVICE
    )


def _plain(module: object) -> bool:
    return issubclass(type(module), ModuleType)


def _names_for(function: object, module: ModuleType) -> Iterator[str]:
    owner, method = getattr(function, "__self__", None), getattr(function, "__name__", "")
    for name, value in list(vars(module).items()):
        if value is function:
            yield name
        elif (owner is not None and value is owner) or (
            isinstance(value, type) and getattr(value, method, None) is function
        ):
            yield f"{name}.{method}"


def _target(module: ModuleType, file: str) -> str:
    name = module.__spec__.name if module.__spec__ else None
    if name and (not is_app_file(file) or PathFinder.find_spec(name.split(".")[0], [os.getcwd()])):
        return name
    inside = os.path.abspath(file).startswith(os.getcwd() + os.sep)
    return os.path.relpath(file) if inside else os.path.abspath(file)
