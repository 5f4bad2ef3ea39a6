"""Find the cases in a JSON or YAML document, and flatten other tools' nested shapes."""

from collections.abc import Callable, Iterator
from typing import Any

from contexteval.cases.columns import EVIDENCE, EXPECTED, header_score, listing, plain_name
from contexteval.cases.rows import Row, Rows
from contexteval.errors import UserError

Path = tuple[str | int, ...]
"""Keys and indexes, starting with the number of the document in its file."""

_CONTAINERS = ("cases", "testcases", "tests", "examples", "goldens", "data", "results", "samples")
_NESTED = frozenset(("paragraphs", "supporting_facts", "conversationTurns", "inputs", "vars"))
_WRONG_SHAPE = (KeyError, IndexError, TypeError, AttributeError, ValueError)


def rows_in(name: str, documents: list[Any], place: Callable[[Path], str]) -> Rows:
    rows: list[Row] = []
    paths: list[Path] = []
    notices: list[str] = []
    shape = None
    for path, item in _items(name, documents):
        if not isinstance(item, dict):
            raise UserError(
                f"{name}, {place(path)}: a case must be an object with a question and an "
                f"expected_answer, but this is {str(item)[:40]!r}."
            )
        found = None if _NESTED.isdisjoint(item) else _shape_of(item)
        if found is None:
            rows.append(item)
            paths.append(path)
            continue
        shape, flatten = found
        try:
            for inner, row in flatten(item, notices):
                rows.append(row)
                paths.append(path + inner)
        except _WRONG_SHAPE as error:
            problem = f"it has no {error}" if isinstance(error, KeyError) else error
            raise UserError(
                f"{name}, {place(path)}: this looks like {shape} data, but is not ({problem})."
            ) from error
    notices = [f"{name}: {notice}" for notice in dict.fromkeys(notices)]
    return Rows(name, rows, lambda index: place(paths[index]), shape=shape, notices=notices)


def _items(name: str, documents: list[Any]) -> Iterator[tuple[Path, Any]]:
    for number, document in enumerate(documents):
        path: Path = (number,)
        if isinstance(document, dict) and (len(documents) == 1 or "cases" in document):
            if (key := _container(name, document)) is not None:
                path, document = (number, key), document[key]
            elif _is_columns(document):
                columns = zip(*document.values(), strict=True)
                yield from ((path, dict(zip(document, row, strict=True))) for row in columns)
                continue
        if not isinstance(document, list):
            yield path, document
            continue
        for index, item in enumerate(document):
            if item is not None and item != {}:
                yield (*path, index), item


def _container(name: str, document: Row) -> str | None:
    lists = {
        plain_name(key): key
        for key, value in document.items()
        if isinstance(value, list) and all(isinstance(item, dict) for item in value[:1])
    }
    if key := next((lists[it] for it in _CONTAINERS if it in lists), None):
        return key
    if header_score(document, {}) > 1 or _shape_of(document):
        return None
    if len(lists) > 1:
        raise UserError(f"{name} holds several lists. {listing(lists.values())} Name one 'cases'.")
    return next(iter(lists.values()), None)


def _is_columns(document: Row) -> bool:
    """A list for each column, as Ragas' own examples and `Dataset.to_dict()` have it."""
    lengths = {len(value) if isinstance(value, list) else -1 for value in document.values()}
    return len(lengths) == 1 and lengths != {-1} and header_score(document, {}) > 1


Flat = Iterator[tuple[Path, Row]]


def _shape_of(item: Row) -> tuple[str, Callable[[Row, list[str]], Flat]] | None:
    if isinstance(item.get("paragraphs"), list) and "question" not in item:
        return "SQuAD", _squad
    if isinstance(item.get("supporting_facts"), list | dict) and "context" in item:
        return "HotpotQA", _hotpot
    if "conversationTurns" in item:
        return "Bedrock", _bedrock
    if isinstance(item.get("inputs"), dict):
        return "LangSmith", _langsmith
    if isinstance(item.get("vars"), dict):
        return "promptfoo", _promptfoo
    return None


def _squad(article: Row, notices: list[str]) -> Flat:
    for number, paragraph in enumerate(article["paragraphs"]):
        for index, entry in enumerate(paragraph["qas"]):
            answers = entry.get("answers") or []
            impossible = bool(entry.get("is_impossible"))
            row = {
                "id": entry.get("id"),
                "question": entry.get("question"),
                EXPECTED: [] if impossible else [answer["text"] for answer in answers],
                EVIDENCE: None if impossible else paragraph["context"],
                "unanswerable": impossible,
                "title": article.get("title"),
                "answer_start": answers[0].get("answer_start") if answers else None,
            }
            yield ("paragraphs", number, "qas", index), row


def _hotpot(item: Row, notices: list[str]) -> Flat:
    context, facts = item["context"], item["supporting_facts"]
    if isinstance(context, dict):
        context = zip(context["title"], context["sentences"], strict=True)
    if isinstance(facts, dict):
        facts = zip(facts["title"], facts["sent_id"], strict=True)
    sentences = dict(context)
    passages: list[str] = []
    last = None
    for title, index in facts:
        if not 0 <= index < len(sentences.get(title, ())):
            notices.append("some supporting facts point outside their context, and were left out.")
            continue
        sentence = sentences[title][index].strip()
        if last == (title, index - 1):
            passages[-1] += " " + sentence
        else:
            passages.append(sentence)
        last = title, index
    rest = {key: value for key, value in item.items() if key not in ("context", "supporting_facts")}
    yield (), rest | {EVIDENCE: passages}


def _bedrock(item: Row, notices: list[str]) -> Flat:
    turn, *later = item["conversationTurns"]
    if later:
        notices.append("took only the first turn of each conversation.")

    def text(message: Row) -> str:
        return "\n".join(part["text"] for part in message["content"])

    row = {
        "question": text(turn["prompt"]),
        EXPECTED: [text(message) for message in turn.get("referenceResponses") or ()],
        EVIDENCE: [text(message) for message in turn.get("referenceContexts") or ()],
        "recorded_answer": (turn.get("output") or {}).get("text"),
    }
    yield (), row


def _langsmith(item: Row, notices: list[str]) -> Flat:
    row = {key: value for key, value in item.items() if key not in ("inputs", "outputs")}
    for side in ("inputs", "outputs"):
        row |= {f"{side}.{key}": value for key, value in (item.get(side) or {}).items()}
    yield (), row


def _promptfoo(item: Row, notices: list[str]) -> Flat:
    """The same columns as promptfoo's CSV form."""
    row = dict(item["vars"])
    row["__description"] = item.get("description")
    row["__expected"] = None
    for number, check in enumerate(item.get("assert") or (), 1):
        value = check.get("value", "")
        if isinstance(value, list):
            value = ",".join(str(part).replace(",", "\\,") for part in value)
        row[f"__expected{number}"] = f"{check['type']}: {value}"
    yield (), row
