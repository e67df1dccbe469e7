"""The stored feed: a row for each life in each batch of events.

A cluster's feed has two parts. From `LIVE` on it follows the journal, from the moment of its first reading.
Below that is the archive: older lives, added when a reader asks for them. A life's first events can be in
either, and all its later ones are live. So a reader of the archive and then the rest misses nothing, and
one who wants only the news of a large history does not wait for its past.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping
from datetime import datetime
from typing import Any, NamedTuple

import msgspec
from sqlalchemy import Connection

from history.feed.corrections import Notice
from history.times import EPOCH
from store.journal import codec
from store.postgres import bulk, tables

LIVE = 2**40
LIVES_IN_A_BATCH = 200

_decode = msgspec.json.Decoder(list[Notice]).decode


class FeedState(NamedTuple):
    """How far a cluster's feed is: its row of `feeds`."""

    cluster: str
    journal_seq: int
    archive_end: int
    live_end: int
    generation: int
    opened_at: datetime | None
    published_at: datetime
    rechecked_to: str | None
    salt: bytes


def feeds(connection: Connection) -> dict[str, FeedState]:
    return {row.cluster: FeedState(*row) for row in bulk.execute(connection, "SELECT * FROM feeds")}


def generation(connection: Connection) -> int:
    """It changes when the projections are built anew."""
    return int(bulk.execute(connection, "SELECT 'workloads'::regclass::oid::bigint")[0][0])


def notices_in(body: bytes) -> list[Notice]:
    return _decode(codec.unpack(body))


def published_among(connection: Connection, cluster: str, uids: Collection[str]) -> set[str]:
    sql = """SELECT wanted FROM unnest(%(uids)s::text[]) AS wanted
             WHERE EXISTS (SELECT FROM feed WHERE uid = wanted AND cluster || '' = %(cluster)s OFFSET 0)"""
    return {uid for (uid,) in bulk.execute(connection, sql, uids=uids, cluster=cluster)}


def sent_about(connection: Connection, cluster: str, uids: Collection[str]) -> dict[str, list[Notice]]:
    """In order. A life that has not been published is left out."""
    sql = """SELECT uid, body FROM feed WHERE uid = ANY(%(uids)s::text[]) AND cluster || '' = %(cluster)s
             ORDER BY batch"""
    sent: dict[str, list[Notice]] = defaultdict(list)
    for uid, body in bulk.execute(connection, sql, uids=uids, cluster=cluster):
        sent[uid] += notices_in(body)
    return dict(sent)


def append(
    connection: Connection, cluster: str, end: int, news: Mapping[str, list[Notice]], born: Mapping[str, Any]
) -> int:
    """Numbers the events from `end` on, oldest first, and returns the new end.

    A life with no events gets a row that no reader finds, which says that it has been looked at.
    """
    in_order = sorted((each for own in news.values() for each in own), key=lambda each: each.step.at)
    for position, notice in enumerate(in_order, end + 1):
        notice.position = position
    end, rows = end + len(in_order), []
    for uid, own in news.items():
        times = [each.step.at for each in own] + [each.formerly.at for each in own if each.formerly]
        kind, namespace = (own[0].step.subject.kind, own[0].step.namespace) if own else ("", "")
        period = min(times, default=EPOCH), max(times, default=EPOCH)
        body = codec.pack_many([msgspec.json.encode(own)])
        rows.append(
            (end if own else 0, born.get(uid, period[0]), *period, cluster, uid, kind, namespace, body)
        )
    bulk.copy_checked(connection, tables.feed, rows)
    return end
