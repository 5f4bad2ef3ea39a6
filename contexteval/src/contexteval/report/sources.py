"""An inventory of sources in the terminal."""

import itertools
from collections import Counter

from contexteval.records.sources import describe_sources
from contexteval.report.terminal import one_line, out, status, styled
from contexteval.sources.inventory import Inventory
from contexteval.words import count_of, some_of

_MOST_LISTED = 20


def print_sources(run_id: int | None, found: Inventory, everything: bool) -> None:
    if not found.sources:
        out("Found no document or instruction file. Add other kinds with --include '*.json'.")
        return
    out(styled(f"{'Status':<12}{'Tokens':>9}  {'SHA-256':<10}File", bold=True))
    for name, group in itertools.groupby(found.sources, lambda it: it.status):
        for it in itertools.islice(group, None if everything else _MOST_LISTED):
            tokens = "" if it.tokens is None else f"~{it.tokens:,}"
            remark = "; ".join(
                filter(None, ["instructions" * (it.kind == "instructions"), it.note])
            )
            facts = f"{tokens:>9}  {(it.sha256 or '')[:8]:<10}{one_line(it.path, 500)}"
            out(status(name, 12), facts, styled(remark and f"  {one_line(remark)}", dim=True))
        if more := sum(1 for _ in group):
            out(styled(f"{'':<12}and {more:,} more, which --all lists", dim=True))
    tokens = count_of(sum(it.tokens or 0 for it in found.sources), "token")
    counts = describe_sources(Counter(it.status for it in found.sources))
    out(f"\n{'' if run_id is None else f'Run {run_id}: '}{counts}. About {tokens} in all.")
    if found.elsewhere:
        out(f"The run also retrieved from files that are not here: {some_of(found.elsewhere)}.")
    if found.sources[0].status == "stale":
        out("Index the stale files again, and repeat the run.")
