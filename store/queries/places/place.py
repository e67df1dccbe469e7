"""Finds a Node or a ClusterQueue, and says which rows belong to it."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import ColumnElement, Select, and_, any_, literal, select

from history.contract.decisions.evictions import EvictionsQuery
from history.contract.objects.places import PlaceQuery
from history.errors import UsageError
from history.lifecycle.revisions import Revision
from history.lifecycle.timeline.steps import ROUTINE_REASONS
from store.postgres.schema import attempts, events, evictions, pods, revisions, within, workloads
from store.queries.evictions.filters import eviction_filters, told_once
from store.queries.evictions.listing import select_evictions
from store.queries.lookup.names import is_on_record, not_on_record
from store.queries.places.moves import attempts_in, in_queue, pods_on
from store.queries.reading.reader import Reader, among
from store.queries.reading.references import same_object
from store.queries.reading.revisions import revisions_where, visible_revisions

# A Pod's other entries tell the same.
_ECHOES = (*ROUTINE_REASONS, "Scheduled", "Preempted")


@dataclass
class Place:
    reader: Reader
    kind: str
    name: str
    since: datetime | None
    until: datetime | None

    @property
    def cluster(self) -> str:
        return str(self.reader.clusters[0])

    @property
    def is_node(self) -> bool:
        return self.kind == "Node"

    def revisions(self) -> list[Revision]:
        """Its own and, for a ClusterQueue, those of its LocalQueues."""
        own, reader = revisions.c, self.reader
        whose = and_(visible_revisions(reader, self.kind), own.namespace == "", own.name == self.name)
        if not self.is_node:
            whose |= visible_revisions(reader, "LocalQueue") & (own.spec["clusterQueue"].astext == self.name)
        return revisions_where(reader, whose)

    def evictions(self) -> Select[Any]:
        alike = EvictionsQuery(node=self.name) if self.is_node else EvictionsQuery(cluster_queue=self.name)
        then = within(evictions.c.at, self.since, self.until)
        here = *eviction_filters(self.reader, alike), *told_once(self.reader, alike)
        return select_evictions(self.reader).where(*here, then)

    def events(self) -> ColumnElement[bool]:
        own = events.c
        if self.is_node:
            here = and_(
                own.node == self.name, own.node != "", ~and_(own.kind == "Pod", among(own.reason, _ECHOES))
            )
        else:
            here = and_(own.kind == self.kind, own.name == self.name)
        then = within(own.last_at, self.since, None), within(own.first_at, None, self.until)
        return and_(here, *then, self.reader.visible(events, "Event"))

    def failed_attempts(self) -> Select[Any]:
        own = attempts.c
        failed = select(own.workload_uid, own.number).where(
            own.ending == "failed", within(own.ended_at, self.since, self.until)
        )
        if not self.is_node:
            then = attempts_in(self.name, self.since, self.until)
            return in_queue(self.reader, failed, attempts, self.name).where(then)
        # A job fails a moment after its last Pod did, which may have been before the window.
        had_a_pod = select(pods.c.workload_uid).where(pods_on(self.reader, self.name, None, self.until))
        return failed.join_from(attempts, workloads, same_object(attempts, workloads, "workload_uid")).where(
            own.workload_uid.in_(had_a_pod),
            literal(self.name) == any_(own.nodes),
            self.reader.visible(workloads, "Workload"),
        )


def find_place(reader: Reader, kind: str, query: PlaceQuery) -> Place:
    """Narrows the question to the one cluster that has it."""
    everywhere, having = reader.clusters, []
    for cluster in everywhere:
        reader.turn_to([cluster])
        if is_on_record(reader, kind, query.name):
            having.append(cluster)
    reader.turn_to(having or everywhere)
    if not having:
        raise not_on_record(reader, kind, query.name)
    if having[1:]:
        raise UsageError(f"several clusters have a {kind} of that name; give cluster: {', '.join(having)}")
    return Place(reader, kind, query.name, query.since, query.until)
