"""Projects what depends on an object's own life alone: `objects`, `pods`, `revisions`, Pods' evictions."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from msgspec.structs import asdict, replace
from sqlalchemy import Connection

from history.journal.spans import Spans
from history.kubernetes.containers import reasons_shown
from history.kubernetes.objects import KUEUE, Config, Owner, Pod, State
from history.kubernetes.quantities import pod_requests
from history.lifecycle.cuts import LONG_LIFE, Cut, cut_after
from history.lifecycle.facts import Ending, Fact
from history.lifecycle.jobs import job_revisions
from history.lifecycle.life import Life
from history.lifecycle.owners import owner_ending, workload_owner
from history.lifecycle.pods.facts import PodFacts
from history.lifecycle.pods.links import workload_name_of
from history.lifecycle.revisions import Revision, revisions_of
from history.lifecycle.unchanged import UNSETTLED, standing_of
from history.times import EPOCH, NEVER
from store.postgres import bulk, schema
from store.projections.cuts import clear_revisions_after, cut_row
from store.projections.outdated import Outdated, known_by_events

Row = dict[str, Any]


@dataclass
class Changes:
    """What the later stages of a batch must follow up."""

    # The new rows of `objects`, by identity.
    objects: dict[str, Row] = field(default_factory=dict)
    # Rows of `pods`, not yet linked or written.
    pods: dict[str, Row] = field(default_factory=dict)
    # Pods and Workloads whose former rows are still to be removed.
    outdated_pods: list[str] = field(default_factory=list)
    outdated_workloads: list[str] = field(default_factory=list)
    workloads: dict[str, Life[Any]] = field(default_factory=dict)
    # Objects that are new, or whose owner or lifetime changed.
    moved: set[str] = field(default_factory=set)
    # Owners whose outcome changed.
    ended: set[str] = field(default_factory=set)
    # For each namespace with a new LocalQueue, the earliest that one was created.
    new_queues: dict[str, datetime] = field(default_factory=dict)


def project_objects(connection: Connection, cluster: str, outdated: Outdated, pod_spans: Spans) -> Changes:
    changes = Changes()
    evictions: list[Row] = []
    revisions: list[Row] = []
    edits: list[Row] = []
    cuts: list[Row] = []
    for who, life in outdated.stale.items():
        old, cut = outdated.known.get(who), outdated.cuts.get(who)
        if old and old.kind == "Pod":
            changes.outdated_pods.append(who)
        elif old and old.kind == "Workload":
            changes.outdated_workloads.append(who)
        if not life.versions and not (life.exists and known_by_events(life.ref)):
            continue
        row = changes.objects[who] = _object_row(cluster, who, life)
        state = life.versions[-1].state if life.versions else None
        if state and _stands_for_a_job(state):
            own_edits = job_revisions(life, cut.job_revision_since if cut else EPOCH)
            edits += [asdict(revision) | {"cluster": cluster, "uid": who} for revision in own_edits]
        if isinstance(state, Owner):
            _set_ending(row, owner_ending(life))
            cuts += _next_cut(cluster, who, life, cut)
        elif isinstance(state, Config):
            own = revisions_of(life, cut.revision if cut else None)
            revisions += [asdict(revision) | {"cluster": cluster} for revision in own]
            cuts += _next_cut(cluster, who, life, cut, own[-1])
        elif row["kind"] == "Pod":
            pod = PodFacts(life, pod_spans)
            _set_ending(row, pod.ending)
            if pod.awaits_confirmation or pod.unknown_since:
                row["essence"] = UNSETTLED.essence
            changes.pods[who] = _pod_row(cluster, who, life, pod)
            evictions += eviction_rows(cluster, who, row["namespace"], pod.facts)
        else:
            changes.workloads[who] = life
        _note_consequences(changes, row, old)
    replaced = [who for who in outdated.stale if who in outdated.known]
    whole = [who for who in replaced if who not in outdated.cuts]
    bulk.delete(connection, cluster, replaced, schema.objects.c.uid, schema.cuts.c.uid)
    bulk.delete(connection, cluster, whole, schema.revisions.c.uid, schema.job_revisions.c.uid)
    clear_revisions_after(connection, cluster, outdated.cuts)
    bulk.delete(connection, cluster, changes.outdated_pods, schema.evictions.c.victim_uid)
    bulk.copy_rows(connection, schema.objects, list(changes.objects.values()))
    bulk.copy_rows(connection, schema.revisions, revisions)
    bulk.copy_rows(connection, schema.job_revisions, edits)
    bulk.copy_rows(connection, schema.evictions, evictions)
    bulk.copy_rows(connection, schema.cuts, cuts)
    return changes


def _next_cut(
    cluster: str, who: str, life: Life[Any], earlier: Cut | None, revision: Revision | None = None
) -> list[Row]:
    cut = cut_after(life, earlier) if earlier or len(life.observations) > LONG_LIFE else None
    return [cut_row(cluster, who, replace(cut, revision=revision))] if cut else []


def _stands_for_a_job(state: State) -> bool:
    """Reports group by the labels of a Workload and of its owner, and most Pods own none."""
    return (
        KUEUE + "managed" in state.metadata.labels
        if isinstance(state, Pod)
        else not isinstance(state, Config)
    )


def _set_ending(row: Row, ending: Ending | None) -> None:
    if ending:
        row["outcome"], row["ended_at"] = ending


def _note_consequences(changes: Changes, row: Row, old: Any) -> None:
    """What an object's new row means for its neighbours. `old` is its former row, if it had one."""

    def changed(*columns: str) -> bool:
        return any(row[column] != getattr(old, column, None) for column in columns)

    if changed("created_at", "deleted_at", "owner_uid", "resolved"):
        changes.moved.add(row["uid"])
    if changed("outcome", "ended_at"):
        changes.ended.add(row["uid"])
    if row["kind"] == "LocalQueue" and changed("created_at"):
        times = [row["created_at"], changes.new_queues.get(row["namespace"], NEVER)]
        changes.new_queues[row["namespace"]] = min(*times, old.created_at if old else NEVER)


