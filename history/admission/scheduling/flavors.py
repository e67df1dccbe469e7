"""Gives each pod set its flavors, and finds the victims with which it would fit them."""

from collections.abc import Collection

from history.admission.results import (
    Grant,
    NoRoom,
    Obstacle,
    OverCapacity,
    Shortfall,
)
from history.admission.scheduling.assignment import (
    FIT,
    NO_CANDIDATES,
    NO_FIT,
    PREEMPT,
    RECLAIM,
    Assignment,
    FlavorAssignment,
)
from history.admission.scheduling.demands import Demand, Option, demands_of
from history.admission.scheduling.placement import place, searches
from history.admission.scheduling.preemption import find_victims
from history.admission.setup import settings as switches
from history.admission.setup.configuration import Flavor
from history.admission.setup.tree import QuotaNode
from history.admission.state.snapshot import Snapshot
from history.admission.state.topology import TopologySearch
from history.admission.state.workloads import WorkloadInfo
from history.kubernetes.specs import NEVER_PREEMPT, Slot, from_units, to_units

_HOPELESS = FlavorAssignment(NO_FIT, 0)


def assign(
    snapshot: Snapshot,
    info: WorkloadInfo,
    queue: QuotaNode,
    skip: Collection[str],
    counts: list[int] | None = None,
) -> Assignment:
    """With so many Pods in each pod set, or else with all. It does not try the flavors to `skip`."""
    return _Assigner(snapshot, info, queue, skip).assign(counts)


