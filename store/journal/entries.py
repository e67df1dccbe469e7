"""Reading the journal, and the head that its writers take turns on.

An entry is a row of the tail or part of a sealed block. Sealing moves it under the cluster's write lock,
so read under that lock or in a snapshot.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from operator import itemgetter
from typing import Any, NamedTuple

from sqlalchemy import Connection

from history.errors import NotFoundError
from history.journal.chain import Head, first_link
from history.journal.observations import Observation
from history.kubernetes.objects import Ref
from history.times import EPOCH
from store.journal import blocks, codec, pages
from store.journal.blocks import StoredEntry
from store.postgres import bulk, tables

END = 2**63 - 1
# A condition on `journal`. An entry that is set aside is never sealed.
COUNTED = "NOT EXISTS (SELECT FROM set_aside WHERE (seq, cluster) = (journal.seq, journal.cluster) OFFSET 0)"
# What `from_tail` needs, as a SQL select list.
TAIL = "journal.seq, journal.subject, journal.change, journal.link, journal.body, journal.observed_at"

_EACH_SINCE = """(SELECT wanted, coalesce(since, '-infinity') AS since
    FROM unnest(%(subjects)s::bigint[], %(times)s::timestamptz[]) AS each (wanted, since)) each"""
# OFFSET 0 keeps each a lookup by key, whatever the statistics.
_BLOCKS_BETWEEN = f"""
    SELECT {blocks.CONTENT} FROM unnest(%(subjects)s::bigint[]) AS wanted, LATERAL (
        (SELECT * FROM blocks WHERE subject = wanted AND last_seq BETWEEN %(first)s AND %(last)s)
        UNION ALL
        (SELECT * FROM blocks WHERE subject = wanted AND last_seq > %(last)s ORDER BY last_seq LIMIT 1)
    ) blocks WHERE first_seq <= %(last)s AND cluster || '' = %(cluster)s"""
_NEXT_POSITION = """
    SELECT least(
        (SELECT seq FROM journal WHERE cluster = %(cluster)s AND seq > %(seq)s
             AND observed_at <@ tstzrange(%(since)s, %(until)s) ORDER BY seq LIMIT 1),
        (SELECT greatest(first_seq, %(seq)s::bigint + 1) FROM pages
         WHERE cluster = %(cluster)s AND last_seq > %(seq)s AND subjects <> ''
             AND last_at >= coalesce(%(since)s::timestamptz, '-infinity')
             AND first_at < coalesce(%(until)s::timestamptz, 'infinity') ORDER BY last_seq LIMIT 1))"""


class JournalEntry(NamedTuple):
    seq: int
    about: Ref
    observation: Observation


def heads(connection: Connection, cluster: str | None = None) -> dict[str, Head]:
    """Of one cluster, which must be on record, or of all."""
    rows = bulk.execute(connection, "SELECT name, head_seq, head_link FROM clusters ORDER BY name")
    found = {name: Head(seq, link) for name, seq, link in rows}
    if cluster and cluster not in found:
        raise NotFoundError(f"no cluster is recorded as {cluster!r}; there are: {', '.join(found) or 'none'}")
    return {cluster: found[cluster]} if cluster else found


def plan_by_key(connection: Connection, on: bool = True) -> None:
    """For reads by key, as all of a writer's are. Without fresh statistics the planner would scan or hash."""
    settings = (f"SET LOCAL enable_{plan} = {not on}" for plan in ("seqscan", "hashjoin", "mergejoin"))
    connection.exec_driver_sql("; ".join(settings))


def lock_head(connection: Connection, cluster: str) -> Head:
    """Take the cluster's write lock until the transaction ends."""
    plan_by_key(connection)
    locking = "SELECT head_seq, head_link FROM clusters WHERE name = %(cluster)s FOR UPDATE"
    if not (rows := bulk.execute(connection, locking, cluster=cluster)):
        bulk.execute(
            connection,
            """INSERT INTO clusters (name, head_seq, head_link) VALUES (%(cluster)s, 0, %(link)s)
               ON CONFLICT DO NOTHING""",
            cluster=cluster,
            link=first_link(cluster),
        )
        rows = bulk.execute(connection, locking, cluster=cluster)
    return Head(*rows[0])


def move_head(connection: Connection, cluster: str, head: Head) -> None:
    bulk.execute(
        connection,
        "UPDATE clusters SET head_seq = %(seq)s, head_link = %(link)s WHERE name = %(cluster)s",
        cluster=cluster,
        seq=head.seq,
        link=head.link,
    )


