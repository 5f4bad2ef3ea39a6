"""Put many questions to the judge, for the commands that do not run the app."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from typing import TypeVar

from contexteval.errors import UserError

T = TypeVar("T")


async def in_lanes(items: Iterable[T], lanes: int, work: Callable[[T], Awaitable[None]]) -> None:
    """After a `UserError` nothing more begins, and the calls that are paid for may still end."""
    remaining = iter(items)
    errors: list[UserError] = []

    async def lane() -> None:
        try:
            while not errors and (item := next(remaining, None)) is not None:
                await work(item)
        except UserError as error:
            errors.append(error)

    async with asyncio.TaskGroup() as group:
        for _ in range(lanes):
            group.create_task(lane())
    if errors:
        raise errors[0]
