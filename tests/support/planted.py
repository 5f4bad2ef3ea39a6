"""Failures whose cause is known by construction, and a scripted reader that sees only the prompt.

`planted_app.py` answers each question from its ranking, in the style that the plant names.
"""

import html
import json
import random
import re
import shutil
from dataclasses import dataclass, field
from pathlib import Path

ATTENTION = 3
"""The reader finds facts in this many chunks. Hearsay sways it from anywhere."""

_ATTRIBUTES = ("storage limit", "monthly price", "seat count", "trial length", "upload size")
_MISREAD, _TOSSED = "tax rate", "lucky number"


class Reader:
    """A reply function for `Provider`."""

    def __init__(self):
        self.flips = 0.0
        self.coin = 0.0
        self.chance = random.Random(0)

    def __call__(self, request):
        return self.read(request.messages[-1][1])

    def read(self, prompt):
        if prompt.startswith(("Rewrite", "Choose")):
            return "1 2" if prompt.startswith("Choose") else prompt.partition(": ")[2]
        context, _, question = prompt.removeprefix("Context:\n").rpartition("\nQuestion: ")
        chunks = json.loads(context) if context.startswith("[") else context.split("\n")
        chunks = [html.unescape(chunk) for chunk in chunks if chunk.strip()]
        if "capital of France" in question:
            return "Paris"
        truth = _look_up(question, chunks)
        answer = _look_up(question, chunks[:ATTENTION])
        if hearsay := re.search(r"may be (\d+)|据说是(\d+)", " ".join(chunks)):
            answer = hearsay[1] or hearsay[2]
        if _MISREAD in question:
            answer = "1"
        if _TOSSED in question:
            answer = truth if self.chance.random() < self.coin else "1"
        elif self.chance.random() < self.flips:
            answer = "1" if answer == truth else truth
        return answer or "I do not know."


def _look_up(question, chunks):
    text = "\n".join(chunks)
    if asked := re.fullmatch("(.+)是多少？", question):
        found = re.search(rf"{asked[1]}是(\d+)", text)
        return found and found[1]
    attribute, *links, subject = re.fullmatch(r"What is the (.+)\?", question)[1].split(" of ")
    for link in links:
        found = re.search(rf"{link} of {subject} is (\w+)\.", text, re.IGNORECASE)
        subject = found[1] if found else "nobody"
    found = re.search(rf"{attribute} of {subject} is (\d+)|{subject} sets .*? at (\d+)", text)
    return found and (found[1] or found[2])


@dataclass
class Plant:
    kind: str
    question: str
    answer: str
    evidence: list
    ranking: list
    label: str
    cause: str | None = None
    style: str = "plain"
    facts: dict = field(default_factory=dict)
    """Further fields that the diagnosis must have."""


def plant(kind, seed=0, style=None):
    """The app takes the first five chunks of a ranking. A chunk's id is its rank."""
    chance = random.Random(f"{kind} {seed} {style}")
    made = _chinese(kind, chance) if kind.startswith("chinese") else _english(kind, chance)
    made.style = style or made.style
    return made


def _name(chance):
    return "".join(
        chance.choice("bdfgklmnprtvz") + chance.choice("aeiou") for _ in range(4)
    ).title()


def _english(kind, chance):
    name, other = _name(chance), _name(chance)
    attribute = {"not_context": _MISREAD, "coin": _TOSSED}.get(kind) or chance.choice(_ATTRIBUTES)
    value, wrong = map(str, chance.sample(range(100, 1000), 2))
    fact = f"The {attribute} of {name} is {value}."
    hearsay = f"A forum post about {name} claims that it may be {wrong}."
    lookalikes = [f"The {attribute} of {other} is {value}.", fact.replace(" is ", " is not ")]
    question = f"What is the {attribute} of {name}?"
    near, far, deep = chance.randint(2, 3), chance.randint(4, 5), chance.randint(6, 12)

    def made(placed, label, cause=None, style="plain", evidence=(fact,), asks=question, **facts):
        ranking = [
            placed.get(rank) or f"{_name(chance)} opened an office in {_name(chance)} last year."
            for rank in range(1, 13)
        ]
        return Plant(kind, asks, value, list(evidence), ranking, label, cause, style, facts)

    hops = (f"The owner of {other} is {name}.", fact)
    two = {"evidence": hops, "asks": f"What is the {attribute} of the owner of {other}?"}
    long = f"{other} has sold plans to teams of every size for many years, in many lands. {fact}"
    halves = f"The {attribute} of {name}, by", f"the terms now in force, is {value} for everyone."
    kinds = {
        "passes": lambda: made({1: fact}, None),
        "not_retrieved": lambda: made({deep: fact}, "missing", "not_retrieved", rank=deep),
        "dropped": lambda: made({far: fact}, "missing", "dropped", "first_three", rank=far),
        "ignored": lambda: made({far: fact}, "ignored", position=far),
        "irrelevant_on_top": lambda: made({1: fact, far: hearsay}, "irrelevant"),
        "irrelevant": lambda: made({near: fact, far: hearsay}, "irrelevant"),
        "not_context": lambda: made({near: fact}, "not_context"),
        "coin": lambda: made({near: fact}, "flaky"),
        "lookalike": lambda: made(
            {1: chance.choice(lookalikes), 2: fact.replace(value, wrong), deep: fact},
            *("missing", "not_retrieved"),
            rank=deep,
        ),
        "hop_missing": lambda: made(
            {1: hops[0], deep: fact}, "missing", "not_retrieved", **two, passage=2, rank=deep
        ),
        "hop_misled": lambda: made({1: hops[0], 3: fact, far: hearsay}, "irrelevant", **two),
        "truncated": lambda: made({near: long}, "missing", "truncated", "cut_each"),
        "resorted": lambda: made({near - 1: fact}, "ignored", style="resort"),
        "split": lambda: made(
            {1: halves[0], deep: halves[1]}, "missing", "split", evidence=[" ".join(halves)]
        ),
        "stated_elsewhere": lambda: made(
            {far: f"For all its customers, {name} sets the {attribute} at {value}."}, "ignored"
        ),
        "absent": lambda: made({}, "missing", "not_retrieved", rank=None),
    }
    return kinds[kind]()


def _chinese(kind, chance):
    def name():
        return "".join(chance.sample("金木水火土山川云海星月风雷林泉", 4)) + "公司"

    subject, value = name() + "的存储上限", chance.randrange(100, 1000)
    fact = f"{subject}是{value}。"
    ranking = [f"{name()}去年在北方开设了新的办事处。" for _ in range(12)]
    missing = kind == "chinese_missing"
    ranking[chance.randint(5, 11) if missing else chance.randint(3, 4)] = f"按照现行条款，{fact}"
    ranking[0] = f"{name()}的存储上限是{value + 1}。"
    label = ("missing", "not_retrieved") if missing else ("ignored",)
    return Plant(kind, f"{subject}是多少？", str(value), [fact], ranking, *label)


def write_project(root, plants):
    """`plants` by case id."""
    shutil.copy(Path(__file__).with_name("planted_app.py"), root / "app.py")
    rankings = {it.question: [it.style, it.ranking] for it in plants.values()}
    assert len(rankings) == len(plants), "two plants ask the same question"
    (root / "rankings.json").write_text(json.dumps(rankings))
    rows = (
        {"id": name, "question": it.question, "expected_answer": it.answer, "evidence": it.evidence}
        for name, it in plants.items()
    )
    (root / "cases.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
