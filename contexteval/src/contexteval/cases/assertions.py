"""promptfoo's assertions, as expected answers where they state one. None is ever executed."""

import re
from collections.abc import Iterable

from contexteval.cases.cells import split_commas

_STATING = "equals|i?contains|i?contains-all|i?contains-any|starts-with|factuality|similar"
_OTHERS = (
    r"not-[\w-]+|is-[\w-]+|contains-[\w-]+|javascript|fn|eval|python|ruby|file|regex|webhook|grade"
    r"|llm-rubric|g-eval|model-graded-[\w-]+|answer-relevance|context-[\w-]+|classifier|moderation"
    r"|cost|latency|levenshtein|perplexity[\w-]*|rouge-\w|bleu|gleu|meteor|select-best|word-count"
)
_ASSERTION = re.compile(
    rf"(?:({_STATING})|{_OTHERS})(?:\([\d.]*\))?\s*(?::(.*)|(?<=-json)|(?<=-xml)|(?<=-sql))",
    re.DOTALL,
)


def expected_from(assertions: Iterable[str]) -> tuple[list[str], list[str]]:
    """The acceptable answers, and the assertions that state none."""
    required: list[list[str]] = []
    unused: list[str] = []
    for text in assertions:
        found = _ASSERTION.fullmatch(text)
        kind, value = (found[1], (found[2] or "").strip()) if found else ("equals", text)
        if not kind or not value or value.startswith("file://") or "{{" in value:
            unused.append(text)
        elif kind.endswith("-any"):
            required.append(split_commas(value))
        elif kind.endswith("-all"):
            required += [[part] for part in split_commas(value)]
        else:
            required.append([value])
    if len(required) == 1:
        return required[0], unused
    # All assertions must hold, whereas any one expected answer is enough.
    joined = " and ".join(" or ".join(choices) for choices in required)
    return [joined] if joined else [], unused
