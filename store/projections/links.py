"""Links Pods to their Workloads, whichever of a Pod, its owners and its Workload arrives last."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any, NamedTuple

from sqlalchemy import Connection

from history.kubernetes.workloads import is_pod_group
from history.lifecycle.pods.links import Candidate, Candidates, PodTimes, job_key
from history.lifecycle.workload.intervals.runs import NO_RUN, PodChange, PodRun
from history.times import EPOCH, NEVER
from store.postgres import bulk, schema
from store.projections.objects import Changes

# For a Pod that another Workload has claimed. Its times are not at hand, so any may matter.
_MOVED = PodChange(PodRun("", EPOCH, None, None), NO_RUN)

# By the UID of the Workload, and then of the Pod.
PodChanges = dict[str, dict[str, PodChange]]


class _Pod(NamedTuple):
    uid: str
    namespace: str
    workload_name: str | None
    owner_uid: str | None
    workload_uid: str | None
    times: PodTimes


def relink_pods(connection: Connection, cluster: str, changes: Changes) -> PodChanges:
    """Writes the batch's Pods. Returns what that changed for Workloads."""
    removed = bulk.delete(connection, cluster, changes.outdated_pods, schema.pods.c.uid, returning=True)
    former = {row.uid: row for row in removed}
    fresh = []
    for uid, row in changes.pods.items():
        about = changes.objects[uid]
        times = PodTimes(row["created_at"], row["scheduled_at"], about["deleted_at"])
        fresh.append(_Pod(uid, row["namespace"], row["workload_name"], about["owner_uid"], None, times))
    affected = _affected_pods(connection, cluster, changes)
    links = _link(connection, cluster, fresh + affected, changes)
    changed: PodChanges = defaultdict(dict)
    for uid, row in changes.pods.items():
        workload = row["workload_uid"] = links[uid]
        old = former.pop(uid, None)
        if old and old.workload_uid != workload:
            former[uid], old = old, None
        change = PodChange(_run(old._asdict()) if old else NO_RUN, _run(row))
        if workload and change.since != NEVER:
            changed[workload][uid] = change
    for uid, old in former.items():
        if old.workload_uid:
            changed[old.workload_uid][uid] = PodChange(_run(old._asdict()), NO_RUN)
    bulk.copy_rows(connection, schema.pods, list(changes.pods.values()))

    if moved := [pod for pod in affected if links[pod.uid] != pod.workload_uid]:
        for pod in moved:
            for workload in filter(None, (pod.workload_uid, links[pod.uid])):
                changed[workload][pod.uid] = _MOVED
        bulk.execute(
            connection,
            """UPDATE pods SET workload_uid = moved.workload_uid
               FROM unnest(%(uids)s::text[], %(links)s::text[]) AS moved (uid, workload_uid)
               WHERE pods.uid = moved.uid AND cluster = %(cluster)s""",
            cluster=cluster,
            uids=[pod.uid for pod in moved],
            links=[links[pod.uid] for pod in moved],
        )
    return changed


def _run(row: Mapping[str, Any]) -> PodRun:
    return PodRun(
        row["node"], row["scheduled_at"], row["running_at"], row["unknown_since"] or row["ended_at"]
    )


def _affected_pods(connection: Connection, cluster: str, changes: Changes) -> list[_Pod]:
    """Stored Pods that a new Workload, or a new link in their chain of owners, may now claim."""
    roots, names = set(), set()
    for uid in changes.moved:
        row = changes.objects[uid]
        if row["kind"] == "Workload":
            names |= {row["name"], job_key(row["owner_kind"], row["owner_name"])}
            roots.add(row["owner_uid"])
        elif row["owner_uid"]:
            roots.add(uid)
    if not roots:
        return []
    # OFFSET 0 keeps each step a lookup by key. Without statistics the planner would read whole indexes.
    rows = bulk.execute(
        connection,
        """WITH RECURSIVE below (uid) AS (
               SELECT unnest(%(roots)s::text[]) COLLATE "C"
               UNION SELECT o.uid FROM below, LATERAL (
                   SELECT uid, cluster FROM objects WHERE owner_uid = below.uid OFFSET 0
               ) o WHERE cluster = %(cluster)s
           ), wanted AS (
               SELECT uid FROM below
               UNION SELECT p.uid FROM unnest(%(names)s::text[]) AS name, LATERAL (
                   SELECT uid, cluster FROM pods WHERE workload_name = name OFFSET 0
               ) p WHERE cluster = %(cluster)s
           )
           SELECT p.uid, p.namespace, workload_name, owner_uid, workload_uid,
                  p.created_at, scheduled_at, deleted_at
           FROM wanted,
               LATERAL (SELECT * FROM pods WHERE uid = wanted.uid AND cluster = %(cluster)s OFFSET 0) p,
               LATERAL (SELECT * FROM objects WHERE uid = p.uid AND cluster = p.cluster OFFSET 0) o""",
        cluster=cluster,
        roots=roots - {None},
        names=names - {None},
    )
    return [_Pod._make([*row[:-3], PodTimes(*row[-3:])]) for row in rows]


def _owners(
    connection: Connection, cluster: str, pods: list[_Pod], changes: Changes
) -> dict[str, str | None]:
    """The owner of each Pod, and of everything above it."""
    sql = "SELECT uid, owner_uid FROM objects WHERE uid = ANY(%(uids)s::text[]) AND cluster = %(cluster)s"
    owners = {pod.uid: pod.owner_uid for pod in pods}
    while wanted := {uid for uid in owners.values() if uid and uid not in owners}:
        for uid in wanted:
            owners[uid] = changes.objects[uid]["owner_uid"] if uid in changes.objects else None
        if stored := wanted - changes.objects.keys():
            owners.update(bulk.execute(connection, sql, uids=stored, cluster=cluster))
    return owners


def _link(connection: Connection, cluster: str, pods: list[_Pod], changes: Changes) -> dict[str, str | None]:
    if not pods:
        return {}
    owners = _owners(connection, cluster, pods, changes)
    names = {pod.workload_name for pod in pods if pod.workload_name}
    rows = bulk.execute(
        connection,
        """SELECT uid, o.namespace, name, owner_uid, owner_kind, owner_name,
                  o.created_at, deleted_at, pod_group
           FROM objects o LEFT JOIN workloads USING (uid, cluster)
           WHERE (name = ANY(%(names)s::text[]) OR owner_uid = ANY(%(owners)s::text[])
                  OR owner_name = ANY(%(jobs)s::text[]))
             AND cluster = %(cluster)s AND kind || '' = 'Workload' AND resolved""",
        cluster=cluster,
        names=names,
        owners=owners,
        jobs={name.partition("/")[2] for name in names if "/" in name},
    )
    candidates = Candidates()
    for row in rows:
        life = changes.workloads.get(row.uid)
        pod_group = is_pod_group(life.versions[-1].state) if life else row.pod_group
        candidate = Candidate(row.uid, row.created_at, row.deleted_at, pod_group)
        candidates.add(
            candidate, row.namespace, row.name, row.owner_uid, job_key(row.owner_kind, row.owner_name)
        )
    return {
        pod.uid: candidates.choose(pod.uid, pod.namespace, pod.workload_name, pod.times, owners.get)
        for pod in pods
    }
