"""The window that a report counts, given the one that was asked for."""

from collections.abc import Iterable
from datetime import datetime

from history.journal.coverage import ClusterCoverage
from history.times import EPOCH, TICK, Period


def recorded_window(
    clusters: Iterable[ClusterCoverage],
    since: datetime | None,
    until: datetime | None,
    earliest: datetime | None = None,
    *,
    into_pruned: bool = False,
) -> Period | None:
    """Nothing is counted past the record's end, nor before a prune unless `into_pruned` and asked for.

    An open side reaches as far as the record does. `earliest` is the oldest fact, which can predate that.
    """
    recorded = [each for each in clusters if each.horizon]
    if not recorded:
        return None
    # A window leaves out its end, and the last observation belongs inside.
    end = max(each.horizon or EPOCH for each in recorded) + TICK
    end = min(until or end, end)
    if since is None:
        firsts = (
            max(min(each.first_at or end, earliest or end), each.pruned_before or EPOCH) for each in recorded
        )
        since = min(*firsts, end)
    elif not into_pruned:
        since = max(since, min(*(each.pruned_before or EPOCH for each in recorded), end))
    return since, max(since, end)
