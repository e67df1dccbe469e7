"""Errors as RFC 9457 problem documents."""

from http import HTTPStatus

import structlog
from litestar import Response
from litestar.exceptions import HTTPException

from api.service import AnyRequest
from history.contract.wire import Problem
from history.errors import HistoryError

MEDIA_TYPE = "application/problem+json"
CHALLENGE = {"WWW-Authenticate": 'Bearer realm="kueue-history"'}

_log = structlog.get_logger()


def describe(error: Exception) -> Problem:
    if isinstance(error, HistoryError):
        status, detail = error.status, str(error)
    elif isinstance(error, HTTPException) and error.status_code < HTTPStatus.INTERNAL_SERVER_ERROR:
        status, detail = error.status_code, error.detail
    else:
        _log.error("request failed", exc_info=error)
        status, detail = 500, "an unexpected error; the server's log has the details"
    return Problem("about:blank", HTTPStatus(status).phrase, status, detail)


def respond(request: AnyRequest, error: Exception) -> Response[Problem]:
    problem = describe(error)
    headers = dict(error.headers or {}) if isinstance(error, HTTPException) else {}
    if problem.status == HTTPStatus.SERVICE_UNAVAILABLE:
        headers["Retry-After"] = "5"
    elif problem.status == HTTPStatus.UNAUTHORIZED:
        headers |= CHALLENGE
    return Response(problem, status_code=problem.status, media_type=MEDIA_TYPE, headers=headers)
