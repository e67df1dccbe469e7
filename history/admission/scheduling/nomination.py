"""Finds the assignment with which a Workload enters a cycle, at its full size or a smaller one."""

from bisect import bisect_left
from collections.abc import Collection, Iterator

from history.admission.results import (
    NoRoom,
)
from history.admission.scheduling.assignment import (
    NO_FIT,
    Assignment,
)
from history.admission.scheduling.demands import demands_of
from history.admission.scheduling.flavors import assign
from history.admission.setup.tree import QuotaNode
from history.admission.state.snapshot import Snapshot
from history.admission.state.workloads import WorkloadInfo


def nominate(
    snapshot: Snapshot, info: WorkloadInfo, queue: QuotaNode, skip: Collection[str] = ()
) -> Assignment:
    """The full size if it fits or has victims, or else the largest partial admission that does.

    `skip` are flavors that an earlier search has passed, if the search resumes.
    """
    if info.out_of_range:
        return Assignment(NO_FIT, obstacles=[info.out_of_range])
    found = _largest(snapshot, info, queue, skip)
    # Kueue settles on a flavor before it looks at topology. With no room there, it at once tries the next.
    if found.passed and not found.can_go and any(isinstance(each, NoRoom) for each in found.obstacles):
        later = nominate(snapshot, info, queue, {*skip, *found.passed})
        if later.can_go:
            return later
        found.obstacles += later.obstacles
    return found


def _largest(snapshot: Snapshot, info: WorkloadInfo, queue: QuotaNode, skip: Collection[str]) -> Assignment:
    full = assign(snapshot, info, queue, skip)
    if full.can_go or not (spare := sum(each.pods - each.min_pods for each in info.pod_sets)):
        return full

    def reduced(by: int) -> Assignment:
        counts = [each.pods - (each.pods - each.min_pods) * by // spare for each in info.pod_sets]
        return assign(snapshot, info, queue, skip, counts)

    least = bisect_left(range(spare + 1), True, key=lambda by: reduced(by).can_go)
    return reduced(least) if least <= spare else full


def resumptions(snapshot: Snapshot, info: WorkloadInfo, queue: QuotaNode) -> Iterator[Assignment]:
    """If it has `lost_race`, Kueue may go on from the next flavor. The record does not say which that is."""
    groups = {group for each in info.pod_sets for name in each.quota if (group := queue.groups.get(name))}
    for group in groups:
        for count in range(1, len(group.flavors)):
            yield nominate(snapshot, info, queue, group.flavors[:count])


def fits_outright(snapshot: Snapshot, info: WorkloadInfo, queue: QuotaNode) -> bool:
    """Whether each of its demands, taken alone, has a flavor with enough free quota."""
    fits = snapshot.balance.fits
    for demand in demands_of(snapshot, info, queue):
        for options in demand.choices:
            for each in options:
                if not each.unsuitable and fits(queue, dict(each.amounts)):
                    break
            else:
                return False
    return True
