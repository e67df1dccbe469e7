"""Runs tasks until the first of them ends."""

import asyncio
from collections.abc import Coroutine
from typing import Any, TypeVar

T = TypeVar("T")


async def cancel(*tasks: asyncio.Task[Any]) -> None:
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)


async def first_of(*tasks: asyncio.Task[T]) -> T:
    """Raises the error of any that has failed by then. The others go on."""
    finished, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    results = [task.result() for task in finished]
    return results[0]


async def race(*coroutines: Coroutine[Any, Any, T]) -> T:
    """The result of the first to end, once the others are cancelled."""
    tasks = [asyncio.create_task(each) for each in coroutines]
    try:
        return await first_of(*tasks)
    finally:
        await cancel(*tasks)
