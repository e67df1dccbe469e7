"""What each ClusterQueue and cohort of a tree holds, and Kueue's arithmetic of what it may still get."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from math import inf
from typing import Literal, NamedTuple

from history.admission.setup.tree import QuotaNode, QuotaTree, Tier, Units
from history.kubernetes.specs import Slot, from_units, to_units

# See `QuotaTree.rank`.
Rank = tuple[float, float]


class Limit(NamedTuple):
    """What stops a node from getting more: the borrowing limit of `node`, or the quota of the root."""

    kind: Literal["borrowing-limit", "quota"]
    node: QuotaNode


class Balance:
    """A tree with what each ClusterQueue holds. Usage of a queue that is not in the tree is ignored."""

    def __init__(self, tree: QuotaTree) -> None:
        self.tree = tree
        self._used: dict[Tier, int] = defaultdict(int)

    def add(self, queue: str, slot: Slot, amount: float) -> None:
        """Charges a ClusterQueue, or with a negative amount releases."""
        if node := self.tree.queues.get(queue):
            units = to_units(slot[1], abs(amount))
            self.charge(node, {slot: units}, 1 if amount > 0 else -1)

    def charge(self, queue: QuotaNode, usage: Units, sign: int = 1) -> None:
        used, tiers = self._used, queue.tiers
        for slot, units in usage.items():
            units *= sign
            for tier in tiers[slot]:
                before = used[tier]
                used[tier] = after = before + units
                if kept := tier.kept:
                    units = (after if after > kept else kept) - (before if before > kept else kept)

    def copy(self, tree: QuotaTree | None = None) -> "Balance":
        """The same usage, if need be under other quotas."""
        twin = Balance(tree or self.tree)
        if twin.tree is self.tree:
            twin._used = self._used.copy()
            return twin
        for name in self.tree.queues.keys() & twin.tree.queues.keys():
            tiers = self.tree.queues[name].tiers
            twin.charge(twin.tree.queues[name], {slot: self._used[own[0]] for slot, own in tiers.items()})
        return twin

    def borrows(self, node: QuotaNode, slots: Iterable[Slot]) -> bool:
        """In any of the slots."""
        for slot in slots:
            tier = node.tiers[slot][0]
            if self._used[tier] > tier.total:
                return True
        return False

    def fits(self, queue: QuotaNode, usage: Units) -> bool:
        for slot, units in usage.items():  # noqa: SIM110
            if units > 0 and units > self.headroom(queue, slot):
                return False
        return True

    def lowest_fit(self, queue: QuotaNode, slot: Slot, units: int) -> QuotaNode | None:
        """The queue, or else the lowest cohort above it, whose quota has room for the request."""
        for tier in queue.tiers[slot]:
            used = self._used[tier]
            if used + units <= tier.total:
                return tier.node
            if tier.kept > used:
                units = max(0, units - tier.kept + used)
        return None

    def borrowing(self, queue: QuotaNode, slot: Slot, units: int) -> int:
        """How far the request borrows: the height of its `lowest_fit`, or else of the root."""
        return (self.lowest_fit(queue, slot, units) or queue.root).height

    def rooms(self, queue: QuotaNode, slot: Slot) -> list[int]:
        """From the queue up to the root, the largest request that each one's quota has room for."""
        rooms, kept_below = [], 0
        for tier in queue.tiers[slot]:
            used = self._used[tier]
            rooms.append(tier.total - used + kept_below)
            if tier.kept > used:
                kept_below += tier.kept - used
        return rooms

    def usage_with(self, queue: QuotaNode, slot: Slot, units: int) -> Iterator[tuple[QuotaNode, int]]:
        """From the queue up to the root, what each would use with the request."""
        for tier in queue.tiers[slot]:
            used = self._used[tier]
            yield tier.node, used + units
            if tier.kept > used:
                units = max(0, units - tier.kept + used)

    def available_units(self, node: QuotaNode, slot: Slot) -> int:
        return max(0, self.headroom(node, slot))

    def used_units(self, node: QuotaNode, slot: Slot) -> int:
        return self._used[node.tiers[slot][0]]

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
        for tier in node.tiers[slot]:
            if tier.ceiling < inf and (parent := tier.node.parent):
                allowed = tier.ceiling - max(tier.kept, self._used[tier])
                if allowed <= self.headroom(parent, slot):
                    limiting = tier.node
                    break
        return Limit("borrowing-limit" if limiting.parent else "quota", limiting)

    def shortfall(self, node: QuotaNode, slot: Slot, request: float) -> float:
        """How much more must be free for the request to fit, or 0."""
        free = self.available_units(node, slot)
        return from_units(slot[1], max(0, to_units(slot[1], request) - free))

    def headroom(self, node: QuotaNode, slot: Slot) -> int:
        """`available`, in units: the least that any level has left, with what those below keep unused."""
        least, kept_below, used = inf, 0, self._used
        for tier in node.tiers[slot]:
            held = used[tier]
            if (left := tier.ceiling - held + kept_below) < least:
                least = left
            if tier.kept > held:
                kept_below += tier.kept - held
        # The root's ceiling is a whole number.
        return least  # type: ignore[return-value]

    def share(self, node: QuotaNode) -> float:
        """The weighted share that fair sharing compares. Infinite if it borrows with a weight of 0."""
        return self.rank(node)[0]

    def rank(self, node: QuotaNode) -> Rank:
        """Orders nodes by share. Two infinite shares compare by their ratios."""
        borrowed: dict[str, int] = {}
        used = self._used
        for slot, tiers in node.tiers.items():
            if (above := used[own := tiers[0]] - own.total) > 0:
                borrowed[slot[1]] = borrowed.get(slot[1], 0) + above
        return self.tree.rank(node, borrowed)

    def rank_with(self, node: QuotaNode, queue: QuotaNode, usage: Units, sign: int = 1) -> Rank:
        """If a queue at or below it held this much more, or less."""
        used, before = self._used, {}
        for slot, units in usage.items():
            units *= sign
            for tier in queue.tiers[slot]:
                held = used[tier]
                if tier.node is node:
                    before[tier], used[tier] = held, held + units
                    break
                if kept := tier.kept:
                    units = max(held + units, kept) - max(held, kept)
        rank = self.rank(node)
        used.update(before)
        return rank
