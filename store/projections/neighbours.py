"""Finds the Workloads that a batch has outdated from outside: by their Pods, owner, slices or LocalQueue."""

from typing import Any

from sqlalchemy import Connection

from history.kubernetes.objects import Workload
from history.kubernetes.workloads import is_elastic, mirrors_a_variant
from history.lifecycle.life import Life
from store.postgres import bulk
from store.projections.links import PodChanges
from store.projections.objects import Changes

_TOUCHED = """
    WITH touched (uid, by_own_pods) AS (
        SELECT unnest(%(relinked)s::text[]) COLLATE "C", true
        UNION ALL SELECT uid, false FROM objects
                  WHERE owner_uid = ANY(%(owners)s::text[]) AND cluster = %(cluster)s
        UNION ALL SELECT slice.uid, false FROM workloads w,
                      LATERAL (SELECT * FROM objects WHERE uid = w.uid OFFSET 0) own,
                      LATERAL (SELECT * FROM objects WHERE owner_uid = own.owner_uid OFFSET 0) slice
                  WHERE w.uid = ANY(%(relinked)s::text[]) AND w.cluster = %(cluster)s AND elastic
                      AND own.cluster = w.cluster AND slice.cluster = w.cluster
        UNION ALL SELECT uid, false
                  FROM unnest(%(namespaces)s::text[], %(since)s::timestamptz[]) AS queue (namespace, since)
                  JOIN workloads USING (namespace)
                  WHERE cluster = %(cluster)s AND coalesce(ended_at, 'infinity') >= since - interval '1s'
    )
    SELECT o.uid, namespace, name, by_own_pods, cut, carry
    FROM (SELECT uid, bool_and(by_own_pods) AS by_own_pods FROM touched GROUP BY uid) touched,
        LATERAL (SELECT * FROM objects WHERE uid = touched.uid OFFSET 0) o
        LEFT JOIN cuts ON (cuts.uid, cuts.cluster) = (o.uid, o.cluster)
    WHERE o.cluster = %(cluster)s AND kind || '' = 'Workload'"""


def outdated_by_neighbours(
    connection: Connection, cluster: str, changes: Changes, pods: PodChanges
) -> dict[str, Any]:
    """Each with its name, its cut, and whether it was `by_own_pods` alone."""
    own = changes.workloads
    elastic_owners = {changes.objects[uid]["owner_uid"] for uid, life in own.items() if is_slice(life)}
    relinked = pods.keys() - own.keys()
    # Under concurrent admission, a Workload owns the variants that hold the quota for its Pods.
    parents = {uid for uid in pods if uid not in own or _is_parent(own[uid])}
    owners = (changes.ended | elastic_owners | parents) - {None}
    if not (relinked or owners or changes.new_queues):
        return {}
    rows = bulk.execute(
        connection,
        _TOUCHED,
        cluster=cluster,
        relinked=relinked,
        owners=owners,
        namespaces=list(changes.new_queues),
        since=list(changes.new_queues.values()),
    )
    return {row.uid: row for row in rows}


def is_slice(life: Life[Workload]) -> bool:
    return bool(life.versions) and is_elastic(life.versions[-1].state)


def _is_parent(life: Life[Workload]) -> bool:
    return bool(life.versions) and mirrors_a_variant(life.versions[-1].state)
