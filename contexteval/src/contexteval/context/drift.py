"""What changed in the context from one call to the next."""

from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from contexteval.context.sections import Layout, Section

_ONLY_ADDED = ("history", "tool_result")
"""A window that slides drops some and adds others. None of them was edited."""


@dataclass(frozen=True, slots=True)
class Drift:
    """Sections by their index: `removed` in the earlier call, and `added` in the later."""

    added: list[int]
    removed: list[int]
    changed: list[tuple[int, int]]

    def __str__(self) -> str:
        counts = (("added", self.added), ("removed", self.removed), ("changed", self.changed))
        return ", ".join(f"{len(it):,} {name}" for name, it in counts if it) or "no change"


def drift(before: Layout, after: Layout) -> Drift:
    """A section that moved, or that became history, did not change."""
    gone: defaultdict[tuple[str, str], deque[int]] = defaultdict(deque)
    removed = dict.fromkeys(_only_in(before.sections, after.sections))
    for at in removed:
        if (it := before.sections[at]).type not in _ONLY_ADDED:
            gone[it.type, it.source].append(at)
    added, changed = [], []
    for at in _only_in(after.sections, before.sections):
        if earlier := gone.get((after.sections[at].type, after.sections[at].source)):
            changed.append((old := earlier.popleft(), at))
            del removed[old]
        else:
            added.append(at)
    return Drift(added, list(removed), changed)


def _only_in(ours: Sequence[Section], theirs: Sequence[Section]) -> Iterator[int]:
    left = Counter([it.identity for it in theirs])
    for at, section in enumerate(ours):
        if left[section.identity]:
            left[section.identity] -= 1
        else:
            yield at
