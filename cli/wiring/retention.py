"""Prunes history by age, beside a watcher."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import click
import structlog

from cli.wiring.options import option
from history.errors import HistoryError
from history.times import parse_age
from store.maintenance.prune import prune
from store.postgres.database import Database

# The watcher waits while a prune runs, so each is kept small.
_INTERVAL_SECONDS = 3600
_STANDBY_POLL_SECONDS = 1

_log = structlog.get_logger()


def _age(context: click.Context, parameter: click.Parameter, text: str | None) -> timedelta | None:
    try:
        age = None if text is None else parse_age(text)
    except ValueError as error:
        raise click.BadParameter(str(error)) from None
    if age == timedelta():
        raise click.BadParameter("0 would keep nothing; leave it out to keep everything")
    return age


retention_option = option(
    "--retention",
    metavar="AGE",
    callback=_age,
    help="Prune history older than this, such as 400d. By default, none.",
)


async def keep_pruning(
    database: Database, cluster: str, age: timedelta, is_leader: Callable[[], bool], stop: asyncio.Event
) -> None:
    def unless_stopping(entries: int) -> None:
        if stop.is_set():
            raise HistoryError("the process is stopping")

    while not stop.is_set():
        pause = _STANDBY_POLL_SECONDS
        if is_leader():
            pause, before = _INTERVAL_SECONDS, datetime.now(UTC) - age
            try:
                pruned = await asyncio.to_thread(prune, database, cluster, before, unless_stopping)
                _log.info("pruned", before=before.isoformat(), entries=pruned.entries, objects=pruned.objects)
            except HistoryError as error:
                _log.warning("not pruned", cause=str(error))
        with suppress(TimeoutError):
            await asyncio.wait_for(stop.wait(), pause)
