"""A plain RAG app: chromadb, MiniLM embeddings and the openai SDK."""

import functools
import hashlib
import json
import os
from pathlib import Path

import chromadb
import numpy
import onnxruntime
import openai
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

HERE = Path(__file__).parent
CHUNK_SIZE, OVERLAP, TOP_K = 400, 40, 4
EMBEDDER = "Xenova/all-MiniLM-L6-v2"
MODEL = os.environ.get("XQUAD_MODEL", "flan-t5-base")
PROMPT = "Answer the question from the context.\n\nContext:\n{context}\n\nQuestion: {question}"

client = openai.OpenAI(
    base_url=os.environ.get("OPENAI_BASE_URL", "http://127.0.0.1:8089/v1"),
    api_key=os.environ.get("OPENAI_API_KEY", "none"),
)
tokenizer = Tokenizer.from_file(hf_hub_download(EMBEDDER, "tokenizer.json"))
tokenizer.no_padding()
tokenizer.enable_truncation(256)
encoder = onnxruntime.InferenceSession(hf_hub_download(EMBEDDER, "onnx/model.onnx"))


def embed(text):
    ids = numpy.array([tokenizer.encode(text).ids], dtype=numpy.int64)
    inputs = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
    vector = encoder.run(None, inputs)[0][0].mean(axis=0)
    return (vector / numpy.linalg.norm(vector)).tolist()


def windows(text, title):
    """A naive chunker, which cuts through words."""
    starts = range(0, max(1, len(text) - OVERLAP), CHUNK_SIZE - OVERLAP)
    return [text[start : start + CHUNK_SIZE] for start in starts]


def index(split):
    """Each way of cutting the corpus is embedded once, and kept on disk."""
    chunks = {}
    for line in (HERE / "corpus.jsonl").read_text(encoding="utf-8").splitlines():
        document = json.loads(line)
        for number, text in enumerate(split(document["text"], document["id"]), 1):
            chunks[f"{document['id']}#{number}"] = text
    name = hashlib.sha256(json.dumps(chunks).encode()).hexdigest()[:16]
    store = chromadb.PersistentClient(HERE / "index")
    collection = store.get_or_create_collection(f"corpus-{name}", embedding_function=None)
    left = list(chunks)[collection.count() :]
    for ids in (left[at : at + 500] for at in range(0, len(left), 500)):
        texts = [chunks[each] for each in ids]
        collection.add(ids=ids, documents=texts, embeddings=list(map(embed, texts)))
    return collection


def answer_from(collection, question):
    found = collection.query(query_embeddings=[embed(question)], n_results=TOP_K)
    prompt = PROMPT.format(context="\n\n".join(found["documents"][0]), question=question)
    reply = client.chat.completions.create(
        model=MODEL, messages=[{"role": "user", "content": prompt}], temperature=0
    )
    return reply.choices[0].message.content


def build(chunking):
    """Optional: lets experiments try other chunks."""
    return functools.partial(answer_from, index(chunking.split))


default_index = index(windows)


def answer(question):
    return answer_from(default_index, question)
