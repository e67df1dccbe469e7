"""Errors that a user is meant to read. Each has its exit code and its HTTP status."""


class HistoryError(Exception):
    exit_code = 1
    status = 500


class UsageError(HistoryError):
    exit_code = 2
    status = 400


class UnauthenticatedError(HistoryError):
    status = 401


class ForbiddenError(HistoryError):
    status = 403


class NotFoundError(HistoryError):
    exit_code = 4
    status = 404


class UnavailableError(HistoryError):
    """Trying again later may work."""

    status = 503
