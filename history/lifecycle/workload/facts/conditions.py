"""Reads a Workload's versions as facts."""

from collections.abc import Sequence

from msgspec import Struct, field

from history.kubernetes.messages.eviction import PREEMPTED, reason_family
from history.kubernetes.objects import Conditions, Workload, by_type
from history.kubernetes.workloads import is_true
from history.lifecycle.facts import (
    Evicted,
    Fact,
    birth_in,
    fact_in,
    fact_of_deletion,
    fact_of_flip,
    facts_of_restore,
    flipped,
    keep_causal,
    undo,
)
from history.lifecycle.life import Life, Version
from history.lifecycle.workload.facts.restores import state_in_words
from history.lifecycle.workload.facts.traces import Traces

# QuotaReserved is False for this reason while a job wants no quota, as a StatefulSet of no replicas.
ON_HOLD = "OnHold"
_RESERVING = ("quota-reserved", "restored")
_WRITES = ("patch", "update")
# For these, the Requeued condition only repeats the eviction's message.
_REQUEUED_AT_ONCE = (PREEMPTED, "NodeFailures")


class ReaderState(Struct):
    """What must be remembered from one version to the next, besides the version itself."""

    traces: Traces = field(default_factory=Traces)
    # It lost its quota, or was deactivated, and has not been requeued since.
    awaits_requeue: bool = False


def read_conditions(life: Life[Workload], reading: ReaderState, earlier: Sequence[Fact] = ()) -> list[Fact]:
    """With `earlier` facts, the first version has been read already, and the result begins with them."""
    reader = _Reader(life, reading, earlier)
    for version in life.versions[bool(earlier) :]:
        reader.read(version)
    facts = reader.facts
    if deletion := life.deletion:
        facts.append(fact_of_deletion(deletion))
        facts[-1].actor = life.actor(deletion.at, verbs=("delete",))
    keep_causal(facts)
    return facts


