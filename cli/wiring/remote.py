"""Puts questions to a running server."""

import http.client
import re
import ssl
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from urllib.parse import quote, urlencode, urlsplit

import msgspec

from history.addresses import is_loopback
from history.contract.question import PREFIX, A, Q, Question, as_parameters
from history.contract.wire import Problem
from history.errors import (
    ForbiddenError,
    HistoryError,
    NotFoundError,
    UnauthenticatedError,
    UnavailableError,
    UsageError,
)

_ERRORS = {
    error.status: error
    for error in (UsageError, UnauthenticatedError, ForbiddenError, NotFoundError, UnavailableError)
}
_TIMEOUT_SECONDS = 120


class Remote:
    def __init__(self, url: str, find_token: Callable[[], str], ca_file: str | None = None) -> None:
        """`find_token` is called only when the server asks for one."""
        try:
            self._url = urlsplit(url if "://" in url else f"http://{url}")
            self._address = self._url.hostname or "", self._url.port
            if self._url.scheme not in ("http", "https") or not self._url.hostname:
                raise ValueError
        except ValueError:
            raise UsageError("--server: not a URL such as http://127.0.0.1:8080") from None
        self._name = self._url.netloc.rpartition("@")[2]
        self._tls = _trusting(ca_file) if self._url.scheme == "https" else None
        self._find_token, self._token = find_token, ""

    def ask(self, question: Question[Q, A], query: Q) -> A:
        parameters = as_parameters(query)
        path = question.path.format(
            **{name: quote(parameters.pop(name), safe="") for name in question.path_parameters}
        )
        with self.get(path, parameters) as response:
            body = response.read()
        try:
            return msgspec.json.decode(body, type=question.answer)
        except msgspec.DecodeError as error:
            raise HistoryError(f"{self._name} did not answer as kueue-history does: {error}") from None

    @contextmanager
    def get(self, path: str, parameters: Mapping[str, str]) -> Iterator[http.client.HTTPResponse]:
        """A successful response. Redirects are not followed, so the token goes to no other host."""
        target = f"{self._url.path.rstrip('/')}{PREFIX}{path}?{urlencode(parameters)}"
        try:
            with closing(self._connection()) as connection:
                response = self._send(connection, target)
                if response.status == http.HTTPStatus.UNAUTHORIZED and self._renew_token():
                    # A credential plugin can take longer than the server keeps a connection.
                    response.close()
                    connection.close()
                    response = self._send(connection, target)
                if response.status != http.HTTPStatus.OK:
                    raise self._error(response)
                yield response
        except BrokenPipeError:
            # Our own output was closed, as by `head`.
            raise
        except ssl.SSLCertVerificationError as error:
            raise HistoryError(
                f"cannot trust {self._name}: {error.verify_message}. "
                "Pass the authority of its certificate with --server-ca FILE, and use a name that it bears"
            ) from None
        except (OSError, http.client.HTTPException) as error:
            raise UnavailableError(
                f"cannot reach {self._name}: {error}. Is `kueue-history serve` running there, "
                f"and serving {self._url.scheme}?"
            ) from None

    def _connection(self) -> http.client.HTTPConnection:
        if self._tls:
            return http.client.HTTPSConnection(*self._address, timeout=_TIMEOUT_SECONDS, context=self._tls)
        return http.client.HTTPConnection(*self._address, timeout=_TIMEOUT_SECONDS)

    def _send(self, connection: http.client.HTTPConnection, target: str) -> http.client.HTTPResponse:
        headers = {"Authorization": f"Bearer {self._token}"} if self._token else {}
        connection.request("GET", target, headers=headers)
        return connection.getresponse()

    def _renew_token(self) -> bool:
        """Whether there is now one that the server has not refused."""
        if not (self._tls or is_loopback(self._address[0])):
            raise UnauthenticatedError(
                f"{self._name} asks for a token, which would cross the network unencrypted: "
                "use https://, or reach it on localhost with `kubectl port-forward`"
            )
        token = self._find_token().strip()
        # The library's own complaint would quote it.
        if not re.fullmatch("[!-~]+", token):
            raise UsageError("the token has spaces or other characters that no token has; check --token")
        refused, self._token = self._token, token
        return token != refused

    def _error(self, response: http.client.HTTPResponse) -> HistoryError:
        try:
            problem = msgspec.json.decode(response.read(), type=Problem)
        except msgspec.DecodeError:
            return HistoryError(f"{self._name} answered {response.status} {response.reason}; check --server")
        return _ERRORS.get(response.status, HistoryError)(problem.detail)


def _trusting(ca_file: str | None) -> ssl.SSLContext:
    try:
        return ssl.create_default_context(cafile=ca_file)
    except OSError as error:
        raise UsageError(f"--server-ca: cannot read PEM certificates from {ca_file} ({error})") from None
