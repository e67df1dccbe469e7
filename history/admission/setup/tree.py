"""The tree of ClusterQueues and cohorts, and their quotas. For what is in use, see `balance`.

Amounts go in and come out in cores, bytes or units. Within, they are Kueue's own whole numbers,
so that three times 0.1 CPU does not borrow from a quota of 0.3.
"""

from collections import defaultdict
from collections.abc import Mapping
from functools import cached_property
from math import inf

from msgspec import Struct

from history.kubernetes import specs
from history.kubernetes.specs import Quota, Slot, Spec, from_units, to_units

# In Kueue's whole numbers.
Units = Mapping[Slot, int]

_NO_QUOTA = Quota()


class QuotaNode:
    """A ClusterQueue or a cohort. Nodes compare by identity, and do not change once their tree is built."""

    tiers: "_Tiers"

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
        # The node that `with_specs` made it from, whose flavors and resources it has.
        self.original = self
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


class Tier(Struct, eq=False, gc=False):
    """One node's quota of one flavor and resource. Usage is kept by these, as they are quick to look up."""

    node: QuotaNode
    total: int
    kept: int
    # The most that it may use: a root's quota, or else its quota and its borrowing limit, if it has one.
    ceiling: float
    # The most that it could get with nothing running.
    capacity: int


class _Tiers(dict[Slot, list[Tier]]):
    """For each flavor and resource, the quotas from a node up to its root."""

    def __init__(self, tree: "QuotaTree", node: QuotaNode) -> None:
        self._tree, self._node = tree, node

    def __missing__(self, slot: Slot) -> list[Tier]:
        tree, node = self._tree, self._node
        limit = node.quota(slot).borrowing_limit
        total, kept = tree.total_units(node, slot), tree.kept_units(node, slot)
        if above := node.parent.tiers[slot] if node.parent else []:
            ceiling = inf if limit is None else total + to_units(slot[1], limit)
            own = Tier(node, total, kept, ceiling, int(min(ceiling, kept + above[0].capacity)))
        else:
            own = Tier(node, total, kept, total, total)
        tiers = self[slot] = [own, *above]
        return tiers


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
        for node in (*self.cohorts.values(), *self.queues.values()):
            node.tiers = _Tiers(self, node)

    def with_specs(self, edited: Mapping[QuotaNode, Spec]) -> "QuotaTree":
        """The edits may change quotas and policies, but not which flavors and resources a queue has."""
        tree = QuotaTree(
            {name: edited.get(each, each.spec) for name, each in self.queues.items()},
            {name: edited.get(each, each.spec) for name, each in self.cohorts.items() if not each.implicit},
        )
        for name, each in tree.queues.items():
            each.original = self.queues[name].original
        return tree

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
        return max(0, node.tiers[slot][0].capacity)

    def total_units(self, node: QuotaNode, slot: Slot) -> int:
        return self._totals.get((node, slot), 0)

    def kept_units(self, node: QuotaNode, slot: Slot) -> int:
        return self._kept.get((node, slot), 0)

    def rank(self, node: QuotaNode, borrowed: Mapping[str, int]) -> tuple[float, float]:
        """Its share, and then its ratio, which decides between two infinite shares.

        The ratio is what it borrows of its dominant resource, in thousandths of what its parent can lend.
        The share is the ratio divided by its weight.
        """
        if node.parent is None or not borrowed:
            return 0.0, 0.0
        lendable, ratio = self.lendable_units(node.parent), 0.0
        for name, units in borrowed.items():
            if (whole := lendable.get(name)) and 1000 * units / whole > ratio:
                ratio = 1000 * units / whole
        share = ratio and (ratio / node.weight if node.weight > 0 else inf)
        return share, ratio if share == inf else 0.0

    def lendable_units(self, cohort: QuotaNode) -> dict[str, int]:
        """By resource, what a child's borrowing is measured against."""
        if cohort not in self._lendable:
            lendable: dict[str, int] = defaultdict(int)
            for slot in cohort.root.slots:
                lendable[slot[1]] += self.capacity_units(cohort, slot)
            self._lendable[cohort] = dict(lendable)
        return self._lendable[cohort]
