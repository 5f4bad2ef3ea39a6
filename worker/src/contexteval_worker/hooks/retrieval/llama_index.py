"""LlamaIndex's retrievers and node postprocessors. An item is a `NodeWithScore`."""

import sys
from typing import Any

from contexteval_protocol.trace import Chunk
from contexteval_worker.hooks.retrieval import flow, shapes
from contexteval_worker.hooks.retrieval.rebuild import forged_id
from contexteval_worker.hooks.retrieval.search import Search
from contexteval_worker.hooks.runtime import Mode


def patch_retrievers(module: Any) -> None:
    flow.hook_family(module.BaseRetriever, _Retriever, "retrieve", "aretrieve")


def patch_postprocessors(module: Any) -> None:
    names = ("postprocess_nodes", "apostprocess_nodes")
    flow.hook_family(module.BaseNodePostprocessor, _Postprocessor, *names)


class _Nodes(Search):
    def read_query(self, value: object) -> None:
        super().read_query(getattr(value, "query_str", value))

    def chunk(self, item: Any) -> Chunk:
        node = item.node
        metadata = shapes.recorded(node.metadata)
        return Chunk(node.node_id, node.get_content(), shapes.as_score(item.score), metadata)

    async def specimen(self, mode: Mode) -> Any:
        schema = sys.modules["llama_index.core.schema"]
        return schema.NodeWithScore(node=schema.TextNode(), score=self.best_score)

    def forge(self, neighbour: Any, chunk: Chunk) -> Any:
        node = neighbour.node
        metadata = shapes.blended(node.metadata, chunk)
        # LlamaIndex prints metadata into the prompt, where the neighbour's would mislead.
        borrowed = [name for name in metadata if name not in chunk.metadata]
        changes = {
            "id_": forged_id(chunk),
            "metadata": metadata,
            "excluded_llm_metadata_keys": [*node.excluded_llm_metadata_keys, *borrowed],
            "relationships": {},
        }
        return shapes.changed(neighbour, {"node": shapes.changed(node, changes)})

    def with_text(self, item: Any, text: str) -> Any:
        metadata = shapes.swapped(item.node.metadata, item.node.get_content(), text)
        node = shapes.changed(item.node, {"metadata": metadata})
        node.set_content(text)
        return shapes.changed(item, {"node": node})

    def with_score(self, item: Any, score: float) -> Any:
        return shapes.changed(item, {"score": score})


class _Retriever(_Nodes):
    def inspect(self) -> None:
        self.read_query(self.first_argument("str_or_query_bundle"))
        self.read_count("_similarity_top_k", "similarity_top_k", "_top_k", "top_k")
        self.filtered = any(getattr(self.subject, name, None) for name in ("_filters", "_doc_ids"))


class _Postprocessor(_Nodes):
    kind = "reranker"

    def inspect(self) -> None:
        self.read_query(self.argument("query_bundle") or self.argument("query_str"))
        self.candidates = [self.chunk(item) for item in self.first_argument("nodes")]
