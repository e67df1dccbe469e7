"""Adds to the feed: makes timelines anew, and appends how they differ from what was sent."""

from collections.abc import Collection
from datetime import UTC, datetime, timedelta
from enum import Enum, auto

import psycopg
import structlog
from sqlalchemy import Connection, update

from history.feed.corrections import Notice, notices_for
from history.times import EPOCH, SECOND
from store.journal import codec
from store.journal.entries import between, plan_by_key
from store.postgres import bulk, tables
from store.postgres.database import Database
from store.queries.feed import log
from store.queries.feed.affected import Affected
from store.queries.feed.log import LIVE, LIVES_IN_A_BATCH, FeedState
from store.queries.feed.steps import LifeSteps, lives_among
from store.recording.projecting import standings

_ENTRIES = 5000
# Streams reach the journal out of step by less than this.
_DISORDER = timedelta(seconds=5)

_MAY_WRITE = """
    SELECT current_setting('transaction_read_only') = 'off' AND has_table_privilege('feed', 'INSERT')
        AND has_table_privilege('feeds', 'INSERT') AND has_table_privilege('feeds', 'UPDATE'),
        EXISTS (SELECT FROM feeds WHERE cluster = %(cluster)s)"""
_OPEN = """
    INSERT INTO feeds
    SELECT name, coalesce(seq, 0), 0, %(live)s, %(generation)s, last_at, now(), NULL, head_link
    FROM clusters LEFT JOIN projected ON projected.cluster = name LEFT JOIN extents ON extents.cluster = name
    WHERE name = %(cluster)s ON CONFLICT DO NOTHING"""
_TURN = "SELECT * FROM feeds WHERE cluster = %(cluster)s FOR UPDATE SKIP LOCKED"
_TO_RECHECK = """
    (SELECT DISTINCT uid FROM feed WHERE uid > %(after)s AND cluster || '' = %(cluster)s
     ORDER BY uid LIMIT %(most)s)
    UNION (SELECT uid FROM objects WHERE uid > %(after)s AND cluster || '' = %(cluster)s
               AND kind IN ('Workload', 'Pod') AND created_at > %(opened)s ORDER BY uid LIMIT %(most)s)
    ORDER BY uid LIMIT %(most)s"""
_PRUNED_BEFORE = "SELECT max(pruned_before) FROM extents WHERE cluster = %(cluster)s"

_log = structlog.get_logger()


class Published(Enum):
    CURRENT = auto()
    # It has taken in the whole journal, but is still comparing old lives after a rebuild.
    RECHECKING = auto()
    BEHIND = auto()
    # Another process is publishing.
    BUSY = auto()
    READ_ONLY = auto()


def publish(
    database: Database,
    cluster: str,
    archive: Collection[str] = (),
    time_limit: float = 0,
    entries: int = _ENTRIES,
) -> Published:
    """One short step, under no lock that a recorder needs. `archive` are older lives that a reader wants."""
    with database.writing() as connection:
        [(may_write, is_open)] = bulk.execute(connection, _MAY_WRITE, cluster=cluster)
        if not may_write:
            return Published.READ_ONLY
        if not is_open:
            bulk.execute(connection, _OPEN, cluster=cluster, live=LIVE, generation=log.generation(connection))
    with database.writing() as connection:
        connection.exec_driver_sql(
            "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; "
            f"SET LOCAL statement_timeout = {int(time_limit * 1000)}"
        )
        try:
            turn = bulk.execute(connection, _TURN, cluster=cluster)
        except psycopg.errors.SerializationFailure:
            turn = []
        return _Publisher(connection, FeedState(*turn[0])).step(archive, entries) if turn else Published.BUSY


