"""The table of hooks. Each is applied when the app imports its library, or at once if it has."""

import functools
import importlib
import os
from types import ModuleType
from typing import NamedTuple

import wrapt

from contexteval_worker import ownership
from contexteval_worker.hooks import runtime
from contexteval_worker.recorder import Recorder, Settings


class Hook(NamedTuple):
    library: str | None
    """The name that users see. None for plumbing."""
    module: str
    patch: str
    """`module:function` under this package. It is given the library's module."""


def _pinecone(patch: str, *modules: str) -> list[Hook]:
    return [Hook("pinecone", f"pinecone.{it}", f"retrieval.pinecone:{patch}") for it in modules]


HOOKS = (
    Hook(None, "threading", "handoffs:patch_threads"),
    Hook(None, "queue", "handoffs:patch_queues"),
    Hook(None, "concurrent.futures.thread", "handoffs:patch_executor"),
    Hook(None, "multiprocessing.pool", "handoffs:patch_thread_pool"),
    Hook(None, "asyncio", "handoffs:patch_asyncio"),
    Hook("openai", "openai._base_client", "models.sdk:patch"),
    Hook("anthropic", "anthropic._base_client", "models.sdk:patch"),
    Hook("httpx", "httpx", "models.over_httpx:patch"),
    Hook("httpx", "httpx2", "models.over_httpx:patch"),
    Hook("requests", "requests.adapters", "models.over_requests:patch"),
    Hook("chromadb", "chromadb.api.models.Collection", "retrieval.chroma:patch"),
    Hook("chromadb", "chromadb.api.models.AsyncCollection", "retrieval.chroma:patch"),
    Hook("langchain", "langchain_core.retrievers", "retrieval.langchain:patch_retrievers"),
    Hook("langchain", "langchain_core.vectorstores.base", "retrieval.langchain:patch_stores"),
    Hook(
        "langchain", "langchain_core.documents.compressor", "retrieval.langchain:patch_compressors"
    ),
    Hook(
        "llama_index",
        "llama_index.core.base.base_retriever",
        "retrieval.llama_index:patch_retrievers",
    ),
    Hook(
        "llama_index",
        "llama_index.core.postprocessor.types",
        "retrieval.llama_index:patch_postprocessors",
    ),
    Hook("pinecone", "pinecone._internal.http_client", "models.over_httpx:patch_pinecone"),
    # Pinecone loads lazily, so each defining module is named: today's, then those of version 7.
    *_pinecone("patch_index", "index", "async_client.async_index", "grpc"),
    *_pinecone("patch_documents", "client.documents", "async_client.documents"),
    *_pinecone("patch_inference", "client.inference", "async_client.inference"),
    *_pinecone("patch_writes", "client.indexes", "async_client.indexes"),
    *_pinecone("patch_writes", "client.namespaces", "async_client.namespaces", "grpc.namespaces"),
    *_pinecone("patch_index", "db_data.index", "db_data.index_asyncio"),
    *_pinecone("patch_inference", "inference.inference", "inference.inference_asyncio"),
    *_pinecone("patch_writes", "db_control.resources.sync.index"),
    *_pinecone("patch_writes", "db_control.resources.asyncio.index"),
)

_hooked: dict[str, None] = {}


def install(settings: Settings, outside: Recorder) -> None:
    """Start recording. A second call only replaces the settings and the outside recorder."""
    ownership.set_outside(outside)
    first = not runtime.state.installed
    runtime.state.settings = settings
    runtime.state.installed = runtime.state.recording = True
    if first:
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=_after_fork)
        for hook in HOOKS:
            wrapt.register_post_import_hook(functools.partial(_apply, hook), hook.module)


def hooked() -> tuple[str, ...]:
    """The libraries hooked so far, and the functions that carry `@contexteval.retriever`."""
    return (*_hooked, *runtime.state.decorated)


def _apply(hook: Hook, module: ModuleType) -> None:
    # An error here would otherwise fail the app's own import.
    with runtime.Guard(ownership.current(), f"hook {hook.module}"):
        name, function = hook.patch.split(":")
        getattr(importlib.import_module(f"{__name__}.{name}"), function)(module)
        if hook.library:
            _hooked[hook.library] = None


def _after_fork() -> None:
    runtime.state.recording = runtime.state.settings.follow_forks
