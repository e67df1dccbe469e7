"""Projects `workloads` with their attempts, phases, waits, charges and evictions."""

from collections import defaultdict
from contextlib import suppress
from itertools import islice
from typing import Any

from msgspec.structs import asdict
from sqlalchemy import Connection, Table

from history.journal.spans import Spans
from history.kubernetes.objects import Ref, Workload
from history.kubernetes.workloads import is_elastic, is_pod_group, is_variant
from history.lifecycle.cuts import LateEvidenceError
from history.lifecycle.jobs import revision_of
from history.lifecycle.life import Life
from history.lifecycle.workload.facts.reading import workload_facts
from history.lifecycle.workload.fold import Folded, Surroundings, WorkloadCut, fold
from history.times import EPOCH
from store.postgres import bulk, schema
from store.projections.cuts import clear_workloads_after, cut_row, decode_carry, decode_cut
from store.projections.links import PodChanges
from store.projections.neighbours import outdated_by_neighbours
from store.projections.objects import Changes, Row, eviction_rows
from store.projections.outdated import Outdated
from store.projections.preemption_counts import recounting
from store.projections.siblings import absorb_pod_changes
from store.projections.slices import charge_slices_once
from store.projections.surroundings import surroundings_of

# A new LocalQueue can outdate a whole namespace, which must not be in memory at once.
_AT_A_TIME = 1000
_KEYS = (
    schema.workloads.c.uid,
    *(table.c.workload_uid for table in schema.WORKLOAD_PARTS),
    schema.evictions.c.victim_uid,
    schema.cuts.c.uid,
)
_OF_THE_SPEC = ("priority", "priority_class", "local_queue", "pod_count", "requests")


def project_workloads(
    connection: Connection, cluster: str, outdated: Outdated, changes: Changes, pods: PodChanges, spans: Spans
) -> None:
    """Projects the batch's own Workloads, and those whose Pods, owner, slices or LocalQueue changed.

    Each takes the cheapest way that is open to it: a Pod's change alone, from its cut, or from its start.
    """
    touched = outdated_by_neighbours(connection, cluster, changes, pods)
    cuts, from_the_start = _cuts_that_stand(outdated, changes, touched, pods)
    by_pods = touched.keys() - changes.workloads.keys() - from_the_start
    absorbed = absorb_pod_changes(connection, cluster, {uid: pods[uid] for uid in by_pods})

    whole = {uid: life for uid, life in changes.workloads.items() if uid not in outdated.cuts}
    rest = {uid: Ref("Workload", row.namespace, row.name) for uid, row in touched.items()}
    rest |= {uid: life.ref for uid, life in changes.workloads.items()}
    rest = {uid: ref for uid, ref in rest.items() if uid not in whole and uid not in absorbed}
    resumed = {uid: changes.workloads[uid] for uid in cuts.keys() & changes.workloads.keys()}
    unread = {uid: rest[uid] for uid in cuts.keys() & rest.keys() - resumed.keys()}
    resumed |= outdated.loader.lives_after(unread, {uid: cuts[uid].cut for uid in unread})
    rows, folded = _rows(connection, cluster, resumed, cuts, spans)
    carries = {uid: cuts[uid].carry for uid in folded}

    rest = {uid: ref for uid, ref in rest.items() if uid not in folded}
    replaced = [uid for uid in (*changes.outdated_workloads, *rest) if uid not in folded]
    since = dict.fromkeys([*replaced, *whole], EPOCH) | {uid: each.until for uid, each in carries.items()}
    with recounting(connection, cluster, since):
        clear_workloads_after(connection, cluster, carries)
        bulk.delete(connection, cluster, replaced, *_KEYS)
        slices = _write(connection, rows)
        slices += _write(connection, _rows(connection, cluster, whole, {}, spans)[0])
        remaining = iter(rest.items())
        while chunk := dict(islice(remaining, _AT_A_TIME)):
            lives = outdated.loader.fork().lives(chunk)
            slices += _write(connection, _rows(connection, cluster, lives, {}, spans)[0])
    charge_slices_once(connection, cluster, slices)


