"""A support bot for an invented outdoor shop, with the faults of a real one."""

import ctypes
import os
import threading
import zlib
from collections.abc import Sequence
from pathlib import Path

import chromadb
import openai
import scripted_model

TOP_K = 3

MODEL = os.environ.get("DEMO_MODEL") or "scripted"
if MODEL == "scripted":
    client = openai.OpenAI(
        base_url=scripted_model.start(),
        api_key="none",
        http_client=openai.DefaultHttpxClient(trust_env=False),  # No proxy for loopback.
    )
else:
    client = openai.OpenAI()


def embed(text: str) -> Sequence[float]:
    """A hashed bag of words. It needs no download, and knows no synonyms."""
    vector = [0.0] * 1024
    for word in scripted_model.key_words(text):
        vector[zlib.crc32(word.encode()) % len(vector)] = 1.0
    return vector


def index_handbook() -> chromadb.Collection:
    """Each paragraph is a chunk, named after its section."""
    ids, texts = [], []
    handbook = Path(__file__).with_name("handbook.md").read_text(encoding="utf-8")
    for section in handbook.split("\n## ")[1:]:
        title, *paragraphs = section.strip().split("\n\n")
        ids += [f"{title.lower().replace(' ', '-')}#{n + 1}" for n in range(len(paragraphs))]
        texts += paragraphs
    collection = chromadb.EphemeralClient().create_collection(
        "handbook", embedding_function=None, metadata={"hnsw:space": "cosine"}
    )
    collection.add(ids=ids, documents=texts, embeddings=[embed(text) for text in texts])
    return collection


handbook = index_handbook()


def answer(question: str) -> str:
    if ".pdf" in question:
        ctypes.string_at(0)  # Stands for a native PDF parser that crashes.
    if "my order" in question:
        threading.Event().wait()  # Stands for an order service that never replies.

    found = handbook.query(query_embeddings=[embed(question)], n_results=TOP_K)
    # Meant to hide staff notes. It also hides a public paragraph that mentions the staff.
    passages = [text for text in (found["documents"] or [[]])[0] if "staff" not in text]
    context = "\n".join(f"[{n}] {text}" for n, text in enumerate(passages, 1))
    reply = client.chat.completions.create(
        model=MODEL,
        messages=[
            {"role": "system", "content": "Answer in one sentence, from the passages alone."},
            {"role": "user", "content": f"{context}\n\nQuestion: {question}"},
        ],
    )
    return reply.choices[0].message.content or ""
