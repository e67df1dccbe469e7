"""Reads entries without decoding them, for readers that need only a few of each life."""

from collections import defaultdict
from collections.abc import Collection
from datetime import datetime
from typing import Any

from sqlalchemy import Connection

from store.journal import codec
from store.journal.entries import COUNTED
from store.postgres import bulk

_WHOLE = f"""
    SELECT wanted, body FROM unnest(%(subjects)s::bigint[]) AS wanted, LATERAL (
        SELECT last_seq, body FROM blocks WHERE subject = wanted
        UNION ALL SELECT seq, body FROM journal WHERE subject = wanted AND {COUNTED} ORDER BY 1
    ) found"""

_AROUND = f"""
    SELECT wanted, body FROM unnest(%(subjects)s::bigint[]) AS wanted, LATERAL (
        SELECT *, max(last_at) FILTER (WHERE last_at < %(since)s) OVER () AS earlier FROM (
            SELECT first_at, last_at, body FROM blocks WHERE subject = wanted
            UNION ALL SELECT observed_at, observed_at, body FROM journal WHERE subject = wanted AND {COUNTED}
            OFFSET 0
        ) own
    ) found WHERE first_at <= %(until)s AND last_at >= coalesce(earlier, %(since)s)"""


def texts_about(connection: Connection, subjects: Collection[int]) -> dict[int, list[bytes]]:
    """In the journal's order."""
    return _texts(connection, _WHOLE, subjects)


def texts_around(
    connection: Connection, subjects: Collection[int], since: datetime, until: datetime
) -> dict[int, list[bytes]]:
    """At least those of the window, and the last before it."""
    return _texts(connection, _AROUND, subjects, since=since, until=until)


def _texts(
    connection: Connection, sql: str, subjects: Collection[int], **window: Any
) -> dict[int, list[bytes]]:
    found: dict[int, list[bytes]] = defaultdict(list)
    for subject, body in bulk.execute(connection, sql, subjects=subjects, **window) if subjects else ():
        found[subject] += codec.unpack_many(body)
    return found
