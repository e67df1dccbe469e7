"""Puts questions to a running server."""

import re
import ssl
from collections.abc import Callable
from http import HTTPStatus
from urllib.parse import quote, urlencode

import msgspec
import urllib3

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
            self._url = urllib3.util.parse_url(url if "://" in url else f"http://{url}")
            if self._url.scheme not in ("http", "https") or not self._url.host:
                raise ValueError
        except ValueError:
            raise UsageError("--server: not a URL such as http://127.0.0.1:8080") from None
        self._name = self._url.netloc
        self._tls = {"ssl_context": _trusting(ca_file)} if self._url.scheme == "https" else {}
        self._find_token, self._token = find_token, ""

    def ask(self, question: Question[Q, A], query: Q) -> A:
        parameters = as_parameters(query)
        path = question.path.format(
            **{name: quote(parameters.pop(name), safe="") for name in question.path_parameters}
        )
        target = f"{(self._url.path or '').rstrip('/')}{PREFIX}{path}?{urlencode(parameters)}"
        response = self._get(target)
        if response.status == HTTPStatus.UNAUTHORIZED and self._renew_token():
            response = self._get(target)
        if response.status != HTTPStatus.OK:
            raise self._error(response)
        try:
            return msgspec.json.decode(response.data, type=question.answer)
        except msgspec.DecodeError as error:
            raise HistoryError(f"{self._name} did not answer as kueue-history does: {error}") from None

    def _get(self, target: str) -> urllib3.BaseHTTPResponse:
        """The token goes to no other host: this follows no redirect, and urllib3 reads no proxy variable."""
        headers = {"Authorization": f"Bearer {self._token}"} if self._token else {}
        try:
            # A new connection each time, as a credential plugin can take longer than the server keeps one.
            with urllib3.connection_from_url(self._url.url, timeout=_TIMEOUT_SECONDS, **self._tls) as pool:
                return pool.urlopen("GET", target, headers=headers, redirect=False, retries=False)
        except urllib3.exceptions.HTTPError as error:
            cause = error.__cause__ or error.args[-1]
            if isinstance(cause, ssl.SSLCertVerificationError):
                raise HistoryError(
                    f"cannot trust {self._name}: {cause.verify_message}. "
                    "Pass the authority of its certificate with --server-ca FILE, and use a name it bears"
                ) from None
            raise UnavailableError(
                f"cannot reach {self._name}: {cause}. Is `kueue-history serve` running there, "
                f"and serving {self._url.scheme}?"
            ) from None

    def _renew_token(self) -> bool:
        """Whether there is now one that the server has not refused."""
        if not (self._tls or is_loopback((self._url.host or "").strip("[]"))):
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

    def _error(self, response: urllib3.BaseHTTPResponse) -> HistoryError:
        try:
            problem = msgspec.json.decode(response.data, type=Problem)
        except msgspec.DecodeError:
            return HistoryError(f"{self._name} answered {response.status} {response.reason}; check --server")
        return _ERRORS.get(response.status, HistoryError)(problem.detail)


def _trusting(ca_file: str | None) -> ssl.SSLContext:
    try:
        return ssl.create_default_context(cafile=ca_file)
    except OSError as error:
        raise UsageError(f"--server-ca: cannot read PEM certificates from {ca_file} ({error})") from None
