"""Projects `workloads` with their attempts, phases, waits, charges and evictions."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import islice
from typing import Any

from msgspec import Struct
from msgspec.structs import asdict
from sqlalchemy import Connection, Table

from history.journal.spans import Spans
from history.kubernetes.objects import OwnerReference, Ref, Workload
from history.kubernetes.quantities import mirrors_a_variant
from history.lifecycle.jobs import revision_of
from history.lifecycle.life import Life
from history.lifecycle.workload.bindings import QueueBinding
from history.lifecycle.workload.facts import (
    Ending,
    is_elastic,
    is_pod_group,
    is_variant,
    workload_facts,
    workload_owner,
)
from history.lifecycle.workload.flavors import usable_flavors
from history.lifecycle.workload.intervals import Intervals
from history.lifecycle.workload.runs import PodRun
from store.postgres import bulk, schema
from store.projections.faults import journal_only_on_fault
from store.projections.objects import Changes, Row, eviction_rows
from store.projections.outdated import Outdated
from store.projections.preemption_counts import recounting

# A new LocalQueue can outdate a whole namespace, which must not be in memory at once.
_AT_A_TIME = 1000
_OF_THE_SPEC = ("priority", "priority_class", "local_queue", "pod_count", "requests")


def project_workloads(
    connection: Connection,
    cluster: str,
    outdated: Outdated,
    changes: Changes,
    relinked: set[str],
    spans: Spans,
) -> None:
    """Projects the batch's own Workloads, and those whose Pods, owner, slices or LocalQueue changed."""
    others = _outdated_by_neighbours(connection, cluster, changes, relinked)
    keys = [schema.workloads.c.uid, schema.evictions.c.victim_uid]
    keys += [table.c.workload_uid for table in schema.WORKLOAD_PARTS]
    with recounting(connection, cluster, {*changes.outdated_workloads, *changes.workloads, *others}):
        bulk.delete(connection, cluster, [*changes.outdated_workloads, *others], *keys)
        _write(connection, cluster, changes.workloads, spans)
        remaining = iter(others.items())
        while chunk := dict(islice(remaining, _AT_A_TIME)):
            _write(connection, cluster, outdated.loader.fork().lives(chunk), spans)


def _outdated_by_neighbours(
    connection: Connection, cluster: str, changes: Changes, relinked: set[str]
) -> dict[str, Ref]:
    elastic_owners = {
        changes.objects[uid]["owner_uid"] for uid, life in changes.workloads.items() if _is_slice(life)
    }
    uids = relinked - changes.workloads.keys()
    # Under concurrent admission, a Workload owns the variants that hold the quota for its Pods.
    parents = {uid for uid in relinked if uid not in changes.workloads or _is_parent(changes.workloads[uid])}
    owners = (changes.ended | elastic_owners | parents) - {None}
    if not (uids or owners or changes.new_queues):
        return {}
    rows = bulk.execute(
        connection,
        """WITH touched AS (
               SELECT unnest(%(uids)s::text[]) COLLATE "C" AS uid
               UNION SELECT uid FROM objects
                     WHERE owner_uid = ANY(%(owners)s::text[]) AND cluster = %(cluster)s
               UNION SELECT slice.uid FROM workloads w,
                         LATERAL (SELECT * FROM objects WHERE uid = w.uid OFFSET 0) own,
                         LATERAL (SELECT * FROM objects WHERE owner_uid = own.owner_uid OFFSET 0) slice
                     WHERE w.uid = ANY(%(uids)s::text[]) AND w.cluster = %(cluster)s AND elastic
                       AND own.cluster = w.cluster AND slice.cluster = w.cluster
               UNION SELECT uid
                     FROM unnest(%(namespaces)s::text[], %(since)s::timestamptz[]) AS queue (namespace, since)
                     JOIN workloads USING (namespace)
                     WHERE cluster = %(cluster)s AND coalesce(ended_at, 'infinity') >= since - interval '1s'
           )
           SELECT o.uid, namespace, name
           FROM touched, LATERAL (SELECT * FROM objects WHERE uid = touched.uid OFFSET 0) o
           WHERE cluster = %(cluster)s AND kind || '' = 'Workload'""",
        cluster=cluster,
        uids=uids,
        owners=owners,
        namespaces=list(changes.new_queues),
        since=list(changes.new_queues.values()),
    )
    return {
        row.uid: Ref("Workload", row.namespace, row.name) for row in rows if row.uid not in changes.workloads
    }


def _is_slice(life: Life[Workload]) -> bool:
    return bool(life.versions) and is_elastic(life.versions[-1].state)


def _is_parent(life: Life[Workload]) -> bool:
    return bool(life.versions) and mirrors_a_variant(life.versions[-1].state)


