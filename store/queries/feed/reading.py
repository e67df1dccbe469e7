"""Reads the feed from a cursor, which holds a place for each cluster."""

import heapq
from dataclasses import dataclass, field
from datetime import timedelta
from itertools import groupby, islice
from typing import Annotated
from urllib.parse import quote

from msgspec import Meta, Struct
from msgspec.structs import replace
from sqlalchemy import or_, select

from history.contract.record.feed import RETRACTED, TYPE_PREFIX, CloudEvent, CloudEvents, FeedQuery, Step
from history.contract.record.journal import NOW
from history.errors import UsageError
from history.feed.corrections import Notice
from history.feed.filters import Filter
from history.lifecycle.workload.topology import ASSIGNED
from history.times import EPOCH, NEVER
from store.journal.entries import END, earliest_after
from store.postgres.tables import feed as rows
from store.queries.feed import log
from store.queries.feed.archive import Birth, walk_archive, wanted_in
from store.queries.feed.copies import tell_once
from store.queries.feed.log import LIVE, LIVES_IN_A_BATCH, FeedState
from store.queries.reading.paging import decode_cursor, encode_cursor
from store.queries.reading.reader import LIFE_KINDS, Reader
from store.queries.reading.references import right_kind, shown

_ROWS = 2 * LIVES_IN_A_BATCH
_STALLED = timedelta(minutes=5)


class _Position(Struct, array_like=True, omit_defaults=True, frozen=True):
    position: Annotated[int, Meta(ge=0, le=END)] = 0
    # The reader began at `now`.
    news_only: bool = False
    # In the archive: every life up to this one, of those that the reader wants, has been published.
    walked_to: Birth | None = None


@dataclass
class Lack:
    """What a cluster's feed lacks for a reader."""

    # It has never been read, or is behind the journal.
    news: bool = False
    recheck: bool = False
    archive: list[str] = field(default_factory=list)
    # Nobody has seen to it for minutes.
    stalled: bool = False


def read_feed(reader: Reader, query: FeedQuery, needs: dict[str, Lack] | None = None) -> CloudEvents:
    """What has been published. It adds to `needs` what has not."""
    if query.after and query.cursor:
        raise UsageError("give after or cursor, not both")
    wanted, feeds, start = Filter(query), log.feeds(reader.connection), query.after or query.cursor
    if start == NOW:
        places = {name: _Position(feeds[name].live_end, True) for name in reader.clusters if name in feeds}
    else:
        places = decode_cursor(start, dict[str, _Position]) if start else {}
    stretches = [
        _Stretch(reader, query, wanted, feeds[name], places.get(name, _Position()))
        for name in reader.clusters
        if name in feeds
    ]
    merged = heapq.merge(*(each.notices for each in stretches), key=lambda notice: notice.step.at)
    events = []
    for notice in islice(merged, query.limit):
        cluster = notice.step.cluster
        places[cluster] = _Position(notice.position, places.get(cluster, _Position()).news_only)
        events.append(_event(reader, notice, encode_cursor(places)))
    more = False
    for each in stretches:
        place = places.get(each.cluster, _Position())
        taken = not each.notices or place.position == each.notices[-1].position
        places[each.cluster] = each.end if taken else replace(place, walked_to=each.end.walked_to)
        more |= each.more or not taken
    if needs is not None:
        needs |= {name: need_of(reader, feeds.get(name)) for name in reader.clusters}
        for each in stretches:
            needs[each.cluster].archive = each.unpublished
    behind = sum(
        max(0, reader.standings[name].head_seq - (feeds[name].journal_seq if name in feeds else 0))
        for name in reader.clusters
    )
    last, coverage = encode_cursor(places), reader.coverage(LIFE_KINDS, query.since, query.until)
    return CloudEvents(events, last if more else None, coverage, last, behind)


