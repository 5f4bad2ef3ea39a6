"""How often is "the evidence is in the prompt" right? Truth comes from character offsets.

    python benchmarks/evidence.py xquad.en.json xquad.zh.json --hotpot hotpot_dev.json

Documents are cut into fixed windows with no regard for words, the top chunks by BM25 go into a
prompt in one of several formats, and the matcher is given the whole gold paragraph. It sees no
offsets. The answer is truly present when one chunk in the prompt covers its annotated span.
"""

import argparse
import collections
import html
import json
import math
import random
import re
import textwrap
import time
from pathlib import Path

from contexteval.diagnosis.evidence import passages_of
from contexteval.diagnosis.trail import follow
from contexteval.records.cases import Case
from contexteval_protocol.trace import Chunk, Message, ModelCall, Retrieval, Stage, Trace

TOP_K = 3
FORMATS = [
    "\n\n".join,
    " ".join,
    json.dumps,
    repr,
    lambda texts: "\n".join(f"<doc>{html.escape(text)}</doc>" for text in texts),
    lambda texts: "\n\n".join(textwrap.fill(text, 60, break_long_words=False) for text in texts),
]


def tokens(text):
    return re.findall(r"[\u3400-\u9fff]|[^\W\u3400-\u9fff]+", text.lower())


def is_chinese(text):
    return len(re.findall(r"[\u3400-\u9fff]", text)) > len(text) / 4


class Index:
    def __init__(self, documents, size, overlap):
        self.windows = [
            (name, start, text[start : start + size])
            for name, text in documents.items()
            for start in range(0, max(1, len(text) - overlap), size - overlap)
        ]
        self.postings = collections.defaultdict(list)
        for number, (_, _, text) in enumerate(self.windows):
            for word, count in collections.Counter(tokens(text)).items():
                self.postings[word].append((number, count))

    def search(self, question, count):
        scores = collections.Counter()
        for word in sorted(set(tokens(question))):
            rarity = math.log(1 + len(self.windows) / (1 + len(self.postings[word])))
            for number, times in self.postings[word]:
                scores[number] += rarity * times / (times + 1.2)
        return [self.windows[number] for number, _ in scores.most_common(count)]


def trail_of(case, windows, render):
    chunks = tuple(Chunk(f"{name}@{start}", text) for name, start, text in windows)
    prompt = f"Context:\n{render([chunk.text for chunk in chunks])}\n\nQuestion: {case.question}"
    retrieval = Retrieval(1, case.question, (Stage("search", "store", chunks),))
    call = ModelCall(2, "openai", "chat", "reader", (Message("user", prompt),))
    return follow(case, Trace("", retrievals=(retrieval,), calls=(call,)))


def read_squad(path):
    documents, questions = {}, []
    for article in json.loads(path.read_text("utf-8"))["data"]:
        for paragraph in article["paragraphs"]:
            name, text = len(documents), paragraph["context"]
            documents[name] = text
            for item in paragraph["qas"]:
                answer, start = item["answers"][0]["text"], item["answers"][0]["answer_start"]
                case = Case(item["id"], item["question"], (answer,), (text,))
                questions.append((case, name, start, start + len(answer)))
    return documents, questions


def report(title, pairs, seconds):
    counts = collections.Counter(pairs)
    right = (counts[True, True] + counts[False, False]) / len(pairs)
    print(
        f"| {title} | {len(pairs)} | {counts[True, True] + counts[True, False]} | {right:.1%} "
        f"| {counts[False, True]} | {counts[True, False]} | {seconds / len(pairs) * 1000:.1f} |"
    )
    return right


