"""Queues, Nodes, volumes and settings as they were, from `revisions`. Callers check the right to see them."""

from collections.abc import Iterable
from datetime import datetime

from sqlalchemy import ColumnElement, select

from history.lifecycle.revisions import Revision, newest_of_each_name
from history.times import TICK
from store.postgres import bulk
from store.postgres.schema import holds_at, revisions
from store.queries.reading.reader import Reader, among

_OLDEST_FIRST = select(*revisions.c[Revision.__struct_fields__]).order_by("started_at", "number", "uid")
# The condition is that of `overlaps`.
_DURING = f"""
    SELECT {", ".join(Revision.__struct_fields__)} FROM revisions
    WHERE tstzrange(started_at, ended_at, '[)') && tstzrange(%(since)s, %(until)s, '[]')
    AND cluster = %(cluster)s AND kind = ANY(%(kinds)s::text[]) ORDER BY started_at, number, uid"""


def revisions_at(
    reader: Reader,
    cluster: str,
    kinds: Iterable[str],
    moment: datetime,
    *,
    namespace: str | None = None,
    name: str | None = None,
) -> list[Revision]:
    """One revision for each object that existed then, by kind, namespace and name."""
    conditions = [revisions.c.cluster == cluster, among(revisions.c.kind, kinds), holds_at(revisions, moment)]
    if namespace is not None:
        conditions.append(revisions.c.namespace == namespace)
    if name is not None:
        conditions.append(revisions.c.name == name)
    return newest_of_each_name(revisions_where(reader, *conditions))


def revisions_during(
    reader: Reader, cluster: str, kinds: Iterable[str], since: datetime | None, until: datetime | None
) -> list[Revision]:
    """Those that touch the window, oldest first."""
    window = {"since": since and since - TICK, "until": until}
    rows = bulk.execute(reader.connection, _DURING, cluster=cluster, kinds=list(kinds), **window)
    return [Revision(*row) for row in rows]


def revisions_where(reader: Reader, *conditions: ColumnElement[bool]) -> list[Revision]:
    """Oldest first."""
    return [Revision(*row) for row in reader.rows(_OLDEST_FIRST.where(*conditions))]
