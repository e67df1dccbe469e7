"""A browser's session: its cookie is a random key, and the database has its token, encrypted with that key.

So neither the cookie nor a copy of the database gives the token away, and removing the row ends the session
on every server. The methods block, so call them in a thread.
"""

import secrets
from base64 import urlsafe_b64encode
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from hmac import digest

import structlog
from cryptography.fernet import Fernet

from api.access.reviews import User
from history.errors import HistoryError, UnauthenticatedError, UnavailableError
from store.queries.sessions import SessionRows

LIFETIME = timedelta(hours=12)
MOST_FOR_A_USER = 500

_log = structlog.get_logger()


class Sessions:
    def __init__(self, database_url: str, cluster: str) -> None:
        self._rows, self._cluster = SessionRows(database_url), cluster

    def close(self) -> None:
        self._rows.database.close()

    def start(self, user: User, token: str) -> str:
        """Returns the cookie."""
        cookie = secrets.token_urlsafe(32)
        sealed = self._cipher(cookie).encrypt(token.encode())
        with _failing_closed():
            self._rows.add(self._derive(cookie, "id"), user.key, sealed, LIFETIME, MOST_FOR_A_USER)
        return cookie

    def token(self, cookie: str) -> str:
        with _failing_closed():
            sealed = self._rows.find(self._derive(cookie, "id"))
        if sealed is None:
            raise UnauthenticatedError("your session has ended")
        return self._cipher(cookie).decrypt(sealed).decode()

    def end(self, cookie: str) -> None:
        with _failing_closed():
            self._rows.remove(self._derive(cookie, "id"))

    def _cipher(self, cookie: str) -> Fernet:
        return Fernet(urlsafe_b64encode(self._derive(cookie, "key")))

    def _derive(self, cookie: str, purpose: str) -> bytes:
        # With the cluster, so that a server never shows a token to another cluster that shares its database.
        return digest(cookie.encode(), f"{purpose} {self._cluster}".encode(), "sha256")


@contextmanager
def _failing_closed() -> Iterator[None]:
    """The caller may be anonymous, so the cause goes only to the log."""
    try:
        yield
    except HistoryError as error:
        _log.warning("cannot reach the sessions", cause=str(error))
        raise UnavailableError(
            "this server cannot reach the primary database, which keeps the sessions; its log says why. "
            "If it reads from a replica, its database URL must name the primary too, as in "
            "postgresql://USER@REPLICA,PRIMARY/NAME"
        ) from None
