"""The journal and the feed as server-sent events."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Any

import msgspec
from litestar import get
from litestar.response import Stream
from msgspec.structs import replace

from api.service import AnyRequest, ask, parameters_of, service_of
from history.contract.question import PREFIX, Question
from history.contract.record.feed import FEED, CloudEvents, FeedQuery
from history.contract.record.journal import JOURNAL, JOURNAL_STREAM, Feed, JournalQuery
from history.errors import HistoryError, UsageError

# Polling, unlike LISTEN, works on a replica and holds no connection between pages.
_POLL_SECONDS = 0.25
# Proxies end a connection that stays silent.
_POLLS_PER_HEARTBEAT = 60
_PAGE = 500


@get(PREFIX + JOURNAL_STREAM.path)
async def journal_stream(request: AnyRequest) -> Stream:
    asked = JOURNAL_STREAM.parse(parameters_of(request))
    return await _stream(request, JOURNAL, JournalQuery(cluster=asked.cluster, after=asked.after))


@get(f"{PREFIX}{FEED.path}/stream")
async def feed_stream(request: AnyRequest) -> Stream:
    parameters = parameters_of(request)
    if paging := parameters.keys() & {"limit", "cursor"}:
        raise UsageError(
            f"unknown parameter {min(paging)!r}; a stream has no pages, and goes on from `after`"
        )
    return await _stream(request, FEED, FEED.parse(parameters))


async def _stream(
    request: AnyRequest, question: Question[Any, Any], query: JournalQuery | FeedQuery
) -> Stream:
    query = replace(query, after=request.headers.get("Last-Event-ID") or query.after, limit=_PAGE)
    # The first page is read now, while an error can still be a status.
    first = await ask(request, question, query)
    events = _events(request, question, query, first)
    return Stream(events, media_type="text/event-stream", headers={"X-Accel-Buffering": "no"})


async def _events(
    request: AnyRequest,
    question: Question[Any, Any],
    query: JournalQuery | FeedQuery,
    page: Feed | CloudEvents,
) -> AsyncIterator[bytes]:
    """A page is read only once the one before is sent, so a slow reader holds one page and no transaction."""
    stopping, idle_polls = service_of(request).stopping, 0
    while not stopping.is_set():
        if page.items:
            yield b"".join(
                b"id: %s\ndata: %s\n\n" % (entry.cursor.encode(), msgspec.json.encode(entry))
                for entry in page.items
            )
        elif page.next_cursor:
            yield b": catching up\nid: %s\n\n" % page.last_cursor.encode()
        elif idle_polls % _POLLS_PER_HEARTBEAT == 0:
            # With the id, a reader that began at `now` and has had no entry still resumes from here.
            yield b": caught up\nid: %s\n\n" % page.last_cursor.encode()
        idle_polls += not (page.items or page.next_cursor)
        if not page.next_cursor:
            with suppress(TimeoutError):
                await asyncio.wait_for(stopping.wait(), _POLL_SECONDS)
        try:
            page = await ask(request, question, replace(query, after=page.last_cursor))
        except HistoryError:
            # The reader reconnects with Last-Event-ID, and is told why if it still fails.
            return
