"""Finds sealed entries by position. A page names the subjects of a stretch of the journal.

It also keeps the whole link of its first entry, from which those of the others follow.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence
from datetime import datetime
from struct import pack, unpack_from
from typing import NamedTuple

from sqlalchemy import Connection

from store.postgres import bulk, tables

# In positions. Pages that were written with a greater length would not be found.
LENGTH = 512


class Page(NamedTuple):
    """A row of `pages`."""

    first_seq: int
    last_seq: int
    first_at: datetime
    last_at: datetime
    cluster: str
    link: bytes
    subjects: bytes


Line = tuple[int, int, datetime, bytes]


def write_through(connection: Connection, cluster: str, last: int, fresh: Iterable[Line] = ()) -> None:
    """Sees that every entry up to a position is on a page, as it must be before it is sealed.

    `fresh` has the position, subject, time and link of entries that follow the tail and will not join it.
    """
    sql = """SELECT seq, subject, observed_at, link FROM journal
             WHERE cluster = %(cluster)s AND seq <= %(last)s AND seq > coalesce(
                 (SELECT last_seq FROM pages WHERE cluster = %(cluster)s ORDER BY last_seq DESC LIMIT 1), 0)
             ORDER BY seq"""
    lines = [*bulk.execute(connection, sql, cluster=cluster, last=last), *fresh]
    if lines:
        bulk.copy_tuples(connection, tables.pages, _pages(cluster, lines))


def written_through(connection: Connection, cluster: str) -> int:
    sql = "SELECT last_seq FROM pages WHERE cluster = %(cluster)s ORDER BY last_seq DESC LIMIT 1"
    return max((seq for (seq,) in bulk.execute(connection, sql, cluster=cluster)), default=0)


def _pages(cluster: str, lines: Sequence[Line]) -> Iterator[Page]:
    start = 0
    for end in range(1, len(lines) + 1):
        if end == len(lines) or lines[end][0] >= lines[start][0] + LENGTH:
            positions, subjects, times, links = zip(*lines[start:end], strict=True)
            yield Page(
                positions[0], positions[-1], min(times), max(times), cluster, links[0], _packed({*subjects})
            )
            start = end


def between(connection: Connection, cluster: str, first: int, last: int) -> list[Page]:
    """Those that have any of these positions, in order."""
    sql = """SELECT * FROM pages WHERE cluster = %(cluster)s AND first_seq <= %(last)s
             AND last_seq BETWEEN %(first)s AND %(reach)s ORDER BY last_seq"""
    reach = min(last + LENGTH, 2**63 - 1)
    rows = bulk.execute(connection, sql, cluster=cluster, first=first, last=last, reach=reach)
    return list(map(Page._make, rows))


def every(connection: Connection, cluster: str) -> Iterator[Page]:
    sql = "SELECT * FROM pages WHERE cluster = %(cluster)s AND last_seq > %(seq)s ORDER BY last_seq LIMIT 500"
    seq = -(2**63) + 1
    while rows := bulk.execute(connection, sql, cluster=cluster, seq=seq):
        yield from map(Page._make, rows)
        seq = rows[-1].last_seq


def subjects_between(connection: Connection, cluster: str, first: int, last: int) -> set[int]:
    return {subject for page in between(connection, cluster, first, last) for subject in subjects_of(page)}


def subjects_of(page: Page) -> tuple[int, ...]:
    return unpack_from(f">{len(page.subjects) // 8}q", page.subjects)


def strike(connection: Connection, cluster: str, removed: Collection[tuple[int, int]]) -> None:
    """After a removal of these (subject, position) pairs, drops the subjects that a page has no more of."""
    sql = """
        SELECT last_seq, subjects, array_agg(subject) AS gone FROM (
            SELECT DISTINCT subject, (SELECT last_seq FROM pages WHERE cluster = %(cluster)s
                                      AND last_seq >= removed.seq ORDER BY last_seq LIMIT 1) AS page
            FROM unnest(%(subjects)s::bigint[], %(positions)s::bigint[]) AS removed (subject, seq)
        ) lost, LATERAL (SELECT * FROM pages WHERE cluster = %(cluster)s AND last_seq = page OFFSET 0) pages
        WHERE NOT EXISTS (SELECT FROM journal WHERE subject = lost.subject
                          AND seq + 0 BETWEEN pages.first_seq AND pages.last_seq OFFSET 0)
            AND (pages.last_seq >= (SELECT first_seq FROM blocks WHERE subject = lost.subject
                                    AND last_seq >= pages.first_seq ORDER BY last_seq LIMIT 1)) IS NOT TRUE
        GROUP BY 1, 2"""
    subjects, positions = zip(*removed, strict=True)
    rows = bulk.execute(connection, sql, cluster=cluster, subjects=subjects, positions=positions)
    bulk.execute(
        connection,
        """UPDATE pages SET subjects = decode(remaining, 'hex')
           FROM unnest(%(pages)s::bigint[], %(remaining)s::text[]) AS struck (page, remaining)
           WHERE cluster = %(cluster)s AND last_seq = page""",
        cluster=cluster,
        pages=[row.last_seq for row in rows],
        remaining=[_packed({*subjects_of(row)} - {*row.gone}).hex() for row in rows],
    )


def _packed(subjects: Collection[int]) -> bytes:
    return pack(f">{len(subjects)}q", *sorted(subjects))
