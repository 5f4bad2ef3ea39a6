"""A call's context in the terminal: its sections, what was left out, and what changed."""

import itertools
import textwrap
from collections.abc import Iterator

from contexteval.context.drift import drift
from contexteval.context.left_out import left_out, packings_of
from contexteval.context.sections import Layout, Layouts, Section
from contexteval.report.terminal import one_line, out, styled
from contexteval.words import count_of, without_data_urls

_MOST_LISTED = 8


def describe_total(layout: Layout) -> str:
    tokens = count_of(layout.total, "token")
    return f"about {tokens}, estimated" if layout.estimated else f"{tokens}, as reported"


def caveat(layouts: Layouts) -> str | None:
    if layouts.trace.is_readable:
        return None
    text = "The trace is redacted, so sections follow the messages, and chunks cannot be found."
    return text + " An edit that keeps the length may be missed." * (
        layouts.trace.redaction != "hash"
    )


def context_lines(layouts: Layouts, layout: Layout, most: int | None = _MOST_LISTED) -> list[str]:
    """`most` bounds each list."""
    about, total = "~" * (not layout.counted), layout.total or 1
    lines = [
        f"{kind.replace('_', ' '):<16}{about + format(tokens, ','):>9}{tokens / total:>6.0%}"
        for kind, tokens in layout.by_type()
    ]
    for it in packings_of(layouts, layout):
        lines.append(f"Budget: {it.used:,} of {it.budget:,} tokens used.")
    absent = (
        f"{it.name}: {' '.join(filter(None, [it.reason.replace('_', ' '), _aside(it.detail)]))}"
        for it in left_out(layouts, layout)
    )
    lines += _listed("Left out:", absent, most)
    if layout.number > 1:
        before = layouts.all[layout.number - 2]
        found = drift(before, layout)
        changes = itertools.chain(
            (_change("changed", layout.sections[at]) for _, at in found.changed),
            (_change("removed", before.sections[at]) for at in found.removed),
            (_change("added", layout.sections[at]) for at in found.added),
        )
        heading = f"Since call {before.number}: {found}."
        lines += _listed(heading, changes, most) or [heading]
    return lines + list(filter(None, [caveat(layouts)]))


def print_context(layouts: Layouts, layout: Layout) -> None:
    """One call in full."""
    heading = f"Call {layout.number} of {len(layouts.all)}, to {layout.call.model}"
    out(styled(f"{heading}: {describe_total(layout)}", bold=True))
    out(textwrap.indent("\n".join(context_lines(layouts, layout, None)), "  "))
    for it, tokens in zip(layout.sections, layout.tokens, strict=True):
        size = "~" * (not layout.counted) + count_of(tokens, "token")
        facts = f" {one_line(it.source)}, {size}" + ", shortened" * (not it.whole)
        out("\n", styled(it.type.replace("_", " "), bold=True), styled(facts, dim=True))
        out(textwrap.indent(without_data_urls(it.text).strip(), "  "))


def _aside(text: str) -> str:
    return text and f"({text})"


def _change(verb: str, section: Section) -> str:
    return f"{verb} {section.type.replace('_', ' ')} [{section.source}] {section.text[:2000]}"


def _listed(heading: str, items: Iterator[str], most: int | None) -> list[str]:
    lines = [f"  {one_line(it)}" for it in itertools.islice(items, most)]
    if more := sum(1 for _ in items):
        lines.append(f"  and {more:,} more")
    return [heading, *lines] if lines else []
