"""A ClusterQueue's pending Workloads, in groups of twins, so that a refusal costs the same for many."""

from bisect import bisect_left, insort
from collections.abc import Hashable
from typing import Any, NamedTuple, TypeVar

from history.admission.state.workloads import WorkloadInfo
from history.kubernetes.specs import Slot

T = TypeVar("T")
U = TypeVar("U")
# The first Workload of each of some groups, in order: `line_order`, then the group.
Shelf = list[tuple[int, float, str, Hashable]]


class Need(NamedTuple):
    """A group cannot get quota before its queue can get it one of these amounts. See `reach`."""

    priority: int
    # Only where that decides the order.
    local_queue: tuple[str, str] | None
    amounts: tuple[tuple[Slot, int], ...]


def line_order(priority: Any, queued_at: T, uid: U) -> tuple[Any, T, U]:
    """Unless admission fair sharing or a sticky head overrules it. It takes values, or columns of them."""
    return -priority, queued_at, uid


def group_of(info: WorkloadInfo) -> Hashable:
    alone = info.replaces or info.out_of_range or info.state.spec.preemption_gates or info.allowed_flavors
    return info.uid if alone else (info.local_queue, info.priority, info.shape)


class Line:
    """Each group is on one shelf: `awake`, `refused` or one of `needy`.

    The record does not show whom Kueue has set aside, so all are awake until cycles are carried out.
    """

    def __init__(self) -> None:
        self.groups: dict[Hashable, list[tuple[float, str]]] = {}
        self.awake: Shelf = []
        # Kueue's inadmissible set, in two parts: those of which it is known what they need, and the rest.
        self.needy: dict[Need, Shelf] = {}
        self.refused: Shelf = []
        # Whether the needy are due another try.
        self.is_woken = False
        # The head that began to preempt.
        self.sticky: str | None = None
        self._shelves: dict[Hashable, Shelf] = {}
        self._still: Line | None = None

    def still(self) -> "Line":
        """A copy for questions only. It is the same one for as long as the line does not change."""
        if self._still is None or self._still.sticky != self.sticky:
            self._still = self.copy()
        return self._still

    def copy(self) -> "Line":
        twin = Line()
        twin.groups = {key: list(members) for key, members in self.groups.items()}
        twin.awake, twin.refused = list(self.awake), list(self.refused)
        twin.needy = {need: list(shelf) for need, shelf in self.needy.items()}
        twin.is_woken, twin.sticky = self.is_woken, self.sticky
        shelves = twin.refused, *twin.needy.values()
        twin._shelves = dict.fromkeys(self._shelves, twin.awake)
        twin._shelves.update((front[3], shelf) for shelf in shelves for front in shelf)
        return twin

    def add(self, info: WorkloadInfo) -> None:
        key, member, self._still = group_of(info), (info.queued_at, info.uid), None
        if (members := self.groups.get(key)) is None:
            self.groups[key] = [member]
            self._shelve(key, info.priority, self.awake)
        elif member < members[0]:
            shelf = self._unshelve(key, info.priority)
            members.insert(0, member)
            self._shelve(key, info.priority, shelf)
        else:
            insort(members, member)

    def discard(self, info: WorkloadInfo) -> None:
        key, self._still = group_of(info), None
        members = self.groups[key]
        if index := bisect_left(members, (info.queued_at, info.uid)):
            del members[index]
        else:
            shelf = self._unshelve(key, info.priority)
            del members[0]
            if members:
                self._shelve(key, info.priority, shelf)
            else:
                del self.groups[key]
        if self.sticky == info.uid:
            self.sticky = None

    def is_awake(self, info: WorkloadInfo) -> bool:
        return self._shelves[group_of(info)] is self.awake

    def needy_ahead(self, info: WorkloadInfo) -> int:
        """How many needy groups are ahead of it."""
        place = line_order(info.priority, info.queued_at, info.uid)
        return sum([bisect_left(shelf, place) for shelf in self.needy.values()])

    def move(self, info: WorkloadInfo, shelf: Shelf) -> None:
        """Its whole group moves."""
        key, self._still = group_of(info), None
        old, self._shelves[key] = self._shelves[key], shelf
        insort(shelf, old.pop(bisect_left(old, line_order(info.priority, *self.groups[key][0]))))

    def wake(self) -> None:
        if self.needy or self.refused or self.is_woken:
            self.is_woken, self._still = bool(self.needy), None
        if self.refused:
            self._shelves.update((front[3], self.awake) for front in self.refused)
            self.awake += self.refused
            self.awake.sort()
            self.refused.clear()

    def _shelve(self, key: Hashable, priority: int, shelf: Shelf) -> None:
        insort(shelf, (*line_order(priority, *self.groups[key][0]), key))
        self._shelves[key] = shelf

    def _unshelve(self, key: Hashable, priority: int) -> Shelf:
        shelf = self._shelves.pop(key)
        del shelf[bisect_left(shelf, line_order(priority, *self.groups[key][0]))]
        return shelf
