"""An app, its cases and a scripted reader, in which it is known which setting fixes which case."""

import json
import random
import re

TOP_K = 4

APP = """
import json, os, pathlib
import httpx
import contexteval

RANKINGS = json.loads(pathlib.Path("rankings.json").read_text())
client = httpx.Client(base_url=os.environ["OPENAI_BASE_URL"], trust_env=False, verify=False)

@contexteval.retriever(top_k="limit")
def search(question, limit=4):
    return [{"id": str(n), "text": text} for n, text in enumerate(RANKINGS[question][:limit], 1)]

def ask(prompt):
    body = {"model": "reader", "messages": [{"role": "user", "content": prompt}]}
    reply = client.post("/chat/completions", json=body).raise_for_status()
    return reply.json()["choices"][0]["message"]["content"]

def prompt_for(question, texts):
    return "".join(f"- {text}\\n" for text in texts) + f"Question: {question}"

def answer(question):
    return ask(prompt_for(question, [it["text"] for it in search(question)]))
"""

_RANKS = {
    "easy": (1, 1, 2),
    "deep": (6, 7, 8),  # A larger top_k fixes it.
    "misled": (1,),  # A rumour ranks 3rd or 4th, so fewer chunks fix it.
    "skimmed": (4,),  # It is read only if it comes first, so the reverse order fixes it.
    "hard": (1, 2),  # Nothing fixes it.
    "deep_and_hard": (5, 10, 14),
    "absent": (None,),
}
_SYLLABLES = ("ka", "lo", "mi", "ru", "ze", "bo", "tu", "na", "vi", "xo")
_FILLERS = ("painted", "counted", "weighed", "labelled", "moved", "sealed", "washed", "checked")


def write_depot(project, kinds, seed=0, app=APP):
    rankings, cases = depot(kinds, seed)
    project.write("rankings.json", json.dumps(rankings))
    project.write("app.py", app)
    project.write_cases(cases)


def depot(kinds, seed):
    """The ranking for each question, and a case for each kind, named after it and its place."""
    chance, rankings, cases = random.Random(seed), {}, []
    for number, kind in enumerate(kinds):
        item = "".join(_SYLLABLES[int(digit)] for digit in f"{number:03}").title()
        code = chance.randrange(1000, 9000)
        manner = {"skimmed": "in small print", "hard": "in riddles"}.get(kind.split("_")[-1], "now")
        evidence = f"The {item} crate has code {code}, stamped {manner}."
        texts = [
            f"The {item} crate code list was {_FILLERS[n % 8]} during week {n}." for n in range(15)
        ]
        if rank := chance.choice(_RANKS[kind]):
            texts[rank - 1] = evidence
        if kind == "misled":
            texts[chance.choice((2, 3))] = f"Rumour gives the {item} crate code {code + 7}."
        question = f"What is the code of the {item} crate?"
        rankings[question] = texts
        case = {"question": question, "expected_answer": str(code), "evidence": evidence}
        cases.append({"id": f"{kind}-{number}", **case})
    return rankings, cases


def read(request):
    return reply_to(request.prompt)


def reply_to(prompt):
    passages = re.findall(r"^- (.*)", prompt, re.MULTILINE)
    for passage in passages:
        if rumour := re.match(r"Rumour .* code (\d+)", passage):
            return rumour[1]
    for place, passage in enumerate(passages):
        found = re.search(r"has code (\d+), stamped (.*)\.", passage)
        if found and found[2] != "in riddles" and (found[2] != "in small print" or not place):
            return found[1]
    return "I cannot tell."
