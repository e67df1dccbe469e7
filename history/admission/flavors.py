"""Gives each pod set its flavors, and finds the victims or the smaller size with which it would fit."""

from bisect import bisect_left
from collections.abc import Collection, Iterator, Sequence
from enum import IntEnum
from typing import NamedTuple

from msgspec import Struct

from history.admission import settings as switches
from history.admission.configuration import Configuration, Flavor
from history.admission.preemption import find_victims
from history.admission.results import (
    Grant,
    NoRoom,
    Obstacle,
    OverCapacity,
    Shortfall,
    Uncovered,
    Unsuitable,
    Victim,
)
from history.admission.snapshot import Snapshot, rooms_of
from history.admission.topology import Placement, Search, Taken, asks_for_topology, levels_named
from history.admission.tree import Balance, QuotaNode
from history.admission.workloads import PodSetRequest, WorkloadInfo
from history.kubernetes.constraints import pod_terms, untolerated
from history.kubernetes.specs import NEVER_PREEMPT, ResourceGroup, Slot, from_units, text, to_units


class Mode(IntEnum):
    """From the worst to the best."""

    NO_FIT = 0
    NO_CANDIDATES = 1
    PREEMPT = 2
    RECLAIM = 3
    FIT = 4


class Assignment(Struct, gc=False):
    mode: Mode = Mode.FIT
    # The height of the lowest subtree whose quota it fits. 0 is its own queue.
    borrowing: int = 0
    grants: list[Grant] = []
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
        return self.mode == Mode.FIT or bool(self.victims)


class _Attempt(NamedTuple):
    mode: Mode
    borrowing: int
    flavor: str = ""
    contested: Sequence[Slot] = ()


def nominate(
    snapshot: Snapshot, info: WorkloadInfo, queue: QuotaNode, skip: Collection[str] = ()
) -> Assignment:
    """The full size if it fits or has victims, or else the largest partial admission that does.

    `skip` are flavors that an earlier attempt has passed, if the search resumes.
    """
    if info.out_of_range:
        return Assignment(Mode.NO_FIT, obstacles=[info.out_of_range])
    found = _largest(snapshot, info, queue, skip)
    # Kueue settles on a flavor before it looks at topology. With no room there, it at once tries the next.
    if not found.can_go and found.passed and any(isinstance(each, NoRoom) for each in found.obstacles):
        later = nominate(snapshot, info, queue, {*skip, *found.passed})
        if later.can_go:
            return later
        found.obstacles += later.obstacles
    return found


def resumptions(snapshot: Snapshot, info: WorkloadInfo, queue: QuotaNode) -> Iterator[Assignment]:
    """If it has `lost_race`, Kueue may go on from the next flavor. The record does not say which that is."""
    groups = {group for each in info.pod_sets for name in each.quota if (group := queue.groups.get(name))}
    for group in groups:
        for count in range(1, len(group.flavors)):
            yield nominate(snapshot, info, queue, group.flavors[:count])


