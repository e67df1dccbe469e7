"""Queues, Nodes, volumes and settings as they were, from `revisions`. Callers check the right to see them."""

from collections.abc import Iterable
from datetime import datetime

from sqlalchemy import ColumnElement, select

from history.lifecycle.revisions import Revision, newest_of_each_name
from store.postgres.schema import holds_at, overlaps, revisions
from store.queries.reading.reader import Reader, among

_OLDEST_FIRST = revisions.c.started_at, revisions.c.number, revisions.c.uid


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
    conditions = (
        revisions.c.cluster == cluster,
        among(revisions.c.kind, kinds),
        overlaps(revisions, since, until),
    )
    return revisions_where(reader, *conditions)


def revisions_where(reader: Reader, *conditions: ColumnElement[bool]) -> list[Revision]:
    """Oldest first."""
    statement = select(*revisions.c[Revision.__struct_fields__]).where(*conditions)
    return [Revision(**row._mapping) for row in reader.rows(statement.order_by(*_OLDEST_FIRST))]
