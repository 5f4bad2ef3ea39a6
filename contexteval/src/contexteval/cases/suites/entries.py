"""One validated entry of a suite as a case, and a case as an entry again."""

import json
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from contexteval.cases.suites.schema import ROLES, SPEAKERS
from contexteval.cases.suites.validation import Mistake, Path, suggestion
from contexteval.grading.checks.table import KINDS
from contexteval.records.cases import Case, Check
from contexteval_protocol.messages import Turn
from contexteval_protocol.trace import JsonObject, Message, ToolCall

_PLACEHOLDER = re.compile(r"\{(\w+)\}")
_NEEDS_NO_ARGUMENT = ("non_empty",)


def case_of(entry: JsonObject, suite: JsonObject, locate: Callable[[str], str]) -> Case:
    """Raises `Mistake`. `locate` ties a `module:function` to the suite's folder."""
    given = entry.get("input", entry.get("context"))
    turns, turn_checks = _turns(entry.get("turns", ()))
    question = _question(entry, suite, given, turns)
    if system := entry.get("system", suite.get("system")):
        turns = (Turn(Message("system", _text(system))), *(turns or [_asks(question)]))
    expected = _texts(entry.get("expected_answer", entry.get("expected")))
    checks = [*_checks_of(entry, ()), *turn_checks, *_listed(suite, "checks", None)]
    checks = [
        replace(it, argument=locate(it.argument)) if it.kind == "python" else it for it in checks
    ]
    for check in checks:
        if (check.turn or 0) > sum(turn.live for turn in turns) or (check.turn and not turns):
            raise Mistake((), f"a check is for turn {check.turn}, and the case has no such turn.")
    templated = not entry.get("turns") and "prompt" in (entry | suite)
    return Case(
        _text(entry.get("id", entry.get("name", ""))),
        question,
        expected,
        _texts(entry.get("evidence")),
        entry.get("unanswerable", False),
        _texts(entry.get("tags")),
        entry.get("extra", {}),
        given if turns or (isinstance(given, dict | list) and not templated) else None,
        turns,
        () if checks == [Check("answer")] else tuple(checks),
    )


def entry_of(case: Case) -> JsonObject:
    """What a case has beyond a question and its answer."""
    entry = {
        "input": case.input,
        "turns": [_turn_entry(turn) for turn in case.turns],
        "checks": [
            {it.kind: it.argument} | {k: v for k in ("step", "turn") if (v := getattr(it, k))}
            for it in case.checks
        ],
    }
    given = {name: value for name, value in entry.items() if value not in (None, [])}
    return (
        given | {"scorers": []} if case.checks else given | {"checks": ["answer"]} if given else {}
    )


def _question(entry: JsonObject, suite: JsonObject, given: Any, turns: tuple[Turn, ...]) -> str:
    if turns:
        return next(turn.message.text for turn in reversed(turns) if turn.live)
    said = _text(entry.get("question", "" if given is None else given))
    if (prompt := entry.get("prompt", suite.get("prompt"))) is None:
        if not said.strip():
            raise Mistake((), "the case has no input. Give it input, prompt, question or turns.")
        return said
    values = {**(given if isinstance(given, dict) else {}), "input": said}
    # Not str.format: prompts hold braces of their own, as in JSON examples.
    return _PLACEHOLDER.sub(lambda it: _text(values.get(it[1], it[0])), _text(prompt))


def _checks_of(entry: JsonObject, path: Path) -> list[Check]:
    rubric = entry.get("rubric")
    checks = [*_listed(entry, "scorers", path), *_listed(entry, "checks", path)]
    for kind, argument in entry.get("constraints", {}).items():
        checks.append(_check({kind: argument}, (*path, "constraints")))
    covered = any(KINDS[it.kind].uses_expected and _lacks_target(it) for it in checks)
    if "scorers" not in entry:
        if not covered and (
            entry.get("expected_answer") not in (None, []) or entry.get("unanswerable")
        ):
            checks.insert(0, Check("answer"))
        elif not covered and ("expected" in entry or "pattern" in entry):
            checks.insert(0, Check("exact"))
        elif rubric and not isinstance(rubric, list) and Check("llm_judge") not in checks:
            checks.append(Check("llm_judge"))
    if "pattern" in entry:
        pattern = _check({"exact": {"pattern": entry["pattern"]}}, (*path, "pattern"))
        checks = [pattern if it == Check("exact") else it for it in checks]
        checks += [pattern] * (pattern not in checks and "scorers" not in entry)
    if rubric and Check("llm_judge") in checks:
        rated = Check("llm_judge", "\n".join(_texts(rubric)))
        return [rated if it == Check("llm_judge") else it for it in checks]
    return checks + [Check("rubric", it) for it in _texts(rubric) if isinstance(rubric, list)]


