"""Write corpus.jsonl and cases.jsonl from a file in the SQuAD or the HotpotQA shape."""

import argparse
import json
import random
from pathlib import Path


def from_squad(data):
    """The evidence is the whole paragraph, as the data gives it."""
    documents, cases = {}, []
    for article in data["data"]:
        for number, paragraph in enumerate(article["paragraphs"], 1):
            documents[f"{article['title']}/{number}"] = text = paragraph["context"]
            cases += [
                (item["id"], item["question"], item["answers"][0]["text"], [text])
                for item in paragraph["qas"]
            ]
    return documents, cases


def from_hotpot(rows):
    """The evidence is the supporting sentences."""
    pages = {title: sentences for row in rows for title, sentences in row["context"]}
    cases = []
    for row in rows:
        facts = [pages[title][at : at + 1] for title, at in row["supporting_facts"]]
        evidence = [sentence.strip() for fact in facts for sentence in fact]
        cases.append((row["_id"], row["question"], row["answer"], evidence))
    return {title: "".join(sentences) for title, sentences in pages.items()}, cases


def write(name, fields, rows):
    lines = (json.dumps(dict(zip(fields, row, strict=True))) + "\n" for row in rows)
    Path(__file__).with_name(name).write_text("".join(lines), encoding="utf-8")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="such as xquad.en.json")
    parser.add_argument("--questions", type=int, default=200, help="the size of the sample")
    options = parser.parse_args()
    data = json.loads(options.data.read_bytes())
    documents, cases = from_hotpot(data) if isinstance(data, list) else from_squad(data)
    sample = random.Random(0).sample(cases, min(options.questions, len(cases)))
    write("corpus.jsonl", ("id", "text"), documents.items())
    write("cases.jsonl", ("id", "question", "expected_answer", "evidence"), sample)
    print(f"Wrote {len(documents)} documents and {len(sample)} cases.")


if __name__ == "__main__":
    main()