class _Publisher:
    def __init__(self, connection: Connection, feed: FeedState) -> None:
        self._connection, self._feed, self._cluster = connection, feed, feed.cluster
        self._affected = Affected(connection, feed.cluster)
        self._pruned_before = bulk.execute(connection, _PRUNED_BEFORE, cluster=feed.cluster)[0][0]
        self._seen: set[str] = set()

    def step(self, archive: Collection[str], entries: int) -> Published:
        connection, before = self._connection, self._feed
        plan_by_key(connection)
        position = standings(connection)[self._cluster].position
        self._follow(min(position, before.journal_seq + entries))
        # Until then, a life that is not in the feed may be news, and a reader of the live part must get it.
        if caught_up := self._feed.journal_seq == position:
            self._archive(archive)
            self._recheck()
        if self._feed != before:
            row = self._feed._replace(published_at=datetime.now(UTC))._asdict()
            connection.execute(update(tables.feeds).filter_by(cluster=self._cluster).values(row))
        if not caught_up:
            return Published.BEHIND if self._feed.journal_seq < position else Published.CURRENT
        return Published.CURRENT if self._feed.rechecked_to is None else Published.RECHECKING

    def _follow(self, last: int) -> None:
        feed = self._feed
        if last <= feed.journal_seq:
            return
        stored = between(self._connection, self._cluster, feed.journal_seq + 1, last)
        observations = [codec.parse(each.text) for each in stored]
        opened_at = feed.opened_at or EPOCH
        has_older_history = any(each.observed_at < opened_at - _DISORDER for each in observations)
        old_before = EPOCH if has_older_history else opened_at - SECOND
        self._publish_live(self._affected.by_entries(observations), old_before)
        self._feed = self._feed._replace(journal_seq=last)

    def _recheck(self) -> None:
        """A rebuild can change answers, as under a new release. Where it has not, this sends nothing."""
        if (generation := log.generation(self._connection)) != self._feed.generation:
            self._feed = self._feed._replace(generation=generation, rechecked_to="")
        feed = self._feed
        if feed.rechecked_to is None:
            return
        bounds = {"after": feed.rechecked_to, "most": LIVES_IN_A_BATCH, "opened": feed.opened_at or EPOCH}
        uids = [uid for (uid,) in bulk.execute(self._connection, _TO_RECHECK, cluster=feed.cluster, **bounds)]
        self._publish_live(set(uids), feed.opened_at or EPOCH)
        self._feed = self._feed._replace(rechecked_to=uids[-1] if len(uids) == LIVES_IN_A_BATCH else None)

    def _publish_live(self, uids: set[str], old_before: datetime) -> None:
        while uids := uids - self._seen:
            self._seen |= uids
            waiting, uids = self._with_lives(uids), set()
            for start in range(0, len(waiting), LIVES_IN_A_BATCH):
                batch = waiting[start : start + LIVES_IN_A_BATCH]
                sent = log.sent_about(self._connection, self._cluster, batch)
                lives = LifeSteps(self._connection, self._cluster, batch)
                news = {uid: own for uid in batch if (own := self._news(lives, uid, sent.get(uid, [])))}
                for notice in (each for uid in news.keys() - sent.keys() for each in news[uid]):
                    notice.old = notice.step.at < old_before
                end = log.append(self._connection, self._cluster, self._feed.live_end, news, lives.born)
                self._feed = self._feed._replace(live_end=end)
                uids |= self._affected.by_notices(news, sent)

    def _archive(self, wanted: Collection[str]) -> None:
        published = log.published_among(self._connection, self._cluster, wanted) if wanted else set()
        if batch := [uid for uid in wanted if uid not in published][:LIVES_IN_A_BATCH]:
            lives = LifeSteps(self._connection, self._cluster, batch)
            news = {uid: self._news(lives, uid, []) for uid in batch}
            end = log.append(self._connection, self._cluster, self._feed.archive_end, news, lives.born)
            self._feed = self._feed._replace(archive_end=end)

    def _with_lives(self, uids: set[str]) -> list[str]:
        """Those that have a life of their own or had one, oldest first."""
        own = lives_among(self._connection, self._cluster, uids)
        return [*sorted(log.published_among(self._connection, self._cluster, uids) - {*own}), *own]

    def _news(self, lives: LifeSteps, uid: str, sent: list[Notice]) -> list[Notice]:
        try:
            steps = lives.of_life(uid)
        except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
            # One life must not hold up all others. The error's own text could quote the object.
            cause = type(error).__name__
            _log.error(
                "left out of the feed; report this, and rebuild once it is mended", uid=uid, error=cause
            )
            return []
        return notices_for(sent, steps, self._feed.salt, self._pruned_before)
