"""Follow a generator of results at the app's own pace, since each item may cost a request."""

import contextlib
import inspect
import itertools
from collections.abc import AsyncIterator, Callable, Iterator
from typing import Any

from contexteval_worker.recorder import Recorder

Inside = Callable[[], contextlib.AbstractContextManager[None]]


def is_lazy(result: object) -> bool:
    # Other iterators, such as a database cursor, have methods that a generator would lose.
    plain = isinstance(result, map | filter | itertools.islice)
    return plain or inspect.isgenerator(result) or inspect.isasyncgen(result)


class Follower:
    """Calls `report` once with the items taken: when the app stops, or else when its case ends."""

    def __init__(
        self,
        recorder: Recorder,
        inside: Inside,
        report: Callable[[list[Any], Exception | None], None],
    ) -> None:
        self._recorder, self._inside = recorder, inside
        self._reports = [report]
        self._items: list[Any] = []
        recorder.at_end(self._finish)

    def follow(self, source: Any) -> Any:
        return self._follow_async(source) if inspect.isasyncgen(source) else self._follow(source)

    def _follow(self, source: Iterator[Any]) -> Iterator[Any]:
        with self._finishing():
            while True:
                with self._inside():
                    item = next(source, self)
                if item is self:
                    return
                self._items.append(item)
                yield item

    async def _follow_async(self, source: Any) -> AsyncIterator[Any]:
        async with contextlib.aclosing(source):
            with self._finishing():
                while True:
                    with self._inside():
                        item = await anext(source, self)
                    if item is self:
                        return
                    self._items.append(item)
                    yield item

    @contextlib.contextmanager
    def _finishing(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self._finish(error)
            raise
        finally:
            self._finish()

    def _finish(self, error: Exception | None = None) -> None:
        self._recorder.forget(self._finish)
        if self._reports:
            self._reports.pop()(self._items, error)
