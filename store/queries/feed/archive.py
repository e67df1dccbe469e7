"""Finds the lives that a reader wants and that have not been published."""

from collections.abc import Iterator
from datetime import timedelta
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Select, Table, false, literal, select, tuple_, union_all

from history.contract.record.feed import FeedQuery
from history.kubernetes.objects import Instant
from store.postgres.schema import objects, pods, workloads
from store.queries.feed.log import published_among
from store.queries.reading.reader import Reader
from store.queries.reading.references import same_object

# When a life began, and its UID.
Birth = tuple[Instant, str]

_CANDIDATES = 2000
# A job's Pods and Events can outlast its Workload, and its owner's precede it.
_MARGIN = timedelta(days=1)


class Walk(NamedTuple):
    unpublished: list[str]
    # Every wanted life that began up to this one has been published.
    to: Birth | None
    done: bool


def walk_archive(reader: Reader, query: FeedQuery, cluster: str, start: Birth | None) -> Walk:
    """One bounded step, oldest first."""
    both = union_all(*_candidates(reader, query, cluster, start)).subquery()
    found = reader.rows(select(both).order_by(*both.c).limit(_CANDIDATES))
    published = published_among(reader.connection, cluster, [row.uid for row in found])
    if unpublished := [row.uid for row in found if row.uid not in published]:
        return Walk(unpublished, start, False)
    return Walk([], (found[-1].created_at, found[-1].uid) if found else start, len(found) < _CANDIDATES)


def wanted_in(reader: Reader, query: FeedQuery, table: Table, kind: str) -> ColumnElement[bool]:
    """The rows of lives of this kind that the reader may see, and its filter could match."""
    if query.kind not in (None, kind) or (kind == "Pod" and (query.cluster_queue or query.local_queue)):
        return false()
    visible = reader.visible(table, kind, query.namespace)
    return visible & (table.c.namespace == query.namespace) if query.namespace else visible


def _candidates(
    reader: Reader, query: FeedQuery, cluster: str, start: Birth | None
) -> Iterator[Select[Any, Any]]:
    for kind, table in (("Workload", workloads), ("Pod", pods)):
        key = table.c.created_at, table.c.uid
        found = select(*key).where(table.c.cluster == cluster, wanted_in(reader, query, table, kind))
        if table is pods:
            found = found.where(pods.c.workload_uid.is_(None), pods.c.workload_name.is_(None))
        if query.since:
            lasted = objects.c.deleted_at.is_(None) | (objects.c.deleted_at + _MARGIN >= query.since)
            found = found.join(objects, same_object(table, objects)).where(lasted)
        if query.until:
            found = found.where(key[0] - _MARGIN < query.until)
        if start:
            found = found.where(key[0] >= start[0], tuple_(*key) > tuple_(*map(literal, start)))
        yield found.order_by(*key).limit(_CANDIDATES)