def write_to_tail(connection: Connection, cluster: str, entries: Iterable[StoredEntry]) -> None:
    rows = (
        (seq, subject, int.from_bytes(change, signed=True), at, cluster, link, codec.pack(text))
        for seq, subject, change, link, text, at in entries
    )
    bulk.copy_tuples(connection, tables.journal, rows)


def from_tail(row: Any) -> StoredEntry:
    seq, subject, change, link, body, observed_at = row
    return StoredEntry(seq, subject, blocks.change_key(change), link, codec.unpack(body), observed_at)


def observations_about(
    connection: Connection, subjects: Mapping[int, datetime], before: int = END
) -> dict[int, list[Observation]]:
    """What was observed of each subject from its time on, before a position and in no order."""
    found: dict[int, list[Observation]] = defaultdict(list)
    if not subjects:
        return found
    sql = f"""
        SELECT found.* FROM {_EACH_SINCE}, LATERAL (
            SELECT {blocks.CONTENT}, first_at FROM blocks
            WHERE subject = wanted AND first_seq < %(before)s AND last_at >= since
            UNION ALL SELECT subject, seq, seq, NULL, NULL, NULL, body, observed_at FROM journal
            WHERE subject = wanted AND seq + 0 < %(before)s AND observed_at >= since AND {COUNTED} OFFSET 0
        ) found"""
    for row in bulk.execute(connection, sql, subjects=subjects, times=_times(subjects), before=before):
        since = subjects[row.subject]
        if row.steps is None:
            texts = [codec.unpack(row.body)]
        elif row.last_seq < before and row.first_at >= since:
            texts = blocks.texts_of(row)
        else:
            texts = [each.text for each in blocks.entries_of(row, 0, before - 1) if each.observed_at >= since]
        found[row.subject] += map(codec.parse, texts)
    return found


def _times(subjects: Mapping[int, datetime]) -> list[datetime]:
    """None for whole lives, as nearly all are."""
    return [] if all(each is EPOCH for each in subjects.values()) else list(subjects.values())


def entries_about(
    connection: Connection, subjects: Collection[int], perishable_before: datetime | None = None
) -> dict[int, list[StoredEntry]]:
    """In order, even those set aside. Given a time, it skips the blocks with nothing to prune by then."""
    sealed = f"""SELECT {blocks.CONTENT} FROM unnest(%(subjects)s::bigint[]) AS wanted,
                     LATERAL (SELECT * FROM blocks WHERE subject = wanted OFFSET 0) blocks
                 WHERE %(moment)s::timestamptz IS NULL OR (NOT lasting AND first_at < %(moment)s)"""
    tail = f"""SELECT {TAIL} FROM unnest(%(subjects)s::bigint[]) AS wanted,
                   LATERAL (SELECT * FROM journal WHERE subject = wanted OFFSET 0) journal"""
    found: dict[int, list[StoredEntry]] = defaultdict(list)
    if subjects:
        for block in bulk.execute(connection, sealed, subjects=subjects, moment=perishable_before):
            found[block.subject] += blocks.entries_of(block)
        for row in bulk.execute(connection, tail, subjects=subjects):
            found[row.subject].append(from_tail(row))
    return {subject: sorted(own) for subject, own in found.items()}


def blocks_holding(connection: Connection, places: Collection[tuple[int, int]]) -> list[Any]:
    """The blocks that these (subject, position) pairs fall in, each once."""
    sql = f"""
        SELECT {blocks.CONTENT} FROM (
            SELECT DISTINCT subject, (SELECT last_seq FROM blocks WHERE subject = wanted.subject
                                      AND last_seq >= wanted.seq ORDER BY last_seq LIMIT 1)
            FROM unnest(%(subjects)s::bigint[], %(positions)s::bigint[]) AS wanted (subject, seq)
        ) found, LATERAL (
            SELECT * FROM blocks WHERE (subject, last_seq) = (found.subject, found.last_seq) OFFSET 0
        ) blocks"""
    subjects, positions = [each[0] for each in places], [each[1] for each in places]
    return bulk.execute(connection, sql, subjects=subjects, positions=positions) if places else []


def observations_at(
    connection: Connection, cluster: str, places: Collection[tuple[int, int]]
) -> dict[int, Observation]:
    """By position. Each place is an entry's subject and position."""
    if not places:
        return {}
    wanted = {seq for _, seq in places}
    sql = """SELECT seq, body FROM unnest(%(positions)s::bigint[]) AS wanted,
             LATERAL (SELECT * FROM journal WHERE cluster = %(cluster)s AND seq = wanted OFFSET 0) journal"""
    rows = bulk.execute(connection, sql, cluster=cluster, positions=wanted)
    texts = {seq: codec.unpack(body) for seq, body in rows}
    for block in blocks_holding(connection, [place for place in places if place[1] not in texts]):
        texts |= {each.seq: each.text for each in blocks.entries_of(block) if each.seq in wanted}
    return {seq: codec.parse(texts.get(seq, b"")) for seq in wanted}


