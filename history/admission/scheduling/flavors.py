"""Gives each pod set its flavors, and finds the victims or the smaller size with which it would fit."""

from bisect import bisect_left
from collections.abc import Collection, Iterator, Sequence
from enum import IntEnum

from msgspec import Struct

from history.admission.results import (
    Grant,
    NoRoom,
    Obstacle,
    OverCapacity,
    Shortfall,
    Victim,
)
from history.admission.scheduling.demands import Demand, Option, demands_of
from history.admission.scheduling.preemption import find_victims
from history.admission.setup import settings as switches
from history.admission.setup.configuration import Flavor
from history.admission.setup.tree import QuotaNode
from history.admission.state.snapshot import Snapshot, rooms_of
from history.admission.state.topology import Placement, Search, Taken
from history.admission.state.workloads import WorkloadInfo
from history.kubernetes.specs import NEVER_PREEMPT, Slot, from_units, to_units


class Mode(IntEnum):
    """From the worst to the best."""

    NO_FIT = 0
    NO_CANDIDATES = 1
    PREEMPT = 2
    RECLAIM = 3
    FIT = 4


# An enum's attribute takes several times as long to look up.
NO_FIT, NO_CANDIDATES, PREEMPT, RECLAIM, FIT = Mode


class Assignment(Struct, gc=False):
    mode: Mode = FIT
    # The height of the lowest subtree whose quota it fits. 0 is its own queue.
    borrowing: int = 0
    # Each demand, with what it was given of each of its resource groups.
    given: list[tuple[Demand, list["_Attempt"]]] = []
    # What it adds to its queue's usage.
    usage: dict[Slot, int] = {}
    # Those in which it does not fit as things stand.
    contested: list[Slot] = []
    placement: Placement = {}
    victims: list[Victim] = []
    obstacles: list[Obstacle] = []
    # Where the search for a flavor stopped before the last: the flavors up to there.
    passed: list[str] = []

    @property
    def can_go(self) -> bool:
        return self.mode == FIT or bool(self.victims)

    @property
    def grants(self) -> list[Grant]:
        found = []
        for demand, attempts in self.given:
            flavors = {resource: flavor for each in attempts for (flavor, resource), _ in each.amounts}
            found += [
                Grant(name, pods, {key: flavors[key] for key in resources if key in flavors})
                for name, pods, resources in demand.pod_sets
            ]
        return found


class _Attempt(Struct, gc=False):
    mode: Mode
    borrowing: int
    amounts: Sequence[tuple[Slot, int]] = ()
    contested: Sequence[Slot] = ()


_HOPELESS = _Attempt(NO_FIT, 0)