def _cuts_that_stand(
    outdated: Outdated, changes: Changes, touched: dict[str, Any], pods: PodChanges
) -> tuple[dict[str, WorkloadCut], set[str]]:
    """Also the Workloads whose neighbours have changed something that may lie before any cut."""
    rows = {uid: row for uid, row in touched.items() if row.cut and uid not in changes.workloads}
    rows |= {uid: outdated.known[uid] for uid in outdated.cuts.keys() & changes.workloads.keys()}
    cuts = {uid: WorkloadCut(decode_cut(row.cut), decode_carry(row.carry)) for uid, row in rows.items()}
    late = {uid for uid, row in touched.items() if not row.by_own_pods}
    for uid, cut in cuts.items():
        if any(change.since <= cut.carry.until for change in pods.get(uid, {}).values()):
            late.add(uid)
    return {uid: cut for uid, cut in cuts.items() if uid not in late}, late


def _rows(
    connection: Connection,
    cluster: str,
    lives: dict[str, Life[Workload]],
    cuts: dict[str, WorkloadCut],
    spans: Spans,
) -> tuple[dict[Table, list[Row]], set[str]]:
    """By table, and whose they are. That leaves out a Workload whose cut will not do."""
    rows: dict[Table, list[Row]] = defaultdict(list)
    folded = set()
    around = surroundings_of(connection, cluster, lives, cuts, spans) if lives else {}
    for uid, life in lives.items():
        with suppress(LateEvidenceError):
            for table, own in _own_rows(cluster, uid, life, around[uid], cuts.get(uid)).items():
                rows[table] += own
            folded.add(uid)
    return rows, folded


def _own_rows(
    cluster: str, uid: str, life: Life[Workload], around: Surroundings, start: WorkloadCut | None
) -> dict[Table, list[Row]]:
    row = _unseen_workload_row(cluster, uid, life)
    if not life.versions:
        facts = workload_facts(life, around.owner_ending, around.spans)
        evictions = eviction_rows(cluster, uid, life.ref.namespace, facts)
        return {schema.workloads: [row | {"eviction_count": len(evictions)}], schema.evictions: evictions}
    folded, cut = fold(life, around, start)
    workload = life.versions[-1].state
    whose = {"cluster": cluster, "workload_uid": uid, "variant": is_variant(workload)}
    return {
        schema.workloads: [row | _summary(workload, folded)],
        **{
            table: [asdict(each) | whose for each in getattr(folded.rows, table.name)]
            for table in schema.WORKLOAD_PARTS
        },
        schema.evictions: eviction_rows(cluster, uid, life.ref.namespace, folded.rows.evictions),
        schema.cuts: [cut_row(cluster, uid, *cut)] if cut else [],
    }


def _write(connection: Connection, rows: dict[Table, list[Row]]) -> list[str]:
    """Returns the slices among them."""
    for table, table_rows in rows.items():
        bulk.copy_rows(connection, table, table_rows)
    return [row["uid"] for row in rows.get(schema.workloads, ()) if row["elastic"]]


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


def _summary(workload: Workload, folded: Folded) -> Row:
    intervals = folded.intervals
    last, revision = intervals.last_phase, revision_of(workload)
    went_unseen = intervals.outcome == "unknown"
    ended_at = None if went_unseen and last.state == "unknown" else intervals.ended_at
    return {
        "state": "unknown" if went_unseen else intervals.final_state or last.state,
        "state_since": ended_at or last.started_at,
        "cause": "" if intervals.ended_at else last.cause,
        "cluster_queue": last.cluster_queue,
        "ended_at": intervals.ended_at,
        "outcome": intervals.outcome,
        "attempt_count": intervals.attempt_count,
        "eviction_count": folded.carry.eviction_count,
        "usable_flavors": folded.carry.flavors.usable,
        "elastic": is_elastic(workload),
        "pod_group": is_pod_group(workload),
        **{name: getattr(revision, name) for name in _OF_THE_SPEC},
    }
