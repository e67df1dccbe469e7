"""The tree of ClusterQueues and cohorts, and Kueue's arithmetic on it.

Amounts go in and come out in cores, bytes or units. Within, they are Kueue's own whole numbers,
so that three times 0.1 CPU does not borrow from a quota of 0.3.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from math import inf
from typing import Literal, NamedTuple

from msgspec import Struct

from history.kubernetes import specs
from history.kubernetes.specs import Quota, Slot, Spec, from_units, to_units

# By (ClusterQueue, flavor, resource).
Usage = Mapping[tuple[str, str, str], float]
# In Kueue's whole numbers.
Units = Mapping[Slot, int]

_NO_QUOTA = Quota()


class QuotaNode:
    """A ClusterQueue or a cohort. Nodes compare by identity, and do not change once their tree is built."""

    steps: "_Steps"

    def __init__(self, kind: str, name: str, spec: Spec | None) -> None:
        self.kind, self.name = kind, name
        # A cohort exists as soon as it is named, with no object of its own.
        self.implicit = spec is None
        self.spec = spec = spec or {}
        self.parent_name = specs.parent_of(spec)
        self.quotas = specs.quotas_of(spec)
        self.policy = specs.policy_of(spec)
        self.weight = specs.weight_of(spec)
        self.stop_policy = specs.text(spec, "stopPolicy", default="None")
        self.queueing_strategy = specs.text(spec, "queueingStrategy", default="BestEffortFIFO")
        self.admission_checks = specs.admission_checks_of(spec)
        admission_mode = specs.text(specs.section(spec, "admissionScope"), "admissionMode")
        self.shares_by_usage = admission_mode == "UsageBasedAdmissionFairSharing"
        self.fungibility = specs.fungibility_of(spec)
        self.groups = {name: group for group in specs.resource_groups_of(spec) for name in group.resources}
        self.parent: QuotaNode | None = None
        self.children: list[QuotaNode] = []
        self._sides: dict[QuotaNode, list[QuotaNode]] = {}
        # Its parents lead back to it. Kueue admits nothing below such a cohort; here it is a root.
        self.in_cycle = False

    def __repr__(self) -> str:
        return f"{self.kind} {self.name}"

    @cached_property
    def lineage(self) -> list["QuotaNode"]:
        """Itself, then each cohort above it."""
        nodes = [self]
        while parent := nodes[-1].parent:
            nodes.append(parent)
        return nodes

    @cached_property
    def root(self) -> "QuotaNode":
        return self.lineage[-1]

    @cached_property
    def path(self) -> str:
        """As Kueue writes it: /root/.../name."""
        return "".join(f"/{node.name}" for node in reversed(self.lineage))

    @cached_property
    def subtree(self) -> list["QuotaNode"]:
        """Itself and everything below it, parents before their children."""
        nodes = [self]
        for node in nodes:
            nodes.extend(node.children)
        return nodes

    @cached_property
    def queues(self) -> list["QuotaNode"]:
        """The ClusterQueues at or below it."""
        return [node for node in self.subtree if node.kind == "ClusterQueue"]

    @cached_property
    def slots(self) -> list[Slot]:
        """Every flavor and resource with a quota at or below it."""
        return list(dict.fromkeys(slot for node in self.subtree for slot in node.quotas))

    @cached_property
    def height(self) -> int:
        """How many levels lie below it. Borrowing is measured by this."""
        levels = {self: 0}
        for node in self.subtree:
            levels.update(dict.fromkeys(node.children, levels[node] + 1))
        return max(levels.values())

    def side_towards(self, other: "QuotaNode") -> list["QuotaNode"]:
        """Itself and the cohorts above it, short of the first that also holds `other`."""
        if other not in self._sides:
            self._sides[other] = [node for node in self.lineage if node not in other.lineage]
        return self._sides[other]

    def quota(self, slot: Slot) -> Quota:
        return self.quotas.get(slot, _NO_QUOTA)


class _Step(Struct, eq=False, gc=False):
    """One node's quota of one flavor and resource. Usage is kept by these, as they are quick to look up."""

    node: QuotaNode
    total: int
    kept: int
    borrowing_limit: int | None


