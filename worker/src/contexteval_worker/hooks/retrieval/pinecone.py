"""Pinecone's searches, reranker and writes. Its classes and result types changed in version 9."""

import functools
from collections.abc import Mapping
from typing import Any

import wrapt

from contexteval_protocol.messages import StoreUse
from contexteval_protocol.trace import Chunk
from contexteval_worker import ownership
from contexteval_worker.hooks import runtime
from contexteval_worker.hooks.retrieval import flow, records, shapes
from contexteval_worker.hooks.retrieval.rebuild import forged_id
from contexteval_worker.hooks.retrieval.search import Kind, Search
from contexteval_worker.hooks.runtime import Mode

_WRITES = (
    *("upsert", "upsert_records", "upsert_from_dataframe", "batch_upsert", "update", "delete"),
    *("create", "create_for_model", "create_from_backup", "configure", "start_import"),
    *("create_namespace", "delete_namespace"),
)
_IDS, _SCORES = ("id_", "_id", "id"), ("score_", "_score", "score")

_reported: set[str] = set()


def patch_index(module: Any) -> None:
    for kind in _classes(module):
        flow.hook(kind, _Query, "query", "query_namespaces")
        flow.hook(kind, _Records, "search", "search_records")
    patch_writes(module, "")


def patch_documents(module: Any) -> None:
    for kind in _classes(module):
        flow.hook(kind, _DocumentSearch, "search")
    patch_writes(module, "documents.")


def patch_inference(module: Any) -> None:
    for kind in _classes(module):
        flow.hook(kind, _Rerank, "rerank")


def patch_writes(module: Any, prefix: str | None = None) -> None:
    if prefix is None:
        prefix = "namespaces." if "namespace" in module.__name__ else "indexes."
    for kind in _classes(module):
        for name in vars(kind).keys() & _WRITES:
            report = functools.partial(_on_write, f"pinecone {prefix}{name}")
            wrapt.wrap_function_wrapper(kind, name, report)


def _classes(module: Any) -> list[type]:
    """Those that it defines. Newer versions keep the old modules, which only export them again."""
    found = (value for value in vars(module).values() if isinstance(value, type))
    return list({kind for kind in found if kind.__module__ == module.__name__})


def _on_write(what: str, write: Any, subject: Any, args: Any, kwargs: Any) -> Any:
    if runtime.state.recording and what not in _reported:
        _reported.add(what)
        runtime.emit(ownership.current(), StoreUse("remote_write", what))
    return write(*args, **kwargs)


class _Query(Search):
    kind: Kind = "store"
    holder: str | None = "metadata"
    """The field of an item that holds the app's own fields. None if they lie beside its id."""

    def inspect(self) -> None:
        self.name = f"pinecone {self.function.__name__}"
        self.top_k = shapes.as_count(self.argument("top_k") or 10)
        self.filtered = bool(self.argument("filter"))

    def resize(self, top_k: int) -> None:
        self.top_k = min(max(top_k, 1), 10_000)
        self.set_argument("top_k", self.top_k)

    def unfilter(self) -> None:
        self.set_argument("filter", None)

    def listed(self, result: Any) -> Any:
        return result.matches

    def items(self, result: Any) -> list[list[Any]]:
        return [list(self.listed(result))]

    def pack(self, result: Any, items: list[list[Any]]) -> Any:
        self.listed(result)[:] = items[0]
        return result

    def chunk(self, item: Any) -> Chunk:
        fields, own = _fields(item), self._own(item)
        key = records.text_key(own)
        return Chunk(
            shapes.as_id(fields[_name(fields, _IDS)]),
            None if key is None else own[key],
            shapes.as_score(fields.get(_name(fields, _SCORES))),
            shapes.recorded(own, key, "_id", "_score"),
        )

    async def specimen(self, mode: Mode) -> Any:
        """Only a stored record shows which fields the app expects."""
        self.unfilter()
        self.resize(1)
        found = self.listed(await self.send(mode))
        if not found:
            raise ValueError("the namespace holds no record to model a new one on")
        return found[0]

    def forge(self, neighbour: Any, chunk: Chunk) -> Any:
        own = self._own(neighbour)
        forged = self._with_own(neighbour, shapes.blended(own, chunk)) if own else neighbour
        return _changed(forged, {_name(_fields(forged), _IDS): forged_id(chunk)})

    def with_text(self, item: Any, text: str) -> Any:
        own = self._own(item)
        key = records.text_key(own)
        if key is None and text:
            raise ValueError("its results hold no text, so none can be added")
        return item if key is None else self._with_own(item, shapes.swapped(own, own[key], text))

    def with_score(self, item: Any, score: float) -> Any:
        return _changed(item, {_name(_fields(item), _SCORES): score})

    def _own(self, item: Any) -> Mapping[str, Any]:
        return _fields(_fields(item).get(self.holder) if self.holder else item)

    def _with_own(self, item: Any, own: Mapping[str, Any]) -> Any:
        return _changed(item, {self.holder: own} if self.holder else own)


