"""The steps that lives have now: their timelines, with what was so at each step and nothing later."""

import sys
from collections import defaultdict
from collections.abc import Collection
from datetime import datetime
from typing import Any
from urllib.parse import quote, urlencode

from msgspec.structs import asdict, replace
from sqlalchemy import Connection

from history.contract.access import Access
from history.contract.objects.timelines import Entry, TimelineQuery
from history.contract.record.feed import Step
from history.contract.wire import Reference
from history.kubernetes.objects import KUEUE
from store.journal.lives import LifeLoader
from store.postgres import bulk
from store.queries.reading.reader import Reader
from store.queries.reading.references import references
from store.queries.timelines import pod_timeline, workload_timeline

# A Pod that names a Workload or a queue is told of in its Workload's life, even if that is yet to come.
_OBJECTS = f"""
    SELECT o.uid, kind, o.created_at, owner_uid, labels, local_queue, cluster_queue, w.priority,
           CASE kind WHEN 'Pod' THEN workload_uid IS NULL AND workload_name IS NULL
                   AND NOT labels ? '{KUEUE}queue-name'
               WHEN 'Workload' THEN NOT EXISTS (
                   SELECT FROM objects parent WHERE o.owner_kind = 'Workload' AND parent.uid = o.owner_uid
                       AND parent.cluster = o.cluster AND parent.resolved
               ) AND (elastic IS NOT TRUE OR NOT EXISTS (
                   SELECT FROM objects older JOIN workloads slice USING (uid, cluster)
                   WHERE older.owner_uid = o.owner_uid AND cluster = o.cluster AND slice.elastic
                       AND (older.created_at, older.uid) < (o.created_at, o.uid)))
               ELSE false END AS has_own_life
    FROM objects o LEFT JOIN workloads w USING (uid, cluster) LEFT JOIN pods USING (uid, cluster)
    WHERE uid = ANY(%(uids)s::text[]) AND cluster = %(cluster)s"""
_REVISIONS = """SELECT uid, started_at, labels, local_queue, priority FROM job_revisions
                WHERE uid = ANY(%(uids)s::text[]) AND cluster = %(cluster)s ORDER BY started_at"""
_QUEUES = """SELECT workload_uid AS uid, started_at, cluster_queue FROM phases
             WHERE workload_uid = ANY(%(uids)s::text[]) AND cluster = %(cluster)s
             ORDER BY started_at, ended_at"""


def lives_among(connection: Connection, cluster: str, uids: Collection[str]) -> list[str]:
    """Those that are the subject of events, oldest first."""
    sql = f"SELECT uid FROM ({_OBJECTS}) found WHERE has_own_life ORDER BY created_at, uid"
    return [uid for (uid,) in bulk.execute(connection, sql, uids=uids, cluster=cluster)]


class _OneCluster(Access):
    """Each cluster has a feed of its own, as it has rights of its own."""

    def __init__(self, cluster: str) -> None:
        self._cluster = cluster

    def opens(self, cluster: str, identity: str | None, *, alone: bool) -> bool:
        return cluster == self._cluster


class _Reader(Reader):
    """Keeps what it has read of the journal, so that many lives can be fetched at once."""

    def __init__(self, connection: Connection, cluster: str) -> None:
        super().__init__(connection, _OneCluster(cluster), cluster)
        self._loader = LifeLoader(connection, cluster)

    def loader(self, cluster: str) -> LifeLoader:
        return self._loader


class LifeSteps:
    """Of some lives. A job has one in a cluster: under its first slice, or the parent of its variants."""

    def __init__(self, connection: Connection, cluster: str, uids: Collection[str]) -> None:
        self._reader, self._cluster = _Reader(connection, cluster), cluster
        self._rows: dict[str, Any] = {}
        self._revisions: dict[str, list[Any]] = defaultdict(list)
        self._queues: dict[str, list[Any]] = defaultdict(list)
        self._load(uids)
        self.born = {uid: row.created_at for uid in uids if (row := self._rows.get(uid))}
        own = [self._rows[uid] for uid in self.born if self._rows[uid].has_own_life]
        self._subjects = references(self._reader, ((cluster, row.uid) for row in own))
        self._load({row.owner_uid for row in own if row.kind == "Workload"} - {None})
        self._reader.loader(cluster).fetch(self._rows)
        self._reader.loader(cluster).fetch_mentions(row.uid for row in own if row.kind == "Workload")

    def _load(self, uids: Collection[str]) -> None:
        if wanted := set(uids) - self._rows.keys():
            connection, given = self._reader.connection, {"uids": wanted, "cluster": self._cluster}
            rows = bulk.execute(connection, _OBJECTS, **given)
            self._rows |= {row.uid: row for row in rows}
            for sql, by_uid in ((_REVISIONS, self._revisions), (_QUEUES, self._queues)):
                for row in bulk.execute(connection, sql, **given):
                    by_uid[row.uid].append(row)

    def of_life(self, uid: str) -> list[Step]:
        row = self._rows.get(uid)
        if row is None or not row.has_own_life:
            return []
        read = workload_timeline if row.kind == "Workload" else pod_timeline
        timeline = read(self._reader, TimelineQuery(uid=uid, limit=sys.maxsize))
        self._load({each.object.uid or uid for each in timeline.items if each.object.kind == "Workload"})
        return [self._step(uid, self._subjects[self._cluster, uid], each) for each in timeline.items]

    def _step(self, uid: str, subject: Reference, entry: Entry) -> Step:
        at, is_workload = entry.at, subject.kind == "Workload"
        fields: dict[str, Any] = {
            name: replace(value, deleted_at=None) if isinstance(value, Reference) else value
            for name, value in asdict(entry).items()
        }
        # Both sides of a preemption are as they were then already.
        if not entry.victim:
            fields["object"] = self._as_then(entry.object, at)
        subject, own = self._as_then(subject, at), self._revision(uid, at)
        owner = subject.owner if is_workload else None
        owners_labels = self._revision(owner.uid, at).labels if owner and owner.uid in self._rows else {}
        page = f"/{'workloads' if is_workload else 'pods'}/{quote(uid, safe='')}"
        return Step(
            **fields,
            cluster=self._cluster,
            namespace=subject.namespace or "",
            job=(owner and owner.name) or subject.name or "",
            subject=subject,
            labels=owners_labels | own.labels,
            cluster_queue=subject.cluster_queue,
            local_queue=own.local_queue or None,
            link=f"{page}?{urlencode({'cluster': self._cluster})}",
        )

    def _revision(self, uid: str, at: datetime) -> Any:
        return _at(self._revisions[uid], at) or self._rows[uid]

    def _as_then(self, reference: Reference, at: datetime) -> Reference:
        uid = reference.uid or ""
        if reference.kind != "Workload" or uid not in self._rows:
            return replace(reference, deleted_at=None)
        queue = (_at(self._queues[uid], at) or self._rows[uid]).cluster_queue or None
        return replace(
            reference, deleted_at=None, cluster_queue=queue, priority=self._revision(uid, at).priority
        )


def _at(rows: list[Any], moment: datetime) -> Any:
    """The last to have started by then, or else the first."""
    return next((row for row in reversed(rows) if row.started_at <= moment), rows[0] if rows else None)
