"""Keeps the feed up to date beside a watcher, for servers whose database role can only read."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress

import structlog

from history.errors import HistoryError
from store.postgres.database import Database
from store.queries.feed.serving import Keeper

# It shares the watcher's interpreter, so it rests this many times as long as it has worked.
_REST = 15
_SHORTEST_REST_SECONDS = 1

_log = structlog.get_logger()


async def keep_feed(
    database: Database, cluster: str, is_leader: Callable[[], bool], stop: asyncio.Event
) -> None:
    """Nothing that fails here stops the watcher."""
    keeper = Keeper(database, cluster)

    def step() -> float:
        began = time.thread_time()
        try:
            keeper.step()
        except Exception as error:
            # Any other's text could quote an object.
            _log.warning(
                "feed not updated",
                cause=str(error) if isinstance(error, HistoryError) else type(error).__name__,
            )
        return time.thread_time() - began

    while not stop.is_set():
        worked = await asyncio.to_thread(step) if is_leader() else 0
        with suppress(TimeoutError):
            await asyncio.wait_for(stop.wait(), max(_SHORTEST_REST_SECONDS, _REST * worked))