class _Records(_Query):
    """Its options come by keyword or inside `query`. With `rerank`, `top_n` decides the count."""

    holder = "fields"

    def inspect(self) -> None:
        self.name = "pinecone search"
        options = _fields(self.argument("query")) or self.kwargs
        self._depth = options["top_k"]
        self._top_n = _fields(self.argument("rerank")).get("top_n")
        self.top_k = shapes.as_count(self._top_n or self._depth)
        self.filtered = bool(options.get("filter") or options.get("match_terms"))
        self.read_query(_fields(options.get("inputs")).get("text"))

    def resize(self, top_k: int) -> None:
        self.top_k = max(top_k, 1)
        self._set(top_k=max(self._depth, self.top_k) if self._top_n else self.top_k)
        if self._top_n:
            self.set_argument("rerank", _changed(self.argument("rerank"), {"top_n": self.top_k}))

    def unfilter(self) -> None:
        self._set(filter=None)

    def listed(self, result: Any) -> Any:
        return result.result.hits

    def _set(self, **options: Any) -> None:
        if (query := self.argument("query")) is None:
            self.kwargs |= options
        elif isinstance(query, Mapping):  # Version 7 refuses a None in one.
            merged = {**query, **options}
            self.set_argument("query", {k: v for k, v in merged.items() if v is not None})
        else:
            self.set_argument("query", _changed(query, options))


class _DocumentSearch(_Query):
    holder = None

    def inspect(self) -> None:
        super().inspect()
        self.name = "pinecone documents.search"
        asked = (_fields(method).get("query") for method in self.argument("score_by"))
        self.read_query(next((query for query in asked if isinstance(query, str)), None))


class _Rerank(_Query):
    """An item names one of the app's documents by its index, and may carry a copy of it."""

    kind = "reranker"

    def inspect(self) -> None:
        self.name = "pinecone rerank"
        self.read_query(self.argument("query"))
        self._key = next(iter(self.argument("rank_fields") or ()), "text")
        given = self.argument("documents")
        self._documents = [{"text": it} if isinstance(it, str) else it for it in given]
        self.candidates = [self._chunk_of(document) for document in self._documents]

    def listed(self, result: Any) -> Any:
        return result.data

    def chunk(self, item: Any) -> Chunk:
        return self._chunk_of(self._documents[item.index], item.score)

    async def specimen(self, mode: Mode) -> Any:
        raise ValueError("it returned nothing to model a result on")

    def with_text(self, item: Any, text: str) -> Any:
        texts = [candidate.text for candidate in self.candidates]
        if text not in texts:
            raise ValueError("it can only return the documents that it was given")
        index = texts.index(text)
        copied = {"document": dict(self._documents[index])} if item.document else {}
        return _changed(item, {"index": index, **copied})

    def forge(self, neighbour: Any, chunk: Chunk) -> Any:
        return neighbour

    def _chunk_of(self, document: Mapping[str, Any], score: float | None = None) -> Chunk:
        id = _name(document, _IDS)
        return Chunk(
            shapes.as_id(document.get(id)),
            shapes.as_text(document.get(self._key)),
            shapes.as_score(score),
            shapes.recorded(document, id, self._key),
        )


def _name(fields: Mapping[str, Any], names: tuple[str, ...]) -> str:
    return next((name for name in names if name in fields), names[0])


def _store_of(item: Any) -> str | None:
    """Generated models and `Document` keep their fields in a private dict."""
    if "_data_store" in getattr(item, "__dict__", ()):
        return "_data_store"
    return "_data" if "_data" in getattr(type(item), "__slots__", ()) else None


def _fields(item: Any) -> Mapping[str, Any]:
    store = _store_of(item)
    return getattr(item, store) if store else shapes.fields(item)


def _changed(item: Any, changes: Mapping[str, Any]) -> Any:
    store = _store_of(item)
    if store is None:
        return shapes.changed(item, changes)
    twin = object.__new__(type(item))  # Their `__getattr__` breaks `copy`.
    state = {**getattr(item, "__dict__", {}), store: {**_fields(item), **changes}}
    for name, value in state.items():
        object.__setattr__(twin, name, value)
    return twin
