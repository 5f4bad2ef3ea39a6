"""How often does the free matcher pass a wrong answer, or need a judge for a right one?

    python benchmarks/matcher.py xquad.en.json xquad.zh.json [--with-judge] [--show FAMILY]

Each question's answer is put into sentence forms whose truth is known by construction. In a form,
{a} is the right answer, {w} the answer to another question on the same paragraph or article, {n}
the right answer with its number changed, {q} the question, {s} the paragraph's sentence that holds
the answer, and {A} and {W} the question with {a} or {w} in place of its question word.
"""

import argparse
import collections
import random
import re
import time
from pathlib import Path

from matcher_forms import FORMS

from contexteval.cases.importing import read_cases
from contexteval.grading.matcher import match

ASKING = {
    "en": r"(?i)\b(?:how (?:many|much|long)|(?:what|which) year|what|which|whom?|when|where)\b",
    "zh": r"什么时候|哪一?年|多少|什么|哪里|何时|谁",
}
ARTICLES = re.compile(r"\b(?:the|an?)\b")


def squeezed(text):
    return re.sub(r"\W", "", ARTICLES.sub("", text.lower()))


def rival_of(case, neighbours, rng):
    """An answer of the same kind where there is one, and never a part of the right one."""
    right = squeezed(case.expected[0])

    def kind(text):
        return bool(re.search(r"\d", text)), text[:1].isupper()

    def distance(other):
        return kind(other.expected[0]) != kind(case.expected[0]), other.evidence != case.evidence

    others = [
        other
        for other in neighbours
        if right not in (text := squeezed(other.expected[0])) and text not in right
    ]
    rng.shuffle(others)
    return min(others, key=distance).expected[0]


def renumbered(answer, rng):
    number = re.search(r"\d+(?:[.,]\d+)*", answer)
    if number:
        whole = number.start() == 0 and number[0].isdigit()
        form = rng.choice(["{}.5", "-{}", "1{}", "{}0", "1,{}"] if whole else ["1{}"])
        return answer[: number.start()] + form.format(number[0]) + answer[number.end() :]
    return None


def sentence_of(case):
    start, text = case.extra["answer_start"], case.evidence[0]
    stop = start + len(case.expected[0])
    ends = [0, *(it.end() for it in re.finditer(r"(?<=\w\w)[.!?] (?=[A-Z])|[。！？]", text))]
    first = max(end for end in ends if end <= start)
    return text[first : min((end for end in ends if end >= stop), default=len(text))].strip()


def parts_of(case, neighbours, language, rng):
    right, wrong = case.expected[0], rival_of(case, neighbours, rng)
    parts = {"a": right, "w": wrong, "q": case.question, "s": sentence_of(case)}
    parts["n"] = renumbered(right, rng)
    swapped = parts["s"].replace(right, wrong)
    parts["S"] = swapped if swapped != parts["s"] else None
    if asking := re.search(ASKING[language], case.question):
        before, after = case.question[: asking.start()], case.question[asking.end() :]
        for name, text in (("A", right), ("W", wrong)):
            parts[name] = (before + text + after).rstrip("?？ .。")
    return {name: text for name, text in parts.items() if text}


def answers(path):
    cases = read_cases(path).cases
    language = "en" if cases[0].question.isascii() else "zh"
    articles = collections.defaultdict(list)
    for case in cases:
        articles[case.extra["title"]].append(case)
    rng = random.Random(0)
    for case in cases:
        parts = parts_of(case, articles[case.extra["title"]], language, rng)
        for group, families in FORMS.items():
            for family, forms in families.items():
                for form in forms[language]:
                    if set(re.findall(r"{(\w)}", form)) <= parts.keys():
                        yield group, family, case, form.format(**parts)


def measure(path, shown, strict):
    passed, total, examples = collections.Counter(), collections.Counter(), []
    samples = list(answers(path))
    started = time.process_time()
    for group, family, case, answer in samples:
        grade = match(case, answer, strict)
        for key in ((group, family), (group, "")):
            total[key] += 1
            passed[key] += grade.verdict == "passed"
        if shown in (group, family) and (grade.verdict == "passed") == ("wrong" in group):
            examples.append(f"{case.question} | {case.expected[0]} | {answer!r} | {grade.reason}")
    each = (time.process_time() - started) / len(samples)
    print(f"\n{path.name}: {len(samples):,} answers, {each * 1e6:.0f} µs of CPU each")
    for group, families in FORMS.items():
        for family in ("", *families):
            key, name = (group, family), f"  {family}" if family else group
            print(f"{name:<32}{passed[key]:>7,} of {total[key]:>6,} pass", end="")
            print(f"{passed[key] / total[key]:>9.2%}")
    print(*random.Random(0).sample(examples, min(40, len(examples))), sep="\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("files", nargs="+", type=Path, help="SQuAD files, in English or Chinese")
    parser.add_argument("--show", metavar="FAMILY", help="print some of this family's mistakes")
    parser.add_argument("--with-judge", action="store_true", help="match as when there is a judge")
    arguments = parser.parse_args()
    for file in arguments.files:
        measure(file, arguments.show, arguments.with_judge)
