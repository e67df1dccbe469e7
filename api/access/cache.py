"""Remembers the outcomes of calls for a short while, in bounded memory."""

import asyncio
import time
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Hashable
from typing import Generic, TypeVar

T = TypeVar("T")


class BriefCache(Generic[T]):
    """Callers who want one key at the same time share one call. A failure is not remembered."""

    def __init__(self, seconds: float, size: int) -> None:
        self._seconds, self._size = seconds, size
        self._known: OrderedDict[Hashable, tuple[float, T]] = OrderedDict()
        self._running: dict[Hashable, asyncio.Task[T]] = {}

    async def get(self, key: Hashable, find: Callable[[], Awaitable[T]]) -> T:
        if (known := self._known.get(key)) and time.monotonic() < known[0]:
            return known[1]
        if key not in self._running:
            task = self._running[key] = asyncio.create_task(self._find(key, find))
            # Whoever waited for it may have given up, and asyncio logs a failure that nobody read.
            task.add_done_callback(lambda done: done.cancelled() or done.exception())
        return await asyncio.shield(self._running[key])

    async def _find(self, key: Hashable, find: Callable[[], Awaitable[T]]) -> T:
        try:
            value = await find()
        finally:
            del self._running[key]
        now = time.monotonic()
        self._known.pop(key, None)
        self._known[key] = now + self._seconds, value
        while self._known and (len(self._known) > self._size or next(iter(self._known.values()))[0] <= now):
            self._known.popitem(last=False)
        return value
