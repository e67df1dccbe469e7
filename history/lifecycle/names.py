"""Which object bore a name at a moment. Some Events and most log lines give no UID."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from history.journal.observations import Observation
from history.kubernetes.events import Event
from history.times import SECOND, credible

# How long after a deletion an Event can still be about the object.
_TRAIL = timedelta(seconds=30)


class Lifetime(NamedTuple):
    uid: str
    created_at: datetime
    deleted_at: datetime | None
    # A state of it is on record. Otherwise `created_at` is only when it was first heard of.
    resolved: bool


def distribute(
    observations: Iterable[Observation], lifetimes: Sequence[Lifetime]
) -> Iterator[tuple[str | None, Observation]]:
    """Give each observation that has only a name to the UID that bore the name then, if any did."""
    newest_first = sorted(lifetimes, key=lambda each: (each.created_at, each.uid), reverse=True)
    for observation in observations:
        seen = observation.object
        at = (
            credible(seen.first_at, observation.observed_at)
            if isinstance(seen, Event)
            else observation.observed_at
        )
        yield _bearer_at(at, newest_first), observation


def _bearer_at(at: datetime, newest_first: list[Lifetime]) -> str | None:
    # A StatefulSet's Pod can be replaced within the second in which it was evicted.
    for each in newest_first:
        if each.deleted_at and each.created_at <= at <= each.deleted_at:
            return each.uid
    for each in newest_first:
        # A whole-second timestamp can seem older than the object.
        if each.created_at <= at + SECOND:
            return None if each.deleted_at and each.deleted_at + _TRAIL < at else each.uid
    if newest_first and not newest_first[-1].resolved:
        return newest_first[-1].uid
    return None