def need_of(reader: Reader, feed: FeedState | None) -> Lack:
    if feed is None:
        return Lack(news=True, stalled=True)
    need = Lack(news=feed.journal_seq < reader.standings[feed.cluster].position)
    need.recheck = feed.rechecked_to is not None or feed.generation != log.generation(reader.connection)
    if need.news and feed.published_at < (lately := reader.now - _STALLED):
        need.stalled = (earliest_after(reader.connection, feed.cluster, feed.journal_seq) or NEVER) < lately
    return need


class _Stretch:
    """A cluster's next events for a reader, and its place after them. The work is bounded."""

    def __init__(
        self, reader: Reader, query: FeedQuery, wanted: Filter, feed: FeedState, start: _Position
    ) -> None:
        self._reader, self._query, self._wanted = reader, query, wanted
        self.cluster, self.end = feed.cluster, start
        self.notices: list[Notice] = []
        self.unpublished: list[str] = []
        self.more = not (
            (start.position >= LIVE or (self._read_to(feed.archive_end) and self._leave_archive()))
            and self._read_to(feed.live_end)
        )

    def _read_to(self, last: int) -> bool:
        """Whether it got there. A replica can be behind the server that gave the cursor."""
        start, query = self.end.position, self._query
        if start >= last:
            return True
        statement = select(rows.c.batch, rows.c.body).where(
            rows.c.cluster == self.cluster,
            rows.c.batch > start,
            rows.c.batch <= last,
            rows.c.last_at >= (query.since or EPOCH),
            rows.c.first_at < (query.until or NEVER),
            or_(
                *(
                    (rows.c.kind == kind) & wanted_in(self._reader, query, rows, kind)
                    for kind in ("Workload", "Pod")
                )
            ),
        )
        found = self._reader.rows(statement.order_by(rows.c.batch).limit(_ROWS))
        for batch, own in groupby(found, key=lambda row: row.batch):
            if len(self.notices) >= query.limit or (len(found) == _ROWS and batch == found[-1].batch):
                return False
            notices = [each for row in own for each in log.notices_in(row.body) if each.position > start]
            tell_once(self._reader, query, self.cluster, notices)
            self.notices += filter(self._passes, sorted(notices, key=lambda each: each.position))
            self.end = replace(self.end, position=batch)
        self.end = replace(self.end, position=last)
        return True

    def _passes(self, notice: Notice) -> bool:
        if (notice.old and self.end.news_only) or not self._wanted.passes(notice):
            return False
        step = notice.step
        from_event = step.type == "event" and not step.victim
        kinds = [right_kind(step.object.kind), *(["Event"] if from_event else [])]
        return all(self._reader.access.allows(self.cluster, kind, step.namespace) for kind in kinds)

    def _leave_archive(self) -> bool:
        """Only once it has every life that this reader wants."""
        walk = walk_archive(self._reader, self._query, self.cluster, self.end.walked_to)
        self.unpublished = walk.unpublished
        self.end = _Position(LIVE) if walk.done else replace(self.end, walked_to=walk.to)
        return walk.done


def _event(reader: Reader, notice: Notice, cursor: str) -> CloudEvent:
    step = _as_shown(reader, notice.step)
    return CloudEvent(
        specversion="1.0",
        id=notice.id,
        source=f"/clusters/{quote(step.cluster, safe='')}",
        type=TYPE_PREFIX + (RETRACTED if notice.retracts else step.type),
        subject=step.subject.uid or "",
        time=step.at,
        datacontenttype="application/json",
        replaces=notice.replaces,
        changed=",".join(notice.changed) or None,
        cursor=cursor,
        data=step,
    )


def _as_shown(reader: Reader, step: Step) -> Step:
    if step.preemptor:
        step.preemptor = shown(reader, step.preemptor, step.at)
    if step.victim:
        step.victim = shown(reader, step.victim, step.at)
        step.message = f"Preempted {step.victim.label}"
    if step.reason == ASSIGNED and not reader.access.everywhere(step.cluster, "Node"):
        # It can quote the labels of Nodes.
        step.message = "Placed by topology. Its timeline says where"
    return step
