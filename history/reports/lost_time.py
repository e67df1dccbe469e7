"""Lost time: the quota that an attempt held, if it was interrupted.

It is an upper bound, as a job's own checkpoints cannot be seen. Its figures are those of the usage report.
"""

from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime
from math import fsum
from typing import NamedTuple

from history.contract.decisions.evictions import LostTime
from history.kubernetes.quantities import Amounts
from history.times import NEVER

# The `ending` of an attempt whose time is lost. Its `reason` is the cause.
INTERRUPTED = "evicted"


class Outlay(NamedTuple):
    """A charge, or what a Pod requested of its node. One that is still open ends with the record."""

    resource: str
    amount: float
    started_at: datetime
    ended_at: datetime
    running_from: datetime | None = None
    running_to: datetime | None = None

    @property
    def resource_seconds(self) -> float:
        return self.amount * max(0.0, (self.ended_at - self.started_at).total_seconds())

    @property
    def idle_resource_seconds(self) -> float:
        start = max(self.started_at, self.running_from or NEVER)
        ran = (min(self.ended_at, self.running_to or NEVER) - start).total_seconds()
        return self.resource_seconds - self.amount * max(0.0, ran)


def lost_time(
    held: Iterable[Outlay], perhaps_held: Iterable[Outlay] = (), *, pods_watched: bool = True
) -> LostTime:
    held = list(held)
    idle = by_resource((each.resource, each.idle_resource_seconds) for each in held)
    return LostTime(
        by_resource((each.resource, each.resource_seconds) for each in held),
        idle if pods_watched else None,
        by_resource((each.resource, each.resource_seconds) for each in perhaps_held),
    )


def total_of(parts: Iterable[LostTime]) -> LostTime:
    parts = list(parts)
    idle = [each.idle_resource_seconds for each in parts]
    return LostTime(
        by_resource(pair for each in parts for pair in each.resource_seconds.items()),
        None if None in idle else by_resource(pair for each in idle if each for pair in each.items()),
        by_resource(pair for each in parts for pair in each.unknown_resource_seconds.items()),
    )


def by_resource(figures: Iterable[tuple[str, float]]) -> Amounts:
    """The sums are the same in any order."""
    parts = defaultdict(list)
    for resource, figure in figures:
        parts[resource].append(figure)
    return {resource: round(fsum(parts[resource]), 6) for resource in sorted(parts)}