def _write(connection: Connection, cluster: str, lives: dict[str, Life[Workload]], spans: Spans) -> None:
    if not lives:
        return
    owners = {uid: owner for uid, life in lives.items() if (owner := workload_owner(life))}
    elastic = {uid for uid, life in lives.items() if _is_slice(life)}
    endings = owner_endings(connection, cluster, {owner.uid for owner in owners.values()})
    pods = _pod_runs(connection, cluster, list(lives), owners, elastic)
    bindings = _queue_bindings(connection, cluster, {life.ref.namespace for life in lives.values()})
    rows: dict[Table, list[Row]] = defaultdict(list)
    for uid, life in lives.items():
        row = _unseen_workload_row(cluster, uid, life)
        rows[schema.workloads].append(row)
        with journal_only_on_fault(cluster, uid):
            facts = workload_facts(life, endings.get(owners[uid].uid) if uid in owners else None, spans)
            if life.versions:
                intervals = Intervals(facts, pods[uid], bindings[row["namespace"]], elastic=uid in elastic)
                row |= _summary(life.versions[-1].state, intervals) | {"elastic": uid in elastic}
                row["usable_flavors"] = usable_flavors(facts)
                variant = is_variant(life.versions[-1].state)
                own = {"cluster": cluster, "workload_uid": uid, "variant": variant}
                parts: list[Sequence[Struct]] = [
                    intervals.attempts,
                    intervals.phases,
                    [] if variant else intervals.waits,
                    intervals.charges,
                    intervals.unknown_charges,
                ]
                for table, part in zip(schema.WORKLOAD_PARTS, parts, strict=True):
                    rows[table] += [asdict(each) | own for each in part]
            for eviction in eviction_rows(cluster, uid, row["namespace"], facts):
                eviction["cluster_queue"] = eviction["cluster_queue"] or row["cluster_queue"] or None
                rows[schema.evictions].append(eviction)
                row["eviction_count"] += 1
    for table, table_rows in rows.items():
        bulk.copy_rows(connection, table, table_rows)


def _unseen_workload_row(cluster: str, uid: str, life: Life[Workload]) -> Row:
    return {
        "cluster": cluster,
        "uid": uid,
        "namespace": life.ref.namespace,
        "created_at": life.created_at,
        "state": "unknown",
        "state_since": life.created_at,
        "attempt_count": 0,
        "eviction_count": 0,
        "pod_count": 0,
        "usable_flavors": [],
        "elastic": False,
        "pod_group": False,
        "requests": {},
        **dict.fromkeys(("cause", "local_queue", "cluster_queue", "priority_class"), ""),
        **dict.fromkeys(("ended_at", "outcome", "priority")),
    }


def _summary(workload: Workload, intervals: Intervals) -> Row:
    last, revision = intervals.last_phase, revision_of(workload)
    return {
        "state": intervals.final_state or last.state,
        "state_since": intervals.ended_at or last.started_at,
        "cause": "" if intervals.ended_at else last.cause,
        "cluster_queue": last.cluster_queue,
        "ended_at": intervals.ended_at,
        "outcome": intervals.outcome,
        "attempt_count": len(intervals.attempts),
        "pod_group": is_pod_group(workload),
        **{name: getattr(revision, name) for name in _OF_THE_SPEC},
    }


def owner_endings(connection: Connection, cluster: str, uids: set[str]) -> dict[str, Ending]:
    sql = """SELECT uid, outcome, ended_at FROM objects
             WHERE uid = ANY(%(uids)s::text[]) AND cluster = %(cluster)s AND outcome IS NOT NULL"""
    return {
        uid: Ending(*ending) for uid, *ending in bulk.execute(connection, sql, uids=uids, cluster=cluster)
    }


def _pod_runs(
    connection: Connection,
    cluster: str,
    uids: list[str],
    owners: dict[str, OwnerReference],
    elastic: set[str],
) -> dict[str, list[PodRun]]:
    """The slices of an elastic job share its Pods, and a variant has those of its parent."""
    slices = [uid for uid in elastic if uid in owners]
    parents = {uid: owner.uid for uid, owner in owners.items() if owner.kind == "Workload"}
    rows: list[Any] = bulk.execute(
        connection,
        """WITH sources (wanted, uid) AS (
               SELECT wanted, uid COLLATE "C"
               FROM unnest(%(uids)s::text[], %(holders)s::text[]) AS own (wanted, uid)
               UNION SELECT wanted, uid
                     FROM unnest(%(slices)s::text[], %(owners)s::text[]) AS job (wanted, owner_uid)
                     JOIN objects USING (owner_uid) WHERE cluster = %(cluster)s AND kind || '' = 'Workload'
           )
           SELECT wanted, node, scheduled_at, running_at, coalesce(unknown_since, ended_at) AS ended_at
           FROM sources, LATERAL (SELECT * FROM pods WHERE workload_uid = sources.uid OFFSET 0) pods
           WHERE cluster = %(cluster)s""",
        cluster=cluster,
        uids=uids,
        holders=[parents.get(uid, uid) for uid in uids],
        slices=slices,
        owners=[owners[uid].uid for uid in slices],
    )
    runs = defaultdict(list)
    for uid, *run in rows:
        runs[uid].append(PodRun(*run))
    return runs


def _queue_bindings(
    connection: Connection, cluster: str, namespaces: set[str]
) -> dict[str, list[QueueBinding]]:
    sql = """SELECT namespace, started_at, name, coalesce(spec ->> 'clusterQueue', '') AS cluster_queue
             FROM revisions WHERE kind = 'LocalQueue' AND namespace = ANY(%(namespaces)s::text[])
             AND cluster = %(cluster)s AND number = 1"""
    bindings = defaultdict(list)
    for namespace, *binding in bulk.execute(connection, sql, namespaces=namespaces, cluster=cluster):
        bindings[namespace].append(QueueBinding(*binding))
    return bindings
