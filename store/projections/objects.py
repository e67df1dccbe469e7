"""Projects what depends on an object's own dossier alone: `objects`, `pods`, `revisions`, Pods' evictions."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from msgspec.structs import asdict
from sqlalchemy import Connection

from history.dossier import Dossier
from history.facts import Fact
from history.links import owner_ending, workload_name_of
from history.objects import KUEUE, Config, Owner, Pod
from history.pod import PodLife
from history.quantities import pod_requests
from history.quiet import standing_of
from history.revisions import revisions_of
from history.workload.life import Ending, workload_owner
from store import bulk, schema
from store.projections.dossiers import Dossiers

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
    workloads: dict[str, Dossier[Any]] = field(default_factory=dict)
    # Objects that are new, or whose owner or lifetime changed.
    moved: set[str] = field(default_factory=set)
    # Owners whose outcome changed.
    ended: set[str] = field(default_factory=set)
    # For each namespace with a new LocalQueue, the earliest that one was created.
    new_queues: dict[str, datetime] = field(default_factory=dict)


def project_objects(connection: Connection, cluster: str, dossiers: Dossiers) -> Changes:
    changes = Changes()
    evictions: list[Row] = []
    revisions: list[Row] = []
    for who, dossier in dossiers.stale.items():
        old = dossiers.known.get(who)
        if old and old.kind in ("Pod", "Workload"):
            (changes.outdated_pods if old.kind == "Pod" else changes.outdated_workloads).append(who)
        if not dossier.exists or not (dossier.versions or dossier.ref.kind in ("Pod", "Workload")):
            continue
        ref = dossier.ref
        state = dossier.versions[-1].state if dossier.versions else None
        ending: Ending | None = None
        if isinstance(state, Owner):
            ending = owner_ending(dossier)
        elif isinstance(state, Config):
            named = {
                "cluster": cluster,
                "uid": who,
                "kind": ref.kind,
                "namespace": ref.namespace,
                "name": ref.name,
            }
            revisions += [asdict(revision) | named for revision in revisions_of(dossier)]
        elif ref.kind == "Pod":
            life = PodLife(dossier)
            ending = life.ending
            changes.pods[who] = _pod_row(cluster, who, dossier, life)
            evictions += eviction_rows(cluster, who, ref.namespace, life.facts)
        else:
            changes.workloads[who] = dossier
        row = changes.objects[who] = _object_row(cluster, who, dossier, ending)
        if not old or (old.created_at, old.deleted_at, old.owner_uid) != (
            row["created_at"],
            row["deleted_at"],
            row["owner_uid"],
        ):
            changes.moved.add(who)
            if ref.kind == "LocalQueue" and (not old or old.created_at != row["created_at"]):
                since = changes.new_queues.get(ref.namespace, dossier.created_at)
                changes.new_queues[ref.namespace] = min(since, dossier.created_at)
        if ((old.outcome, old.ended_at) if old else (None, None)) != (row["outcome"], row["ended_at"]):
            changes.ended.add(who)
    outdated = [who for who in dossiers.stale if who in dossiers.known]
    bulk.delete(connection, cluster, outdated, schema.objects.c.uid, schema.revisions.c.uid)
    bulk.delete(connection, cluster, changes.outdated_pods, schema.evictions.c.victim_uid)
    bulk.copy_rows(connection, schema.objects, list(changes.objects.values()))
    bulk.copy_rows(connection, schema.revisions, revisions)
    bulk.copy_rows(connection, schema.evictions, evictions)
    return changes


def _object_row(cluster: str, who: str, dossier: Dossier[Any], ending: Ending | None) -> Row:
    ref, standing = dossier.ref, standing_of(dossier)
    owner = workload_owner(dossier) if ref.kind == "Workload" else dossier.owner
    state = dossier.versions[-1].state if dossier.versions else None
    # Reports group by the labels of a Workload's owner, and most Pods own none.
    labelled = state and (not isinstance(state, Pod) or KUEUE + "managed" in state.metadata.labels)
    return {
        "cluster": cluster,
        "uid": who,
        "api_version": ref.api_version,
        "kind": ref.kind,
        "namespace": ref.namespace,
        "name": ref.name,
        "resolved": state is not None,
        "created_at": dossier.created_at,
        "deleted_at": dossier.deletion.at if dossier.deletion else None,
        "ended_at": ending.at if ending else None,
        "outcome": ending.outcome if ending else None,
        "gist": standing.gist,
        "gist_version": standing.gist_version,
        "owner_uid": owner.uid if owner else None,
        "owner_api_version": owner.api_version if owner else None,
        "owner_kind": owner.kind if owner else None,
        "owner_name": owner.name if owner else None,
        "labels": state.metadata.labels if state and labelled else {},
        "annotations": state.metadata.annotations if state and labelled else {},
    }


def _pod_row(cluster: str, who: str, dossier: Dossier[Pod], life: PodLife) -> Row:
    spec = dossier.versions[-1].state.spec if dossier.versions else None
    return {
        "cluster": cluster,
        "uid": who,
        "namespace": dossier.ref.namespace,
        "state": life.state,
        "node": life.node or None,
        "created_at": dossier.created_at,
        "unschedulable_at": life.time_of("unschedulable"),
        "scheduled_at": life.time_of("scheduled"),
        "running_at": life.time_of("running"),
        "ended_at": life.ended_at,
        "priority": spec.priority if spec else None,
        "requests": pod_requests(spec) if spec else {},
        "workload_name": workload_name_of(dossier),
        "workload_uid": None,
    }


def eviction_rows(cluster: str, victim: str, namespace: str, facts: list[Fact]) -> list[Row]:
    return [
        asdict(fact.eviction)
        | {
            "cluster": cluster,
            "victim_uid": victim,
            "namespace": namespace,
            "at": fact.at,
            "actor": fact.actor,
        }
        | {"reason": fact.reason, "message": fact.message, "inferred": fact.inferred}
        for fact in facts
        if fact.eviction
    ]
