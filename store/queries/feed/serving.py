"""Whoever reads the feed brings it up to date, if its database role may. Nobody else pays for it."""

import math
import time
from collections.abc import Callable
from functools import partial

from msgspec.structs import replace

from history.contract.access import Access
from history.contract.record.feed import CloudEvent, CloudEvents, FeedQuery
from history.contract.record.journal import NOW
from history.errors import UnavailableError
from store.postgres.database import Database
from store.queries.feed.archive import Walk, walk_archive
from store.queries.feed.log import feeds
from store.queries.feed.publishing import Published, publish
from store.queries.feed.reading import Lack, need_of, read_feed
from store.queries.reading.reader import Reader

Answerer = Callable[[Reader, FeedQuery], CloudEvents]

# After this, a page goes out as it is, and its `nextCursor` asks for the rest.
_PATIENCE_SECONDS = 10
_PAUSE_SECONDS = 0.05
# Beside a watcher a step is small, so that it never slows recording for long.
_KEEPERS_LIVES, _KEEPERS_ENTRIES = 40, 600
_NOBODY_PUBLISHES = (
    "the feed is not up to date, and this database role can only read. Start the watcher with --feed, which "
    "keeps it up to date, and try again when it has caught up. After an import, run `kueue-history feed` "
    "once as a role that can write"
)


def serve_feed(
    database: Database,
    answer: Callable[[Answerer, FeedQuery], CloudEvents],
    query: FeedQuery,
    time_limit: float,
) -> CloudEvents:
    """`answer` runs an answerer in a snapshot, as the caller may see it."""
    from_now = NOW in (query.after, query.cursor)
    deadline = time.monotonic() + ((time_limit or math.inf) if from_now else _PATIENCE_SECONDS)
    events: list[CloudEvent] = []
    outcomes: dict[str, Published] = {}
    limit = query.limit
    while True:
        needs: dict[str, Lack] = {}
        page = answer(partial(read_feed, needs=needs), query)
        page.items = events = events + page.items
        due = {name: need for name, need in needs.items() if _is_due(need, outcomes.get(name), from_now)}
        refused = [name for name in due if outcomes.get(name) is Published.READ_ONLY]
        stuck = any(due[name].stalled or due[name].archive for name in refused)
        if stuck and not events:
            raise UnavailableError(_NOBODY_PUBLISHES)
        due = {name: need for name, need in due.items() if name not in refused}
        if due or stuck:
            page.next_cursor = page.last_cursor
        if stuck or not page.next_cursor or len(events) == limit:
            return page
        if time.monotonic() > deadline:
            if from_now:
                raise UnavailableError(
                    f"the feed is catching up, with {page.behind:,} entries to go; try again"
                )
            return page
        outcomes |= {name: publish(database, name, need.archive, time_limit) for name, need in due.items()}
        if any(outcomes[name] is Published.BUSY for name in due):
            time.sleep(_PAUSE_SECONDS)
        if not from_now:
            query = replace(query, after=page.last_cursor, cursor=None, limit=limit - len(events))


def _is_due(need: Lack, last: Published | None, from_now: bool) -> bool:
    """A busy cluster always has news, so having caught up once will do."""
    has_caught_up = last in (Published.CURRENT, Published.RECHECKING)
    rechecking = need.recheck and last is not Published.CURRENT and not from_now
    return bool(need.archive) or rechecking or (need.news and not has_caught_up)


class Keeper:
    """Publishes all of a cluster's feed in short steps, the archive too, without waiting for a reader."""

    def __init__(self, database: Database, cluster: str) -> None:
        self._database, self._cluster = database, cluster
        self._walk = Walk([], None, done=False)

    def step(self) -> None:
        with self._database.reading() as connection:
            reader = Reader(connection, Access(), None)
            if self._cluster not in reader.clusters:
                return
            feed = feeds(connection).get(self._cluster)
            need = need_of(reader, feed)
            if feed and not self._walk.done:
                self._walk = walk_archive(reader, FeedQuery(), self._cluster, self._walk.to)
        if need.news or need.recheck or self._walk.unpublished:
            publish(
                self._database,
                self._cluster,
                self._walk.unpublished[:_KEEPERS_LIVES],
                entries=_KEEPERS_ENTRIES,
            )
