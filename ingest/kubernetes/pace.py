"""How long the watcher waits for things."""

import asyncio
import random
from contextlib import suppress
from dataclasses import dataclass


@dataclass(frozen=True)
class Pace:
    """In seconds."""

    # The server is asked to end each watch after about this long. That it does proves the watch was alive.
    request_seconds: int = 30
    # A watch that has not ended this long after it should is taken for dead.
    silence: float = 5
    # Between two rounds of discovery.
    discovery: float = 5
    # An API server that is starting may not yet list every kind that it has.
    absence: float = 60
    # The longest wait before a forbidden kind is tried again.
    forbidden: float = 30
    # How often an unbroken span of coverage is journalled.
    span: float = 3600


class Backoff:
    def __init__(self) -> None:
        self.failures = 0

    async def wait(self, at_least: float = 0, longest: float = 5) -> None:
        delay = min(longest, 0.1 * 2 ** min(self.failures, 16))
        self.failures += 1
        await asyncio.sleep(min(at_least, 300) + delay * random.uniform(0.5, 1))


async def wait_for(event: asyncio.Event, seconds: float) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
