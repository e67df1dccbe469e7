"""The entries of a place's timeline: who came and went, who was evicted, and how the place changed."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from history.contract.decisions.evictions import Eviction
from history.contract.objects.changes import FieldChange
from history.contract.objects.events import EventSummary
from history.contract.objects.places import PlaceEntry
from history.contract.wire import Reference
from history.kubernetes.quantities import format_amounts
from history.lifecycle.changes import describe_change, differences
from history.lifecycle.revisions import Revision
from history.words import between

# Of entries that share a time, as those stamped in whole seconds do: causes before their effects.
ORDER = (
    "present",
    "change",
    "event",
    "queued",
    "evicted",
    "left",
    "requeued",
    "quota-reserved",
    "admitted",
    "scheduled",
    "left-at-once",
)

# By how an attempt, a wait or a Pod ended.
_ENDINGS = {
    "succeeded": ("finished", "Succeeded"),
    "failed": ("finished", "Failed"),
    "finished": ("finished", "Finished"),
    "replaced": ("event", "WorkloadSliceReplaced"),
    "withdrawn": ("deleted", ""),
    "released": ("event", "QuotaReleased"),
}


class Move(NamedTuple):
    """A Pod or a Workload came, went or was there. `what` is one of `ORDER`."""

    what: str
    at: datetime
    uid: str
    workload_uid: str | None
    # Its state if it was there, or how it ended if it went.
    state: str | None
    # When the stay or the wait began.
    since: datetime | None
    not_before: datetime | None
    # A Pod's requests, or an attempt's flavors.
    holding: Any
    inferred: bool


def entry_of_move(move: Move, who: Reference, workload: Reference | None) -> PlaceEntry:
    type_, reason, message = move.what, "", ""
    lasted = between(move.since, move.at) if move.since else ""
    holding = (
        format_amounts(move.holding) if isinstance(move.holding, dict) else ", ".join(move.holding or ())
    )
    if move.what == "present":
        message = f"{(move.state or '').capitalize()} for {lasted}" + (f", with {holding}" if holding else "")
    elif move.what == "scheduled":
        message = holding and f"Requests {holding}"
    elif move.what in ("quota-reserved", "admitted"):
        message = f"After {lasted} in the queue" + (f", on {holding}" if holding else "")
    elif move.state == "unknown":
        type_, message = "unknown", "It ended in a gap" if move.not_before else "Not known from here on"
    elif move.what.startswith("left"):
        type_, reason = _ENDINGS.get(move.state or "", (move.state or "", ""))
        message = f"After {lasted} {'in the queue' if move.holding is None else 'here'}"
        if who.kind == "Pod" and move.state == "failed":
            type_ = "pod-failed"
    return PlaceEntry(
        at=move.at,
        type=type_,
        reason=reason,
        message=message,
        object=who,
        inferred=move.inferred,
        not_before=move.not_before,
        workload=workload,
    )


def entry_of_eviction(eviction: Eviction) -> PlaceEntry:
    of_workload = "preempted" if eviction.preemptor else "evicted"
    return PlaceEntry(
        at=eviction.at,
        type=of_workload if eviction.by == "kueue" else "pod-disrupted",
        reason=eviction.reason,
        message=eviction.message,
        object=eviction.victim,
        inferred=eviction.inferred,
        not_before=eviction.not_before,
        node=next(iter(eviction.nodes), None),
        nodes=eviction.nodes[:20] if eviction.nodes[1:] else None,
        node_count=len(eviction.nodes) if eviction.nodes[1:] else None,
        actor=eviction.actor,
        eviction_id=eviction.id,
        preemptor=eviction.preemptor,
        preemption_reason=eviction.preemption_reason,
        workload=eviction.workload,
        lost=eviction.lost,
    )


def entry_of_event(event: EventSummary, at: datetime) -> PlaceEntry:
    """`at` is later than the Event's own time if it began before the window."""
    return PlaceEntry(
        at=at,
        type="event",
        reason=event.reason,
        message=event.message,
        object=event.object,
        inferred=False,
        count=event.count if event.count > 1 else None,
        last_at=event.last_at if event.count > 1 else None,
        routine=event.object.kind == "Pod" and event.type == "Normal",
    )


def entries_of_revisions(cluster: str, oldest_first: Sequence[Revision]) -> Iterator[tuple[str, PlaceEntry]]:
    """Each with a key of its own. The first revision of an object tells nothing, unless it is its first."""
    numbered = {(each.uid, each.number): each for each in oldest_first}
    for (uid, number), revision in numbered.items():
        who = reference_to(cluster, revision)
        told = [(revision.started_at, *each) for each in _news(numbered.get((uid, number - 1)), revision)]
        if revision.ended_at and (uid, number + 1) not in numbered:
            told.append((revision.ended_at, "deleted", "", "", None))
        for index, (at, type_, reason, message, changes) in enumerate(told):
            entry = PlaceEntry(
                at=at,
                type=type_,
                reason=reason,
                message=message,
                object=who,
                inferred=revision.inferred and type_ != "deleted",
                actor=revision.actor if type_ in ("created", "edited") else None,
                changes=changes,
            )
            yield f"{uid} {number:010} {index:04}", entry


def reference_to(cluster: str, revision: Revision) -> Reference:
    return Reference(
        cluster=cluster,
        uid=revision.uid,
        kind=revision.kind,
        namespace=revision.namespace or None,
        name=revision.name,
        resolution="resolved",
    )


def _news(before: Revision | None, now: Revision) -> Iterator[tuple[str, str, str, list[FieldChange] | None]]:
    if before is None:
        yield "created", "", "", None
        return
    changes = [
        *differences(before.spec, now.spec),
        *differences(before.labels, now.labels, "metadata.labels"),
        *differences(before.annotations, now.annotations, "metadata.annotations"),
    ]
    if changes:
        yield "edited", "", "; ".join(_in_words(now.kind, before, now, changes)), changes
    for type_, condition in now.conditions.items():
        earlier = before.conditions.get(type_, {})
        if (condition["status"], condition["reason"]) != (earlier.get("status"), earlier.get("reason")):
            detail = f": {condition['message']}" if condition["message"] else ""
            yield "condition", condition["reason"], f"{type_} is {condition['status']}{detail}", None


def _in_words(kind: str, before: Revision, now: Revision, changes: list[FieldChange]) -> Iterator[str]:
    is_node = kind == "Node"
    for change in changes:
        if is_node and change.path == "unschedulable":
            yield "Cordoned" if change.after else "Uncordoned"
        elif not (is_node and change.path.startswith("taints")):
            yield describe_change(change)
    old, new = (_taints(each) if is_node else [] for each in (before, now))
    yield from (f"Tainted {each}" for each in new if each not in old)
    yield from (f"No longer tainted {each}" for each in old if each not in new)


def _taints(node: Revision) -> list[str]:
    taints = node.spec.get("taints")
    return [
        f"{each.get('key')}{'=' + str(each['value']) if each.get('value') else ''}:{each.get('effect')}"
        for each in (taints if isinstance(taints, list) else ())
        if isinstance(each, dict)
    ]
