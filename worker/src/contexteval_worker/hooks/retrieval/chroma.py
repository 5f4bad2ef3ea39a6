"""chromadb's `query`. It returns columns; an item here is one row of them, as a dict."""

import sys
from typing import Any

from contexteval_protocol.trace import Chunk
from contexteval_worker.hooks.retrieval import flow, records, shapes
from contexteval_worker.hooks.retrieval.rebuild import forged_id
from contexteval_worker.hooks.retrieval.search import Search
from contexteval_worker.hooks.runtime import Mode

_COLUMNS = ("ids", "documents", "metadatas", "distances", "embeddings", "uris", "data")


def patch(module: Any) -> None:
    flow.hook(getattr(module, module.__name__.rpartition(".")[2]), _Query, "query")


class _Query(Search):
    kind = "store"
    best_score = 0.0

    def inspect(self) -> None:
        self.name = f"chromadb {self.subject.name}"
        self.top_k = shapes.as_count(self.argument("n_results"))
        self.filtered = any(self.argument(name) for name in ("where", "where_document", "ids"))
        self.queries = self._queries()
        self._include = list(self.argument("include"))
        if "documents" not in self._include:
            self.set_argument("include", [*self._include, "documents"])

    def _queries(self) -> list[str | None]:
        texts, vectors = self.argument("query_texts"), self.argument("query_embeddings")
        if texts is not None:
            return [shapes.as_text(text) for text in ([texts] if isinstance(texts, str) else texts)]
        if vectors is not None:
            return [None] * (len(vectors) if len(vectors) and hasattr(vectors[0], "__len__") else 1)
        others = self.argument("query_uris") or self.argument("query_images")
        return [None] * (len(others) if isinstance(others, list) else 1)

    def resize(self, top_k: int) -> None:
        self.top_k = max(top_k, 1)
        self.set_argument("n_results", self.top_k)

    def items(self, result: Any) -> list[list[Any]]:
        self._columns = [name for name in _COLUMNS if result.get(name) is not None]
        return [
            [{name: result[name][query][row] for name in self._columns} for row in range(len(ids))]
            for query, ids in enumerate(result["ids"])
        ]

    def chunk(self, item: Any) -> Chunk:
        metadata, key = item.get("metadatas"), self._text_key(item)
        return Chunk(
            item["ids"],
            item.get("documents") if key is None else metadata[key],
            shapes.as_score(item.get("distances")),
            shapes.recorded(metadata, key),
        )

    def _text_key(self, item: Any) -> str | None:
        """Some apps keep the text in the metadata."""
        metadata = item.get("metadatas") or {}
        if item.get("documents") is None:
            return records.text_key(metadata)
        return records.configured_key(metadata)

    async def specimen(self, mode: Mode) -> Any:
        columns = [name for name in self._columns if name not in ("ids", "distances", "data")]
        stored = await mode.call(self.subject.get, limit=1, include=columns)
        blank: dict[str, Any] = dict.fromkeys(self._columns) | {"ids": "", "metadatas": {}}
        return blank | {name: stored[name][0] for name in columns if stored["ids"]}

    def forge(self, neighbour: Any, chunk: Chunk) -> Any:
        metadata = neighbour.get("metadatas")
        blended = shapes.blended(metadata, chunk) or metadata
        return {**neighbour, "ids": forged_id(chunk), "metadatas": blended}

    def with_text(self, item: Any, text: str) -> Any:
        old = self.chunk(item).text
        return shapes.swapped(item, old, text) if old else {**item, "documents": text}

    def with_score(self, item: Any, score: float) -> Any:
        return {**item, "distances": score}

    def pack(self, result: Any, items: list[list[Any]]) -> Any:
        packed = dict(result)
        for name in self._columns:
            packed[name] = [[row[name] for row in rows] for rows in items]
        if "embeddings" in self._columns:
            packed["embeddings"] = [sys.modules["numpy"].array(e) for e in packed["embeddings"]]
        return packed

    def deliver(self, result: Any) -> Any:
        if "documents" in self._include:
            return result
        included = [name for name in result.get("included") or () if name != "documents"]
        return {**result, "documents": None, "included": included}
