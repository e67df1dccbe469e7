"""Reads a Workload's versions as facts, recovering what it can of changes that were missed."""

from collections import Counter
from datetime import datetime

from history.dossier import Dossier, Version
from history.facts import Evicted, Fact, fact_in, fact_of_flip, flipped, keep_causal
from history.messages.eviction import (
    PREEMPTED,
    PREVIOUSLY,
    UNKNOWN_REASON,
    original,
    reason_family,
    reason_from_message,
)
from history.objects import Condition, Workload, by_type

Conditions = dict[str, Condition]

_WRITES = ("patch", "update")
# A counter this far ahead of the record is damaged, not informative.
_MOST_MISSED = 1000


def read_conditions(dossier: Dossier[Workload]) -> list[Fact]:
    reader = _Reader(dossier)
    for version in dossier.versions:
        reader.read(version)
    facts = reader.facts
    if deletion := dossier.deletion:
        actor = dossier.actor(deletion.at, verbs=("delete",))
        facts.append(Fact("deleted", deletion.at, deletion.at, deletion.inferred, actor=actor, stamped=False))
    keep_causal(facts)
    return facts


class _Reader:
    def __init__(self, dossier: Dossier[Workload]) -> None:
        self.dossier = dossier
        self.facts: list[Fact] = []
        self.previous: Workload | None = None
        self.before: Conditions = {}
        self.last_seen_at = dossier.created_at
        self.evictions: list[Fact] = []
        self.awaits_requeue = False

    def read(self, version: Version[Workload]) -> None:
        workload = version.state
        now = by_type(workload.status.conditions)
        if self.previous is None:
            self.facts.append(fact_in(version, "queued", workload.metadata.creation_timestamp))
            self.facts[0].workload = workload
        elif workload.spec.queue_name != self.previous.spec.queue_name:
            message = f"Moved from LocalQueue {self.previous.spec.queue_name} to {workload.spec.queue_name}"
            self.facts.append(fact_in(version, "event", None, "QueueChanged", message))
            self.facts[-1].workload = workload
        news = self._changes(version, now)
        if len(news) > 1:
            # Several steps in one version: their own times order them, and the listed order breaks ties.
            news.sort(key=lambda fact: fact.at.replace(microsecond=0))
        for fact in news:
            fact.workload = workload
        self.facts += news
        self.previous, self.before, self.last_seen_at = workload, now, version.observed_at

    def _changes(self, version: Version[Workload], now: Conditions) -> list[Fact]:
        before = self.before
        reserved, was_reserved = now.get("QuotaReserved"), before.get("QuotaReserved")
        holds, held = bool(reserved and reserved.holds), bool(was_reserved and was_reserved.holds)
        admission = []
        if reserved and flipped(reserved, was_reserved):
            admission.append(fact_of_flip(version, "quota-reserved", reserved))
        if flipped(now.get("Admitted"), before.get("Admitted")):
            admission.append(fact_of_flip(version, "admitted", now["Admitted"]))
        ready, was_ready = now.get("PodsReady"), before.get("PodsReady")
        if ready and flipped(ready, was_ready):
            admission.append(fact_of_flip(version, "pods-ready", ready))
        elif ready and was_ready and was_ready.holds and not ready.holds:
            admission.append(fact_of_flip(version, "pods-not-ready", ready))

        flip = self._flip(version, now)
        news = self._missed_evictions(version, now, flip)
        activation = self._activation(version, now)
        release = []
        if held and not holds:
            release.append(fact_in(version, "released", reserved.last_transition_time if reserved else None))
            self.awaits_requeue = True
        if holds:
            news += self._requeue(version, now, holds) + admission + activation + flip
        else:
            news += activation + flip + release + self._requeue(version, now, holds) + admission
            news += self._pending(version, now)
        if holds and held and self._resized(version.state):
            news.append(fact_in(version, "resized", None))
        if version.state.status.admission_checks:
            news += self._checks(version)
        if flipped(now.get("Finished"), before.get("Finished")):
            news.append(fact_of_flip(version, "finished", now["Finished"]))
        return news

    def _flip(self, version: Version[Workload], now: Conditions) -> list[Fact]:
        if not flipped(now.get("Evicted"), self.before.get("Evicted")):
            return []
        fact = fact_of_flip(version, "evicted", now["Evicted"])
        fact.eviction = Evicted(flipped=True, victim_priority=version.state.spec.priority)
        preempted = now.get("Preempted")
        if fact.reason == PREEMPTED and preempted and preempted.holds:
            fact.eviction.preemption_reason = preempted.reason or None
        return [fact]

    def _missed_evictions(self, version: Version[Workload], now: Conditions, flip: list[Fact]) -> list[Fact]:
        """Evictions that left only traces: a "Previously:" message, or a count."""
        missed: list[Fact] = []
        for type_ in ("Preempted", "Evicted"):
            trace = now.get(type_)
            if trace and trace != self.before.get(type_) and self._is_news(trace, missed):
                message = original(trace.message)
                reason = PREEMPTED if type_ == "Preempted" else _reason_of(message, now)
                missed.append(self._missed(version, trace.last_transition_time, reason, message))
        stats = version.state.status.scheduling_stats
        if stats and (self.previous is None or stats != self.previous.status.scheduling_stats):
            known = Counter(reason_family(each.reason) for each in self.evictions + missed + flip)
            counted: Counter[str] = Counter()
            for each in stats.evictions:
                counted[reason_family(each.reason)] += each.count
            unexplained = list((counted - known).elements())[:_MOST_MISSED]
            # A trace whose reason could not be read is one of those counted.
            del unexplained[: known[UNKNOWN_REASON]]
            latest = min((each.at for each in missed + flip), default=None)
            missed[:0] = [self._missed(version, latest, reason, "") for reason in unexplained]
        self.evictions += missed + flip
        return missed

    def _is_news(self, trace: Condition, missed: list[Fact]) -> bool:
        if trace.holds or not trace.message.startswith(PREVIOUSLY):
            return False
        message, readmitted_at = original(trace.message), trace.last_transition_time
        earlier = self.before.get(trace.type)
        if earlier and earlier.holds and earlier.message == message:
            return False
        if earlier and not earlier.holds and earlier.last_transition_time == readmitted_at:
            return False
        # Old releases stamp and prefix a trace again at every admission, with no eviction of its kind.
        if earlier and original(earlier.message) == message and len(trace.message) > len(earlier.message):
            return False
        # A stale write can bring back an old trace.
        stale = (
            readmitted_at and self.evictions and readmitted_at < self.evictions[-1].at.replace(microsecond=0)
        )
        return not stale and all(each.message != message for each in missed)

    def _missed(self, version: Version[Workload], latest: datetime | None, reason: str, message: str) -> Fact:
        fact = fact_in(version, "evicted", latest, reason, message)
        fact.inferred = True
        fact.eviction = Evicted(not_before=min(self._last_sure_at(), fact.at))
        return fact

    def _last_sure_at(self) -> datetime:
        """The time of the last stamped fact: a version can be observed long after it was written."""
        return next((fact.at for fact in reversed(self.facts) if fact.stamped), self.last_seen_at)

    def _activation(self, version: Version[Workload], now: Conditions) -> list[Fact]:
        active = version.state.spec.active
        if active == (self.previous.spec.active if self.previous else True):
            return []
        fact = fact_in(version, "reactivated" if active else "deactivated", None)
        evicted, requeued = now.get("Evicted"), now.get("Requeued")
        if active:
            if (
                requeued
                and requeued.reason == "Reactivated"
                and flipped(requeued, self.before.get("Requeued"))
            ):
                fact = fact_in(version, "reactivated", requeued.last_transition_time)
        elif (
            evicted
            and reason_family(evicted.reason) == "Deactivated"
            and flipped(evicted, self.before.get("Evicted"))
        ):
            fact = fact_of_flip(version, "deactivated", evicted)
        elif target := now.get("DeactivationTarget"):
            fact.reason, fact.message = target.reason, target.message
        fact.actor = self.dossier.actor(
            fact.at, version=version.state.metadata.resource_version, verbs=_WRITES
        )
        return [fact]

    def _requeue(self, version: Version[Workload], now: Conditions, holds: bool) -> list[Fact]:
        requeued, reserved = now.get("Requeued"), now.get("QuotaReserved")
        if not requeued or not requeued.holds:
            self.awaits_requeue &= bool(requeued) or not holds
            return []
        if flipped(requeued, self.before.get("Requeued")):
            stamp = requeued.last_transition_time
        elif self.awaits_requeue and reserved and not holds:
            # A second preemption leaves the condition True, with the time of the first.
            stamp = reserved.last_transition_time
        else:
            return []
        self.awaits_requeue = False
        repeats_eviction = requeued.reason in (PREEMPTED, "NodeFailures")
        fact = fact_in(
            version, "requeued", stamp, requeued.reason, "" if repeats_eviction else requeued.message
        )
        if holds and not flipped(reserved, self.before.get("QuotaReserved")):
            # Kueue can write this just after the readmission that it led to.
            index = max(index for index, each in enumerate(self.facts) if each.type == "quota-reserved")
            fact.at, fact.order = self.facts[index].at, self.facts[index].order
            self.facts.insert(index, fact)
            return []
        return [fact]

    def _pending(self, version: Version[Workload], now: Conditions) -> list[Fact]:
        waiting, earlier, evicted = (
            now.get("QuotaReserved"),
            self.before.get("QuotaReserved"),
            now.get("Evicted"),
        )
        if not waiting or (evicted and evicted.message == waiting.message):
            return []
        same_wait = (
            earlier and not earlier.holds and earlier.last_transition_time == waiting.last_transition_time
        )
        if earlier and same_wait and (earlier.reason, earlier.message) == (waiting.reason, waiting.message):
            return []
        # The message changes silently, so the condition's time is the message's only when both are new.
        stamp = None if same_wait else waiting.last_transition_time
        return [fact_in(version, "pending", stamp, waiting.reason, waiting.message)]

    def _resized(self, workload: Workload) -> bool:
        previous = self.previous
        return previous is not None and (
            workload.status.reclaimable_pods != previous.status.reclaimable_pods
            or workload.status.admission != previous.status.admission
            or [each.count for each in workload.spec.pod_sets]
            != [each.count for each in previous.spec.pod_sets]
        )

    def _checks(self, version: Version[Workload]) -> list[Fact]:
        earlier = (
            {each.name: each.state for each in self.previous.status.admission_checks} if self.previous else {}
        )
        return [
            fact_in(
                version,
                "event",
                None if version.watched else check.last_transition_time,
                f"AdmissionCheck{check.state}",
                f"Admission check {check.name} is {check.state}"
                + (f": {check.message}" if check.message else ""),
            )
            for check in version.state.status.admission_checks
            if check.state not in ("Pending", earlier.get(check.name))
        ]


def _reason_of(message: str, now: Conditions) -> str:
    requeued = now.get("Requeued")
    reason = reason_from_message(message)
    return (
        requeued.reason if reason == UNKNOWN_REASON and requeued and requeued.message == message else reason
    )
