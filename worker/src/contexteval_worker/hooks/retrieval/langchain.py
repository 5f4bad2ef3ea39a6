"""LangChain's retrievers, vector stores and document compressors. An item is a `Document`."""

import sys
from collections.abc import Mapping, Sequence
from typing import Any

from contexteval_protocol.trace import Chunk
from contexteval_worker.hooks.retrieval import flow, shapes
from contexteval_worker.hooks.retrieval.rebuild import forged_id
from contexteval_worker.hooks.retrieval.search import Search, default_of
from contexteval_worker.hooks.runtime import Mode

_SEARCHES = (
    *("similarity_search", "similarity_search_with_score", "similarity_search_by_vector"),
    *("similarity_search_with_relevance_scores", "similarity_search_with_score_by_vector"),
    *(
        "similarity_search_by_vector_with_score",
        "similarity_search_by_vector_with_relevance_scores",
    ),
    *("max_marginal_relevance_search", "max_marginal_relevance_search_by_vector"),
)
_FILTERS = ("filter", "where", "where_document", "pre_filter", "expr", "score_threshold")


def patch_retrievers(module: Any) -> None:
    flow.hook_family(module.BaseRetriever, _Retriever, "invoke", "ainvoke")


def patch_stores(module: Any) -> None:
    flow.hook_family(module.VectorStore, _Store, *_SEARCHES, *(f"a{name}" for name in _SEARCHES))


def patch_compressors(module: Any) -> None:
    names = ("compress_documents", "acompress_documents")
    flow.hook_family(module.BaseDocumentCompressor, _Compressor, *names)


class _Documents(Search):
    """A store's `..._with_score` methods pair each document with its score."""

    def chunk(self, item: Any) -> Chunk:
        document, score = item if isinstance(item, tuple) else (item, None)
        return Chunk(
            shapes.as_id(getattr(document, "id", None)),
            shapes.as_text(document.page_content),
            shapes.as_score(score),
            shapes.recorded(document.metadata),
        )

    async def specimen(self, mode: Mode) -> Any:
        document = sys.modules["langchain_core.documents.base"].Document(page_content="")
        return (document, self.best_score) if "score" in self.function.__name__ else document

    def forge(self, neighbour: Any, chunk: Chunk) -> Any:
        metadata = shapes.blended(_document(neighbour).metadata, chunk)
        return _changed(neighbour, id=forged_id(chunk), metadata=metadata)

    def with_text(self, item: Any, text: str) -> Any:
        old = _document(item)
        metadata = shapes.swapped(old.metadata, old.page_content, text)
        return _changed(item, page_content=text, metadata=metadata)

    def with_score(self, item: Any, score: float) -> Any:
        return (item[0], score) if isinstance(item, tuple) else item


class _Retriever(_Documents):
    def inspect(self) -> None:
        self.read_query(self.first_argument("input"))
        options = getattr(self.subject, "search_kwargs", None)
        self._options = options if isinstance(options, Mapping) else None
        if self._options is None:
            self.read_count("k", "top_k", "top_k_results")
            return
        given = {**self._options, **self.kwargs}
        search = getattr(getattr(self.subject, "vectorstore", None), "similarity_search", None)
        self.top_k = shapes.as_count(given.get("k", search and default_of(search, "k")))
        self.filtered = any(given.get(name) for name in _FILTERS)

    def resize(self, top_k: int) -> None:
        if self._options is None:
            super().resize(top_k)
            return
        if "k" in self.kwargs:
            self.kwargs["k"] = top_k
        self.use_copy(search_kwargs={**self._options, "k": top_k})
        self.top_k = top_k


class _Store(_Documents):
    kind = "store"
    passes_through = True

    def inspect(self) -> None:
        self.read_query(self.first_argument("query"))
        count = self.argument("k") or default_of(self.subject.similarity_search, "k")
        self.top_k = shapes.as_count(count)
        self.filtered = any(self.argument(name) for name in _FILTERS)

    def resize(self, top_k: int) -> None:
        self.set_argument("k", top_k)
        self.top_k = top_k
        # Maximal marginal relevance picks from a pool, which has to be at least as large.
        if (shapes.as_count(self.argument("fetch_k")) or top_k) < top_k:
            self.set_argument("fetch_k", top_k)


class _Compressor(_Documents):
    kind = "reranker"

    def inspect(self) -> None:
        self.read_query(self.argument("query"))
        documents = self.first_argument("documents")
        if isinstance(documents, Sequence):
            self.candidates = [self.chunk(document) for document in documents]


def _document(item: Any) -> Any:
    return item[0] if isinstance(item, tuple) else item


def _changed(item: Any, **changes: Any) -> Any:
    document = shapes.changed(_document(item), changes)
    return (document, item[1]) if isinstance(item, tuple) else document
