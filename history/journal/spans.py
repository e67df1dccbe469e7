"""When one kind was watched, and so until when an object's last known state can be trusted."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from operator import itemgetter
from typing import NamedTuple

from history.times import NEVER, SECOND, Period


def merge(spans: Iterable[Period], apart: timedelta = SECOND) -> list[Period]:
    """In order, with those joined that overlap or lie less than `apart` from each other."""
    merged: list[Period] = []
    for start, end in sorted(spans):
        if merged and start - merged[-1][1] < apart:
            merged[-1] = merged[-1][0], max(end, merged[-1][1])
        else:
            merged.append((start, end))
    return merged


def without(periods: Sequence[Period], holes: Sequence[Period]) -> list[Period]:
    """What is left of the periods outside the holes. Both lists must be as `merge` gives them."""
    left = []
    for start, end in periods:
        for since, until in holes[bisect_right(holes, start, key=itemgetter(1)) :]:
            if since >= end:
                break
            if start < since:
                left.append((start, since))
            start = until
        if start < end:
            left.append((start, end))
    return left


class Spans(NamedTuple):
    """When one kind was watched. `periods` and `listed_at` are in order."""

    periods: Sequence[Period] = ()
    # When a watcher listed the kind. A list reports whatever has changed or gone, which a file need not.
    listed_at: Sequence[datetime] = ()
    # Of a namespace that has not come back: from its last span to the last time that it was missed.
    lapse: Period | None = None
    # The namespaces that were watched by themselves, and so have gaps of their own.
    namespaces: Mapping[str, "Spans"] = {}
    # Gives the spans of a namespace that a filter left out. Filters are patterns, so no list can name them.
    left_out: Callable[[str], "Spans | None"] | None = None

    def of_namespace(self, namespace: str) -> "Spans":
        return (self.left_out and self.left_out(namespace)) or self.namespaces.get(namespace, self)

    def lapsed_since(self, seen_at: datetime) -> datetime | None:
        """When the namespace went out of sight after this sighting, unless it has come back."""
        return max(seen_at, self.lapse[0]) if self.lapse and seen_at <= self.lapse[1] else None

    def watched_until(self, moment: datetime) -> datetime:
        """The end of the span that holds the moment, or the moment itself if none does."""
        index = bisect_right(self.periods, moment, key=itemgetter(0))
        return max(moment, self.periods[index - 1][1]) if index else moment

    def resumed_blindly(self, seen_at: datetime, before: datetime = NEVER) -> bool:
        """Whether watching broke off after this sighting, and went on with no list to say what was missed."""
        index = bisect_right(self.periods, seen_at, key=itemgetter(0))
        if index == len(self.periods) or self.periods[index][0] > before:
            return False
        next_list = bisect_left(self.listed_at, seen_at)
        return next_list == len(self.listed_at) or self.listed_at[next_list] > before

    @property
    def blind_starts(self) -> set[datetime]:
        """When watching began with no list."""
        own = {start for start, _ in self.periods} - set(self.listed_at)
        return own.union(*(each.blind_starts for each in self.namespaces.values()))

    def also_listed_at(self, moment: datetime) -> "Spans":
        apart = {name: each.also_listed_at(moment) for name, each in self.namespaces.items()}

        def left_out(namespace: str) -> Spans | None:
            own = self.left_out and self.left_out(namespace)
            return own.also_listed_at(moment) if own else None

        return self._replace(listed_at=sorted([*self.listed_at, moment]), namespaces=apart, left_out=left_out)
