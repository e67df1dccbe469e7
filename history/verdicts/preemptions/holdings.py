"""The model's balance at any moment, from charges alone: a report has too many verdicts to load Workloads."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from itertools import groupby
from operator import itemgetter

import numpy as np

from history.admission.setup.tree import QuotaNode, QuotaTree
from history.admission.state.balance import Balance
from history.kubernetes.specs import Slot, to_units

# Of each charge: its start, its end (infinite if it is open) and its amount.
Charges = tuple[Sequence[float], Sequence[float], Sequence[float]]
# (ClusterQueue, slot)
Key = tuple[str, Slot]
Slots = tuple[Slot, ...]
# When, in which ClusterQueue, and by how many units usage changed.
_Step = tuple[float, str, int]

_time = itemgetter(0)


def balance_of(tree: QuotaTree, units: Mapping[Key, int]) -> Balance:
    balance = Balance(tree)
    for (queue, slot), amount in units.items():
        if amount and (node := tree.queues.get(queue)):
            balance.charge(node, {slot: amount})
    return balance


class Holdings:
    """Reads the charges when it is first asked. It is quickest when asked about moments in order."""

    def __init__(self, read: Callable[[], Mapping[Key, Charges]]) -> None:
        self._read = read
        self._steps: dict[Slot, list[_Step]] = {}
        self._peaks: dict[Key, int] = {}
        self._borrowed: dict[QuotaNode, Slots] = {}
        # With how many of each slot's steps it has taken.
        self._balances: dict[tuple[QuotaTree, Slots], tuple[Balance, dict[Slot, int]]] = {}

    @cached_property
    def _charges(self) -> Mapping[Key, Charges]:
        return self._read()

    def _steps_of(self, slot: Slot) -> list[_Step]:
        if slot not in self._steps:
            steps = self._steps[slot] = []
            for (queue, each), (starts, ends, amounts) in self._charges.items():
                if each == slot:
                    units = {amount: to_units(slot[1], amount) for amount in set(amounts)}
                    steps += [(at, queue, units[amount]) for at, amount in zip(starts, amounts, strict=True)]
                    steps += [(at, queue, -units[amount]) for at, amount in zip(ends, amounts, strict=True)]
            steps.sort(key=_time)
        return self._steps[slot]

    def borrowed_slots(self, tree: QuotaTree, root: QuotaNode) -> Slots:
        """Those in which a queue was ever above its quota. Most slots never are, and add to no share."""
        if root not in self._borrowed:
            self._borrowed[root] = tuple(
                slot
                for slot in root.slots
                if any(self.peak(each.name, slot) > tree.total_units(each, slot) for each in root.queues)
            )
        return self._borrowed[root]

    def peak(self, queue: str, slot: Slot) -> int:
        if (queue, slot) not in self._peaks:
            starts, ends, amounts = map(np.array, self._charges.get((queue, slot), ((), (), ())))
            levels = np.concatenate([-amounts, amounts])[
                np.concatenate([ends, starts]).argsort(kind="stable")
            ]
            self._peaks[queue, slot] = to_units(slot[1], float(levels.cumsum().max(initial=0)))
        return self._peaks[queue, slot]

    def before(self, tree: QuotaTree, at: float, slots: Slots) -> Balance:
        """It has only these slots, and holds only until the next call."""
        if (key := (tree, slots)) not in self._balances:
            self._balances[key] = Balance(tree), defaultdict(int)
        balance, taken = self._balances[key]
        for slot in slots:
            steps = self._steps_of(slot)
            start, end = taken[slot], bisect_left(steps, at, key=_time)
            if start == end:
                continue
            changes: dict[str, int] = {}
            for _, queue, units in steps[start:end] or steps[end:start]:
                changes[queue] = changes.get(queue, 0) + units
            for queue, units in changes.items():
                if units and (node := tree.queues.get(queue)):
                    balance.charge(node, {slot: units if start < end else -units})
            taken[slot] = end
        return balance

    def extremes(
        self, tree: QuotaTree, since: float, until: float, slots: Slots
    ) -> tuple[dict[Key, int], dict[Key, int]]:
        """The most and the least that each ClusterQueue held in a period."""
        balance = self.before(tree, since, slots)
        held = {
            (name, slot): balance.used_units(node, slot)
            for name, node in tree.queues.items()
            for slot in slots
        }
        most, least = dict(held), dict(held)
        for slot in slots:
            steps = self._steps_of(slot)
            within = steps[bisect_left(steps, since, key=_time) : bisect_right(steps, until, key=_time)]
            for _, together in groupby(within, _time):
                changed = [(key, units) for _, queue, units in together if (key := (queue, slot)) in held]
                for key, units in changed:
                    held[key] += units
                for key, _ in changed:
                    most[key], least[key] = max(most[key], held[key]), min(least[key], held[key])
        return most, least
