"""One moment of a wait, with its two witnesses: Kueue's last message, and the model of admission."""

from collections.abc import Iterable, Sequence
from datetime import timedelta
from functools import cached_property
from math import isclose
from typing import TypeVar

from history.admission import results
from history.admission.advice import AskForFewerPods, changed
from history.admission.assessment import assess, assess_as_guessed, either
from history.admission.record.decisions import states_behind
from history.admission.results import Assessment
from history.admission.scheduling.nomination import nominate
from history.admission.state.snapshot import Snapshot
from history.contract.wire import Reference
from history.kubernetes.messages.eviction import original
from history.kubernetes.messages.pending import StatedObstacle, parse_obstacles, wait_cause
from history.kubernetes.objects import Workload
from history.lifecycle.facts import Fact
from history.lifecycle.view import LifeView
from history.lifecycle.workload.rows import Phase
from history.why.parts.diagnoses import When
from history.why.parts.records import Inquiry

T = TypeVar("T", bound=results.Obstacle)

# Kueue's caches trail the record, but it charges an admission before it writes it. So its message may be
# about a state this much older than itself, with reservations that were written this much later.
_LAG = timedelta(seconds=2)


class Hearing:
    def __init__(self, inquiry: Inquiry, view: LifeView, phase: Phase, when: When) -> None:
        self.inquiry, self.records = inquiry, inquiry.records
        self.view, self.phase, self.when = view, phase, when
        self.uid, self.namespace = view.reference.uid or "", view.reference.namespace or ""
        self.workload: Workload | None = view.asked(when.at)
        self.said = _last_word(view, when)
        self.message = original(self.said.message) if self.said else ""
        self.told_cause = wait_cause(self.said.reason, self.said.message) if self.said else None
        self.told = parse_obstacles(self.message)
        self.sees_queues = self.records.may_list("ClusterQueue")

    @cached_property
    def snapshot(self) -> Snapshot:
        return self.records.sweep(self.phase.cluster_queue, self.when.at, self.when.at).advance(self.when.at)

    @cached_property
    def assessment(self) -> Assessment:
        """Trying each unrecorded setting both ways takes several times as long, so the past goes without."""
        return (assess if self.when.current else assess_as_guessed)(self.snapshot, self.uid)

    @cached_property
    def at_its_smallest(self) -> Assessment:
        """Where partial admission is allowed, what keeps out the fewest Pods that it would start with."""
        info = self.snapshot.workloads.get(self.uid)
        pod_sets = [each for each in info.pod_sets if each.min_pods < each.pods] if info else []
        if not pod_sets or self.assessment.outcome not in ("not-now", "never"):
            return self.assessment
        cuts = [AskForFewerPods(each.name, each.pods, each.min_pods) for each in pod_sets]
        return assess_as_guessed(changed(self.snapshot, self.uid, cuts), self.uid)

    @property
    def queue_name(self) -> str:
        return self.assessment.queue or self.phase.cluster_queue

    def obstacles(self, shape: type[T]) -> list[T]:
        return [each for each in self.at_its_smallest.obstacles if isinstance(each, shape)]

    def references(self, uids: Iterable[str]) -> list[Reference]:
        known = self.records.references(wanted := list(uids))
        return [known[uid] for uid in wanted if uid in known]

    @property
    def on_record(self) -> bool:
        """Otherwise holders may be missing from the snapshot, and some in it may have finished."""
        return self.assessment.queue is not None and "Workload" not in self.assessment.unrecorded

    @cached_property
    def agrees(self) -> bool:
        """Whether the model, at this moment, gives what Kueue's message says."""
        return _would_say(self.snapshot, self.uid, self.told)

    @cached_property
    def trusts_model(self) -> bool:
        """If they differ, only when the model agreed at the time of the message, which is then merely old."""
        if not self.on_record or self.agrees or not self.said:
            return self.on_record
        at = min(self.said.order, self.inquiry.at)
        since, until = at - _LAG, min(at + _LAG, self.inquiry.at)
        states = states_behind(self.records.sweep(self.queue_name, since, until), self.uid, since, at, until)
        return any(_would_say(each, self.uid, self.told) for each in states)

    @property
    def too_fresh_to_check(self) -> bool:
        """Kueue's word may count on reservations that it had yet to write."""
        return bool(self.said and self.inquiry.at < self.said.order + _LAG)


def _last_word(view: LifeView, when: When) -> Fact | None:
    """Kueue's latest message since the Workload last entered the queue that says anything."""
    for fact in reversed(view.facts):
        if fact.at > when.at:
            continue
        if fact.type in ("released", "requeued", "reactivated") or fact.reason == "QueueChanged":
            return None
        if fact.type == "pending" and wait_cause(fact.reason, fact.message):
            return fact
    return None


def _would_say(snapshot: Snapshot, uid: str, told: Sequence[StatedObstacle]) -> bool:
    """Whether Kueue, trying it as the head of its queue, could have written this by the model."""
    info = snapshot.workloads.get(uid)
    if not told or not info or info.reservation or not snapshot.queue_of(info):
        return not told

    def obstacles(view: Snapshot) -> Sequence[results.Obstacle]:
        queue = view.queue_of(info)
        return nominate(view, view.workloads[uid], queue).obstacles if queue else []

    for _, found in either(snapshot, obstacles):
        if bears_out(found, told):
            return True
        if len(info.pod_sets) == 1 and any(_differs(each, other) for each in told for other in found):
            # A switch can change which flavors are tried, but not what one of them lacks.
            break
    return False


def _differs(told: StatedObstacle, found: results.Obstacle) -> bool:
    if not isinstance(found, results.Shortfall):
        return False
    return (told.flavor, told.resource) == (found.flavor, found.resource) and not _same(told, found)


def bears_out(obstacles: Sequence[results.Obstacle], told: Sequence[StatedObstacle]) -> bool:
    """Kueue may leave flavors out, so the model may find more."""
    return all(any(_same(each, found) for found in obstacles) for each in told)


def _same(told: StatedObstacle, found: results.Obstacle) -> bool:
    match found:
        case results.Shortfall() if (told.flavor, told.resource) == (found.flavor, found.resource):
            if told.short is None:
                # Old releases have one message for a limit that is used up and one that is too low.
                return told.cause == "quota" or told.capacity is None
            return isclose(told.short, found.short, rel_tol=1e-6, abs_tol=1e-3)
        case results.OverCapacity() if (told.flavor, told.resource) == (found.flavor, found.resource):
            return told.short is None and (told.capacity is None or isclose(told.capacity, found.capacity))
        case results.NoRoom():
            return told.cause == "topology"
        case results.Unsuitable():
            return told.cause == "no-flavor" and told.flavor == found.flavor
        case results.Uncovered():
            return told.cause == "no-flavor" and told.resource == found.resource
    return False
