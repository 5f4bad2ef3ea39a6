"""Rerank, cut, shorten and arrange chunks. All that these know of a case is its query."""

import itertools
import math
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace

from contexteval.diagnosis.words import read, terms
from contexteval.records.experiments import Knobs
from contexteval_protocol.trace import Chunk

Scorer = Callable[[str, list[str]], Awaitable[Sequence[float]]]
"""A score for each text against a query. Higher is better."""

_K1, _B = 1.2, 0.75


async def shape(
    knobs: Knobs, query: str, chunks: Sequence[Chunk], cross_encoder: Scorer
) -> tuple[Chunk, ...]:
    if chunks and (reranker := knobs.get("rerank")) in ("lexical", "cross-encoder"):
        texts = [chunk.text or "" for chunk in chunks]
        lexical = reranker == "lexical"
        scores = lexical_scores(query, texts) if lexical else await cross_encoder(query, texts)
        chunks = [chunks[at] for at in _best_first(scores)]
    chunks = list(chunks[: knobs.get("max_chunks")])
    if count := knobs.get("compress"):
        chunks = [replace(it, text=it.text and compress(query, it.text, count)) for it in chunks]
    if knobs.get("order") == "reverse":
        chunks.reverse()
    elif knobs.get("order") == "ends":
        chunks = chunks[::2] + chunks[1::2][::-1]
    return tuple(chunks)


def lexical_scores(query: str, texts: Sequence[str]) -> list[float]:
    """BM25 among these texts alone, counting each term once."""
    held = [terms(read(text).words) for text in texts]
    usual = sum(map(len, held)) / len(held) or 1
    weights = {}
    for term in sorted(terms(read(query).words)):  # Sorted, so that sums round alike in every run.
        holders = sum(term in found for found in held)
        weights[term] = math.log(1 + (len(held) - holders + 0.5) / (holders + 0.5))
    return [
        sum(weight for term, weight in weights.items() if term in found)
        / (1 + _K1 * (1 - _B + _B * len(found) / usual))
        for found in held
    ]


def compress(query: str, text: str, count: int) -> str:
    """The most relevant sentences, in their own order."""
    sentences = _sentences(text)
    if len(sentences) <= count:
        return text
    kept = sorted(_best_first(lexical_scores(query, sentences))[:count])
    return " ".join(sentences[at] for at in kept)


def _best_first(scores: Sequence[float]) -> list[int]:
    return sorted(range(len(scores)), key=lambda at: -scores[at])


def _sentences(source: str) -> list[str]:
    text, cuts = read(source), [0]
    for first, _ in text.sentences[1:]:
        before, start = text.chars(first - 1, first)[1], text.chars(first, first + 1)[0]
        # An opening quote or bracket belongs to the sentence that it opens.
        spaces = [at for at in range(before, start) if source[at].isspace()]
        cuts.append(spaces[-1] if spaces else start)
    return [source[start:end].strip() for start, end in itertools.pairwise([*cuts, len(source)])]