def _object_row(cluster: str, who: str, life: Life[Any]) -> Row:
    ref, standing = life.ref, standing_of(life)
    owner = workload_owner(life) if ref.kind == "Workload" else life.owner
    state = life.versions[-1].state if life.versions else None
    labelled = state and (isinstance(state, Config) or _stands_for_a_job(state))
    return {
        "cluster": cluster,
        "uid": who,
        "api_version": ref.api_version,
        "kind": ref.kind,
        "namespace": ref.namespace,
        "name": ref.name,
        "resolved": state is not None,
        "created_at": life.created_at,
        "deleted_at": life.deletion.at if life.deletion else None,
        "ended_at": None,
        "outcome": None,
        "essence": standing.essence,
        "essence_version": standing.essence_version,
        "owner_uid": owner.uid if owner else None,
        "owner_api_version": owner.api_version if owner else None,
        "owner_kind": owner.kind if owner else None,
        "owner_name": owner.name if owner else None,
        "labels": state.metadata.labels if state and labelled else {},
        "annotations": state.metadata.annotations if state and labelled else {},
    }


def _pod_row(cluster: str, who: str, life: Life[Pod], pod: PodFacts) -> Row:
    spec = life.versions[-1].state.spec if life.versions else None
    return {
        "cluster": cluster,
        "uid": who,
        "namespace": life.ref.namespace,
        "state": pod.state,
        "node": pod.node or None,
        "created_at": life.created_at,
        "unschedulable_at": pod.time_of("unschedulable"),
        "scheduled_at": pod.time_of("scheduled"),
        "running_at": pod.time_of("running"),
        "ended_at": pod.ended_at,
        "unknown_since": pod.unknown_since,
        "end_inferred": pod.end_inferred,
        "priority": spec.priority if spec else None,
        "requests": pod_requests(spec) if spec else {},
        "reasons": sorted({reason for each in life.versions for reason in reasons_shown(each.state)}),
        "workload_name": workload_name_of(life),
        "workload_uid": None,
    }


def eviction_rows(cluster: str, victim: str, namespace: str, facts: list[Fact]) -> list[Row]:
    rows = []
    for fact in facts:
        if fact.eviction:
            whose = {"cluster": cluster, "victim_uid": victim, "namespace": namespace}
            told = {name: getattr(fact, name) for name in ("at", "actor", "reason", "message", "inferred")}
            rows.append(asdict(fact.eviction) | whose | told)
    return rows
