"""Tells the lives of a job's Workloads as one: slices, variants, and copies on MultiKueue workers."""

import heapq
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from typing import TypeVar

from msgspec.structs import replace

from history.contract.objects.timelines import Entry
from history.contract.wire import Coverage
from history.kubernetes.multikueue import SKEW, is_copy, worker_of
from history.kubernetes.objects import Workload, by_type
from history.lifecycle.view import LifeView
from history.times import NEVER

E = TypeVar("E", bound=Entry)

# A part is a variant or a worker's copy. Only the lead, the Workload that stands for the job, has entries of
# these types. A part's become events.
# By type: the reason, the message, and whether it is routine.
_OF_A_COPY = {
    "queued": ("Dispatched", "The manager sent it to this worker", False),
    "admitted": ("AdmittedOnWorker", "This worker admitted it", False),
    "deleted": ("CopyDeleted", "This worker's copy was deleted", True),
}
_OF_A_VARIANT = {"queued": ("VariantQueued", "", True), "deleted": ("VariantDeleted", "", True)}
_TOLD_BY_THE_LEAD = ("quota-reserved", "admitted", "requeued", "deactivated", "reactivated", "finished")
# The manager's Events repeat its check's message.
_AS_THE_CHECK_SAYS = "The workload ", "Workload evicted on worker"
_NOT_HERE = "not on record here, or not yours to see"


def as_one_timeline(
    lead: list[Entry],
    variants: Sequence[list[Entry]],
    copies: Sequence[list[Entry]],
    echoes: Mapping[str, str | None],
) -> list[Entry]:
    """`echoes` has by id the evictions that only follow from another, with that one's id."""
    parts = [[_of_a_part(each, _OF_A_VARIANT) for each in entries] for entries in variants]
    parts += [[as_entry_of_a_copy(each) for each in entries] for entries in copies]
    # It begins with being queued, whatever another cluster's clock says.
    merged = [*lead[:1], *heapq.merge(lead[1:], *parts, key=lambda each: each.at)]
    evicted = {each.eviction_id: each for each in merged if each.type == "evicted"}
    for index, entry in enumerate(merged):
        if entry.eviction_id and entry.eviction_id in echoes:
            cause = evicted.get(echoes[entry.eviction_id])
            entry = as_an_echo(entry, cause.object.cluster if cause else None)
        elif copies and entry.reason == "MultiKueue" and entry.message.startswith(_AS_THE_CHECK_SAYS):
            entry = replace(entry, routine=True)
        merged[index] = replace(entry, at=max(entry.at, merged[0].at))
    return merged


def as_entry_of_a_copy(entry: E) -> E:
    return _of_a_part(entry, _OF_A_COPY)


def _of_a_part(entry: E, wording: Mapping[str, tuple[str, str, bool]]) -> E:
    if entry.object.kind != "Workload":
        return entry
    if entry.type in wording:
        reason, message, routine = wording[entry.type]
        return replace(entry, type="event", reason=reason, message=message or entry.message, routine=routine)
    if entry.type in _TOLD_BY_THE_LEAD:
        reason = entry.type.title().replace("-", "")
        # Who edited a part by hand is news.
        return replace(entry, type="event", reason=reason, routine=entry.actor is None)
    return entry


def as_an_echo(entry: E, cause_in: str | None) -> E:
    """Words an eviction that only follows from another, which happened in the cluster `cause_in`."""
    event = replace(entry, type="event", eviction_id=None)
    if cause_in in (None, entry.object.cluster):
        return replace(event, routine=True)
    if entry.reason == "AdmissionCheck":
        message = f"The manager took it back, as worker {cause_in} had evicted it"
        return replace(event, reason="EvictedOnWorker", message=message)
    return replace(
        event, reason="EvictedOnManager", message="This worker stopped it, as the manager had evicted it"
    )


def was_dispatched(view: LifeView) -> bool:
    """Whether it is a manager's Workload that a worker had admitted."""
    return any(worker_of(each.state) for each in view.versions)


def where_the_rest_is(slices: Sequence[LifeView], copies: Sequence[LifeView]) -> list[str]:
    """A note on the missing side of a MultiKueue job. It reads the same if that side is only hidden."""
    states: list[tuple[datetime, Workload]] = [
        (each.observed_at, each.state) for view in slices for each in view.versions
    ]
    if states and is_copy(states[-1][1]):
        return [
            "This is a worker's copy of a job that a MultiKueue manager sent. The manager's side is "
            f"{_NOT_HERE}: it has the job under the same name, with its whole wait and any other worker "
            "that it went to."
        ]
    if unseen := sorted(set(_workers_without_a_copy(states, copies))):
        which = f"worker{'s' * (len(unseen) > 1)} {', '.join(unseen)}"
        return [
            f"The MultiKueue manager sent it to run on {which}. That side is {_NOT_HERE}: it has the job "
            "under the same name, with its Pods and whatever held it up or evicted it there."
        ]
    offered = sorted({name for _, state in states for name in state.status.nominated_cluster_names})
    if (missing := len(offered) - len({each.reference.cluster for each in copies})) > 0:
        return [
            f"The MultiKueue manager offered it to {', '.join(offered)}. The side of {missing} of them is "
            f"{_NOT_HERE}: it has the job under the same name, with why it waited there."
        ]
    return []


def _workers_without_a_copy(
    states: list[tuple[datetime, Workload]], copies: Sequence[LifeView]
) -> Iterator[str]:
    """A cluster's name here need not be the manager's for it, so only the time can match them."""
    before = None
    for observed_at, state in states:
        worker = worker_of(state)
        if worker and worker != before:
            admitted = by_type(state.status.conditions).get("Admitted")
            at = (admitted.last_transition_time if admitted and admitted.holds else None) or observed_at
            if not any(_had_reserved(each, at) for each in copies):
                yield worker
        before = worker


def _had_reserved(copy: LifeView, at: datetime) -> bool:
    reserved = any(fact.type == "quota-reserved" and fact.at <= at + SKEW for fact in copy.facts)
    return reserved and (copy.reference.deleted_at or NEVER) > at


def without_pod_gaps(coverage: Coverage, manager: str) -> Coverage:
    """A job that went to workers has no Pod on the `manager`, so none can be missing there."""
    gaps = [
        replace(gap, kinds=[kind for kind in gap.kinds if kind != "Pod"]) if gap.cluster == manager else gap
        for gap in coverage.gaps
    ]
    gaps = [gap for gap in gaps if gap.kinds]
    return replace(coverage, gaps=gaps, complete=coverage.complete or not gaps)
