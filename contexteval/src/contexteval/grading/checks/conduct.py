"""Checks on how the app got to its answer. What was not observed cannot pass."""

import json
from collections import Counter
from typing import Any

from contexteval.grading.checks.findings import CannotTell, Finding, Subject, found, quoted, texts
from contexteval.grading.checks.output import same_json
from contexteval.records.runs import Spend
from contexteval.records.trajectory import ToolUse, tool_uses
from contexteval.words import count_of, money

_NOT_SEEN = "no {} was captured. `contexteval check` shows what is hooked"


def max_steps(limit: Any, subject: Subject) -> Finding:
    calls = sum(call.generates for call in subject.trace.calls)
    if not calls:
        raise CannotTell(_NOT_SEEN.format("model call"))
    reason = f"made {count_of(calls, 'model call')}, and may make {limit:g}"
    return _if_all_was_seen(subject, found(calls <= limit, reason))


def max_duration_ms(limit: Any, subject: Subject) -> Finding:
    taken = subject.trace.latency_ms
    return found(taken <= limit, f"took {taken:,.0f} ms, and may take {limit:,.0f}")


def max_cost(limit: Any, subject: Subject) -> Finding:
    spend = sum(map(Spend.of, subject.trace.calls), Spend())
    if not spend.calls:
        raise CannotTell(_NOT_SEEN.format("model call"))
    within = spend.priced_cost <= limit
    if within and spend.cost is None:
        raise CannotTell("the price of a call is unknown. Add it under [prices] in the config")
    reason = f"cost {money(spend.priced_cost)}, and may cost ${limit:g}"
    return _if_all_was_seen(subject, found(within, reason))


def tool_sequence(names: Any, subject: Subject) -> Finding:
    called = [use.name for use in _uses(subject)]
    left, wanted = iter(called), texts(names)
    for index, name in enumerate(wanted):
        if name not in left:
            after = f" after {wanted[index - 1]}" if index else ""
            reason = f"did not call {name}{after}; called {_listed(called)}"
            return _if_all_was_seen(subject, found(False, reason, index / len(wanted)), "failed")
    return found(True, f"called {_listed(called)}")


def no_repeat_calls(limit: Any, subject: Subject) -> Finding:
    counts = Counter(
        (use.name, json.dumps(use.arguments, sort_keys=True)) for use in _uses(subject)
    )
    for (name, arguments), times in counts.most_common(1):
        if times >= limit:
            return found(False, f"called {name} {times} times with {quoted(arguments)}")
    return _if_all_was_seen(subject, found(True, f"made no tool call {limit:g} times"))


def tool_called(names: Any, subject: Subject) -> Finding:
    called = [use.name for use in _uses(subject)]
    absent = [name for name in texts(names) if name not in called]
    reason = f"did not call {', '.join(absent)}; " * bool(absent) + f"called {_listed(called)}"
    return _if_all_was_seen(subject, found(not absent, reason), "failed")


def tool_not_called(names: Any, subject: Subject) -> Finding:
    called = [use.name for use in _uses(subject)]
    passed = set(texts(names)).isdisjoint(called)
    return _if_all_was_seen(subject, found(passed, f"called {_listed(called)}"))


def tool_called_with(wanted: Any, subject: Subject) -> Finding:
    """Arguments that the check does not name may be anything."""
    name, arguments = wanted["name"], wanted["arguments"]
    given = [use.arguments for use in _uses(subject) if use.name == name]
    for each in given:
        if isinstance(each, dict) and same_json(
            {k: each[k] for k in arguments if k in each}, arguments
        ):
            return found(True, f"called {name} with {quoted(each)}")
    reason = f"called {name} only with {quoted(given)}" if given else f"did not call {name}"
    return _if_all_was_seen(subject, found(False, reason), "failed")


def _uses(subject: Subject) -> list[ToolUse]:
    uses = tool_uses(subject.trace)
    if not uses and not any(call.generates for call in subject.trace.calls):
        raise CannotTell(_NOT_SEEN.format("model call or tool call"))
    return uses


def _if_all_was_seen(subject: Subject, finding: Finding, verdict: str = "passed") -> Finding:
    """That verdict rests on something not happening, which a trace with a gap cannot show."""
    for note in subject.trace.notes if finding.verdict == verdict else ():
        if note.kind in ("capture", "ownership"):
            raise CannotTell(f"the trace may lack a call. {note.text}")
    return finding


def _listed(names: list[str]) -> str:
    return ", ".join(names[:20]) + ", …" * (len(names) > 20) or "no tool"
