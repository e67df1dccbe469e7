"""Runs the tasks of a command that keeps running."""

import asyncio
import signal
from collections.abc import Awaitable, Callable

Task = Callable[[asyncio.Event], Awaitable[None]]


def run_until_stopped(stop: asyncio.Event, *tasks: Task) -> None:
    """A signal, or the end of any task, asks the rest to finish what they have in hand."""

    async def run_one(task: Task) -> None:
        try:
            await task(stop)
        finally:
            stop.set()

    async def run_all() -> None:
        for each in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(each, stop.set)
        for outcome in await asyncio.gather(*map(run_one, tasks), return_exceptions=True):
            if outcome is not None:
                raise outcome

    asyncio.run(run_all())