def events_mentioning(
    connection: Connection, subjects: Mapping[int, datetime], before: int = END
) -> dict[int, list[Observation]]:
    """Events about other objects whose messages name a subject, last repeated from its time on."""
    found = defaultdict(list)
    if subjects:
        sql = f"""SELECT found.* FROM {_EACH_SINCE}, LATERAL (
                      SELECT cluster, mentions, subject, seq FROM events
                      WHERE mentions = wanted AND seq < %(before)s AND last_at >= since OFFSET 0
                  ) found"""
        rows = bulk.execute(connection, sql, subjects=subjects, times=_times(subjects), before=before)
        for row, observation in zip(rows, observations_of_rows(connection, rows), strict=True):
            found[row.mentions].append(observation)
    return found


def observations_of_rows(connection: Connection, rows: Sequence[Any]) -> list[Observation]:
    """For rows that have the `cluster`, `subject` and `seq` of an entry, in their order."""
    places = defaultdict(set)
    for row in rows:
        places[row.cluster].add((row.subject, row.seq))
    found = {cluster: observations_at(connection, cluster, own) for cluster, own in places.items()}
    return [found[row.cluster][row.seq] for row in rows]


def first_observed(connection: Connection, subjects: Collection[int]) -> dict[int, datetime]:
    sql = """SELECT wanted, least((SELECT min(first_at) FROM blocks WHERE subject = wanted),
                                  (SELECT min(observed_at) FROM journal WHERE subject = wanted))
             FROM unnest(%(subjects)s::bigint[]) AS wanted"""
    rows = bulk.execute(connection, sql, subjects=subjects) if subjects else []
    return {subject: at for subject, at in rows if at}


def earliest_after(connection: Connection, cluster: str, seq: int) -> datetime | None:
    """No entry after this position was observed earlier."""
    sql = """SELECT least(
                 (SELECT min(first_at) FROM pages WHERE cluster = %(cluster)s AND last_seq > %(seq)s),
                 (SELECT min(observed_at) FROM journal WHERE cluster = %(cluster)s AND seq > %(seq)s))"""
    earliest: datetime | None = bulk.execute(connection, sql, cluster=cluster, seq=seq)[0][0]
    return earliest


def between(connection: Connection, cluster: str, first: int, last: int) -> list[StoredEntry]:
    """The entries from one position to another, in order."""
    bounds = {"cluster": cluster, "first": first, "last": last}
    sql = f"SELECT {TAIL} FROM journal WHERE cluster = %(cluster)s AND seq BETWEEN %(first)s AND %(last)s"
    found = list(map(from_tail, bulk.execute(connection, sql, **bounds)))
    if subjects := pages.subjects_between(connection, cluster, first, last):
        for block in bulk.execute(connection, _BLOCKS_BETWEEN, subjects=subjects, **bounds):
            found += blocks.entries_of(block, first, last)
    return sorted(found, key=itemgetter(0))


def batches(
    connection: Connection,
    cluster: str,
    size: int = 10_000,
    seq: int = -END,
    since: datetime | None = None,
    until: datetime | None = None,
) -> Iterator[list[StoredEntry]]:
    """A cluster's entries after a position, or those of a window, in order and in bounded memory."""
    window = {"cluster": cluster, "since": since, "until": until}
    while (
        seq < END and (first := bulk.execute(connection, _NEXT_POSITION, seq=seq, **window)[0][0]) is not None
    ):
        seq = min(first + size - 1, END)
        found = between(connection, cluster, first, seq)
        if since:
            found = [each for each in found if each.observed_at >= since]
        if until:
            found = [each for each in found if each.observed_at < until]
        if found:
            yield found


def after(
    connection: Connection,
    cluster: str,
    seq: int,
    limit: int,
    since: datetime | None = None,
    until: datetime | None = None,
) -> list[StoredEntry]:
    found: list[StoredEntry] = []
    for batch in batches(connection, cluster, max(limit, pages.LENGTH), seq, since, until):
        found += batch
        if len(found) >= limit:
            break
    return found[:limit]


def set_aside_among(connection: Connection, cluster: str, entries: Iterable[StoredEntry]) -> set[int]:
    sql = "SELECT seq FROM set_aside WHERE seq = ANY(%(positions)s::bigint[]) AND cluster = %(cluster)s"
    in_tail = [each.seq for each in entries if each.dated]
    return {seq for (seq,) in bulk.execute(connection, sql, cluster=cluster, positions=in_tail)}
