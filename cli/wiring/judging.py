"""Keeps the stored verdicts up to date beside a watcher, in a process that gives way to the watcher."""

import asyncio
import os
import sys
from collections.abc import Callable
from contextlib import suppress

import structlog

_EVERY_SECONDS = 300
_LOWEST_PRIORITY = 19

_log = structlog.get_logger()


async def keep_judging(url: str, cluster: str, is_leader: Callable[[], bool], stop: asyncio.Event) -> None:
    while True:
        with suppress(TimeoutError):
            await asyncio.wait_for(stop.wait(), _EVERY_SECONDS)
        if stop.is_set():
            return
        try:
            if is_leader() and (status := await _judge(url, cluster, stop)) and not stop.is_set():
                _log.warning("verdicts not stored; run `kueue-history judge` to see why", status=status)
        except OSError as error:
            _log.warning("verdicts not stored", cause=error.strerror)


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
