"""Whose timelines some entries of the journal may have changed. Naming too many costs only time."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

from sqlalchemy import Connection

from history.feed.corrections import Notice
from history.journal.observations import Observation, Pruning, Span, identity, name_identity, subject_of
from history.kubernetes.events import Event
from history.kubernetes.objects import STATES, Ref
from history.lifecycle.sightings import mentioned_by
from history.times import NEVER
from store.postgres import bulk
from store.queries.feed.log import published_among
from store.queries.reading.references import DEEPEST_CHAIN

# Nothing that a timeline takes from a neighbour lies further than this from its own life.
_SLACK = timedelta(minutes=10)
# An older entry came from a file, which can begin in the middle of a life.
_LIVE = timedelta(minutes=10)

_BEARERS = """SELECT uid, kind, namespace, name FROM objects
              WHERE name = ANY(%(names)s::text[]) AND cluster || '' = %(cluster)s"""
_OWNED = """
    SELECT o.uid, kind, owner.uid AS owner
    FROM unnest(%(uids)s::text[], %(times)s::timestamptz[]) AS owner (uid, since),
        LATERAL (SELECT * FROM objects WHERE owner_uid = owner.uid OFFSET 0) o
    WHERE cluster = %(cluster)s AND coalesce(deleted_at, 'infinity') >= since"""
_WORKLOADS_OF = """SELECT DISTINCT workload_uid FROM pods WHERE uid = ANY(%(uids)s::text[])
                   AND cluster = %(cluster)s AND workload_uid IS NOT NULL"""
# Workloads that share a timeline, or that can take Pods from each other.
_SIBLINGS = """
    SELECT other.uid FROM objects own, LATERAL (
        SELECT * FROM objects WHERE owner_uid = own.owner_uid
        UNION ALL SELECT * FROM objects WHERE name = own.name AND namespace || '' = own.namespace OFFSET 0
    ) other, LATERAL (SELECT * FROM workloads WHERE uid = other.uid AND cluster = other.cluster OFFSET 0) w
    WHERE own.uid = ANY(%(uids)s::text[]) AND own.cluster = %(cluster)s AND own.kind || '' = 'Workload'
        AND other.cluster = own.cluster
        AND (elastic OR coalesce(other.deleted_at, 'infinity') >= own.created_at - %(slack)s)"""
_PARENTS = """SELECT owner_uid FROM objects WHERE uid = ANY(%(uids)s::text[]) AND cluster = %(cluster)s
              AND owner_kind = 'Workload'"""
_VARIANTS = "SELECT uid FROM objects WHERE owner_uid = ANY(%(uids)s::text[]) AND cluster = %(cluster)s"
_ON_NODES = """SELECT workload_uid FROM attempts
               WHERE reserved_at >= %(since)s AND cluster = %(cluster)s AND nodes && %(uids)s::text[]"""
_PODS_OF = "SELECT uid FROM pods WHERE workload_uid = ANY(%(uids)s::text[]) AND cluster = %(cluster)s"
_VICTIMS = """SELECT victim_uid FROM evictions
              WHERE preemptor_uid = ANY(%(uids)s::text[]) AND cluster = %(cluster)s"""
_VICTIMS_OF_JOBS = """SELECT victim_uid FROM evictions WHERE at >= %(since)s AND cluster = %(cluster)s
                      AND preemptor_job_uid = ANY(%(uids)s::text[])"""
_PREEMPTORS = """SELECT preemptor_uid FROM evictions WHERE victim_uid = ANY(%(uids)s::text[])
                 AND cluster = %(cluster)s AND preemptor_uid IS NOT NULL"""
_ALIVE = """
    SELECT uid FROM objects WHERE cluster = %(cluster)s AND kind IN ('Workload', 'Pod') AND EXISTS (
        SELECT FROM unnest(%(starts)s::timestamptz[], %(ends)s::timestamptz[]) AS period (since, until)
        WHERE created_at <= until AND coalesce(deleted_at, 'infinity') >= since)"""
_IN_NAMESPACES = """
    SELECT uid FROM unnest(%(namespaces)s::text[], %(times)s::timestamptz[]) AS queue (namespace, since)
    JOIN workloads USING (namespace)
    WHERE cluster = %(cluster)s AND coalesce(ended_at, 'infinity') >= since"""


class Affected:
    def __init__(self, connection: Connection, cluster: str) -> None:
        self._connection, self._cluster = connection, cluster

    def by_entries(self, observations: Sequence[Observation]) -> set[str]:
        # By identity, the earliest time that the entries tell of.
        touched: dict[str, datetime] = {}
        # Those that may be on record for the first time, and so give a name to their neighbours.
        introduced: set[str] = set()
        nameless: dict[str, Ref] = {}
        new_queues: list[tuple[str, datetime]] = []
        new_nodes: dict[str, datetime] = {}
        live_since = datetime.now(UTC) - _LIVE
        for observation in observations:
            seen, at = observation.object, observation.observed_at
            if isinstance(seen, Span | Pruning):
                continue
            refs = [subject_of(observation)]
            if isinstance(seen, Event):
                at = min(at, seen.first_at)
                refs += filter(None, [mentioned_by(seen)])
            elif isinstance(seen, STATES) and (
                observation.type == "ADDED" or observation.source != "watch" or at < live_since
            ):
                at = min(at, seen.metadata.creation_timestamp or at)
                introduced.add(identity(refs[0]))
                if refs[0].kind == "LocalQueue":
                    new_queues.append((refs[0].namespace, at - _SLACK))
                elif refs[0].kind == "Node":
                    new_nodes[refs[0].name] = at - _SLACK
            for ref in refs:
                for who in (identity(ref), name_identity(ref)):
                    touched[who] = min(at - _SLACK, touched.get(who, NEVER))
                if identity(ref) == name_identity(ref):
                    nameless[identity(ref)] = ref
        touched |= self._bearers(nameless, touched)
        found = {*touched, *self._below(touched, introduced), *self._uids(_VICTIMS, introduced)}
        if introduced:
            found |= self._uids(_VICTIMS_OF_JOBS, introduced, since=min(map(touched.__getitem__, introduced)))
        if new_nodes:
            placed = self._uids(_ON_NODES, new_nodes, since=min(new_nodes.values()))
            found |= published_among(self._connection, self._cluster, self._lives(placed))
        return self._lives(found | self._by_surroundings(observations, new_queues))

    def by_notices(self, news: Mapping[str, list[Notice]], sent: Mapping[str, list[Notice]]) -> set[str]:
        """A preemption is a step of both sides, and a Pod that finds its Workload joins that life."""
        victims = {uid for uid, own in news.items() if any(each.step.preemptor for each in own)}
        preemptors = {uid for uid, own in news.items() if any(each.step.victim for each in own)}
        found = self._uids(_PREEMPTORS, self._parts(victims))
        found |= self._uids(_VICTIMS, self._parts(preemptors))
        for notice in (each for uid in victims | preemptors for each in sent.get(uid, ())):
            found |= {
                party.uid for party in (notice.step.preemptor, notice.step.victim) if party and party.uid
            }
        claimed = self._uids(_PODS_OF, [uid for uid, own in news.items() if own])
        return self._lives(found) | published_among(self._connection, self._cluster, claimed)

    def _lives(self, uids: set[str]) -> set[str]:
        uids = uids | self._uids(_WORKLOADS_OF, uids)
        uids |= self._uids(_PARENTS, uids)
        return uids | self._uids(_SIBLINGS, uids, slack=_SLACK)

    def _parts(self, lives: set[str]) -> set[str]:
        workloads = lives | self._uids(_SIBLINGS, lives, slack=_SLACK) | self._uids(_VARIANTS, lives)
        return workloads | self._uids(_PODS_OF, workloads)

    def _bearers(self, names: Mapping[str, Ref], touched: Mapping[str, datetime]) -> dict[str, datetime]:
        rows = self._rows(_BEARERS, names={ref.name for ref in names.values()}) if names else []
        return {
            uid: min(touched[name], touched.get(uid, NEVER))
            for uid, *ref in rows
            if (name := name_identity(Ref(*ref))) in names
        }

    def _below(self, touched: Mapping[str, datetime], introduced: set[str]) -> set[str]:
        """A Workload's timeline has its owners' Events and labels. A Pod's has only their names."""
        found: set[str] = set()
        level = {uid: (since, uid in introduced) for uid, since in touched.items()}
        for _ in range(DEEPEST_CHAIN):
            times = [since.isoformat() for since, _ in level.values()]
            rows = self._rows(_OWNED, uids=list(level), times=times) if level else []
            level = {row.uid: level[row.owner] for row in rows}
            pods = {row.uid for row in rows if row.kind == "Pod" and not level[row.uid][1]}
            found |= (level.keys() - pods) | self._uids(_WORKLOADS_OF, pods)
        return found

    def _by_surroundings(
        self, observations: Iterable[Observation], new_queues: list[tuple[str, datetime]]
    ) -> set[str]:
        """Coverage says what is unknown in a life, and a LocalQueue which ClusterQueue it waited in."""
        periods = []
        for each in observations:
            if isinstance(span := each.object, Span) and {"Workload", "Pod"} & {*span.kinds}:
                # A watcher's span fills no gap, so only its ends can matter.
                ends = [(span.start, span.start), (span.end, span.end)]
                periods += ends if each.source == "self" else [(span.start, span.end)]
        rows = []
        if periods:
            starts = [(start - _SLACK).isoformat() for start, _ in periods]
            rows += self._rows(_ALIVE, starts=starts, ends=[(end + _SLACK).isoformat() for _, end in periods])
        if new_queues:
            times = [since.isoformat() for _, since in new_queues]
            rows += self._rows(_IN_NAMESPACES, namespaces=[name for name, _ in new_queues], times=times)
        return published_among(self._connection, self._cluster, {uid for (uid,) in rows})

    def _uids(self, sql: str, uids: Collection[str], **parameters: object) -> set[str]:
        return {uid for (uid,) in self._rows(sql, uids=uids, **parameters)} if uids else set()

    def _rows(self, sql: str, **parameters: object) -> list[Any]:
        return bulk.execute(self._connection, sql, cluster=self._cluster, **parameters)
