"""A loopback server that speaks Pinecone's REST formats, over records held in memory."""

import json

from support.loopback import Loopback, Response
from support.providers import embed


class PineconeServer(Loopback):
    def __init__(self, namespaces):
        """`namespaces` maps a name to {id: fields}. A record's vector is that of its fields."""
        super().__init__()
        self.namespaces = namespaces

    def respond(self, request):
        body = request.body
        match request.method, request.path.strip("/").split("/"):
            case "POST", ["query"]:
                return Response(self._query(body))
            case "POST", ["records", "namespaces", namespace, "search"]:
                return Response(self._search(namespace, body))
            case "POST", ["namespaces", namespace, "documents", "search"]:
                return Response(self._search_documents(namespace, body))
            case "POST", ["rerank"]:
                return Response(_rerank(body))
            case "POST", ["embed"]:
                return Response(_embed(body))
            case "POST", ["vectors", "upsert"]:
                return Response({"upsertedCount": len(body["vectors"])})
            case ("POST", ["vectors", "delete"]) | ("DELETE", ["indexes", _]):
                return Response({})
        return Response({"error": {"code": "NOT_FOUND", "message": request.path}}, 404)

    def ranked(self, namespace, vector, count, wanted=None):
        found = [
            (id, _score(vector, " ".join(map(str, fields.values()))), fields)
            for id, fields in self.namespaces.get(namespace, {}).items()
            if (wanted or {}).items() <= fields.items()
        ]
        return sorted(found, key=lambda record: -record[1])[:count]

    def _query(self, body):
        namespace = body.get("namespace", "")
        found = self.ranked(namespace, body["vector"], body["topK"], body.get("filter"))
        matches = [
            {"id": id, "score": score, "values": []}
            | ({"metadata": fields} if body.get("includeMetadata") else {})
            for id, score, fields in found
        ]
        return {"matches": matches, "namespace": namespace, "usage": {"readUnits": 1}}

    def _search(self, namespace, body):
        query = body["query"]
        vector = embed(query["inputs"]["text"])
        found = self.ranked(namespace, vector, query["top_k"], query.get("filter"))
        found = found[: body.get("rerank", {}).get("top_n")]
        hits = [{"_id": id, "_score": score, "fields": fields} for id, score, fields in found]
        return {"result": {"hits": hits}, "usage": {"read_units": 1}}

    def _search_documents(self, namespace, body):
        vector = embed(body["score_by"][0]["query"])
        found = self.ranked(namespace, vector, body["top_k"], body.get("filter"))
        matches = [{"_id": id, "_score": score, **fields} for id, score, fields in found]
        return {"matches": matches, "namespace": namespace, "usage": {"read_units": 1}}


def _score(vector, text):
    return round(sum(a * b for a, b in zip(vector, embed(text), strict=True)), 4) + 0.0


def _rerank(body):
    """The shortest document is the best."""
    order = sorted(enumerate(body["documents"]), key=lambda pair: len(json.dumps(pair[1])))
    data = [
        {"index": index, "score": 1 / place}
        | ({"document": document} if body.get("return_documents", True) else {})
        for place, (index, document) in enumerate(order[: body.get("top_n")], 1)
    ]
    return {"model": body["model"], "data": data, "usage": {"rerank_units": 1}}


def _embed(body):
    data = [{"vector_type": "dense", "values": embed(it["text"])} for it in body["inputs"]]
    usage = {"total_tokens": sum(len(it["text"].split()) for it in body["inputs"])}
    return {"model": body["model"], "vector_type": "dense", "data": data, "usage": usage}
