"""Checks on what the app returned."""

import functools
import json
import re
from typing import Any

from contexteval.grading.checks.findings import CannotTell, Finding, Subject, found, quoted
from contexteval.grading.statement import statement
from contexteval.grading.text import normalise, tokens

REGEX_LIMIT_S = 1.0

_NUMBER = re.compile(r"-?\d+(\.\d+)?")
_FENCE = re.compile(r"\A\s*```\w*|```\s*\Z")


def exact(argument: Any, subject: Subject) -> Finding:
    if isinstance(argument, dict):
        return regex(argument["pattern"], subject)
    wanted, answer = subject.wanted(argument), _folded(subject.answer)
    if answer in map(_folded, wanted):
        return found(True, "the same as expected")
    if any(text and text in answer for text in map(_folded, wanted)):
        return found(False, "holds the expected text, and more besides", 0.5)
    return found(False, f"is not {' or '.join(map(quoted, wanted))}")


def contains(argument: Any, subject: Subject) -> Finding:
    """All of its own texts, or any one of the case's expected answers."""
    wanted, answer = subject.wanted(argument), _folded(subject.answer)
    absent = [text for text in wanted if _folded(text) not in answer]
    if not absent or (argument is None and len(absent) < len(wanted)):
        return found(True, "holds the text")
    return found(False, f"lacks {', '.join(map(quoted, absent))}", 1 - len(absent) / len(wanted))


def not_contains(argument: Any, subject: Subject) -> Finding:
    answer = _folded(subject.answer)
    present = [text for text in subject.wanted(argument) if _folded(text) in answer]
    return found(not present, f"holds {', '.join(map(quoted, present)) or 'none of the text'}")


def regex(pattern: Any, subject: Subject) -> Finding:
    try:
        match = compiled_regex(str(pattern)).search(subject.answer.strip(), timeout=REGEX_LIMIT_S)
    except TimeoutError:
        raise CannotTell(f"the pattern took over {REGEX_LIMIT_S:g} s. Simplify it") from None
    return found(bool(match), f"{'matches' if match else 'does not match'} {quoted(pattern)}")


@functools.lru_cache(maxsize=1024)
def compiled_regex(pattern: str) -> Any:
    """Raises `ValueError`. Unlike `re`, this library can be given a time limit."""
    import regex as library

    try:
        return library.compile(pattern, library.IGNORECASE)
    except library.error as error:
        raise ValueError(f"{pattern!r} is not a regular expression: {error}") from None


def approx(argument: Any, subject: Subject) -> Finding:
    options = argument if isinstance(argument, dict) else {"value": argument}
    if (target := options.get("value")) is None:
        if len(expected := _numbers(subject.wanted(None)[0])) != 1:
            raise CannotTell("the expected answer is not one number")
        (target,) = expected
    margin = max(options.get("tolerance", 0), abs(target) * (options.get("relative", 0) + 1e-9))
    stated = _numbers(statement(subject.answer))
    # "2 and 3 make 5" repeats its question, and gives one answer.
    numbers = sorted(stated - _numbers(subject.case.question) or stated)
    near = [number for number in numbers if abs(number - target) <= margin]
    shown = ", ".join(f"{number:.12g}" for number in numbers[:8]) or "no number"
    if len(near) != len(numbers) and (near or any(abs(it - target) <= margin for it in stated)):
        raise CannotTell(f"states several numbers, and only some are near {target:.12g}")
    return found(bool(near), f"states {shown}, for {target:.12g} ± {margin:.3g}")


def length(argument: Any, subject: Subject) -> Finding:
    size, least, most = len(subject.answer), argument.get("min", 0), argument.get("max")
    allowed = f"at least {least:,}" if most is None else f"{least:,} to {most:,}"
    passed = least <= size and (most is None or size <= most)
    return found(passed, f"has {size:,} characters, and may have {allowed}")


def non_empty(_: Any, subject: Subject) -> Finding:
    filled = bool(subject.value if subject.trace.answer is None else subject.answer.strip())
    return found(filled, "has output" if filled else "is empty")


def json_path(argument: Any, subject: Subject) -> Finding:
    options = argument if isinstance(argument, dict) else {"path": argument}
    path = options["path"]
    documents = [] if subject.value is None else [subject.value]
    if not documents or subject.trace.answer is not None:
        try:
            documents.append(json.loads(_FENCE.sub("", subject.answer)))
        except (ValueError, RecursionError):
            if not documents:
                return found(False, "the output is not JSON")
    query = compiled_path(path)
    values = next(
        filter(None, ([it.obj for it in query.finditer(_data(d))] for d in documents)), []
    )
    if not values or "equals" not in options:
        return found(bool(values), f"has {'' if values else 'no '}{path}")
    passed = any(same_json(value, options["equals"]) for value in values)
    wanted = "" if passed else f", not {quoted(options['equals'])}"
    return found(passed, f"{path} is {quoted(values[0] if len(values) == 1 else values)}{wanted}")


@functools.lru_cache(maxsize=1024)
def compiled_path(path: str) -> Any:
    """Raises `ValueError`."""
    import jsonpath

    if re.search(r"=~|\b(match|search)\s*\(", path):
        raise ValueError("a path cannot hold a regular expression, which would have no time limit")
    try:
        return jsonpath.compile(re.sub(r"\.(\d+)(?=[.\[]|$)", r"[\1]", path))
    except jsonpath.JSONPathError as error:
        raise ValueError(f"{path!r} is not a JSON path: {error.message}") from None


def same_json(value: Any, wanted: Any) -> bool:
    """Python's own `==` takes true for 1."""
    if isinstance(value, dict) and isinstance(wanted, dict):
        return value.keys() == wanted.keys() and all(same_json(value[k], wanted[k]) for k in value)
    if isinstance(value, list) and isinstance(wanted, list):
        return len(value) == len(wanted) and all(map(same_json, value, wanted))
    return bool(value == wanted) and isinstance(value, bool) == isinstance(wanted, bool)


def _data(document: Any) -> Any:
    """The path library would parse a string again."""
    return json.dumps(document) if isinstance(document, str) else document


def _folded(text: str) -> str:
    return " ".join(normalise(text).casefold().split())


def _numbers(text: str) -> set[float]:
    return {float(token) for token in tokens(text)[0] if _NUMBER.fullmatch(token)}
