"""When, and on which nodes, an attempt's Pods ran."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from datetime import datetime
from operator import attrgetter, itemgetter
from typing import NamedTuple

from history.journal.spans import merge
from history.lifecycle.workload.rows import Attempt
from history.times import EPOCH, NEVER, TICK, Period


class PodRun(NamedTuple):
    node: str | None
    scheduled_at: datetime | None
    running_at: datetime | None
    ended_at: datetime | None

    def until(self, moment: datetime) -> "PodRun":
        """As it was then."""
        return PodRun(self.node, *(each if each and each <= moment else None for each in self[1:]))


NO_RUN = PodRun(None, None, None, None)


class PodChange(NamedTuple):
    before: PodRun
    after: PodRun

    @property
    def since(self) -> datetime:
        """The first moment at which the two differ. That is `EPOCH` unless the Pod has only gone further."""
        if self.before.scheduled_at and self.before.node != self.after.node:
            return EPOCH
        if not self.after.scheduled_at and not self.before.scheduled_at:
            return NEVER
        times = zip(self.before[1:], self.after[1:], strict=True)
        return min((new if new and not old else EPOCH for old, new in times if old != new), default=NEVER)


def within(periods: list[Period], start: datetime, end: datetime) -> list[Period]:
    """The parts of the periods that lie between the two. They must be in order, and not overlap."""
    first = bisect_right(periods, start, key=itemgetter(1))
    past = bisect_left(periods, end, key=itemgetter(0))
    cut = ((max(since, start), min(until, end)) for since, until in periods[first:past])
    return [(since, until) for since, until in cut if since < until]


def place_pods(
    attempt: Attempt,
    pods: Sequence[PodRun],
    ready: Sequence[Period],
    earlier: list[Period],
    *,
    inherits: bool,
) -> list[Period]:
    """Adds to the attempt's nodes. Returns the periods in which any of its Pods ran, with `earlier` ones.

    `pods` are in the order of their scheduling, and `ready` is in order too.
    """
    start, end = attempt.admitted_at, attempt.ended_at or NEVER
    if start is None:
        return []
    oldest, by_time = start.replace(microsecond=0), attrgetter("scheduled_at")
    first = 0 if inherits else bisect_left(pods, oldest, key=by_time)
    near = pods[first : bisect_right(pods, end, key=by_time)]
    placed = [pod for pod in near if _is_placed(pod, oldest, end, inherits)]
    attempt.nodes = sorted({*attempt.nodes, *(pod.node for pod in placed if pod.node)})
    ran = [(pod.running_at, pod.ended_at or NEVER) for pod in placed if pod.running_at]
    # With no Pod on record, as on a MultiKueue manager, Kueue's own condition is the evidence.
    if not attempt.nodes:
        ran = list(ready[bisect_left(ready, (oldest,)) : bisect_right(ready, (end, NEVER))])
    clipped = [(max(since, start), min(until, end)) for since, until in earlier + ran]
    runs = merge([(since, until) for since, until in clipped if since <= until], TICK)
    if runs and not attempt.running_at:
        attempt.running_at = runs[0][0]
    return runs


def _is_placed(pod: PodRun, oldest: datetime, end: datetime, inherits: bool) -> bool:
    """A new slice or a restored attempt inherits running Pods. Otherwise they are an earlier attempt's."""
    if pod.scheduled_at is None or pod.scheduled_at > end or (pod.ended_at or NEVER) < oldest:
        return False
    return inherits or pod.scheduled_at >= oldest


def nodes_if_only_they_change(
    attempt: Attempt, changes: Iterable[PodChange], sibling: PodRun
) -> list[str] | None:
    """The last attempt's nodes after these changes, or None if they may alter more of its Workload.

    That spares reading thousands of Pods for each one that changes.
    `sibling` is any other Pod that still runs, or `NO_RUN`.
    """
    if attempt.inferred:
        # A restore may have begun the attempt, which then inherits Pods.
        return None
    end, nodes = attempt.ended_at or NEVER, set(attempt.nodes)
    oldest = attempt.admitted_at.replace(microsecond=0) if attempt.admitted_at else NEVER
    covered_from = (
        (sibling.running_at or NEVER) if _is_placed(sibling, oldest, end, inherits=False) else NEVER
    )
    for change in changes:
        before, after = change
        if change.since <= attempt.reserved_at:
            return None
        if not _is_placed(after, oldest, end, inherits=False):
            if _is_placed(before, oldest, end, inherits=False):
                return None
            continue
        run_changed_at = (after.ended_at if before.running_at else after.running_at) or NEVER
        # The first Pod to be placed takes over from Kueue's word that Pods were ready.
        if not attempt.nodes or (
            after.running_at and run_changed_at <= end and run_changed_at < covered_from
        ):
            return None
        nodes.add(after.node or "")
    return sorted(nodes)
