"""The sessions of signed-in browsers, which all servers share. See api.access.sessions."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

from sqlalchemy import Connection

from store.postgres import bulk
from store.postgres.database import Database, translated_errors

# Through this view, a role that can otherwise only read the history may keep them too.
_TABLE = "browser_sessions_for_readers"

_ADD = f"INSERT INTO {_TABLE} VALUES (%(id)s, %(holder)s, %(sealed)s, now() + %(lifetime)s)"
_CLEAN = f"""
    DELETE FROM {_TABLE} WHERE expires_at <= now() OR id IN (
        SELECT id FROM {_TABLE} WHERE holder = %(holder)s ORDER BY expires_at DESC OFFSET %(most)s)"""
_FIND = f"SELECT sealed FROM {_TABLE} WHERE id = %(id)s AND expires_at > now()"
_REMOVE = f"DELETE FROM {_TABLE} WHERE id = %(id)s OR expires_at <= now()"


class SessionRows:
    def __init__(self, url: str) -> None:
        # Even to read: a replica would still have a session that has just ended.
        self.database = Database(url, target_session_attrs="primary")

    def add(self, id: bytes, holder: bytes, sealed: bytes, lifetime: timedelta, most: int) -> None:
        """Of one holder's, the newest `most` stay."""
        with self._writing() as connection:
            bulk.execute(connection, _ADD, id=id, holder=holder, sealed=sealed, lifetime=lifetime)
            bulk.execute(connection, _CLEAN, holder=holder, most=most)

    def find(self, id: bytes) -> bytes | None:
        with self.database.reading() as connection:
            return next((row.sealed for row in bulk.execute(connection, _FIND, id=id)), None)

    def remove(self, id: bytes) -> None:
        with self._writing() as connection:
            bulk.execute(connection, _REMOVE, id=id)

    @contextmanager
    def _writing(self) -> Iterator[Connection]:
        with translated_errors(), self.database.engine.begin() as connection:
            # A role for reading often has default_transaction_read_only.
            connection.exec_driver_sql("SET TRANSACTION READ WRITE")
            yield connection