def _largest(snapshot: Snapshot, info: WorkloadInfo, queue: QuotaNode, skip: Collection[str]) -> Assignment:
    full = _Assigner(snapshot, info, queue, skip).assign([each.pods for each in info.pod_sets])
    spare = sum(each.pods - each.min_pods for each in info.pod_sets)
    if full.can_go or not spare:
        return full

    def reduced(by: int) -> Assignment:
        counts = [each.pods - (each.pods - each.min_pods) * by // spare for each in info.pod_sets]
        return _Assigner(snapshot, info, queue, skip).assign(counts)

    least = bisect_left(range(spare + 1), True, key=lambda by: reduced(by).can_go)
    return reduced(least) if least <= spare else full


def unsuitable(
    configuration: Configuration, queue: QuotaNode, pod_set: PodSetRequest, name: str, group: ResourceGroup
) -> Unsuitable | None:
    """Whatever the quota. A flavor that is not on record suits: Kueue stops a queue that lacks one."""
    if not (flavor := configuration.flavors.get(name)):
        return None
    if not asks_for_topology(pod_set.topology):
        if flavor.topology and not configuration.has_only_topologies(queue):
            return Unsuitable(pod_set.name, name, "only-topology")
    elif not flavor.topology:
        if not group.resources.isdisjoint(pod_set.room.keys() - {"pods"}):
            return Unsuitable(pod_set.name, name, "no-topology")
    elif flavor.levels and (missing := set(levels_named(pod_set.topology)) - set(flavor.levels)):
        return Unsuitable(pod_set.name, name, "level", min(missing))
    if flavor.taints and (
        taints := untolerated(flavor.taints, pod_set.spec.tolerations + flavor.tolerations)
    ):
        return Unsuitable(pod_set.name, name, "taint", str(taints[0]))
    # Keys that the flavor does not set are left to the Nodes.
    broken = [
        [rule.key for rule in term if rule.key in flavor.labels and not rule.holds_for(flavor.labels)]
        for term in (pod_terms(pod_set.spec) if flavor.labels else ())
    ]
    if broken and all(broken):
        return Unsuitable(pod_set.name, name, "affinity", ", ".join(dict.fromkeys(broken[0])))
    return None


def searches(
    snapshot: Snapshot, info: WorkloadInfo, grants: list[Grant]
) -> list[tuple[Grant, Flavor, Search]]:
    """For the pod sets that Kueue places by topology before it reserves quota."""
    configuration, found = snapshot.configuration, []
    by_name = {each.name: each for each in info.pod_sets}
    for grant in grants:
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
        self.replaced = snapshot.replaced_by(info)
        self.result = Assignment()

    def assign(self, counts: list[int]) -> Assignment:
        result = self.result
        # Pod sets of one group, such as a leader and its workers, share their flavors.
        groups: dict[str | int, list[tuple[PodSetRequest, int]]] = {}
        for index, (pod_set, pods) in enumerate(zip(self.info.pod_sets, counts, strict=True)):
            groups.setdefault(text(pod_set.topology, "podSetGroupName") or index, []).append((pod_set, pods))
        for members in groups.values():
            self._assign_group(members)
            if result.mode == Mode.NO_FIT:
                return result
        wanted = searches(self.snapshot, self.info, result.grants)
        gone, taken = {self.replaced.uid} if self.replaced else set(), self.snapshot.taken
        if wanted:
            self._check_topology(wanted, gone)
        # With one resource, the search for a flavor has already looked for victims.
        hopeless = result.mode == Mode.NO_CANDIDATES and len(result.usage) == 1 and not wanted
        if result.mode not in (Mode.NO_FIT, Mode.FIT) and not hopeless:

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
            result.mode = Mode.NO_FIT
        else:
            result.mode = min(result.mode, Mode.PREEMPT)
            result.contested += [
                (name, each) for grant, _, _ in wanted for each, name in grant.flavors.items()
            ]

    def _requests(self, pod_set: PodSetRequest, pods: int) -> dict[str, int]:
        requests = {resource: units * pods for resource, units in pod_set.quota.items()}
        return requests | {"pods": pods} if "pods" in self.queue.groups else requests

    def _assign_group(self, members: list[tuple[PodSetRequest, int]]) -> None:
        result, pod_sets = self.result, [pod_set for pod_set, _ in members]
        own = [self._requests(*each) for each in members]
        wanted: dict[ResourceGroup, dict[str, int]] = {}
        for requests in own:
            for resource, units in requests.items():
                if group := self.queue.groups.get(resource):
                    totals = wanted.setdefault(group, {})
                    totals[resource] = totals.get(resource, 0) + units
                elif units and not self.snapshot.settings.on(switches.IGNORE_UNDECLARED):
                    result.obstacles.append(Uncovered(pod_sets[0].name, resource))
                    result.mode = Mode.NO_FIT
        flavors: dict[str, str] = {}
        for group, requests in wanted.items():
            kept = self._take_over(pod_sets, requests)
            best = self._find_flavor(pod_sets, group, requests, kept)
            result.mode, result.borrowing = min(result.mode, best.mode), max(result.borrowing, best.borrowing)
            result.contested += best.contested
            for resource, units in requests.items() if best.mode else ():
                flavors[resource] = best.flavor
                result.usage[best.flavor, resource] = result.usage.get((best.flavor, resource), 0) + units
        for (pod_set, pods), requests in zip(members, own, strict=True):
            result.grants.append(
                Grant(pod_set.name, pods, {key: flavors[key] for key in requests if key in flavors})
            )

    def _take_over(self, pod_sets: list[PodSetRequest], requests: dict[str, int]) -> str:
        """A slice needs only what it adds to the one that it replaces. Returns the flavor to keep."""
        admission, kept = self.replaced and self.replaced.state.status.admission, ""
        if self.replaced and admission:
            names = {each.name for each in pod_sets}
            for old in (each for each in self.replaced.pod_sets if each.name in names):
                for resource, units in self._requests(old, old.pods).items():
                    if resource in requests:
                        requests[resource] -= units
            for each in admission.pod_set_assignments:
                if each.name in names:
                    kept = next((each.flavors[name] for name in requests if name in each.flavors), kept)
        return kept

    def _find_flavor(
        self, pod_sets: list[PodSetRequest], group: ResourceGroup, requests: dict[str, int], kept: str
    ) -> _Attempt:
        fungibility, allowed = self.queue.fungibility, self.info.allowed_flavors
        best, obstacles = _Attempt(Mode.NO_FIT, 0), list[Obstacle]()
        for flavor in (each for each in group.flavors if each not in self.skip):
            reasons = [
                unsuitable(self.snapshot.configuration, self.queue, each, flavor, group) for each in pod_sets
            ]
            if kept and flavor != kept:
                reasons.append(Unsuitable(pod_sets[0].name, flavor, "slice", kept))
            if allowed and flavor not in allowed:
                reasons.append(Unsuitable(pod_sets[0].name, flavor, "variant"))
            if reason := next(filter(None, reasons), None):
                obstacles.append(reason)
                continue
            attempt = self._try(pod_sets[0].name, flavor, requests, obstacles)
            goes_on = (
                attempt.mode < Mode.PREEMPT
                or (attempt.mode != Mode.FIT and fungibility.past_preemption)
                or (attempt.borrowing and fungibility.past_borrowing)
            )
            if not goes_on or self._merit(attempt) > self._merit(best):
                best = attempt
            if not goes_on:
                if flavor != group.flavors[-1]:
                    self.result.passed += group.flavors[: group.flavors.index(flavor) + 1]
                break
        if best.mode != Mode.FIT:
            self.result.obstacles += obstacles
        return best

    def _merit(self, attempt: _Attempt) -> tuple[int, int, int]:
        mode, borrowing = attempt.mode, attempt.borrowing if attempt.mode else 0
        if self.queue.fungibility.prefers_preemption:
            return min(mode, Mode.PREEMPT), -borrowing, mode
        return min(mode, Mode.PREEMPT), mode, -borrowing

    def _try(
        self, pod_set: str, flavor: str, requests: dict[str, int], obstacles: list[Obstacle]
    ) -> _Attempt:
        """A flavor is as good as its worst resource."""
        balance, queue = self.snapshot.balance, self.queue
        attempts, short = [], {}
        for resource, units in requests.items():
            slot = flavor, resource
            units += self.result.usage.get(slot, 0)
            available = balance.available_units(queue, slot)
            if units <= available:
                attempts.append(_Attempt(Mode.FIT, _borrowing(balance, queue, slot, units)))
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
            return _Attempt(Mode.NO_FIT, 0)
        attempts += [self._simulate_preemption(slot, units or 0) for slot, units in short.items()]
        worst = min(attempts, key=self._merit)
        return _Attempt(worst.mode, max(each.borrowing for each in attempts), flavor, list(short))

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
            return _Attempt(Mode.NO_CANDIDATES, _borrowing(balance, queue, slot, units))
        balance = balance.copy()
        for victim in victims:
            if held := snapshot.workloads[victim.uid].reservation:
                balance.add_units(snapshot.tree.queues[victim.queue], slot, -held.usage[slot])
        mode = Mode.PREEMPT if any(each.queue == queue.name for each in victims) else Mode.RECLAIM
        return _Attempt(mode, _borrowing(balance, queue, slot, units))


def _borrowing(balance: Balance, queue: QuotaNode, slot: Slot, units: int) -> int:
    return (balance.lowest_fit(queue, slot, units) or queue.root).height
