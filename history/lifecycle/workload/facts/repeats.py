"""Tells an Event that repeats an eviction from one that tells of another.

While its cache lags, Kueue preempts again a Workload that is stopping already, and says so each time.
"""

from bisect import bisect_left
from datetime import datetime

from history.kubernetes.objects import Workload, by_type
from history.lifecycle.facts import Fact
from history.lifecycle.life import Life, Version
from history.lifecycle.sightings import Sighting
from history.times import SECOND


class Readmissions:
    """A Workload cannot be evicted twice without getting quota in between."""

    def __init__(self, life: Life[Workload], facts: list[Fact], told: list[Sighting]) -> None:
        """`told` are the Events of its admissions."""
        self._versions = life.versions
        seen = [fact.at for fact in facts if fact.type == "quota-reserved"]
        self._times = sorted([*seen, *(at for each in told for at in each.times)])
        # Where an Event counts more admissions than it dates, one can be at any time in its range.
        self._ranges = [(each.at, each.times[-1]) for each in told if each.event.count > len(each.times)]
        self._has_events = bool(told)

    def none_between(self, claim: Fact, eviction: Fact) -> bool:
        """Whether the record would show a readmission between the two, and shows none."""
        follows_a_flip = bool(eviction.eviction and eviction.eviction.flipped and eviction.at <= claim.at)
        if not (self._has_events or follows_a_flip):
            return False
        earliest = (each.eviction.not_before for each in (claim, eviction) if each.eviction)
        first, last = min(claim.at, eviction.at, *filter(None, earliest)), max(claim.at, eviction.at)
        index = bisect_left(self._times, first.replace(microsecond=0))
        dated = index < len(self._times) and self._times[index] < last + SECOND
        return not dated and not any(since <= last and until >= first for since, until in self._ranges)

    def stayed_evicted(self, at: datetime) -> bool:
        """Whether the versions on both sides of the moment have the same eviction."""
        index = bisect_left(self._versions, at, key=lambda version: version.observed_at)
        if not 0 < index < len(self._versions):
            return False
        before, after = map(_evicted_since, self._versions[index - 1 : index + 1])
        return before is not None and before == after


def _evicted_since(version: Version[Workload]) -> datetime | None:
    evicted = by_type(version.state.status.conditions).get("Evicted")
    return evicted.last_transition_time if evicted and evicted.holds else None