class _Steps(dict[Slot, list[_Step]]):
    """For each flavor and resource, the quotas from a node up to its root."""

    def __init__(self, tree: "QuotaTree", node: QuotaNode) -> None:
        self._tree, self._node = tree, node

    def __missing__(self, slot: Slot) -> list[_Step]:
        tree, node = self._tree, self._node
        limit = node.quota(slot).borrowing_limit
        units = None if limit is None else to_units(slot[1], limit)
        own = _Step(node, tree.total_units(node, slot), tree.kept_units(node, slot), units)
        steps = self[slot] = [own, *(node.parent.steps[slot] if node.parent else ())]
        return steps


class QuotaTree:
    """All ClusterQueues and cohorts of a cluster at one moment, from their specs by name."""

    def __init__(self, cluster_queues: Mapping[str, Spec], cohorts: Mapping[str, Spec]) -> None:
        self.queues = {
            name: QuotaNode("ClusterQueue", name, cluster_queues[name]) for name in sorted(cluster_queues)
        }
        self.cohorts = {name: QuotaNode("Cohort", name, cohorts[name]) for name in sorted(cohorts)}
        declared = [*self.cohorts.values(), *self.queues.values()]
        for node in declared:
            if node.parent_name and node.parent_name not in self.cohorts:
                self.cohorts[node.parent_name] = QuotaNode("Cohort", node.parent_name, None)
        for node in declared:
            node.in_cycle = self._leads_back(node)
            if node.parent_name and not node.in_cycle:
                node.parent = self.cohorts[node.parent_name]
                node.parent.children.append(node)
        self._totals: dict[tuple[QuotaNode, Slot], int] = {}
        self._kept: dict[tuple[QuotaNode, Slot], int] = defaultdict(int)
        for root in self.roots:
            for node in reversed(root.subtree):
                self._add_up(node)
        self._lendable: dict[QuotaNode, dict[str, int]] = {}
        self._capacities: dict[tuple[QuotaNode, Slot], int] = {}
        for node in (*self.cohorts.values(), *self.queues.values()):
            node.steps = _Steps(self, node)

    def with_spec(self, node: QuotaNode, spec: Spec) -> "QuotaTree":
        queues = {name: each.spec for name, each in self.queues.items()}
        cohorts = {name: each.spec for name, each in self.cohorts.items() if not each.implicit}
        (queues if node.kind == "ClusterQueue" else cohorts)[node.name] = spec
        return QuotaTree(queues, cohorts)

    def node(self, kind: str, name: str) -> QuotaNode:
        return (self.queues if kind == "ClusterQueue" else self.cohorts)[name]

    def _leads_back(self, start: QuotaNode) -> bool:
        seen: set[QuotaNode] = set()
        node = self.cohorts.get(start.parent_name)
        while node and node not in seen:
            seen.add(node)
            node = self.cohorts.get(node.parent_name)
        return start in seen

    def _add_up(self, node: QuotaNode) -> None:
        for slot in node.slots:
            quota = node.quota(slot)
            lent = sum(self.total_units(each, slot) - self.kept_units(each, slot) for each in node.children)
            total = self._totals[node, slot] = to_units(slot[1], quota.nominal) + lent
            if quota.lending_limit is not None:
                self._kept[node, slot] = max(0, total - to_units(slot[1], quota.lending_limit))

    @property
    def roots(self) -> list[QuotaNode]:
        return [node for node in (*self.cohorts.values(), *self.queues.values()) if node.parent is None]

    def subtree_quota(self, node: QuotaNode, slot: Slot) -> float:
        """Its nominal quota, and what its children lend."""
        return from_units(slot[1], self.total_units(node, slot))

    def kept(self, node: QuotaNode, slot: Slot) -> float:
        """What its lending limit keeps back from its parent."""
        return from_units(slot[1], self.kept_units(node, slot))

    def capacity(self, node: QuotaNode, slot: Slot) -> float:
        """The most that it could get with nothing running: Kueue's "maximum capacity"."""
        return from_units(slot[1], self.capacity_units(node, slot))

    def capacity_units(self, node: QuotaNode, slot: Slot) -> int:
        if (units := self._capacities.get((node, slot))) is None:
            units = self._capacities[node, slot] = self.with_usage({}).available_units(node, slot)
        return units

    def with_usage(self, usage: Usage) -> "Balance":
        return Balance(self, usage)

    def total_units(self, node: QuotaNode, slot: Slot) -> int:
        return self._totals.get((node, slot), 0)

    def kept_units(self, node: QuotaNode, slot: Slot) -> int:
        return self._kept.get((node, slot), 0)

    def share(self, node: QuotaNode, used_units: Mapping[Slot, int]) -> float:
        """Its ratio, by weight."""
        borrowed: dict[str, int] = {}
        for slot, used in used_units.items():
            if (above := used - self._totals.get((node, slot), 0)) > 0:
                borrowed[slot[1]] = borrowed.get(slot[1], 0) + above
        return _weighted(node, self.ratio(node, borrowed))

    def ratio(self, node: QuotaNode, borrowed: Mapping[str, int]) -> float:
        """Thousandths of what its parent can lend that it borrows, in its dominant resource."""
        if node.parent is None or not borrowed:
            return 0.0
        lendable = self.lendable_units(node.parent)
        return max(
            [1000 * units / lendable[name] if lendable.get(name) else 0.0 for name, units in borrowed.items()]
        )

    def lendable_units(self, cohort: QuotaNode) -> dict[str, int]:
        """By resource, what a child's borrowing is measured against."""
        if cohort not in self._lendable:
            lendable: dict[str, int] = defaultdict(int)
            for slot in cohort.root.slots:
                lendable[slot[1]] += self.capacity_units(cohort, slot)
            self._lendable[cohort] = dict(lendable)
        return self._lendable[cohort]


