"""What the leading watcher does beside watching. Nothing that fails here stops it."""

import asyncio
import os
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import partial

import structlog

from history.errors import HistoryError
from ingest.kubernetes.pace import wait_for
from store.maintenance.prune import prune
from store.maintenance.upkeep import tidy
from store.postgres.database import Database
from store.queries.feed.serving import Keeper

_SEAL_SECONDS = 20
_PRUNE_SECONDS = 3600
_JUDGE_SECONDS = 300
_FEED_SECONDS = 1
# The feed shares the watcher's interpreter, so it rests this many times as long as it has worked.
_FEED_REST = 15
_STANDBY_POLL_SECONDS = 1
_LOWEST_PRIORITY = 19

_log = structlog.get_logger()


class _StoppingError(Exception):
    pass


@dataclass
class Chores:
    """Each public method is a task for `run_until_stopped`."""

    database: Database
    cluster: str
    is_leader: Callable[[], bool]

    async def seal(self, stop: asyncio.Event) -> None:
        chore = partial(tidy, self.database, self.cluster, partial(_give_up_at, stop))
        await self._repeat(chore, "not sealed", _SEAL_SECONDS, stop)

    async def prune(self, age: timedelta, stop: asyncio.Event) -> None:
        def chore() -> None:
            before = datetime.now(UTC) - age
            pruned = prune(self.database, self.cluster, before, partial(_give_up_at, stop))
            _log.info("pruned", before=before.isoformat(), entries=pruned.entries, objects=pruned.objects)

        await self._repeat(chore, "not pruned", _PRUNE_SECONDS, stop)

    async def keep_feed(self, stop: asyncio.Event) -> None:
        """For servers whose database role can only read."""
        chore = Keeper(self.database, self.cluster).step
        await self._repeat(chore, "feed not updated", _FEED_SECONDS, stop, rest=_FEED_REST)

    async def judge(self, stop: asyncio.Event) -> None:
        """In a process of its own, which gives way to the watcher."""
        while True:
            await wait_for(stop, _JUDGE_SECONDS)
            if stop.is_set():
                return
            try:
                status = await _judge(self.database.url, self.cluster, stop) if self.is_leader() else 0
                if status and not stop.is_set():
                    _log.warning("verdicts not stored; run `kueue-history judge` to see why", status=status)
            except OSError as error:
                _log.warning("verdicts not stored", cause=error.strerror)

    async def _repeat(
        self, chore: Callable[[], object], failure: str, seconds: float, stop: asyncio.Event, rest: float = 0
    ) -> None:
        loop = asyncio.get_running_loop()
        # Always the same thread, since each keeps the memory that it once took.
        with ThreadPoolExecutor(1, "chore") as thread:
            while not stop.is_set():
                pause: float = _STANDBY_POLL_SECONDS
                if self.is_leader():
                    pause = max(seconds, rest * await loop.run_in_executor(thread, _attempt, chore, failure))
                await wait_for(stop, pause)


def _attempt(chore: Callable[[], object], failure: str) -> float:
    """Returns the seconds of CPU that it took."""
    began = time.thread_time()
    try:
        chore()
    except _StoppingError:
        pass
    except Exception as error:
        # The text of an error that is not ours could quote a tenant's object.
        _log.warning(failure, cause=str(error) if isinstance(error, HistoryError) else type(error).__name__)
    return time.thread_time() - began


def _give_up_at(stop: asyncio.Event, entries: int) -> None:
    """Stands in for a progress bar, which a long chore calls between its steps."""
    if stop.is_set():
        raise _StoppingError


async def _judge(url: str, cluster: str, stop: asyncio.Event) -> int:
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-P", "-m", "cli", "judge", f"--cluster={cluster}"),
        # An argument would show the password to every user of the machine.
        env=os.environ | {"KUEUE_HISTORY_DATABASE_URL": url},
        stdout=asyncio.subprocess.DEVNULL,
        stderr=asyncio.subprocess.DEVNULL,
    )
    os.setpriority(os.PRIO_PROCESS, process.pid, _LOWEST_PRIORITY)
    stopping = asyncio.create_task(stop.wait())
    await asyncio.wait([stopping, asyncio.create_task(process.wait())], return_when=asyncio.FIRST_COMPLETED)
    stopping.cancel()
    if process.returncode is None:
        process.terminate()
    return await process.wait()
