"""Takes a change of a Pod into its Workload's rows without reading the other Pods, where that can be done."""

import msgspec
from sqlalchemy import Connection

from history.lifecycle.workload.intervals.runs import PodRun, nodes_if_only_they_change
from history.lifecycle.workload.rows import Attempt
from store.postgres import bulk
from store.projections.links import PodChanges

# The slices of an elastic job share their Pods, and so do a parent and its variants.
_LAST_ATTEMPTS = """
    SELECT w.uid, attempt.*,
        sibling.scheduled_at AS sibling_scheduled_at, sibling.running_at AS sibling_running_at
    FROM workloads w,
        LATERAL (SELECT * FROM attempts
                 WHERE workload_uid = w.uid AND cluster = w.cluster AND number = w.attempt_count
                 OFFSET 0) attempt
        LEFT JOIN LATERAL (
            SELECT scheduled_at, running_at FROM pods
            WHERE workload_uid = attempt.workload_uid AND state = 'running' AND cluster = attempt.cluster
                AND scheduled_at >= date_trunc('second', attempt.admitted_at) AND uid <> ALL(%(pods)s::text[])
            LIMIT 1
        ) sibling ON true
    WHERE w.uid = ANY(%(uids)s::text[]) AND w.cluster = %(cluster)s AND NOT elastic
        AND NOT EXISTS (SELECT FROM objects WHERE owner_uid = w.uid OFFSET 0)"""
_NEW_NODES = """
    WITH new AS (SELECT * FROM jsonb_to_recordset(%(rows)s::jsonb)
                 AS new (uid text, number integer, nodes text[])),
    evicted AS (UPDATE evictions SET nodes = new.nodes FROM new
                WHERE victim_uid = new.uid COLLATE "C" AND cluster = %(cluster)s AND attempt = new.number)
    UPDATE attempts SET nodes = new.nodes FROM new
    WHERE workload_uid = new.uid COLLATE "C" AND cluster = %(cluster)s AND attempts.number = new.number"""


def absorb_pod_changes(connection: Connection, cluster: str, changed: PodChanges) -> set[str]:
    """Returns the Workloads that are up to date with these changes."""
    if not changed:
        return set()
    pods = [uid for own in changed.values() for uid in own]
    absorbed, new_nodes = set(), []
    for row in bulk.execute(connection, _LAST_ATTEMPTS, cluster=cluster, uids=changed, pods=pods):
        attempt = Attempt(**{name: getattr(row, name) for name in Attempt.__struct_fields__})
        sibling = PodRun("", row.sibling_scheduled_at, row.sibling_running_at, None)
        nodes = nodes_if_only_they_change(attempt, changed[row.uid].values(), sibling)
        if nodes is not None:
            absorbed.add(row.uid)
            if nodes != attempt.nodes:
                new_nodes.append({"uid": row.uid, "number": attempt.number, "nodes": nodes})
    if new_nodes:
        bulk.execute(
            connection,
            _NEW_NODES,
            cluster=cluster,
            rows=msgspec.json.encode(bulk.storable(new_nodes)).decode(),
        )
    return absorbed
