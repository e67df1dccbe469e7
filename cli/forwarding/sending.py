"""Posts to a receiver until it takes it. The URL is a secret, so no message has any part of it."""

import asyncio
import os
import random
import ssl
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from http import HTTPStatus
from importlib.metadata import version

import aiohttp
import structlog
from yarl import URL

from history.errors import HistoryError, UsageError

_FIRST_PAUSE_SECONDS = 0.25
_LONGEST_PAUSE_SECONDS = 60
_LONGEST_RETRY_AFTER = 3600
# A receiver that is being deployed can refuse for a moment.
_REFUSALS = 4
_PASSING = (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_EARLY, HTTPStatus.TOO_MANY_REQUESTS)
_LONGEST_ANSWER = 2**16

_log = structlog.get_logger()


class RefusedError(HistoryError):
    """Trying again would not help."""


def receiver_url(flag: str, text: str) -> URL:
    try:
        url = URL(text.strip())
        if url.scheme in ("http", "https") and url.host and url.port and " " not in text.strip():
            return url
    except ValueError:
        pass
    raise UsageError(f"{flag}: not a URL that starts with https:// or http://")


def retry_after(header: str | None, now: datetime) -> float:
    """In seconds. It is a number of them, or a date."""
    try:
        seconds = float(header or 0)
    except ValueError:
        try:
            seconds = (parsedate_to_datetime(header or "").replace(tzinfo=UTC) - now).total_seconds()
        except (ValueError, OverflowError):
            seconds = 0
    return min(seconds, _LONGEST_RETRY_AFTER) if seconds > 0 else 0


def new_session(timeout: float) -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        timeout=aiohttp.ClientTimeout(total=timeout),
        headers={"User-Agent": f"kueue-history/{version('kueue-history')}"},
        cookie_jar=aiohttp.DummyCookieJar(),
        trust_env=True,
    )


async def post(
    session: aiohttp.ClientSession, url: URL, body: bytes, headers: Callable[[], Mapping[str, str]]
) -> bytes:
    """Returns the start of the receiver's answer. `headers` is called for each attempt."""
    attempt, refusals, pause = 0, 0, _FIRST_PAUSE_SECONDS
    while True:
        attempt, asked = attempt + 1, 0.0
        try:
            async with session.post(url, data=body, headers=headers(), allow_redirects=False) as response:
                status = response.status
                if 200 <= status < 300:
                    return await response.content.read(_LONGEST_ANSWER)
                asked = retry_after(response.headers.get("Retry-After"), datetime.now(UTC))
            cause = f"the receiver answered {status}"
            refusals = 0 if status >= 500 or status in _PASSING else refusals + 1
            if refusals == _REFUSALS or status == HTTPStatus.GONE:
                raise RefusedError(cause + (", and redirects are not followed" if status < 400 else ""))
        except (aiohttp.ClientError, OSError) as error:
            cause = _cause(error)
        seconds = max(asked, pause * random.uniform(0.75, 1))
        _log.warning("not delivered; trying again", cause=cause, attempt=attempt, seconds=round(seconds, 2))
        await asyncio.sleep(seconds)
        pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)


def _cause(error: Exception) -> str:
    """The library's own words would quote the URL."""
    if isinstance(error, TimeoutError):
        return "the receiver did not answer in time"
    if isinstance(error, ssl.SSLCertVerificationError):
        return "its certificate is not trusted; SSL_CERT_FILE can name an authority of your own"
    if isinstance(error, aiohttp.ClientConnectorDNSError):
        return "its host's name was not found"
    number = None if isinstance(error, ssl.SSLError) else getattr(error, "errno", None)
    return os.strerror(number) if number else type(error).__name__
