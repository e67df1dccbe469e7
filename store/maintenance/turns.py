"""How maintenance shares the database: one piece of it at a time, and none that keeps a watcher waiting."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import psycopg
from sqlalchemy import Connection
from sqlalchemy.exc import DBAPIError

from store.postgres import bulk
from store.postgres.database import Database, translated_errors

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


@contextmanager
def alone(database: Database, progress: Progress) -> Iterator[Connection]:
    """A connection that no other migration, rebuild or prune runs beside. Its turn ends if it is lost."""
    with translated_errors(), database.engine.connect() as connection:
        try:
            while True:
                with connection.begin():
                    sql = "SELECT pg_try_advisory_lock(%(key)s)"
                    if bulk.execute(connection, sql, key=_MAINTENANCE_LOCK)[0][0]:
                        break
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
    connection: Connection, tables: list[str], step: Callable[[], object], between: Callable[[], object]
) -> None:
    """Tries until it is quick to do."""
    between()
    while not try_with_tables_locked(connection, tables, step):
        time.sleep(_PAUSE_SECONDS)
        between()


def try_with_tables_locked(connection: Connection, tables: list[str], step: Callable[[], object]) -> bool:
    """Runs a short step with every writer and these tables' readers kept out, unless one is in the way.

    The step can return False, if it finds that it would not be short.
    """
    try:
        with connection.begin():
            # This holds up no reader or writer, and after a second makes autovacuum give way.
            connection.exec_driver_sql("SET LOCAL lock_timeout = '5s'")
            connection.exec_driver_sql(f"LOCK TABLE {', '.join(tables)} IN SHARE UPDATE EXCLUSIVE MODE")
            if bulk.execute(connection, _SLOW_READERS, tables=tables):
                return False
            connection.exec_driver_sql(f"SET LOCAL lock_timeout = '{_PATIENCE}'")
            connection.exec_driver_sql("LOCK TABLE clusters IN EXCLUSIVE MODE")
            connection.exec_driver_sql(f"SET LOCAL statement_timeout = '{_PATIENCE}'")
            connection.exec_driver_sql(f"LOCK TABLE {', '.join(tables)} IN ACCESS EXCLUSIVE MODE")
            connection.exec_driver_sql("SET LOCAL statement_timeout = 0")
            return step() is not False
    except DBAPIError as error:
        if not isinstance(error.orig, _IMPATIENCE):
            raise
        return False