class _Assigner:
    def __init__(
        self, snapshot: Snapshot, info: WorkloadInfo, queue: QuotaNode, skip: Collection[str]
    ) -> None:
        self.snapshot, self.info, self.queue, self.skip = snapshot, info, queue, skip
        self.result = Assignment()
        preference = queue.fungibility.preference
        # Kueue's first releases with this field had its two values swapped.
        self.prefers_preemption = bool(preference) and (
            (preference == "PreemptionOverBorrowing") == snapshot.settings.on(switches.PREFERENCE_AS_NAMED)
        )

    def assign(self, counts: list[int] | None) -> Assignment:
        result = self.result
        for demand in demands_of(self.snapshot, self.info, self.queue, counts):
            self._assign(demand)
            if result.mode == NO_FIT:
                return result
        wanted = searches(self.snapshot, self.info, result) if self.snapshot.has_topologies else []
        if result.mode == FIT and not wanted:
            return result
        replaced = self.snapshot.replaced_by(self.info)
        gone, taken = {replaced.uid} if replaced else set(), self.snapshot.taken
        if wanted:
            self._check_topology(wanted, gone)
        # If only one resource is short, the search for a flavor has already looked for victims.
        hopeless = result.mode == NO_CANDIDATES and len(result.contested) == 1 and not wanted
        if result.mode not in (NO_FIT, FIT) and not hopeless:

            def has_room(victims: Collection[str]) -> bool:
                return not isinstance(place(self.info, wanted, taken, {*victims, *gone}), NoRoom)

            result.victims = find_victims(
                self.snapshot,
                self.info,
                self.queue,
                result.usage,
                result.contested,
                has_room if wanted else None,
            )
        return result

    def _check_topology(self, wanted: list[tuple[Grant, Flavor, TopologySearch]], gone: set[str]) -> None:
        """With no room now it may preempt, and with none even when empty it cannot fit."""
        result = self.result
        now = place(self.info, wanted, self.snapshot.taken, gone)
        if not isinstance(now, NoRoom):
            result.placement = now
            return
        result.obstacles.append(now)
        if isinstance(place(self.info, wanted, {}), NoRoom):
            result.mode = NO_FIT
        else:
            result.mode = min(result.mode, PREEMPT)
            result.contested += [
                (name, each) for grant, _, _ in wanted for each, name in grant.flavors.items()
            ]

    def _assign(self, demand: Demand) -> None:
        result = self.result
        if demand.uncovered and not self.snapshot.settings.on(switches.IGNORE_UNDECLARED):
            result.obstacles += demand.uncovered
            result.mode = NO_FIT
        tried, usage = [], result.usage
        for options in demand.choices:
            tried.append(best := self._find_flavor(demand.name, options))
            if best.mode < result.mode:
                result.mode = best.mode
            if best.borrowing > result.borrowing:
                result.borrowing = best.borrowing
            result.contested += best.contested
            for slot, units in best.amounts:
                usage[slot] = usage.get(slot, 0) + units
        result.given.append((demand, tried))

    def _find_flavor(self, pod_set: str, options: list[Option]) -> FlavorAssignment:
        fungibility = self.queue.fungibility
        # By default any fit beats any preemption, so no victims need be sought unless nothing fits.
        if fungibility.past_preemption and not (self.prefers_preemption or fungibility.past_borrowing):
            for index, option in enumerate(options):
                if not option.unsuitable and option.flavor not in self.skip and (fit := self._fit(option)):
                    self._stop_at(options, index)
                    return fit
        best, obstacles = _HOPELESS, list[Obstacle]()
        for index, option in enumerate(options):
            if option.flavor in self.skip:
                continue
            if option.unsuitable:
                obstacles.append(option.unsuitable)
                continue
            found = self._try(pod_set, option, obstacles)
            goes_on = (
                found.mode < PREEMPT
                or (found.mode != FIT and fungibility.past_preemption)
                or (found.borrowing and fungibility.past_borrowing)
            )
            if not goes_on or self._merit(found) > self._merit(best):
                best = found
            if not goes_on:
                self._stop_at(options, index)
                break
        if best.mode != FIT:
            self.result.obstacles += obstacles
        return best

    def _stop_at(self, options: list[Option], index: int) -> None:
        if index + 1 < len(options):
            self.result.passed += [each.flavor for each in options[: index + 1]]

    def _fit(self, option: Option) -> FlavorAssignment | None:
        balance, queue, usage, borrowing = self.snapshot.balance, self.queue, self.result.usage, 0
        highest = queue.root.height
        for slot, units in option.amounts:
            if usage:
                units += usage.get(slot, 0)
            if units > 0 and units > balance.headroom(queue, slot):
                return None
            if borrowing < highest and (height := balance.borrowing(queue, slot, units)) > borrowing:
                borrowing = height
        return FlavorAssignment(FIT, borrowing, option.amounts)

    def _merit(self, found: FlavorAssignment) -> tuple[int, int, int]:
        mode, borrowing = found.mode, found.borrowing if found.mode else 0
        if self.prefers_preemption:
            return min(mode, PREEMPT), -borrowing, mode
        return min(mode, PREEMPT), mode, -borrowing

    def _try(self, pod_set: str, option: Option, obstacles: list[Obstacle]) -> FlavorAssignment:
        """A flavor is as good as its worst resource."""
        balance, queue = self.snapshot.balance, self.queue
        tried, short = [], {}
        for slot, units in option.amounts:
            resource = slot[1]
            units += self.result.usage.get(slot, 0)
            available = balance.available_units(queue, slot)
            if units <= available:
                tried.append(FlavorAssignment(FIT, balance.borrowing(queue, slot, units)))
                continue
            request, capacity = from_units(resource, units), balance.tree.capacity_units(queue, slot)
            may_preempt = units <= capacity and self._may_preempt(slot, units)
            if units > capacity:
                obstacles.append(OverCapacity(pod_set, *slot, request, from_units(resource, capacity)))
            else:
                kind, node = balance.binding_limit(queue, slot)
                lacking = from_units(resource, units - available)
                obstacles.append(
                    Shortfall(pod_set, *slot, request, lacking, kind, node.kind, node.name, may_preempt)
                )
            short[slot] = units if may_preempt else None
        if None in short.values():
            return _HOPELESS
        tried += [self._simulate_preemption(slot, units or 0) for slot, units in short.items()]
        worst = min(tried, key=self._merit)
        return FlavorAssignment(
            worst.mode, max(each.borrowing for each in tried), option.amounts, list(short)
        )

    def _may_preempt(self, slot: Slot, units: int) -> bool:
        queue, policy, settings = self.queue, self.queue.policy, self.snapshot.settings
        if (
            units <= to_units(slot[1], queue.quota(slot).nominal)
            or policy.borrow_within_cohort != NEVER_PREEMPT
        ):
            return True
        lowest = self.snapshot.balance.lowest_fit(queue, slot, units)
        if lowest and lowest.parent and settings.on(switches.HIERARCHICAL_PREEMPTION):
            return True
        return policy.reclaim_within_cohort != NEVER_PREEMPT and settings.on(switches.FAIR_SHARING)

    def _simulate_preemption(self, slot: Slot, units: int) -> FlavorAssignment:
        snapshot, queue, balance = self.snapshot, self.queue, self.snapshot.balance
        if not (victims := find_victims(snapshot, self.info, queue, {slot: units}, (slot,))):
            borrowing = balance.borrowing(queue, slot, units)
            if len(queue.groups[slot[1]].flavors) == 1 or snapshot.settings.on(switches.FLAVOR_NEEDS_VICTIMS):
                return FlavorAssignment(NO_CANDIDATES, borrowing)
            # Older releases settle on such a flavor, even if a later one has victims.
            return FlavorAssignment(PREEMPT if borrowing else RECLAIM, borrowing)
        balance = balance.copy()
        for victim in victims:
            if held := snapshot.workloads[victim.uid].reservation:
                balance.charge(snapshot.tree.queues[victim.queue], {slot: -held.usage[slot]})
        mode = PREEMPT if any(each.queue == queue.name for each in victims) else RECLAIM
        return FlavorAssignment(mode, balance.borrowing(queue, slot, units))
