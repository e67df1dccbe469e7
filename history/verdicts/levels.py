"""How much each ClusterQueue held over time, for quick questions about many moments."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from itertools import accumulate
from math import inf

from history.admission.tree import QuotaNode, QuotaTree
from history.kubernetes.specs import Slot, to_units

# Of each charge: its start, its end (infinite if it is open) and its amount.
Charges = tuple[Sequence[float], Sequence[float], Sequence[float]]

_NONE: Charges = (), (), ()


class Level:
    """A step function, in Kueue's units."""

    def __init__(self, resource: str, charges: Charges) -> None:
        units = {amount: to_units(resource, amount) for amount in set(charges[2])}
        steps: dict[float, int] = defaultdict(int, {-inf: 0})
        for start, end, amount in zip(*charges, strict=True):
            steps[start] += units[amount]
            steps[end] -= units[amount]
        self._times = tuple(sorted(steps))
        self._levels = tuple(accumulate(map(steps.__getitem__, self._times)))

    def before(self, at: float) -> int:
        return self._levels[bisect_left(self._times, at) - 1]

    def during(self, since: float, until: float) -> Sequence[int]:
        """The level just before `since`, and each one after it up to `until`."""
        return self._levels[bisect_left(self._times, since) - 1 : bisect_right(self._times, until)]

    @cached_property
    def peak(self) -> int:
        return max(self._levels)


class Levels:
    """Reads the charges when it is first asked, and adds up only the slots that it is asked about."""

    def __init__(self, read: Callable[[], Mapping[tuple[str, Slot], Charges]]) -> None:
        self._read = read
        self._levels: dict[tuple[str, Slot], Level] = {}
        self._headroom: dict[QuotaNode, dict[Slot, int]] = {}

    @cached_property
    def _charges(self) -> dict[tuple[str, Slot], Charges]:
        return dict(self._read())

    def of(self, queue: str, slot: Slot) -> Level:
        level = self._levels.get((queue, slot))
        if level is None:
            level = self._levels[queue, slot] = Level(slot[1], self._charges.pop((queue, slot), _NONE))
        return level

    def headroom(self, tree: QuotaTree, node: QuotaNode) -> dict[Slot, int]:
        """The least that any queue at or below it ever left of its quota. Most slots are never borrowed."""
        if node not in self._headroom:
            self._headroom[node] = {
                slot: min(
                    tree.total_units(each, slot) - self.of(each.name, slot).peak for each in node.queues
                )
                for slot in node.slots
            }
        return self._headroom[node]

    def view_before(self, at: float) -> Callable[[str, Slot], int]:
        return lambda queue, slot: self.of(queue, slot).before(at)

    def view(
        self, since: float, until: float, extreme: Callable[[Iterable[int]], int]
    ) -> Callable[[str, Slot], int]:
        """The highest or lowest usage of each queue in a period."""
        return lambda queue, slot: extreme(self.of(queue, slot).during(since, until))
