"""How maintenance shares the database: one piece of it at a time, and none that keeps a watcher waiting."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

import psycopg
from sqlalchemy import Connection
from sqlalchemy.exc import DBAPIError

from history.errors import UnavailableError
from store.postgres import bulk
from store.postgres.database import Database, translated_errors

T = TypeVar("T")
# Called after each step, with the number of entries that it dealt with. It may raise to stop the work.
Progress = Callable[[int], object]

_MAINTENANCE_LOCK = 0x6B756576
# Whoever waits for a table's lock holds up all who come later.
_PATIENCE = "600ms"
_PAUSE_SECONDS = 1
_IMPATIENCE = psycopg.errors.QueryCanceled, psycopg.errors.LockNotAvailable, psycopg.errors.DeadlockDetected
_SLOW_READERS = """
    SELECT FROM pg_locks JOIN pg_stat_activity USING (pid)
    WHERE database = datid AND datname = current_database() AND backend_type = 'client backend'
        AND relation = ANY(%(tables)s::text[]::regclass[]) AND pid <> pg_backend_pid()
        AND xact_start < clock_timestamp() - interval '2 seconds'"""


class _BusyError(Exception):
    pass


@contextmanager
def alone(database: Database, progress: Progress, *, wait: bool = True) -> Iterator[Connection]:
    """A connection that no other migration, rebuild or prune runs beside. Its turn ends if it is lost."""
    with translated_errors(), database.engine.connect() as connection:
        try:
            while True:
                with connection.begin():
                    sql = "SELECT pg_try_advisory_lock(%(key)s)"
                    if bulk.execute(connection, sql, key=_MAINTENANCE_LOCK)[0][0]:
                        break
                if not wait:
                    raise UnavailableError("another migration, rebuild or prune is running")
                progress(0)
                time.sleep(_PAUSE_SECONDS)
            yield connection
        finally:
            connection.invalidate()


@contextmanager
def snapshot(connection: Connection) -> Iterator[None]:
    with connection.begin():
        connection.exec_driver_sql("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        yield


def with_tables_locked(
    connection: Connection, tables: list[str], step: Callable[[], T], between: Callable[[], object]
) -> T:
    """Runs a short step with every writer and these tables' readers kept out, once that is quick to do."""
    while True:
        between()
        try:
            with connection.begin():
                if bulk.execute(connection, _SLOW_READERS, tables=tables):
                    raise _BusyError
                _lock(connection, tables)
                return step()
        except _BusyError:
            time.sleep(_PAUSE_SECONDS)


def _lock(connection: Connection, tables: list[str]) -> None:
    try:
        # Writers first, who are quick and must not be starved by a wait for readers.
        connection.exec_driver_sql("LOCK TABLE clusters IN EXCLUSIVE MODE")
        connection.exec_driver_sql(f"SET LOCAL statement_timeout = '{_PATIENCE}'")
        connection.exec_driver_sql(f"LOCK TABLE {', '.join(tables)} IN ACCESS EXCLUSIVE MODE")
        connection.exec_driver_sql("SET LOCAL statement_timeout = 0")
    except DBAPIError as error:
        raise _BusyError if isinstance(error.orig, _IMPATIENCE) else error from None
