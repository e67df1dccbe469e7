"""Each change of quota or policy, with the waits before and after it."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta

import numpy as np

from history.contract.objects.changes import ConfigChange
from history.contract.reports.audit import ChangeAndWaits, WaitsAround
from history.reports.audit.evidence import NO_WAITS, ClusterEvidence, Waits
from history.reports.audit.results import percentile
from history.reports.ledger.figures import ONE_CHANGE
from history.reports.step_functions import micros
from history.times import Period

_LONGEST = timedelta(days=7)
# Making or deleting one of any other kind changes nobody's quota or policy.
_HOLD_QUOTA = ("ClusterQueue", "Cohort")


def is_of_quota_or_policy(change: ConfigChange) -> bool:
    if change.type == "edited":
        return any(not each.path.startswith("metadata") for each in change.changes)
    return change.kind in _HOLD_QUOTA


def with_waits(
    changes: Sequence[ConfigChange], cluster: ClusterEvidence, window: Period
) -> Iterator[ChangeAndWaits]:
    """Of one cluster, oldest first. Each side ends at the object's next change, or after a week."""
    moments = defaultdict(list)
    for each in changes:
        moments[each.uid].append(each.at)
    for each in changes:
        own, at = moments[each.uid], each.at
        earlier, later = own[: bisect_left(own, at - ONE_CHANGE)], own[bisect_right(own, at + ONE_CHANGE) :]
        since, until = max(window[0], at - _LONGEST, *earlier[-1:]), min(window[1], at + _LONGEST, *later[:1])
        names = _queues_of(each, cluster)
        queues = (queue for name, queue in cluster.queues.items() if names is None or name in names)
        waits = [NO_WAITS, *(queue.waits for queue in queues)]
        yield ChangeAndWaits(each, names, _around(waits, since, at), _around(waits, at, until))


def _queues_of(change: ConfigChange, cluster: ClusterEvidence) -> list[str] | None:
    if change.kind == "ClusterQueue":
        return [change.name]
    if change.kind == "Cohort":
        return sorted(name for name, queue in cluster.queues.items() if change.name in queue.cohorts)
    if change.kind == "LocalQueue":
        return sorted({spec.get("clusterQueue", "") for spec in (change.before, change.after) if spec} - {""})
    return None


def _around(queues: Sequence[Waits], since: datetime, until: datetime) -> WaitsAround:
    parts = []
    for waits in queues:
        inside = slice(*np.searchsorted(waits.ends, [micros(since), micros(until)]))
        parts.append(waits.seconds[inside][waits.admitted[inside]])
    seconds = np.concatenate(parts)
    return WaitsAround(since, until, len(seconds), percentile(seconds, 50), percentile(seconds, 90))
