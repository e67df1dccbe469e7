"""Stops the reading that nobody waits for any more."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, NoReturn

import psycopg
from sqlalchemy import Connection

from history.errors import UnavailableError
from store.postgres.database import Database

_CANCEL_SECONDS = 2


class CancellableDatabase(Database):
    """One caller's use of a database whose connections others share."""

    def __init__(self, shared: Database) -> None:
        vars(self).update(vars(shared))
        self._cancelled = False
        self._in_use: set[Any] = set()
        # Keeps a cancellation from reaching a connection that has gone back to the pool.
        self._lock = threading.Lock()

    @contextmanager
    def reading(self, time_limit: float = 0) -> Iterator[Connection]:
        if self._cancelled:
            _refuse()
        with super().reading(time_limit) as connection:
            driver = connection.connection.driver_connection
            with self._lock:
                if self._cancelled:
                    _refuse()
                self._in_use.add(driver)
            try:
                yield connection
            finally:
                with self._lock:
                    self._in_use.remove(driver)
                    if self._cancelled:
                        connection.invalidate()

    def cancel(self) -> bool:
        """Ends the statement under way and refuses all further ones. Returns whether any reading is left.

        Postgres ignores a cancellation that overtakes its statement, so call it until none is.
        """
        with self._lock:
            self._cancelled = True
            for driver in self._in_use:
                driver.cursor_factory = driver.server_cursor_factory = _refuse
                with suppress(psycopg.Error):
                    driver.cancel_safe(timeout=_CANCEL_SECONDS)
            return bool(self._in_use)


def _refuse(*_: object, **__: object) -> NoReturn:
    raise UnavailableError("the request was abandoned")