def nominate(
    snapshot: Snapshot, info: WorkloadInfo, queue: QuotaNode, skip: Collection[str] = ()
) -> Assignment:
    """The full size if it fits or has victims, or else the largest partial admission that does.

    `skip` are flavors that an earlier attempt has passed, if the search resumes.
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


def resumptions(snapshot: Snapshot, info: WorkloadInfo, queue: QuotaNode) -> Iterator[Assignment]:
    """If it has `lost_race`, Kueue may go on from the next flavor. The record does not say which that is."""
    groups = {group for each in info.pod_sets for name in each.quota if (group := queue.groups.get(name))}
    for group in groups:
        for count in range(1, len(group.flavors)):
            yield nominate(snapshot, info, queue, group.flavors[:count])


def _largest(snapshot: Snapshot, info: WorkloadInfo, queue: QuotaNode, skip: Collection[str]) -> Assignment:
    full = _Assigner(snapshot, info, queue, skip).assign(None)
    if full.can_go or not (spare := sum(each.pods - each.min_pods for each in info.pod_sets)):
        return full

    def reduced(by: int) -> Assignment:
        counts = [each.pods - (each.pods - each.min_pods) * by // spare for each in info.pod_sets]
        return _Assigner(snapshot, info, queue, skip).assign(counts)

    least = bisect_left(range(spare + 1), True, key=lambda by: reduced(by).can_go)
    return reduced(least) if least <= spare else full


def searches(
    snapshot: Snapshot, info: WorkloadInfo, assignment: Assignment
) -> list[tuple[Grant, Flavor, Search]]:
    """For the pod sets that Kueue places by topology before it reserves quota."""
    configuration = snapshot.configuration
    found: list[tuple[Grant, Flavor, Search]] = []
    if not snapshot.has_topologies:
        return found
    by_name = {each.name: each for each in info.pod_sets}
    for grant in assignment.grants:
        flavors = (configuration.flavors.get(name) for name in grant.flavors.values())
        if (flavor := next((each for each in flavors if each and each.levels), None)) and grant.pods:
            queue, pod_set = snapshot.queue_of(info), by_name[grant.pod_set]
            if (
                queue
                and "Node" not in snapshot.unrecorded
                and not configuration.delays_topology(queue, flavor.name)
            ):
                search = Search(snapshot.nodes, flavor, pod_set.spec, pod_set.topology, pod_set.room)
                found.append((grant, flavor, search))
    return found


def place(
    info: WorkloadInfo,
    wanted: list[tuple[Grant, Flavor, Search]],
    taken: Taken,
    without: Collection[str] = (),
) -> Placement | NoRoom:
    placement: Placement = {}
    for grant, flavor, search in wanted:
        own = {leaf: {**taken.get(leaf, {}), "": room} for leaf, room in rooms_of(info, placement).items()}
        leaves = search.place(grant.pods, {**taken, **own} if own else taken, without)
        if leaves is None:
            return NoRoom(grant.pod_set, flavor.name, flavor.topology, search.level, grant.pods)
        placement[grant.pod_set] = leaves
    return placement


class _Assigner:
    def __init__(
        self, snapshot: Snapshot, info: WorkloadInfo, queue: QuotaNode, skip: Collection[str]
    ) -> None:
        self.snapshot, self.info, self.queue, self.skip = snapshot, info, queue, skip
        self.result = Assignment()
        preference = queue.fungibility.preference
        # The two values were swapped at first.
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

    def _check_topology(self, wanted: list[tuple[Grant, Flavor, Search]], gone: set[str]) -> None:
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
        attempts, usage = [], result.usage
        for options in demand.choices:
            attempts.append(best := self._find_flavor(demand.name, options))
            if best.mode < result.mode:
                result.mode = best.mode
            if best.borrowing > result.borrowing:
                result.borrowing = best.borrowing
            result.contested += best.contested
            for slot, units in best.amounts:
                usage[slot] = usage.get(slot, 0) + units
        result.given.append((demand, attempts))

    def _find_flavor(self, pod_set: str, options: list[Option]) -> _Attempt:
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
            attempt = self._try(pod_set, option, obstacles)
            goes_on = (
                attempt.mode < PREEMPT
                or (attempt.mode != FIT and fungibility.past_preemption)
                or (attempt.borrowing and fungibility.past_borrowing)
            )
            if not goes_on or self._merit(attempt) > self._merit(best):
                best = attempt
            if not goes_on:
                self._stop_at(options, index)
                break
        if best.mode != FIT:
            self.result.obstacles += obstacles
        return best

    def _stop_at(self, options: list[Option], index: int) -> None:
        if index + 1 < len(options):
            self.result.passed += [each.flavor for each in options[: index + 1]]

    def _fit(self, option: Option) -> _Attempt | None:
        balance, queue, usage, borrowing = self.snapshot.balance, self.queue, self.result.usage, 0
        highest = queue.root.height
        for slot, units in option.amounts:
            if usage:
                units += usage.get(slot, 0)
            if units > 0 and units > balance.headroom(queue, slot):
                return None
            if borrowing < highest and (height := balance.borrowing(queue, slot, units)) > borrowing:
                borrowing = height
        return _Attempt(FIT, borrowing, option.amounts)

    def _merit(self, attempt: _Attempt) -> tuple[int, int, int]:
        mode, borrowing = attempt.mode, attempt.borrowing if attempt.mode else 0
        if self.prefers_preemption:
            return min(mode, PREEMPT), -borrowing, mode
        return min(mode, PREEMPT), mode, -borrowing

    def _try(self, pod_set: str, option: Option, obstacles: list[Obstacle]) -> _Attempt:
        """A flavor is as good as its worst resource."""
        balance, queue = self.snapshot.balance, self.queue
        attempts, short = [], {}
        for slot, units in option.amounts:
            resource = slot[1]
            units += self.result.usage.get(slot, 0)
            available = balance.available_units(queue, slot)
            if units <= available:
                attempts.append(_Attempt(FIT, balance.borrowing(queue, slot, units)))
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
        attempts += [self._simulate_preemption(slot, units or 0) for slot, units in short.items()]
        worst = min(attempts, key=self._merit)
        return _Attempt(worst.mode, max(each.borrowing for each in attempts), option.amounts, list(short))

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

    def _simulate_preemption(self, slot: Slot, units: int) -> _Attempt:
        snapshot, queue, balance = self.snapshot, self.queue, self.snapshot.balance
        if not (victims := find_victims(snapshot, self.info, queue, {slot: units}, (slot,))):
            borrowing = balance.borrowing(queue, slot, units)
            if len(queue.groups[slot[1]].flavors) == 1 or snapshot.settings.on(switches.FLAVOR_NEEDS_VICTIMS):
                return _Attempt(NO_CANDIDATES, borrowing)
            # Older releases settle on such a flavor, even if a later one has victims.
            return _Attempt(PREEMPT if borrowing else RECLAIM, borrowing)
        balance = balance.copy()
        for victim in victims:
            if held := snapshot.workloads[victim.uid].reservation:
                balance.add_units(snapshot.tree.queues[victim.queue], slot, -held.usage[slot])
        mode = PREEMPT if any(each.queue == queue.name for each in victims) else RECLAIM
        return _Attempt(mode, balance.borrowing(queue, slot, units))
