"""Merges the facts and Events of a job's objects into one causal, readable list."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from itertools import pairwise

from msgspec.structs import replace

from history.contract.decisions.evictions import Eviction
from history.contract.objects.timelines import Entry
from history.kubernetes.events import Event
from history.kubernetes.objects import Workload
from history.kubernetes.quantities import format_amounts, total_requests
from history.lifecycle.facts import Fact
from history.lifecycle.gaps import LOST
from history.lifecycle.pods.disruptions import disruption_told_by
from history.lifecycle.sightings import without_logged_repeats
from history.lifecycle.timeline.entries import PLACEMENT, Step, entries_of, says_nothing
from history.lifecycle.view import LifeView
from history.lifecycle.workload.facts.evictions import tells_of_eviction
from history.lifecycle.workload.facts.reading import ADMISSION_EVENTS, is_pending_event
from history.times import TICK

_INTERNAL = ("released", "resized", "pods-ready", "pods-not-ready", "ended", LOST)
# A job's timeline has its own of these, so each Pod's would be noise.
_POD_ONLY = ("queued", "pending", "finished", "deleted", "restored")
# After one of these, it is no news that a job's Pods go.
_STOPS = ("evicted", "deactivated", "finished", "deleted")
# The Pods of a job that is deleted can go before its Workload does.
_CASCADE = timedelta(minutes=1)
_AT_ONCE = timedelta(seconds=2)
_REPLACED = "WorkloadSliceReplaced"
_SCHEDULING_EVENTS = {"FailedScheduling": "unschedulable", "Scheduled": "scheduled"}
_DEACTIVATION_EVENTS = ("MaximumExecutionTimeExceeded", "AdmissionCheckRejected")
ROUTINE_REASONS = frozenset(
    [
        "AddedInterface",
        "Completed",
        "Created",
        "CreatedWorkload",
        "FinishedWorkload",
        "Killing",
        "OwnerReferencesAdded",
        "Pulled",
        "Pulling",
        "Resumed",
        "Started",
        "Stopped",
        "SuccessfulAttachVolume",
        "SuccessfulCreate",
        "SuccessfulCreatePod",
        "SuccessfulCreateService",
        "SuccessfulDelete",
        "SuccessfulDeletePod",
        "SuccessfulDeleteService",
        "Suspended",
    ]
)


def build_timeline(
    main: Sequence[LifeView],
    others: Sequence[LifeView],
    evictions: Mapping[str, Eviction],
    victims: Iterable[Eviction],
) -> list[Entry]:
    """`main` is the object asked for, or the slices of an elastic job. `others` are its Pods and owners.

    `evictions` are by id. `victims` are the evictions that `main` caused.
    """
    lead = [step for view in main for step in _fact_steps(view)]
    if len(main) > 1:
        lead = _as_one_job(lead)
    _quieten_races(lead)
    rest = [step for view in others for step in _fact_steps(view) if step.fact.type not in _POD_ONLY]
    _follow_causes(lead, rest)
    rest += _unexplained_deletions(lead, others)
    events = [step for view in (*main, *others) for step in _event_steps(view)]
    _quieten_echoes(lead, events)
    rest += events + [_victim_step(eviction) for eviction in victims]
    # An owner's first Events can be older than its Workload, but the story starts with being queued.
    first = lead[0] if lead and lead[0].fact.type == "queued" else None
    return entries_of(sorted(lead + rest, key=lambda step: (step is not first, step.order)), evictions)


def _fact_steps(view: LifeView) -> Iterator[Step]:
    for fact in view.facts:
        if fact.workload:
            fact = _worded(fact, fact.workload)
        if fact.type == LOST and fact.reason:
            fact = replace(fact, type="event")
        if fact.type not in _INTERNAL:
            yield Step(fact, view.reference, fact.order)


def _worded(fact: Fact, workload: Workload) -> Fact:
    """Adds what the Workload's spec and admission say, where Kueue's message leaves it out."""
    if fact.type == "queued":
        pods = "1 Pod" if workload.pod_count == 1 else f"{workload.pod_count} Pods"
        requests = format_amounts(total_requests(workload)) or "no resources"
        queue = f"In LocalQueue {workload.spec.queue_name}" if workload.spec.queue_name else "In no queue"
        return replace(
            fact, message=f"{queue} with priority {workload.spec.priority}, for {pods}: {requests}"
        )
    if fact.type == "quota-reserved" and workload.admitted_pod_count < workload.pod_count:
        share = f"{workload.admitted_pod_count} of its {workload.pod_count} Pods"
        return replace(fact, message=f"{fact.message}, for {share}")
    if fact.type == "resized" and fact.reason:
        return replace(fact, type="event")
    if fact.type in ("deactivated", "reactivated") and not fact.message:
        return replace(fact, message=f"spec.active was set to {str(workload.spec.active).lower()}")
    return fact


def _as_one_job(steps: list[Step]) -> list[Step]:
    """An elastic job does not begin again with a new slice, nor end when one is replaced or cleared away."""
    steps.sort(key=lambda step: step.order)
    replaced = {step.reference.uid for step in steps if step.fact.reason == _REPLACED}
    size: int | None = None
    for step in steps:
        fact = step.fact
        if fact.type == "queued" and fact.workload and size is not None:
            requests = format_amounts(total_requests(fact.workload)) or "no resources"
            message = f"Asks for {fact.workload.pod_count} Pods in place of {size}: {requests}"
            step.fact = replace(fact, type="event", reason="ResizeRequested", message=message)
        elif step.reference.uid in replaced and fact.type == "finished":
            step.fact = replace(fact, type="event", message="The new slice took over its Pods and its quota")
        elif step.reference.uid in replaced and fact.type == "deleted":
            step.fact, step.routine = replace(fact, type="event", reason="WorkloadSliceDeleted"), True
        sets_the_size = size is None or fact.type == "admitted" or fact.reason == "Resized"
        if fact.workload and sets_the_size:
            size = fact.workload.pod_count
    return steps


def _quieten_races(lead: list[Step]) -> None:
    """A pending message that gives no cause is worth reading only if nothing better soon follows."""
    following: Fact | None = None
    for step in reversed(lead):
        if not says_nothing(step.fact):
            following = step.fact
        elif following and following.at - step.fact.at < _AT_ONCE:
            step.routine = True


def _quieten_echoes(lead: list[Step], events: list[Step]) -> None:
    """Marks the Events that only repeat why it was deactivated, or how it finished."""
    endings = {step.fact.message for step in lead if step.fact.type == "finished"}
    replaced = any(step.fact.reason == _REPLACED for step in lead)
    deactivated = any(step.fact.type == "deactivated" for step in lead)
    for step in events:
        if step.fact.message in endings or (deactivated and step.fact.reason in _DEACTIVATION_EVENTS):
            step.routine = True
        step.routine |= replaced and step.fact.reason == _REPLACED


def _follow_causes(lead: list[Step], rest: list[Step]) -> None:
    """Timestamps cannot order objects within a second. Pods follow admission, and precede the finish."""
    admissions = {_second(step): step.order for step in reversed(lead) if step.fact.type == "admitted"}
    for step in rest:
        if step.fact.type in PLACEMENT:
            step.order = max(step.order, admissions.get(_second(step), step.order))
    for earlier, step in pairwise(rest):
        if earlier.reference is step.reference:
            step.order = max(step.order, earlier.order)
    finishes = {_second(step): step.order for step in lead if step.fact.type == "finished"}
    for step in rest:
        if (finish := finishes.get(_second(step))) and step.order >= finish:
            step.order = finish - TICK


def _second(step: Step) -> datetime:
    return step.fact.at.replace(microsecond=0)


def _unexplained_deletions(lead: list[Step], others: Sequence[LifeView]) -> Iterator[Step]:
    """A plain delete leaves no reason on a Pod. It is news if the job itself went on."""
    if not lead or any(step.fact.inferred for step in lead if step.fact.type in _STOPS):
        return
    stops = [step.order for step in lead if step.fact.type in _STOPS]
    for view in others:
        facts = {fact.type: fact for fact in view.facts}
        deleted = facts.get("deleted")
        if not deleted or deleted.inferred or "finished" in facts or "pod-disrupted" in facts:
            continue
        if not any(view.facts[0].at - _AT_ONCE <= stop <= deleted.at + _CASCADE for stop in stops):
            fact = replace(deleted, type="event", reason="PodDeleted", message="Deleted before it had ended")
            yield Step(fact, view.reference, fact.order)


def _already_a_fact(kind: str, event: Event) -> bool:
    if kind == "Workload":
        told = event.reason in ADMISSION_EVENTS or event.reason == "PreemptedWorkload"
        return told or tells_of_eviction(event) or is_pending_event(event)
    return kind == "Pod" and disruption_told_by(event) is not None


def _event_steps(view: LifeView) -> Iterator[Step]:
    kind = view.reference.kind
    scheduled = any(fact.type == "scheduled" for fact in view.facts)
    for sighting in without_logged_repeats(view.events):
        event = sighting.event
        if _already_a_fact(kind, event) or (scheduled and event.reason == "Scheduled"):
            continue
        type_ = _SCHEDULING_EVENTS.get(event.reason, "event") if kind == "Pod" else "event"
        node = event.message.rpartition(" to ")[2] if type_ == "scheduled" else event.host
        routine = event.type == "Normal" and event.reason in ROUTINE_REASONS
        for at, count, message in sighting.occurrences():
            fact = Fact(type_, at, at, False, event.reason, message, count, node, hearsay=True)
            yield Step(fact, view.reference, at, routine=routine)


def _victim_step(eviction: Eviction) -> Step:
    at, victim = eviction.at, eviction.victim
    fact = Fact("event", at, at, eviction.inferred, f"Preempted{victim.kind}", f"Preempted {victim.label}")
    return Step(fact, eviction.preemptor or victim, at, victim=victim)
