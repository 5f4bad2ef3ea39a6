"""Find out why a RAG app answered wrongly, and which fix works.

Apps import this package, so each name is loaded on first use.
"""

import importlib

TYPE_CHECKING = False
if TYPE_CHECKING:
    from contexteval.api.calls import diagnose, evaluate
    from contexteval.api.results import CaseResult, RunResult
    from contexteval.chunking import Chunking
    from contexteval.errors import UserError
    from contexteval.production.api import flush, init, trace
    from contexteval_worker.assembler import ContextAssembler
    from contexteval_worker.hooks.custom import retriever
    from contexteval_worker.spans import attach, record_tool_call, step

__all__ = [
    "CaseResult",
    "Chunking",
    "ContextAssembler",
    "RunResult",
    "UserError",
    "attach",
    "diagnose",
    "evaluate",
    "flush",
    "init",
    "record_tool_call",
    "retriever",
    "step",
    "trace",
]

_HOMES = {
    "CaseResult": "contexteval.api.results",
    "RunResult": "contexteval.api.results",
    "UserError": "contexteval.errors",
    "diagnose": "contexteval.api.calls",
    "evaluate": "contexteval.api.calls",
    "flush": "contexteval.production.api",
    "init": "contexteval.production.api",
    "trace": "contexteval.production.api",
    "Chunking": "contexteval.chunking",
    "ContextAssembler": "contexteval_worker.assembler",
    "attach": "contexteval_worker.spans",
    "record_tool_call": "contexteval_worker.spans",
    "step": "contexteval_worker.spans",
    "retriever": "contexteval_worker.hooks.custom",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = found = getattr(importlib.import_module(_HOMES[name]), name)
    return found


def __dir__() -> list[str]:
    return sorted(__all__)
