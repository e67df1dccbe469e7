"""Turns UIDs into references, and hides those that the caller may not see."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime
from typing import Any

from sqlalchemy import ColumnElement, FromClause, Row, and_, select

from history.contract.wire import JobOwner, Reference
from history.errors import NotFoundError, UsageError
from store.postgres import bulk
from store.postgres.schema import objects
from store.queries.reading.reader import Reader, among

# (cluster, uid)
Key = tuple[str, str]

DEEPEST_CHAIN = 6

_OWNERS = """owner_uid, owner_api_version, owner_kind, owner_name,
    (SELECT owner_uid FROM objects WHERE uid = o.owner_uid AND cluster = o.cluster) AS owners_owner"""

_SELECT = f"""
    SELECT uid, kind, o.namespace, name, resolved, deleted_at, {_OWNERS},
           o.created_at, cluster_queue, coalesce(w.priority, p.priority) AS priority
    FROM objects o LEFT JOIN workloads w USING (uid, cluster) LEFT JOIN pods p USING (uid, cluster)
    WHERE uid = ANY(%(uids)s::text[]) AND cluster = %(cluster)s"""


_SELECT_AS_OF = f"""
    SELECT o.uid, kind, o.namespace, name, resolved,
           CASE WHEN deleted_at <= %(at)s THEN deleted_at END AS deleted_at,
           {_OWNERS}, o.created_at,
           coalesce((SELECT cluster_queue FROM phases WHERE workload_uid = o.uid AND cluster = o.cluster
                     ORDER BY greatest(started_at, %(at)s), started_at DESC LIMIT 1),
                    w.cluster_queue) AS cluster_queue,
           coalesce((SELECT priority FROM job_revisions WHERE uid = o.uid AND cluster = o.cluster
                     AND started_at <= %(at)s AND ended_at > %(at)s), w.priority, p.priority) AS priority
    FROM objects o LEFT JOIN workloads w USING (uid, cluster) LEFT JOIN pods p USING (uid, cluster)
    WHERE uid = ANY(%(uids)s::text[]) AND cluster = %(cluster)s"""


def same_object(table: FromClause, other: FromClause, uid: str = "uid") -> ColumnElement[bool]:
    """Joins `table`, by its column `uid`, to the row of `other` that it points at."""
    return and_(table.c[uid] == other.c.uid, table.c.cluster == other.c.cluster)


def right_kind(kind: str) -> str:
    """The kind whose list right opens an object of this kind. Jobs go with their Workloads."""
    return "Pod" if kind in ("Pod", "PodGroup") else "Workload"


def owner_of(row: Any) -> JobOwner | None:
    return (
        JobOwner(row.owner_api_version, row.owner_kind, row.owner_name, row.owner_uid)
        if row.owner_uid
        else None
    )


def references(reader: Reader, keys: Iterable[Key]) -> dict[Key, Reference]:
    """Those that are on record."""
    by_cluster = defaultdict(set)
    for cluster, uid in keys:
        by_cluster[cluster].add(uid)
    found = {}
    for cluster, uids in by_cluster.items():
        sql = _SELECT_AS_OF if reader.as_of else _SELECT
        rows = {
            row.uid: row
            for row in bulk.execute(reader.connection, sql, uids=uids, cluster=cluster, at=reader.as_of)
        }
        chain = dict(rows)
        asked = set(uids)
        while wanted := {row.owner_uid for row in chain.values() if row.owners_owner} - asked:
            asked |= wanted
            chain |= {
                row.uid: row for row in bulk.execute(reader.connection, _SELECT, uids=wanted, cluster=cluster)
            }
        for uid, row in rows.items():
            found[cluster, uid] = shown(reader, _reference(cluster, row, chain), row.created_at)
    return found


def _reference(cluster: str, row: Any, chain: dict[str, Any]) -> Reference:
    top = row
    for _ in range(DEEPEST_CHAIN):
        if (above := chain.get(top.owner_uid)) and above.owner_uid and above.namespace == row.namespace:
            top = above
    return Reference(
        cluster=cluster,
        uid=row.uid,
        kind=row.kind,
        namespace=row.namespace or None,
        name=row.name,
        owner=owner_of(row),
        root_owner=None if top is row else owner_of(top),
        cluster_queue=row.cluster_queue or None,
        priority=row.priority,
        resolution="resolved" if row.resolved else "named",
        deleted_at=row.deleted_at,
    )


def shown(reader: Reader, reference: Reference, born: datetime | None = None) -> Reference:
    """The reference, or only its queue and priority if it is in a namespace that the caller may not see."""
    visible = reader.sees(reference.cluster, right_kind(reference.kind), reference.namespace or "", born)
    return reference if visible else hidden(reference)


def hidden(reference: Reference) -> Reference:
    return Reference(
        cluster=reference.cluster,
        kind=reference.kind,
        cluster_queue=reference.cluster_queue,
        priority=reference.priority,
        resolution="hidden",
    )


def find_object(reader: Reader, uid: str, kind: str | None) -> Row[Any]:
    """The row of `objects` for a Workload, a Pod or, with no kind, an owner."""
    sql = "SELECT * FROM objects WHERE uid = %(uid)s AND cluster = ANY(%(clusters)s::text[])"
    rows: list[Row[Any]] = [
        row
        for row in bulk.execute(reader.connection, sql, uid=uid, clusters=reader.clusters)
        if (row.kind == kind if kind else row.kind not in ("Workload", "Pod"))
        and reader.sees(row.cluster, right_kind(row.kind), row.namespace, row.created_at)
    ]
    if not rows:
        raise NotFoundError(f"no {kind or 'job'} with UID {uid!r} is on record")
    if len(rows) > 1:
        raise UsageError(
            f"that UID is in several clusters; choose one of {', '.join(row.cluster for row in rows)}"
        )
    return rows[0]


def descendants(reader: Reader, cluster: str, uids: Iterable[str]) -> list[Row[Any]]:
    """Everything that these objects own, directly or not."""
    found: dict[str, Row[Any]] = {}
    level = set(uids)
    columns = objects.c.uid, objects.c.kind, objects.c.namespace, objects.c.name, objects.c.created_at
    while level:
        rows = reader.rows(
            select(*columns).where(among(objects.c.owner_uid, level), objects.c.cluster == cluster)
        )
        level = {row.uid for row in rows} - found.keys()
        found |= {row.uid: row for row in rows}
    return list(found.values())


def pods_of(reader: Reader, cluster: str, workload_uids: Iterable[str]) -> list[str]:
    sql = """SELECT created_at, uid, namespace FROM pods
             WHERE workload_uid = ANY(%(uids)s::text[]) AND cluster = %(cluster)s"""
    rows = bulk.execute(reader.connection, sql, uids=list(workload_uids), cluster=cluster)
    return [row.uid for row in sorted(rows) if reader.sees(cluster, "Pod", row.namespace, row.created_at)]