class _Reader:
    def __init__(self, life: Life[Workload], reading: ReaderState, earlier: Sequence[Fact]) -> None:
        self.facts = list(earlier)
        self._life, self._reading, self._traces = life, reading, reading.traces
        self._previous = life.versions[0].state if earlier else None
        self._before = by_type(self._previous.status.conditions) if self._previous else {}
        self._finished = False
        # The types of the conditions that turned True in the version being read.
        self._flips: list[str] = []

    def read(self, version: Version[Workload]) -> None:
        workload, previous = version.state, self._previous
        now, before = by_type(workload.status.conditions), self._before
        self._flips = [
            type_ for type_, each in now.items() if each.status == "True" and flipped(each, before.get(type_))
        ]
        if version.restored:
            self._go_on_from(version, now)
        elif previous is None:
            self.facts.append(birth_in(version))
            self.facts[-1].workload = workload
        elif workload.spec.queue_name != previous.spec.queue_name:
            message = f"Moved from LocalQueue {previous.spec.queue_name} to {workload.spec.queue_name}"
            self.facts.append(fact_in(version, "event", None, "QueueChanged", message))
            self.facts[-1].workload = workload
        news = self._finish(version, now) if version.restored else self._changes(version, now)
        if len(news) > 1:
            # Several steps in one version: their own times order them, and the listed order breaks ties.
            news.sort(key=lambda fact: fact.at.replace(microsecond=0))
        for fact in news:
            fact.workload = workload
        self.facts += news
        self._previous, self._before = workload, now

    def _go_on_from(self, version: Version[Workload], now: Conditions) -> None:
        """What a restored state tells of is on record already. Only what follows it is news."""
        workload = version.state
        self.facts += facts_of_restore(version, state_in_words(workload))
        self.facts[-1].workload = workload
        if version.undeleted:
            self.facts[-2].actor = self._life.actor(version.undeleted.at, verbs=("delete",))
        self._finished &= is_true(workload, "Finished")
        undo(self.facts, ("deleted",) if self._finished else ("deleted", "finished"), version.observed_at)
        self._traces.start_from(version, now)
        ousted = is_true(workload, "Evicted") and not is_true(workload, "Requeued")
        self._reading.awaits_requeue = ousted or not workload.spec.active

    def _changes(self, version: Version[Workload], now: Conditions) -> list[Fact]:
        reserved, was_reserved = now.get("QuotaReserved"), self._before.get("QuotaReserved")
        holds, held = bool(reserved and reserved.holds), bool(was_reserved and was_reserved.holds)
        admission = self._admission(version, now)
        flips = self._eviction(version, now)
        activation = self._activation(version, now)
        news = self._traces.missed_evictions(version, now, flips, self.facts)
        ousted = bool(news) or (not holds and (held or bool(flips)))
        self._reading.awaits_requeue |= ousted or bool(activation)
        if holds:
            news += self._requeue_before_readmission(version, now) + admission + activation + flips
            if held:
                news += self._resizing(version)
        else:
            news += activation + flips
            if held:
                news.append(fact_in(version, "released", reserved.last_transition_time if reserved else None))
            news += self._requeue(version, now, ousted) + admission + self._pending(version, now)
        if version.state.status.admission_checks:
            news += self._checks(version)
        return news + self._finish(version, now)

    def _finish(self, version: Version[Workload], now: Conditions) -> list[Fact]:
        if self._finished or "Finished" not in self._flips:
            return []
        self._finished = True
        return [fact_of_flip(version, "finished", now["Finished"])]

    def _admission(self, version: Version[Workload], now: Conditions) -> list[Fact]:
        facts = []
        if "QuotaReserved" in self._flips:
            facts.append(fact_of_flip(version, "quota-reserved", now["QuotaReserved"]))
        if "Admitted" in self._flips:
            facts.append(fact_of_flip(version, "admitted", now["Admitted"]))
        ready, was_ready = now.get("PodsReady"), self._before.get("PodsReady")
        if ready and "PodsReady" in self._flips:
            facts.append(fact_of_flip(version, "pods-ready", ready))
        elif ready and was_ready and was_ready.holds and not ready.holds:
            facts.append(fact_of_flip(version, "pods-not-ready", ready))
        return facts

    def _eviction(self, version: Version[Workload], now: Conditions) -> list[Fact]:
        if "Evicted" not in self._flips:
            return []
        fact = fact_of_flip(version, "evicted", now["Evicted"])
        fact.eviction = Evicted(flipped=True, victim_priority=version.state.spec.priority)
        preempted = now.get("Preempted")
        if fact.reason == PREEMPTED and preempted and preempted.holds:
            fact.eviction.preemption_reason = preempted.reason or None
        return [fact]

    def _activation(self, version: Version[Workload], now: Conditions) -> list[Fact]:
        was_active = self._previous.spec.active if self._previous else True
        if version.state.spec.active == was_active:
            return []
        if was_active:
            fact = self._deactivation(version, now)
        else:
            stamped = "Requeued" in self._flips and now["Requeued"].reason == "Reactivated"
            fact = fact_in(version, "reactivated", now["Requeued"].last_transition_time if stamped else None)
        resource_version = version.state.metadata.resource_version
        fact.actor = self._life.actor(fact.at, version=resource_version, verbs=_WRITES)
        return [fact]

    def _deactivation(self, version: Version[Workload], now: Conditions) -> Fact:
        if "Evicted" in self._flips and reason_family(now["Evicted"].reason) == "Deactivated":
            return fact_of_flip(version, "deactivated", now["Evicted"])
        if target := now.get("DeactivationTarget"):
            return fact_in(version, "deactivated", None, target.reason, target.message)
        return fact_in(version, "deactivated", None)

    def _requeue(self, version: Version[Workload], now: Conditions, ousted: bool) -> list[Fact]:
        """`ousted` says that it has lost its quota since the version before."""
        if not self._reading.awaits_requeue:
            return []
        requeued, released, evicted = now.get("Requeued"), now.get("QuotaReserved"), now.get("Evicted")
        if "Requeued" in self._flips:
            told, stamp = now["Requeued"], now["Requeued"].last_transition_time
        elif not ousted or not released or not version.state.spec.active:
            return []
        elif requeued and requeued.holds and requeued.reason in _REQUEUED_AT_ONCE:
            # A second preemption leaves the condition True, with the time of the first.
            told, stamp = requeued, released.last_transition_time
        elif not requeued and evicted and evicted.reason == PREEMPTED:
            # Kueue 0.6 has no such condition.
            told, stamp = evicted, released.last_transition_time
        else:
            return []
        self._reading.awaits_requeue = False
        message = "" if told.reason in _REQUEUED_AT_ONCE else told.message
        return [fact_in(version, "requeued", stamp, told.reason, message)]

    def _requeue_before_readmission(self, version: Version[Workload], now: Conditions) -> list[Fact]:
        """A requeue that shows only once the Workload holds quota again. It goes before the reservation."""
        if not self._reading.awaits_requeue or "Requeued" not in self._flips:
            return []
        [fact] = self._requeue(version, now, ousted=False)
        if "QuotaReserved" in self._flips:
            return [fact]
        # Kueue can write this just after the readmission that it led to.
        index = max(index for index, each in enumerate(self.facts) if each.type in _RESERVING)
        if self.facts[index].type == "restored":
            return []
        fact.at, fact.order = self.facts[index].at, self.facts[index].order
        self.facts.insert(index, fact)
        return []

    def _pending(self, version: Version[Workload], now: Conditions) -> list[Fact]:
        waiting, evicted = now.get("QuotaReserved"), now.get("Evicted")
        if not waiting or (evicted and evicted.message == waiting.message):
            return []
        stamp, earlier = waiting.last_transition_time, self._before.get("QuotaReserved")
        if earlier and not earlier.holds and earlier.last_transition_time == stamp:
            if (earlier.reason, earlier.message) == (waiting.reason, waiting.message):
                return []
            # The message changes silently, so the condition's time is the message's only when both are new.
            stamp = None
        return [fact_in(version, "pending", stamp, waiting.reason, waiting.message)]

    def _resizing(self, version: Version[Workload]) -> list[Fact]:
        workload, previous = version.state, self._previous or version.state
        if _size(workload) == _size(previous):
            return []
        fact = fact_in(version, "resized", None)
        freed = _pods_charged(previous) - _pods_charged(workload)
        if workload.pod_count != previous.pod_count:
            fact.reason, fact.message = "Resized", f"From {previous.pod_count} to {workload.pod_count} Pods"
        elif freed > 0 and workload.status.admission == previous.status.admission:
            fact.reason, fact.count = "QuotaReturned", freed
            fact.message = "Gave back the quota of a Pod that it no longer needs"
        return [fact]

    def _checks(self, version: Version[Workload]) -> list[Fact]:
        checks_before = self._previous.status.admission_checks if self._previous else []
        earlier = {each.name: each.state for each in checks_before}
        facts = []
        for check in version.state.status.admission_checks:
            if check.state not in ("Pending", earlier.get(check.name)):
                # Not every controller stamps a change of state.
                stamp = None if version.watched else check.last_transition_time
                message = f"Admission check {check.name} is {check.state}: {check.message}".removesuffix(": ")
                facts.append(fact_in(version, "event", stamp, f"AdmissionCheck{check.state}", message))
        return facts


def _size(workload: Workload) -> tuple[object, ...]:
    """All that its charge depends on."""
    counts = [each.count for each in workload.spec.pod_sets]
    return counts, workload.status.reclaimable_pods, workload.status.admission


def _pods_charged(workload: Workload) -> int:
    reclaimable = sum(each.count for each in workload.status.reclaimable_pods)
    return min(workload.admitted_pod_count, workload.pod_count - reclaimable)
