"""Where each forwarder has got to in the feed."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import Any, NamedTuple

from sqlalchemy import Connection

from history.journal.observations import fingerprint
from store.postgres import bulk
from store.postgres.database import Database, translated_errors

_LAGS = """SELECT name, greatest(0, extract(epoch FROM now() - caught_up_at))::float8
           FROM forwarders WHERE lasting ORDER BY name"""


class Bookmark(NamedTuple):
    cursor: str | None
    # It is sent no step from before this.
    since: datetime
    # It has been sent all that was on record then.
    caught_up_at: datetime


class ForwarderLock:
    """One process at a time has a name. Its statements go through the session that holds the turn,
    so none succeeds once that is lost."""

    def __init__(self, connection: Connection, name: str) -> None:
        self._connection, self._name = connection, name

    def take(self) -> bool:
        key = fingerprint(f"forwarder {self._name}")
        return bool(self._run("SELECT pg_try_advisory_lock(%(key)s)", key=key)[0][0])

    def resume(self, *, lasting: bool) -> Bookmark | None:
        """Only a `lasting` one has a lag to watch."""
        sql = """UPDATE forwarders SET lasting = %(lasting)s WHERE name = %(name)s
                 RETURNING cursor, since, caught_up_at"""
        return next((Bookmark(*row) for row in self._run(sql, lasting=lasting)), None)

    def begin(self, cursor: str | None, since: datetime, *, lasting: bool) -> Bookmark:
        sql = """INSERT INTO forwarders VALUES (%(name)s, %(cursor)s, %(since)s, now(), %(lasting)s)
                 RETURNING cursor, since, caught_up_at"""
        return Bookmark(*self._run(sql, cursor=cursor, since=since, lasting=lasting)[0])

    def move(self, cursor: str, caught_up_at: datetime | None = None) -> None:
        sql = """UPDATE forwarders SET cursor = %(cursor)s, caught_up_at = coalesce(%(at)s, caught_up_at)
                 WHERE name = %(name)s"""
        self._run(sql, cursor=cursor, at=caught_up_at)

    def forget(self) -> bool:
        return bool(self._run("DELETE FROM forwarders WHERE name = %(name)s RETURNING name"))

    def _run(self, sql: str, **parameters: object) -> list[Any]:
        with translated_errors(), self._connection.begin():
            return bulk.execute(self._connection, sql, name=self._name, **parameters)


@contextmanager
def turn_of(database: Database, name: str) -> Iterator[ForwarderLock]:
    with translated_errors(), database.engine.connect() as connection:
        try:
            yield ForwarderLock(connection, name)
        finally:
            connection.invalidate()


def forwarder_lags(database: Database, time_limit: float = 0) -> list[tuple[str, float]]:
    """Seconds since each had sent everything. It grows whether the forwarder is refused, stuck or gone."""
    with database.reading(time_limit) as connection:
        return bulk.execute(connection, _LAGS)
