"""The app for `planted.py`. Each style is a habit of real apps that gets in a replay's way."""

import functools
import html
import json
import threading
import time
from pathlib import Path

import openai

import contexteval

RANKINGS = json.loads(Path("rankings.json").read_text())
client = openai.OpenAI(max_retries=0)
remembered = {}


def unhooked_search(question, limit=5):
    return [
        {"id": str(rank), "text": text, "source": f"page-{rank}"}
        for rank, text in enumerate(RANKINGS[question][1][:limit], 1)
    ]


search = contexteval.retriever(top_k="limit")(unhooked_search)
cached_search = functools.cache(search)


def ask(prompt):
    messages = [{"role": "user", "content": prompt}]
    return (
        client.chat.completions.create(model="reader", messages=messages).choices[0].message.content
    )


def context_of(question, style):
    found = {"unhooked": unhooked_search, "search_cache": cached_search}.get(style, search)(
        question
    )
    texts = [item["text"] for item in found]
    match style:
        case "first_three":
            texts = texts[:3]
        case "cut_each":
            texts = [text[:60] for text in texts]
        case "cut_all":
            return "\n".join(texts)[:120]
        case "json":
            return json.dumps(texts)
        case "html":
            texts = [html.escape(f'"{text}"') for text in texts]
        case "resort":
            texts = [it["text"] for it in sorted(found, key=lambda it: it["source"], reverse=True)]
        case "by_id":
            texts = [RANKINGS[question][1][int(item["id"]) - 1] for item in found]
        case "sources":
            texts = [f"{item['text']} ({item['source'].upper()})" for item in found]
        case "needs_five":
            texts = [texts[at] for at in range(5)]
        case "filter":
            chosen = ask("Choose the useful passages.\n" + "\n".join(texts))
            texts = [text for at, text in enumerate(texts, 1) if str(at) in chosen]
    return "\n".join(texts)


def answer(question):
    style = RANKINGS[question][0]
    kept = Path(f"{RANKINGS[question][1][0][:8]}.cache")
    if style == "cache" and question in remembered:
        return remembered[question]
    if style == "disk_cache" and kept.exists():
        return kept.read_text()
    if style == "straggler":
        late = next(other for other in RANKINGS if other != question)
        threading.Thread(target=lambda: (time.sleep(0.02), search(late, 12))).start()
    context = context_of(ask(f"Rewrite: {question}") if style == "rewrite" else question, style)
    if style == "declines" and not context:
        return "Nothing was found."
    try:
        reply = remembered[question] = ask(f"Context:\n{context}\nQuestion: {question}")
    except openai.APIError:
        if style != "apologises":
            raise
        return "Sorry, something went wrong."
    if style == "disk_cache":
        kept.write_text(reply)
    if style == "checks":
        ask(f"Choose whether this is supported: {reply}\n" + "\n".join(RANKINGS[question][1]))
    return (piece for piece in [reply]) if style == "generator" else reply