def squad(path, show):
    documents, questions = read_squad(path)
    sizes = (60, 120, 250, 500) if is_chinese(documents[0]) else (150, 300, 600, 1200)
    for size, overlap in [(size, size // 10 * (at % 2)) for at, size in enumerate(sizes)]:
        index, pairs, seconds = Index(documents, size, overlap), [], 0.0
        for number, (case, name, first, last) in enumerate(questions):
            windows = index.search(case.question, TOP_K)
            truth = any(
                doc == name and start <= first and last <= start + len(text)
                for doc, start, text in windows
            )
            began = time.process_time()
            trail = trail_of(case, windows, FORMATS[number % len(FORMATS)])
            seconds += time.process_time() - began
            pairs.append((truth, trail.in_prompt))
            if show and truth != trail.in_prompt:
                gold = documents[name][max(0, first - 60) : last + 40]
                seen = [
                    (mark.sighting.strength.name, trail.call.messages[0].text[slice(*span)][:200])
                    for mark in trail.passages[0].holders
                    if (span := mark.sighting.span)
                ]
                print(f"  {truth} {case.question} {case.expected}\n    {gold!r}\n    {seen}")
        yield report(f"{path.name}, {size}/{overlap}", pairs, seconds)


def lookalikes(path):
    """The gold paragraph with the answer exchanged, or negated, is not evidence."""
    documents, questions = read_squad(path)
    chance, taken = random.Random(0), collections.defaultdict(list)
    for case, name, first, last in questions:
        text, answer = documents[name], case.expected[0]
        if text.lower().count(answer.lower()) > 1:
            continue  # Another sentence may still state it.
        other = chance.choice([each for each, doc, *_ in questions if doc != name]).expected[0]
        changes = {"negated": ("不是" if is_chinese(text) else "not ") + answer}
        if re.search(r"\d", answer):
            changes["another number"] = re.sub(
                r"\d+", lambda m: str(int(m[0]) + 1), answer, count=1
            )
        elif answer.lower() not in other.lower():
            changes["another name or phrase"] = other
        for kind, new in changes.items():
            sighting = passages_of(case)[0].sight(text[:first] + new + text[last:])
            taken[kind].append(bool(sighting and sighting.present))
    for kind, results in sorted(taken.items()):
        print(f"{path.name}, {kind}: {sum(results)} of {len(results)} taken as evidence")


def hotpot(path):
    """A supporting sentence is truly present when the chunks cover it, and absent when they cover
    under half. In between, offsets cannot say whether the part that matters is there."""
    rows = json.loads(path.read_text("utf-8"))
    pages = {title: sentences for row in rows for title, sentences in row["context"]}
    for size, overlap in ((200, 0), (400, 40), (1000, 100)):
        index = Index({title: "".join(parts) for title, parts in pages.items()}, size, overlap)
        pairs, seconds, unclear = [], 0.0, 0
        for number, row in enumerate(rows):
            facts = [(title, at) for title, at in row["supporting_facts"] if at < len(pages[title])]
            evidence = tuple(pages[title][at] for title, at in facts)
            windows = index.search(row["question"], 5)
            case = Case(row["_id"], row["question"], (row["answer"],), evidence)
            began = time.process_time()
            trail = trail_of(case, windows, FORMATS[number % len(FORMATS)])
            seconds += time.process_time() - began
            for (title, at), found in zip(facts, trail.passages, strict=True):
                first = len("".join(pages[title][:at]))
                wanted = set(range(first, first + len(pages[title][at])))
                covered = {
                    offset
                    for doc, start, text in windows
                    if doc == title
                    for offset in range(start, start + len(text))
                }
                share = len(wanted & covered) / len(wanted)
                if 0.5 <= share < 1:
                    unclear += 1
                else:
                    pairs.append((share == 1, bool(found.holders)))
        report(f"{path.name}, {size}/{overlap} ({unclear} partly covered)", pairs, seconds)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("squad", nargs="*", type=Path, help="files in the SQuAD shape")
    parser.add_argument("--hotpot", type=Path, help="a file in the HotpotQA shape")
    parser.add_argument("--show", action="store_true", help="print each disagreement")
    options = parser.parse_args()
    print(
        "| Data, chunk size/overlap | Cases | Present | Right | False present | False absent | ms |"
    )
    print("|---|---|---|---|---|---|---|")
    scores = [score for path in options.squad for score in squad(path, options.show)]
    if options.hotpot:
        hotpot(options.hotpot)
    for path in options.squad:
        lookalikes(path)
    raise SystemExit(any(score < 0.98 for score in scores))


if __name__ == "__main__":
    main()
