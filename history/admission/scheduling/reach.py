"""The most that a Workload could get just now, by fitting or by preempting.

A loop of cycles passes over whatever asks for more, and so need not nominate a long line at each release.
It is only an upper bound on what `nominate` allows, and a property test holds it to that.
"""

from collections.abc import Iterable, Mapping
from math import inf

from msgspec import Struct

from history.admission.scheduling.demands import demands_of
from history.admission.scheduling.preemption import policy_allows
from history.admission.setup import settings as switches
from history.admission.setup.tree import QuotaNode, Units
from history.admission.state.lines import Need
from history.admission.state.snapshot import Snapshot
from history.admission.state.workloads import WorkloadInfo
from history.kubernetes.specs import NEVER_PREEMPT, Slot


def held_by_priority(holders: Iterable[WorkloadInfo]) -> dict[int, dict[Slot, int]]:
    found: dict[int, dict[Slot, int]] = {}
    for each in holders:
        held = found.setdefault(each.priority, {})
        for slot, units in each.reservation.usage.items() if each.reservation else ():
            held[slot] = held.get(slot, 0) + units
    return found


class _Known(Struct, gc=False):
    """Of one flavor and resource."""

    available: int
    # What it may get with no victim in its own queue, and the most that it may preempt for.
    bounds: tuple[float, float] | None = None
    # By the preemptor's priority.
    preemptible: dict[int, int] = {}


class Reach:
    """For one ClusterQueue, until a reservation changes."""

    def __init__(self, snapshot: Snapshot, queue: QuotaNode, held: Mapping[int, Units]) -> None:
        """`held` is what the queue's Workloads of each priority hold."""
        self._snapshot, self._queue, self._held = snapshot, queue, held
        self._slots: dict[Slot, _Known] = {}

    def may_meet(self, need: Need) -> bool:
        for slot, units in need.amounts:  # noqa: SIM110
            if self._may_get(need.priority, slot, units):
                return True
        return False

    def lacking(self, info: WorkloadInfo) -> tuple[tuple[Slot, int], ...] | None:
        """For each flavor that suits it, an amount that is out of reach. None if it may get quota."""
        fewest = None
        for each in info.pod_sets:
            if each.min_pods < each.pods:
                fewest = [each.min_pods for each in info.pod_sets]
        for demand in () if info.replaces else demands_of(self._snapshot, info, self._queue, fewest):
            if demand.uncovered and not self._snapshot.settings.on(switches.IGNORE_UNDECLARED):
                return ()
            for options in demand.choices:
                lacking = []
                for option in options:
                    if not option.unsuitable:
                        for amount in option.amounts:
                            if not self._may_get(info.priority, *amount):
                                lacking.append(amount)
                                break
                        else:
                            break
                else:
                    return tuple(lacking)
        return None

    def _may_get(self, priority: int, slot: Slot, units: int) -> bool:
        if (known := self._slots.get(slot)) is None:
            known = self._slots[slot] = _Known(self._snapshot.balance.headroom(self._queue, slot))
        if units <= known.available or units <= 0:
            return True
        if known.bounds is None:
            known.bounds = self._work_out(slot, known.available)
        base, most = known.bounds
        if units > most or units <= base:
            return units <= most
        if (held := known.preemptible.get(priority)) is None:
            held = known.preemptible[priority] = self._preemptible(priority, slot)
        return units <= base + held

    def _preemptible(self, priority: int, slot: Slot) -> int:
        """What those hold whom it may preempt in its own queue."""
        snapshot, policy, units = self._snapshot, self._queue.policy.within_cluster_queue, 0
        for theirs, held in self._held.items():
            if theirs <= priority and policy_allows(policy, theirs, priority, inf, snapshot.settings):
                units += held.get(slot, 0)
        return units

    def _work_out(self, slot: Slot, available: int) -> tuple[float, float]:
        queue, balance, on = self._queue, self._snapshot.balance, self._snapshot.settings.on
        policy, own = queue.policy, queue.tiers[slot][0]
        rooms = balance.rooms(queue, slot)
        # In its own quota or that of a cohort below the root, it can claim back what others have borrowed.
        entitled = rooms[0] if len(rooms) < 3 else max(rooms[:-1])
        most: float = own.capacity
        base: float = available
        reclaims = policy.reclaim_within_cohort != NEVER_PREEMPT
        if reclaims and on(switches.FAIR_SHARING):
            base = max(available, entitled, *self._by_shares(slot, rooms))
        elif policy.borrow_within_cohort != NEVER_PREEMPT:
            base = inf
        else:
            base = max(available, entitled) if reclaims else available
            most = min(most, max(own.total, entitled))
        if queue.parent:
            base = min(base, rooms[0] + own.ceiling - own.total)
        return base, most

    def _by_shares(self, slot: Slot, rooms: list[int]) -> list[float]:
        """At each level, how much more its side can take before its share is above all of its rivals'."""
        balance, found = self._snapshot.balance, []
        for side, room in zip(self._queue.lineage, rooms, strict=True):
            if side.parent:
                share = max(
                    (balance.share(each) for each in side.parent.children if each is not side), default=0
                )
                lendable = balance.tree.lendable_units(side.parent).get(slot[1], 0)
                # The small extra is against rounding.
                found.append(
                    inf if share == inf else room + share * side.weight * lendable / 1000 * (1 + 1e-9)
                )
        return found
