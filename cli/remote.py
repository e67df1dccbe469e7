"""Puts questions to a running server."""

import http.client
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from urllib.parse import quote, urlencode, urlsplit

import msgspec

from history.answers.common import Problem
from history.errors import ForbiddenError, HistoryError, NotFoundError, UnavailableError, UsageError
from history.questions.common import PREFIX, A, Q, Question, as_parameters

_ERRORS = {error.status: error for error in (UsageError, ForbiddenError, NotFoundError, UnavailableError)}
_TIMEOUT_SECONDS = 120


class Remote:
    def __init__(self, url: str, token: str | None) -> None:
        try:
            self._url = urlsplit(url if "://" in url else f"http://{url}")
            self._address = self._url.hostname or "", self._url.port
            if self._url.scheme not in ("http", "https") or not self._url.hostname:
                raise ValueError
        except ValueError:
            raise UsageError("--server: not a URL such as http://127.0.0.1:8080") from None
        self._name = self._url.netloc.rpartition("@")[2]
        self._token = token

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
        secure = self._url.scheme == "https"
        connect = http.client.HTTPSConnection if secure else http.client.HTTPConnection
        headers = {"Authorization": f"Bearer {self._token}"} if self._token else {}
        try:
            with closing(connect(*self._address, timeout=_TIMEOUT_SECONDS)) as connection:
                connection.request(
                    "GET",
                    f"{self._url.path.rstrip('/')}{PREFIX}{path}?{urlencode(parameters)}",
                    headers=headers,
                )
                response = connection.getresponse()
                if response.status != http.HTTPStatus.OK:
                    raise self._error(response)
                yield response
        except BrokenPipeError:
            # Our own output was closed, as by `head`.
            raise
        except (OSError, http.client.HTTPException) as error:
            raise UnavailableError(
                f"cannot reach {self._name}: {error}. Is `kueue-history serve` running there?"
            ) from None

    def _error(self, response: http.client.HTTPResponse) -> HistoryError:
        try:
            problem = msgspec.json.decode(response.read(), type=Problem)
        except msgspec.DecodeError:
            return HistoryError(f"{self._name} answered {response.status} {response.reason}; check --server")
        return _ERRORS.get(response.status, HistoryError)(problem.detail)