def _weighted(node: QuotaNode, ratio: float) -> float:
    return ratio and (ratio / node.weight if node.weight > 0 else inf)


class Limit(NamedTuple):
    """What stops a node from getting more: the borrowing limit of `node`, or the quota of the root."""

    kind: Literal["borrowing-limit", "quota"]
    node: QuotaNode


class Balance:
    """A tree with what each ClusterQueue holds. Usage of a queue that is not in the tree is ignored."""

    def __init__(self, tree: QuotaTree, usage: Usage) -> None:
        self.tree = tree
        self._used: dict[_Step, int] = defaultdict(int)
        for (queue, flavor, resource), amount in usage.items():
            self.add(queue, (flavor, resource), amount)

    def add(self, queue: str, slot: Slot, amount: float) -> None:
        """Charges a ClusterQueue, or with a negative amount releases."""
        if node := self.tree.queues.get(queue):
            units = to_units(slot[1], abs(amount))
            self.add_units(node, slot, units if amount > 0 else -units)

    def add_units(self, queue: QuotaNode, slot: Slot, units: int) -> None:
        self.charge(queue, {slot: units})

    def charge(self, queue: QuotaNode, usage: Units, sign: int = 1) -> None:
        used, steps = self._used, queue.steps
        for slot, units in usage.items():
            units *= sign
            for step in steps[slot]:
                before = used[step]
                used[step] = before + units
                if kept := step.kept:
                    units = max(0, before + units - kept) - max(0, before - kept)

    def copy(self, tree: QuotaTree | None = None) -> "Balance":
        """The same usage, if need be under other quotas."""
        twin = Balance(tree or self.tree, {})
        if twin.tree is self.tree:
            twin._used = self._used.copy()
            return twin
        for name in self.tree.queues.keys() & twin.tree.queues.keys():
            steps = self.tree.queues[name].steps
            twin.charge(twin.tree.queues[name], {slot: self._used[own[0]] for slot, own in steps.items()})
        return twin

    def borrows(self, node: QuotaNode, slots: Iterable[Slot]) -> bool:
        """In any of these."""
        for slot in slots:
            step = node.steps[slot][0]
            if self._used[step] > step.total:
                return True
        return False

    def fits(self, queue: QuotaNode, usage: Units) -> bool:
        for slot, units in usage.items():  # noqa: SIM110
            if units > 0 and units > self.headroom(queue, slot):
                return False
        return True

    def lowest_fit(self, queue: QuotaNode, slot: Slot, units: int) -> QuotaNode | None:
        """The queue, or else the lowest cohort above it, whose quota has room for the request."""
        for step in queue.steps[slot]:
            used = self._used[step]
            if used + units <= step.total:
                return step.node
            if step.kept > used:
                units = max(0, units - step.kept + used)
        return None

    def rooms(self, queue: QuotaNode, slot: Slot) -> list[int]:
        """From the queue up to the root, the largest request that each one's quota has room for."""
        rooms, kept_below = [], 0
        for step in queue.steps[slot]:
            used = self._used[step]
            rooms.append(step.total - used + kept_below)
            if step.kept > used:
                kept_below += step.kept - used
        return rooms

    def usage_with(self, queue: QuotaNode, slot: Slot, units: int) -> Iterator[tuple[QuotaNode, int]]:
        """From the queue up to the root, what each would use with the request."""
        for step in queue.steps[slot]:
            used = self._used[step]
            yield step.node, used + units
            if step.kept > used:
                units = max(0, units - step.kept + used)

    def available_units(self, node: QuotaNode, slot: Slot) -> int:
        return max(0, self.headroom(node, slot))

    def used_units(self, node: QuotaNode, slot: Slot) -> int:
        return self._used[node.steps[slot][0]]

    def used(self, node: QuotaNode, slot: Slot) -> float:
        """For a cohort this is not the plain sum: it leaves out use of what its children keep back."""
        return from_units(slot[1], self.used_units(node, slot))

    def held(self, node: QuotaNode, slot: Slot) -> float:
        """The plain sum over the ClusterQueues at or below it."""
        return from_units(slot[1], sum(self.used_units(queue, slot) for queue in node.queues))

    def borrowed(self, node: QuotaNode, slot: Slot) -> float:
        """Use above its subtree's quota. A root can only be over quota because the quota was lowered."""
        return from_units(slot[1], max(0, self.used_units(node, slot) - self.tree.total_units(node, slot)))

    def unused(self, node: QuotaNode, slot: Slot) -> float:
        """What it leaves of its subtree's quota, whether or not others have borrowed that."""
        return from_units(slot[1], max(0, self.tree.total_units(node, slot) - self.used_units(node, slot)))

    def available(self, node: QuotaNode, slot: Slot) -> float:
        """What it could still be given. Negative after a quota was lowered."""
        return from_units(slot[1], self.headroom(node, slot))

    def binding_limit(self, node: QuotaNode, slot: Slot) -> Limit:
        """The lowest borrowing limit that leaves no more than the cohort above it has."""
        limiting = node.root
        for step in node.steps[slot]:
            if step.borrowing_limit is not None and (parent := step.node.parent):
                allowed = step.total - max(step.kept, self._used[step]) + step.borrowing_limit
                if allowed <= self.headroom(parent, slot):
                    limiting = step.node
                    break
        return Limit("borrowing-limit" if limiting.parent else "quota", limiting)

    def shortfall(self, node: QuotaNode, slot: Slot, request: float) -> float:
        """How much more must be free for the request to fit, or 0."""
        free = self.available_units(node, slot)
        return from_units(slot[1], max(0, to_units(slot[1], request) - free))

    def headroom(self, node: QuotaNode, slot: Slot) -> int:
        """`available`, in units."""
        available = None
        for step in reversed(node.steps[slot]):
            used = self._used[step]
            if available is None:
                available = step.total - used
                continue
            if step.borrowing_limit is not None:
                available = min(available, step.total - max(step.kept, used) + step.borrowing_limit)
            if step.kept > used:
                available += step.kept - used
        return available or 0

    def share(self, node: QuotaNode) -> float:
        """The weighted share that fair sharing compares. Infinite if it borrows with a weight of 0."""
        return self.rank(node)[0]

    def rank(self, node: QuotaNode) -> tuple[float, float]:
        """Orders nodes by share. Two infinite shares compare by their ratios."""
        borrowed: dict[str, int] = {}
        for (_, resource), steps in node.steps.items():
            if (above := self._used[steps[0]] - steps[0].total) > 0:
                borrowed[resource] = borrowed.get(resource, 0) + above
        share = _weighted(node, ratio := self.tree.ratio(node, borrowed))
        return share, ratio if share == inf else 0.0

    def rank_with(self, node: QuotaNode, queue: QuotaNode, usage: Units) -> tuple[float, float]:
        """If a queue at or below it held this much more."""
        self.charge(queue, usage)
        rank = self.rank(node)
        self.charge(queue, usage, -1)
        return rank
