"""Takes a receiver along the feed: at least once, in order, from a cursor that is kept in Postgres."""

import asyncio
from collections.abc import Collection
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Protocol

import aiohttp
import structlog
from msgspec.structs import replace

from cli.forwarding.sending import RefusedError, new_session
from history.contract.question import Query
from history.contract.record.feed import FEED, CloudEvent, CloudEvents, FeedQuery
from history.contract.record.journal import NOW
from history.contract.record.status import STATUS
from history.errors import HistoryError, NotFoundError, UnavailableError
from store.queries.catalog import History
from store.queries.feed.forwarders import Bookmark, ForwarderLock, turn_of

_POLL_SECONDS = 1
_RETRY_SECONDS = 5
# A step that is recorded from now on can be dated a little earlier, by the cluster's clock.
_CLOCK_SLACK = timedelta(minutes=1)

_log = structlog.get_logger()


class Receiver(Protocol):
    async def deliver(self, session: aiohttp.ClientSession, event: CloudEvent) -> bool:
        """Returns once it has taken the event, or False if the event is not for it."""


@dataclass
class Forwarder:
    history: History
    name: str
    query: FeedQuery
    receiver: Receiver
    timeout: float
    # End when it has caught up.
    once: bool
    skip: Collection[str]
    delivered: int = 0

    async def run(self, stop: asyncio.Event) -> None:
        """A stop does not wait for a receiver. What was under way is sent again next time."""
        working, stopping = asyncio.create_task(self._keep_forwarding()), asyncio.create_task(stop.wait())
        await asyncio.wait((working, stopping), return_when=asyncio.FIRST_COMPLETED)
        if working.done():
            working.result()
        else:
            working.cancel()
            await asyncio.wait([working])
        _log.info("stopped", forwarder=self.name, delivered=self.delivered)

    async def _keep_forwarding(self) -> None:
        async with new_session(self.timeout) as session:
            while True:
                try:
                    with turn_of(self.history.database, self.name) as turn:
                        await self._wait_for(turn)
                        return await self._forward(session, turn)
                except (UnavailableError, NotFoundError) as error:
                    # A namespace or queue in the filter may be yet to come.
                    if self.once:
                        raise
                    _log.warning("waiting", cause=str(error))
                    await asyncio.sleep(_RETRY_SECONDS)

    async def _wait_for(self, turn: ForwarderLock) -> None:
        if turn.take():
            return
        if self.once:
            raise HistoryError(f"a forwarder named {self.name} is running; stop it, or give another --name")
        _log.warning("another forwarder has this name; standing by to take over", forwarder=self.name)
        while not turn.take():
            await asyncio.sleep(_POLL_SECONDS)

    async def _forward(self, session: aiohttp.ClientSession, turn: ForwarderLock) -> None:
        cursor, since, _ = await self._bookmark(turn)
        while True:
            asked_at = datetime.now(UTC)
            page = await self._ask(replace(self.query, after=cursor, since=since))
            for event in page.items:
                if await self._deliver(session, event):
                    turn.move(event.cursor)
            cursor = page.last_cursor
            turn.move(cursor, None if page.next_cursor else asked_at)
            if not page.next_cursor:
                if self.once:
                    return
                await asyncio.sleep(_POLL_SECONDS)

    async def _bookmark(self, turn: ForwarderLock) -> Bookmark:
        if bookmark := turn.resume(lasting=not self.once):
            _log.info("resuming from its cursor", forwarder=self.name, since=bookmark.since.isoformat())
            for each in self.history.ask(STATUS, Query(cluster=self.query.cluster)).clusters:
                if each.pruned_before and each.pruned_before > bookmark.caught_up_at:
                    before = each.pruned_before.isoformat()
                    _log.error("history was pruned before it was sent", cluster=each.cluster, before=before)
            return bookmark
        cursor, since = None, self.query.since
        if since is None:
            since = datetime.now(UTC) - _CLOCK_SLACK
            cursor = (await self._ask(FeedQuery(cluster=self.query.cluster, after=NOW))).last_cursor
        bookmark = turn.begin(cursor, since, lasting=not self.once)
        _log.info("starting a new cursor", forwarder=self.name, since=since.isoformat())
        return bookmark

    async def _ask(self, query: FeedQuery) -> CloudEvents:
        return await asyncio.to_thread(self.history.ask, FEED, query)

    async def _deliver(self, session: aiohttp.ClientSession, event: CloudEvent) -> bool:
        if event.id in self.skip:
            _log.warning("skipped, as --skip says", event_id=event.id)
            return True
        try:
            delivered = await self.receiver.deliver(session, event)
        except RefusedError as error:
            raise RefusedError(
                f"{error} to event {event.id} ({event.data.type}). Nothing is lost: forwarder {self.name} "
                "goes on from that event when it is started again. Check the URL and the credentials; "
                f"if the receiver will never take this one event, add --skip {event.id}"
            ) from None
        self.delivered += delivered
        return delivered
