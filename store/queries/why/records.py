"""The look-ups that an explanation makes beyond its subject. Each goes by an index."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any, TypeVar

from msgspec import Struct
from sqlalchemy import Double, Row, Table, cast, func, select, true

from history.admission.record.sweep import Sweep
from history.contract.decisions.evictions import Eviction
from history.contract.wire import Reference
from history.kubernetes.objects import Workload
from history.kubernetes.quantities import Amounts
from history.lifecycle.revisions import Revision
from history.lifecycle.view import LifeView
from history.lifecycle.workload.rows import Attempt
from history.times import NEVER, end_of_second
from history.why.parts.records import EvictionLink, PodSpan, as_it_stood
from store.postgres import bulk, schema
from store.postgres.schema import evictions, objects, pods, revisions
from store.queries.evictions.listing import describe, select_evictions
from store.queries.jobs.parts import in_any_eviction
from store.queries.reading.hiding import hide
from store.queries.reading.lives import views_of
from store.queries.reading.reader import Reader, among
from store.queries.reading.references import references
from store.queries.reading.revisions import revisions_at, revisions_where
from store.queries.snapshots import Sweeps
from store.queries.verdicts.preemptions import judgements_of

T = TypeVar("T", bound=Struct)

MOST_EVICTIONS = 100

_MOST_REVISIONS = 100
_LINKS = """
    SELECT victim_uid, preemptor_uid, at, preemption, attempt,
           CASE WHEN a.ended_at <= %(at)s THEN a.ended_at END AS released_at
    FROM evictions e
    LEFT JOIN attempts a ON a.workload_uid = e.victim_uid AND a.cluster = e.cluster AND a.number = e.attempt
    WHERE {key} = ANY(%(uids)s::text[]) AND e.cluster = %(cluster)s AND at <= %(at)s
    ORDER BY at, attempt, victim_uid"""


class StoredViewer:
    """What the caller may see of one cluster."""

    def __init__(self, reader: Reader, cluster: str) -> None:
        self.reader, self.cluster = reader, cluster

    def may_list(self, kind: str, namespace: str = "") -> bool:
        access = self.reader.access
        return (
            access.allows(self.cluster, kind, namespace)
            if namespace
            else access.everywhere(self.cluster, kind)
        )

    def sees(self, workload: Workload) -> bool:
        metadata = workload.metadata
        born = metadata.creation_timestamp and end_of_second(metadata.creation_timestamp)
        return self.reader.sees(self.cluster, "Workload", metadata.namespace, born)

    def references(self, uids: Iterable[str]) -> Mapping[str, Reference]:
        known = references(self.reader, ((self.cluster, uid) for uid in uids))
        return {uid: each for (_, uid), each in known.items()}


class StoredRecords(StoredViewer):
    """As of `at`."""

    def __init__(self, reader: Reader, cluster: str, at: datetime) -> None:
        super().__init__(reader, cluster)
        self.at, self._sweeps = at, Sweeps(reader, cluster)
        self._reserved: dict[datetime, dict[str, Amounts]] = {}

    def shown(self, message: str) -> str:
        return hide(self.reader, message)

    def watched(self, kind: str, moment: datetime) -> bool:
        reader = self.reader
        return not reader.records[self.cluster].gaps([kind], moment, moment, reader.now, reader.namespace)

    def counted_until(self, started_at: datetime) -> datetime:
        return min(self.at, self.reader.open_until(self.cluster, started_at))

    def revision(self, kind: str, name: str, moment: datetime, namespace: str = "") -> Revision | None:
        rows = revisions_at(self.reader, self.cluster, [kind], moment, namespace=namespace, name=name)
        return rows[0] if rows else None

    def revisions_before(self, revision: Revision) -> Sequence[Revision]:
        own = revisions.c.cluster == self.cluster, revisions.c.uid == revision.uid
        earlier = revisions.c.number.between(revision.number - _MOST_REVISIONS, revision.number - 1)
        return revisions_where(self.reader, *own, earlier)

    def nodes(self, moment: datetime) -> Sequence[Revision]:
        return revisions_at(self.reader, self.cluster, ["Node"], moment)

    def reserved(self, moment: datetime) -> Mapping[str, Amounts]:
        if moment not in self._reserved:
            requests = func.jsonb_each_text(pods.c.requests).table_valued("key", "value").lateral()
            statement = (
                select(pods.c.node, requests.c.key, func.sum(cast(requests.c.value, Double)).label("amount"))
                .join(requests, true())
                .where(
                    schema.holds_at(pods, moment, "scheduled_at"),
                    pods.c.scheduled_at.is_not(None),
                    pods.c.cluster == self.cluster,
                )
                .group_by(pods.c.node, requests.c.key)
            )
            by_node = self._reserved[moment] = defaultdict(dict)
            for row in self.reader.rows(statement):
                by_node[row.node][row.key] = row.amount
        return self._reserved[moment]

    def sweep(self, cluster_queue: str, since: datetime, until: datetime) -> Sweep:
        return self._sweeps.of(since, until, [cluster_queue])

    def views(self, uids: Iterable[str]) -> list[LifeView]:
        wanted = list(dict.fromkeys(uids))
        found = []
        for view in views_of(self.reader, self.cluster, wanted) if wanted else []:
            if not self.may_list("Event", view.reference.namespace or ""):
                view = view._replace(
                    facts=[each for each in view.facts if not (each.hearsay and each.type == "pending")]
                )
            found.append(view.cut(self.at))
        return found

    def variants(self, uid: str) -> list[str]:
        own = select(objects.c.uid).filter_by(owner_uid=uid, cluster=self.cluster, kind="Workload")
        return list(
            self.reader.connection.scalars(
                own.where(objects.c.created_at <= self.at).order_by(objects.c.name)
            )
        )

    def eviction_rows(self, victims: Sequence[str], namespace: str | None = None) -> list[Row[Any]]:
        """Oldest first."""
        if not in_any_eviction(self.reader, "victim_uid", victims):
            return []
        statement = select_evictions(self.reader, namespace=namespace).where(
            among(evictions.c.victim_uid, victims),
            evictions.c.cluster == self.cluster,
            evictions.c.at <= self.at,
        )
        return sorted(self.reader.rows(statement), key=lambda each: (each.at, each.attempt or 0, each.id))

    def describe(self, rows: Sequence[Row[Any]]) -> list[Eviction]:
        return describe(self.reader, rows, judgements_of(self.reader, rows)) if rows else []

    def suffered_by(self, victims: Sequence[str]) -> list[EvictionLink]:
        return self._links("victim_uid", victims)

    def caused_by(self, preemptor: str) -> list[EvictionLink]:
        return self._links("preemptor_uid", [preemptor])

    def _links(self, key: str, uids: Sequence[str]) -> list[EvictionLink]:
        sql = _LINKS.format(key=key)
        rows = bulk.execute(self.reader.connection, sql, uids=uids, cluster=self.cluster, at=self.at)
        return [EvictionLink(*row) for row in rows]

    def attempts(self, uids: Sequence[str]) -> Mapping[str, list[Attempt]]:
        return self.intervals(schema.attempts, Attempt, uids, "reserved_at")

    def intervals(self, table: Table, shape: type[T], uids: Sequence[str], start: str) -> dict[str, list[T]]:
        """By Workload, those that had begun, without the times that were still to come."""
        sql = f"""SELECT workload_uid, {", ".join(shape.__struct_fields__)} FROM {table.name}
                  WHERE workload_uid = ANY(%(uids)s::text[]) AND cluster = %(cluster)s"""
        rows = bulk.execute(self.reader.connection, sql, uids=uids, cluster=self.cluster)
        begun = [each for each in rows if getattr(each, start) <= self.at]
        found: dict[str, list[T]] = {uid: [] for uid in uids}
        for uid, *row in sorted(begun, key=lambda each: (getattr(each, start), each.ended_at or NEVER)):
            found[uid].append(as_it_stood(shape(*row), self.at))
        return found

    def outcome(self, uid: str) -> str | None:
        sql = "SELECT outcome, ended_at FROM workloads WHERE uid = %(uid)s AND cluster = %(cluster)s"
        rows = bulk.execute(self.reader.connection, sql, uid=uid, cluster=self.cluster)
        return next((row.outcome for row in rows if self._so_far(row.ended_at)), None)

    def pod_spans(self, uids: Sequence[str], key: str = "uid") -> list[PodSpan]:
        """Those that existed, oldest first. `key` is a column of `pods`."""
        sql = f"""SELECT uid, state, created_at, unschedulable_at, scheduled_at, running_at, ended_at,
                         unknown_since
                  FROM pods WHERE {key} = ANY(%(uids)s::text[]) AND cluster = %(cluster)s"""
        spans = []
        for uid, state, created_at, *times in bulk.execute(
            self.reader.connection, sql, uids=uids, cluster=self.cluster
        ):
            refused, scheduled, running, ended, lost = map(self._so_far, times)
            if state == "unknown":
                # One that is out of sight, or known only from Events, cannot be taken to be there still.
                ended = lost if times[-1] else created_at
            if created_at <= self.at:
                spans.append(
                    PodSpan(uid, created_at, refused, scheduled, running, ended, state if ended else None)
                )
        return sorted(spans, key=lambda each: (each.created_at, each.uid))

    def _so_far(self, moment: datetime | None) -> datetime | None:
        return moment if moment and moment <= self.at else None
