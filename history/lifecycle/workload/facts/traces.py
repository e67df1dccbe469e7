"""Recovers evictions that were not seen from what they left behind: a "Previously:" message, or a count."""

from collections import Counter
from collections.abc import Iterator
from datetime import datetime

from msgspec import Struct

from history.kubernetes.messages.eviction import (
    PREEMPTED,
    PREVIOUSLY,
    UNKNOWN_REASON,
    original,
    reason_family,
    reason_from_message,
)
from history.kubernetes.objects import Condition, Conditions, SchedulingStats, Workload
from history.lifecycle.facts import Evicted, Fact, fact_in, flipped
from history.lifecycle.life import Version

# A counter this far ahead of the record is damaged, not informative.
_MOST_MISSED = 1000


class Traces(Struct):
    """Reads one Workload's versions in order, and keeps count of the evictions that are accounted for."""

    # How many are accounted for, by the family of their reason, and when the last of them was.
    known: dict[str, int] = {}
    last_at: datetime | None = None
    # Of the version before.
    before: Conditions = {}
    stats: SchedulingStats | None = None

    def start_from(self, restored: Version[Workload], now: Conditions) -> None:
        """Kueue's count went back with the restore, and goes on from there."""
        self.before, self.stats = now, restored.state.status.scheduling_stats
        self.known = dict(Counter(_unexplained(self.stats, Counter()) if self.stats else []))
        self.last_at = restored.observed_at if self.known else None

    def missed_evictions(
        self, version: Version[Workload], now: Conditions, flips: list[Fact], facts: list[Fact]
    ) -> list[Fact]:
        """`flips` are the evictions that this version shows outright, and `facts` all that came before it."""
        missed = [
            fact_in(version, "evicted", readmitted_at, reason, message)
            for readmitted_at, reason, message in self._new_traces(now)
        ]
        stats = version.state.status.scheduling_stats
        # Whatever was missed came before the reservation that it holds now.
        reserved = now.get("QuotaReserved")
        anew = flipped(reserved, self.before.get("QuotaReserved"))
        reserved_at = reserved.last_transition_time if reserved and anew else None
        if stats and stats != self.stats:
            bounds = [each.at for each in missed + flips]
            latest = min([*bounds, reserved_at] if reserved_at else bounds, default=None)
            reasons = _unexplained(stats, self._known_with(missed + flips))
            missed[:0] = [fact_in(version, "evicted", latest, reason) for reason in reasons]
        if missed:
            # A version can be observed long after it was written, so only a stamped time is a sure bound.
            sure_at = next(fact.at for fact in reversed(facts) if fact.stamped)
            if stats and len(missed) == 1 and (reserved_at or not flips):
                self._narrow_to_requeue(missed[0], now.get("Requeued"), sure_at)
            for fact in missed:
                fact.inferred = True
                fact.eviction = Evicted(not_before=min(sure_at, fact.at))
        if missed or flips:
            self.known, self.last_at = dict(self._known_with(missed + flips)), (missed + flips)[-1].at
        self.before, self.stats = now, stats
        return missed

    def _known_with(self, facts: list[Fact]) -> Counter[str]:
        return Counter(self.known) + Counter(reason_family(each.reason) for each in facts)

    def _new_traces(self, now: Conditions) -> Iterator[tuple[datetime | None, str, str]]:
        told = None
        for type_ in ("Preempted", "Evicted"):
            trace = now.get(type_)
            if trace and self._is_news(trace) and (message := original(trace.message)) != told:
                told = message
                reason = PREEMPTED if type_ == "Preempted" else _reason_of(message, now.get("Requeued"))
                yield trace.last_transition_time, reason, message

    def _is_news(self, trace: Condition) -> bool:
        earlier = self.before.get(trace.type)
        if trace.holds or trace == earlier or not trace.message.startswith(PREVIOUSLY):
            return False
        readmitted_at = trace.last_transition_time
        if earlier and not earlier.holds and earlier.last_transition_time == readmitted_at:
            return False
        # Readmission prefixes the message. Old releases do so again at each later admission, with a new time.
        same_text = earlier is not None and original(earlier.message) == original(trace.message)
        if earlier and same_text and len(trace.message) > len(earlier.message):
            return False
        # A stale write can bring back an old trace.
        if readmitted_at and self.last_at:
            return readmitted_at >= self.last_at.replace(microsecond=0)
        return True

    def _narrow_to_requeue(self, only: Fact, requeued: Condition | None, sure_at: datetime) -> None:
        """The count shows that just one eviction was missed, so a new requeue came after it."""
        if requeued and flipped(requeued, self.before.get("Requeued")):
            requeued_at = requeued.last_transition_time
            if requeued_at and sure_at <= requeued_at < only.at:
                only.at = only.order = requeued_at


def _unexplained(stats: SchedulingStats, told: Counter[str]) -> list[str]:
    """A reason for each eviction that Kueue has counted and we have not."""
    counted: Counter[str] = Counter()
    for each in stats.evictions:
        counted[reason_family(each.reason)] += min(each.count, told.total() + _MOST_MISSED)
    # A trace whose reason could not be read is one of those counted.
    return list((counted - told).elements())[told[UNKNOWN_REASON] : _MOST_MISSED]


def _reason_of(message: str, requeued: Condition | None) -> str:
    reason = reason_from_message(message)
    if reason == UNKNOWN_REASON and requeued and requeued.message == message:
        return requeued.reason
    return reason
