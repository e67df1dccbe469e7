"""Queues, Nodes, volumes and settings as they were, from `revisions`. Callers check the right to see them."""

from collections.abc import Iterable
from datetime import datetime
from typing import Any

from sqlalchemy import ColumnElement, select

from history.lifecycle.revisions import Revision, newest_of_each_name
from store.postgres import bulk
from store.postgres.schema import revisions
from store.queries.reading.reader import Reader

_OLDEST_FIRST = select(*revisions.c[Revision.__struct_fields__]).order_by("started_at", "number", "uid")
# `overlaps`, for statements that are too frequent to be built each time.
OVERLAPS = """tstzrange(started_at, ended_at, '[)')
    && tstzrange(%(since)s::timestamptz - interval '1 microsecond', %(until)s, '[]')"""
_DURING = f"""
    SELECT {", ".join(Revision.__struct_fields__)} FROM revisions
    WHERE {OVERLAPS} AND cluster = %(cluster)s AND kind = ANY(%(kinds)s::text[])
    AND (%(namespace)s::text IS NULL OR namespace = %(namespace)s)
    AND (%(name)s::text IS NULL OR name = %(name)s)
    ORDER BY started_at, number, uid"""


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
    near = revisions_during(reader, cluster, kinds, moment, moment, namespace=namespace, name=name)
    return newest_of_each_name([each for each in near if each.holds_at(moment)])


def revisions_during(
    reader: Reader,
    cluster: str,
    kinds: Iterable[str],
    since: datetime | None,
    until: datetime | None,
    *,
    namespace: str | None = None,
    name: str | None = None,
) -> list[Revision]:
    """Those that touch the window, oldest first."""
    wanted = {"since": since, "until": until, "namespace": namespace, "name": name}
    rows = bulk.execute(reader.connection, _DURING, cluster=cluster, kinds=list(kinds), **wanted)
    return [Revision(*row) for row in rows]


def revisions_where(reader: Reader, *conditions: ColumnElement[bool]) -> list[Revision]:
    """Oldest first."""
    rows: Iterable[Any] = reader.rows(_OLDEST_FIRST.where(*conditions))
    return [Revision(*row) for row in rows]
