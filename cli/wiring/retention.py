"""Seals the journal and prunes it by age, beside a watcher."""

import asyncio
import math
import re
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import partial

import click
import structlog

from cli.options import option
from history.errors import HistoryError
from history.times import parse_age
from store.maintenance.prune import prune
from store.maintenance.upkeep import tidy
from store.postgres.database import Database

_PRUNE_SECONDS = 3600
_TIDY_SECONDS = 20
_MOST_MONTHS = 120
_STANDBY_POLL_SECONDS = 1

_log = structlog.get_logger()


class _StoppingError(Exception):
    pass


def refuse_months(text: str) -> None:
    """An `m` is minutes, and what a slip for months would remove cannot be brought back."""
    found = re.fullmatch(r"[0-9]{1,9}(\.[0-9]{1,6})?m", text.strip())
    if found and (number := float(found[0][:-1])) <= _MOST_MONTHS:
        raise click.BadParameter(
            f"{found[0]} means minutes, and could be a slip for months. "
            f"Write {round(number * 60)}s for the minutes, or {math.ceil(number * 31)}d for the months."
        )


def _age(context: click.Context, parameter: click.Parameter, text: str | None) -> timedelta | None:
    refuse_months(text or "")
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


async def keep_house(
    database: Database,
    cluster: str,
    age: timedelta | None,
    is_leader: Callable[[], bool],
    stop: asyncio.Event,
) -> None:
    """Nothing that fails here stops the watcher."""

    def unless_stopping(entries: int) -> None:
        if stop.is_set():
            raise _StoppingError

    def prune_now(age: timedelta) -> None:
        before = datetime.now(UTC) - age
        pruned = prune(database, cluster, before, unless_stopping)
        _log.info("pruned", before=before.isoformat(), entries=pruned.entries, objects=pruned.objects)

    async def every(seconds: float, failure: str, chore: Callable[[], None]) -> None:
        while not stop.is_set():
            pause: float = _STANDBY_POLL_SECONDS
            if is_leader():
                pause = seconds
                try:
                    await asyncio.to_thread(chore)
                except _StoppingError:
                    return
                except Exception as error:
                    # Any other's text could quote an object.
                    cause = str(error) if isinstance(error, HistoryError) else type(error).__name__
                    _log.warning(failure, cause=cause)
            with suppress(TimeoutError):
                await asyncio.wait_for(stop.wait(), pause)

    chores = [every(_TIDY_SECONDS, "not sealed", partial(tidy, database, cluster, unless_stopping))]
    if age:
        chores.append(every(_PRUNE_SECONDS, "not pruned", partial(prune_now, age)))
    await asyncio.gather(*chores)
