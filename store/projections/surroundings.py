"""Loads what Workloads' rows depend on besides their own lives."""

from collections import defaultdict
from collections.abc import Mapping
from datetime import datetime
from typing import Any

from sqlalchemy import Connection

from history.journal.spans import Spans
from history.kubernetes.objects import OwnerReference, Workload
from history.lifecycle.facts import Ending
from history.lifecycle.life import Life
from history.lifecycle.owners import workload_owner
from history.lifecycle.workload.fold import Surroundings, WorkloadCut
from history.lifecycle.workload.intervals.bindings import QueueBinding
from history.lifecycle.workload.intervals.runs import PodRun
from history.times import EPOCH
from store.postgres import bulk
from store.projections.neighbours import is_slice


def surroundings_of(
    connection: Connection,
    cluster: str,
    lives: Mapping[str, Life[Workload]],
    cuts: Mapping[str, WorkloadCut],
    spans: Spans,
) -> dict[str, Surroundings]:
    owners = {uid: owner for uid, life in lives.items() if (owner := workload_owner(life))}
    elastic = {uid for uid, life in lives.items() if is_slice(life)}
    endings = owner_endings(connection, cluster, {owner.uid for owner in owners.values()})
    since = {uid: cuts[uid].carry.until if uid in cuts else EPOCH for uid in lives}
    pods = _pod_runs(connection, cluster, since, owners, elastic)
    bindings = _queue_bindings(connection, cluster, {life.ref.namespace for life in lives.values()})
    return {
        uid: Surroundings(
            endings.get(owners[uid].uid) if uid in owners else None,
            spans,
            pods[uid],
            bindings[life.ref.namespace],
        )
        for uid, life in lives.items()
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
    since: Mapping[str, datetime],
    owners: dict[str, OwnerReference],
    elastic: set[str],
) -> dict[str, list[PodRun]]:
    """The slices of an elastic job share its Pods, and a variant has those of its parent."""
    slices = [uid for uid in elastic if uid in owners]
    parents = {uid: owner.uid for uid, owner in owners.items() if owner.kind == "Workload"}
    rows: list[Any] = bulk.execute(
        connection,
        """WITH sources (wanted, uid, since) AS (
               SELECT wanted, uid COLLATE "C", since
               FROM unnest(%(uids)s::text[], %(holders)s::text[], %(times)s::timestamptz[])
                   AS own (wanted, uid, since)
               UNION SELECT wanted, uid, %(ever)s
                     FROM unnest(%(slices)s::text[], %(owners)s::text[]) AS job (wanted, owner_uid)
                     JOIN objects USING (owner_uid) WHERE cluster = %(cluster)s AND kind || '' = 'Workload'
           )
           SELECT wanted, node, scheduled_at, running_at, coalesce(unknown_since, ended_at) AS ended_at
           FROM sources, LATERAL (
               SELECT * FROM pods
               WHERE workload_uid = sources.uid AND coalesce(ended_at, 'infinity') >= since OFFSET 0
           ) pods
           WHERE cluster = %(cluster)s""",
        cluster=cluster,
        uids=since,
        times=list(since.values()),
        ever=EPOCH,
        holders=[parents.get(uid, uid) for uid in since],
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