def _lacks_target(check: Check) -> bool:
    if check.kind == "approx" and isinstance(check.argument, dict):
        return "value" not in check.argument
    return check.argument is None or check.kind == "llm_judge"


def _listed(entry: JsonObject, key: str, path: Path | None) -> Iterator[Check]:
    """A path of None means that the list is the suite's own."""
    items = entry.get(key, ())
    for index, item in enumerate(
        re.split(r"[,;\s]+", items.strip()) if isinstance(items, str) else items
    ):
        place: Path = ("/", key, index) if path is None else (*path, key, index)
        yield _check({item: None} if isinstance(item, str) else item, place)


def _check(item: JsonObject, path: Path) -> Check:
    kinds = [key for key in item if key not in ("step", "turn")]
    if len(kinds) != 1:
        raise Mistake(path, "an item must name one check. Start each with '- '.")
    if (kind := KINDS.get(name := kinds[0])) is None:
        raise Mistake(path, f"there is no check {name!r}. {suggestion(name, KINDS)}")
    argument = None if name in _NEEDS_NO_ARGUMENT else item[name]
    if argument is None and not (kind.uses_expected or name in _NEEDS_NO_ARGUMENT):
        raise Mistake(path, f"{name} needs a value, as in `- {name}: VALUE`.")
    try:
        kind.validate(argument)
    except ValueError as error:
        raise Mistake(path, f"{error}.") from None
    return Check(name, argument, item.get("step"), item.get("turn"))


def _turns(entries: list[JsonObject]) -> tuple[tuple[Turn, ...], list[Check]]:
    """A user's turn is seeded if it says so, or if the reply to it is."""
    messages = [_message(entry, ("turns", index)) for index, entry in enumerate(entries)]
    users = [index for index, message in enumerate(messages) if message.role == "user"]
    live = [
        at
        for at in users
        if not entries[at].get(
            "seeded",
            "user_seed" in entries[at]
            or (at != users[-1] and messages[at + 1].role in ("assistant", "tool")),
        )
    ]
    if entries and not live:
        raise Mistake(("turns",), "no turn is left for the app to reply to. End with a user's.")
    checks = []
    for at, entry in enumerate(entries):
        own = _turn_checks(entry, ("turns", at))
        if own and at not in live:
            raise Mistake(("turns", at), "this turn is seeded, so there is no reply to check.")
        checks += [replace(check, turn=live.index(at) + 1) for check in own]
    return tuple(Turn(it, at in live) for at, it in enumerate(_linked(messages))), checks


def _turn_checks(entry: JsonObject, path: Path) -> list[Check]:
    expected = list(_texts(entry.get("expected_answer", entry.get("expected")))) or None
    checks = [
        replace(it, argument=expected) if it.argument is None and it.kind in _TEXTUAL else it
        for it in _checks_of(entry, path)
    ]
    for name, value in entry.get("expect", {}).items():
        checks.append(_check({"json_path": {"path": name, "equals": value}}, (*path, "expect")))
    return checks


_TEXTUAL = ("answer", "exact", "contains", "embed")


def _message(entry: JsonObject, path: Path) -> Message:
    speakers = [key for key in (*SPEAKERS, "role") if key in entry]
    if len(speakers) != 1:
        raise Mistake(path, f"a turn needs exactly one of: {', '.join(ROLES)}.")
    key = speakers[0]
    role, said = (entry[key], entry.get("content", "")) if key == "role" else (key, entry[key])
    calls = tuple(
        ToolCall(it.get("id", f"call_{path[-1]}_{n}"), it["name"], _text(it.get("arguments", {})))
        for n, it in enumerate(entry.get("tool_calls", ()))
    )
    return Message(role.removesuffix("_seed"), _text(said), calls, entry.get("tool_call_id"))


def _linked(messages: list[Message]) -> Iterator[Message]:
    """A tool's turn answers the next call that has no result yet."""
    waiting: list[str | None] = []
    for message in messages:
        waiting += [call.id for call in message.tool_calls]
        if message.role == "tool" and waiting:
            message = replace(message, tool_call_id=message.tool_call_id or waiting[0])
            waiting = [it for it in waiting if it != message.tool_call_id]
        yield message


def _turn_entry(turn: Turn) -> JsonObject:
    message = turn.message
    calls = [
        {"id": it.id, "name": it.name, "arguments": json.loads(it.arguments)}
        for it in message.tool_calls
    ]
    more = {"tool_calls": calls, "tool_call_id": message.tool_call_id}
    entry = {message.role: message.text, "seeded": not turn.live}
    return entry | {name: value for name, value in more.items() if value}


def _asks(question: str) -> Turn:
    return Turn(Message("user", question), live=True)


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _texts(value: Any) -> tuple[str, ...]:
    return tuple(map(_text, value if isinstance(value, list) else [] if value is None else [value]))
