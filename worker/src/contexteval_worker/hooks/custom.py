"""`@contexteval.retriever`, for a search function that no hook covers. Cheap to import."""

import contextlib
import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar, overload

from contexteval_worker.hooks import runtime

F = TypeVar("F", bound=Callable[..., Any])
Text = str | int | Callable[[Any], str]

_COUNTS = ("top_k", "k", "limit", "n_results", "n", "num_results", "max_results", "count")
_FIND: Any = object()


@overload
def retriever(function: F, /, *, top_k: str | None = ..., text: Text = ...) -> F: ...
@overload
def retriever(*, top_k: str | None = ..., text: Text = ...) -> Callable[[F], F]: ...
def retriever(function: Any = None, /, *, top_k: str | None = _FIND, text: Text = "text") -> Any:
    """Record a search function's results, and let contexteval change them in replays.

    The function returns strings, dicts or objects, best first. An item's `id` is kept.

    Args:
        top_k: The parameter that sets how many results come back. By default a usual name
            such as `top_k`, `k` or `limit` is looked for. None means that the count is fixed.
        text: The key or attribute that holds an item's text, or a function that returns it.
    """
    if function is None:
        return functools.partial(retriever, top_k=top_k, text=text)
    if isinstance(function, staticmethod | classmethod):
        return type(function)(retriever(function.__func__, top_k=top_k, text=text))
    if not callable(function):
        raise TypeError('retriever() takes its options by name: @retriever(top_k="limit")')
    name = getattr(function, "__qualname__", type(function).__name__)
    count = _count_parameter(function, name, top_k)
    runtime.state.decorated[f"@retriever {name}"] = None

    @functools.cache
    def hooked() -> Any:
        from contexteval_worker.hooks.retrieval.function import Decorated

        return Decorated(function, name, count, top_k is None, text)

    def chosen() -> Any:
        return hooked() if runtime.state.recording else function

    return functools.wraps(function)(like(function, chosen))


def _count_parameter(function: Any, name: str, top_k: str | None) -> str | None:
    parameters = inspect.signature(function).parameters
    if top_k is _FIND:
        return next((count for count in _COUNTS if count in parameters), None)
    takes_any = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
    if top_k is not None and top_k not in parameters and not takes_any:
        raise TypeError(
            f"{name}() has no parameter {top_k!r}. Name the one that sets the number of results, "
            "or pass top_k=None if the number is fixed."
        )
    return top_k


def like(function: Any, chosen: Callable[[], Any]) -> Any:
    """A wrapper of the same kind, since frameworks inspect that to decide how to call it."""

    def call(*args: Any, **kwargs: Any) -> Any:
        return chosen()(*args, **kwargs)

    async def call_async(*args: Any, **kwargs: Any) -> Any:
        return await chosen()(*args, **kwargs)

    def generate(*args: Any, **kwargs: Any) -> Any:
        yield from chosen()(*args, **kwargs)

    async def generate_async(*args: Any, **kwargs: Any) -> Any:
        found = chosen()(*args, **kwargs)
        items = await found if inspect.isawaitable(found) else found
        async with contextlib.aclosing(items):
            async for item in items:
                yield item

    if inspect.isasyncgenfunction(function):
        return generate_async
    if inspect.iscoroutinefunction(function):
        return call_async
    return generate if inspect.isgeneratorfunction(function) else call
