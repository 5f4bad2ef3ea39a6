"""The smallest set of chunks that makes an answer wrong."""

from collections.abc import Awaitable, Callable, Sequence
from typing import TypeVar

T = TypeVar("T")

_MOST_SEARCHED_FOR = 3


async def smallest_cause(
    suspects: Sequence[T], fails_with: Callable[[list[T]], Awaitable[bool]], hunch: bool = False
) -> list[T]:
    """The answer is known to be wrong with all `suspects`, and right with none.

    Each culprit takes a binary search for the shortest failing prefix. With `hunch`, the first
    suspect is tried alone before that. If it takes many chunks, their bulk is the cause, and the
    set is not narrowed to the end.
    """
    if hunch and len(suspects) > 1 and await fails_with([suspects[0]]):
        return [suspects[0]]
    found: list[T] = []
    left = list(suspects)
    while len(found) < _MOST_SEARCHED_FOR:
        passes, fails = 0, len(left)
        while fails - passes > 1:
            middle = (passes + fails) // 2
            if await fails_with([*left[:middle], *found]):
                fails = middle
            else:
                passes = middle
        found.insert(0, left[passes])
        left = left[:passes]
        if not left or await fails_with(found):
            return found
    return [*left, *found]
