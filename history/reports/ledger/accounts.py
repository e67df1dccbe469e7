"""The arithmetic of `history.admission.tree`, for every moment of a window at once.

Each place in the tree has an account for each flavor and resource. An account changes only when something
at or below it does, so the work grows with the charges times the depth of the tree, however wide that is.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from math import inf
from typing import NamedTuple

import numpy as np

from history.kubernetes.specs import Slot, to_units
from history.reports.ledger.places import QUEUE, Place, PlacedRevision
from history.reports.step_functions import PER_SECOND, StepFunction, Times, Values, stacked, union


class ChargeColumns(NamedTuple):
    """Charges within the window, in Kueue's units."""

    starts: Times
    ends: Times
    units: Values


_NOTHING = ChargeColumns(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0))


class Account:
    """Each array has a value for each part of `times`, in Kueue's units, and is 0 while it is elsewhere."""

    def __init__(
        self,
        place: Place,
        slot: Slot,
        revisions: Sequence[PlacedRevision],
        edges: Times,
        below: "ChargeColumns | list[Account]",
    ) -> None:
        self.place, self.slot, self.revisions, self.edges = place, slot, revisions, edges
        self.parent: Account | None = None
        self.children = [] if isinstance(below, ChargeColumns) else below
        starts = np.array([each.start for each in revisions], np.int64)
        ends = np.array([each.end for each in revisions], np.int64)
        changes = below[:2] if isinstance(below, ChargeColumns) else [child.times for child in below]
        self.times: Times = union(edges, starts, ends, *changes)
        latest = np.searchsorted(starts, self.times[:-1], "right") - 1
        self._revision = np.where(self.times[:-1] < ends[latest], latest, -1)
        alike = {(each.node, each.admits): number for number, each in enumerate(revisions)}
        self._unlike = list(alike.values())
        self._like = np.array([*(alike[each.node, each.admits] for each in revisions), -1])[self._revision]
        self._positions = [np.searchsorted(self.times, child.times[:-1]) for child in self.children]
        for child in self.children:
            child.parent = self
        self.nominal = self.setting(lambda each: self._units(each.node.quota(slot).nominal))
        self.total: Values = self.nominal + self._of_children(lambda child: child.total - child.kept)
        lending_limit = self.setting(lambda each: self._units(each.node.quota(slot).lending_limit))
        self.kept: Values = np.maximum(0, self.total - lending_limit)
        if isinstance(below, ChargeColumns):
            self.used = stacked(self.times, *below) * (self._revision >= 0)
        else:
            self.used = self._of_children(lambda child: np.maximum(0, child.used - child.kept))

    def setting(self, read: Callable[[PlacedRevision], float]) -> Values:
        """`read` is called once for all revisions that differ only in their times."""
        values = np.zeros(len(self.revisions) + 1)
        values[self._unlike] = [read(self.revisions[number]) for number in self._unlike]
        return values.take(self._like)

    def revision_at(self, time: int) -> PlacedRevision:
        return self.revisions[int(self._revision[np.searchsorted(self.times, time, "right") - 1])]

    def level(self, values: Values) -> StepFunction:
        return StepFunction(self.times, values)

    def _units(self, amount: float | None) -> float:
        return inf if amount is None else to_units(self.slot[1], amount)

    def _of_children(self, read: Callable[["Account"], Values]) -> Values:
        changes = np.zeros(len(self.times) - 1)
        for child, positions in zip(self.children, self._positions, strict=True):
            changes[positions] += np.diff(read(child), prepend=0)
        return np.cumsum(changes)

    def by_step(self, values: Values) -> Values:
        """Value-seconds in each step."""
        return self._sum_by_step(values * np.diff(self.times)) / PER_SECOND

    def _sum_by_step(self, values: Values) -> Values:
        return np.add.reduceat(values, np.searchsorted(self.times, self.edges[:-1]))

    @cached_property
    def borrowed(self) -> Values:
        """Use above a lowered quota is not borrowing if there is nobody to borrow from."""
        return np.maximum(0, self.used - self.total) * bool(self.place.cohorts)

    @cached_property
    def has_borrowers(self) -> bool:
        return any(child.has_borrowers or child.borrowed.any() for child in self.children)

    @cached_property
    def declared(self) -> Values:
        """1 while its spec has this flavor and resource."""
        return self.setting(lambda each: self.slot in each.node.quotas)

    @cached_property
    def weight(self) -> Values:
        """Its fair sharing weight, while it has a part in this flavor and resource."""
        weight = self.setting(lambda each: each.node.weight)
        if self.place.kind == QUEUE:
            return weight * self.declared
        return weight * (self._of_children(lambda child: np.sign(child.weight)) > 0)

    @cached_property
    def subtree(self) -> list["Account"]:
        return [self, *(each for child in self.children for each in child.subtree)]

    @cached_property
    def root(self) -> "Account":
        return self.parent.root if self.parent else self

    @property
    def _on_offer(self) -> Values:
        """What it leaves unused and lets its parent have."""
        return np.maximum(0, self.total - np.maximum(self.used, self.kept))

    def lent_by_step(self) -> Values:
        """Kueue lends from a pool. What is borrowed is taken to come from the nearest cohort that has any
        to spare, and there from each lender in proportion to what it offers."""
        return self._sum_by_step(self._taken_by_parent()) / PER_SECOND

    def _taken_by_parent(self) -> Values:
        if self.parent is None or not self.root.has_borrowers:
            return np.zeros(len(self.times) - 1)
        positions = np.searchsorted(self.parent.times, self.times[:-1])
        return self._on_offer * np.add.reduceat(self.parent._drawn, positions)

    @cached_property
    def _drawn(self) -> Values:
        """For how many microseconds each unit in this cohort's pool was lent."""
        pool = self.nominal + self._of_children(lambda child: child._on_offer)
        wanted = self._of_children(lambda child: child.borrowed)
        taken: Values = np.minimum(wanted, pool) * np.diff(self.times) + self._taken_by_parent()
        return taken / np.maximum(pool, 1)

    @cached_property
    def borrowed_by_children(self) -> Values:
        """By step."""
        return self.by_step(self._of_children(lambda child: child.borrowed))

    @cached_property
    def weight_of_children(self) -> Values:
        """By step."""
        return self.by_step(self._of_children(lambda child: np.rint(child.weight * 1e9))) / 1e9

    def available(self, times: Times) -> Values:
        """What it could still be given at these moments."""
        if self.parent is None:
            return self.level(self.total - self.used).at(times)
        limit = self.setting(lambda each: self._units(each.node.quota(self.slot).borrowing_limit))
        own = np.maximum(0, self.kept - self.used)
        allowed = self.total - np.maximum(self.used, self.kept) + limit
        from_parent = np.minimum(self.parent.available_level.at(times), self.level(allowed).at(times))
        return self.level(own).at(times) + from_parent

    @cached_property
    def available_level(self) -> StepFunction:
        times = self.root.times
        return StepFunction(times, self.available(times[:-1])).plain()


def open_accounts(
    places: Mapping[Place, Sequence[PlacedRevision]],
    charges: Mapping[tuple[str, Slot], ChargeColumns],
    edges: Times,
) -> list[Account]:
    """Children come before their parents. `charges` are by ClusterQueue."""
    charged = defaultdict(list)
    for queue, slot in charges:
        charged[queue].append(slot)
    below: dict[Place | None, dict[Slot, list[Account]]] = defaultdict(lambda: defaultdict(list))
    accounts = []
    for place in sorted(places, key=lambda place: (-len(place.cohorts), place)):
        revisions, is_queue = places[place], place.kind == QUEUE
        slots = {slot for each in revisions for slot in each.node.quotas}
        for slot in sorted(slots.union(charged[place.name] if is_queue else below[place])):
            parts = charges.get((place.name, slot), _NOTHING) if is_queue else below[place][slot]
            accounts.append(Account(place, slot, revisions, edges, parts))
            below[place.parent][slot].append(accounts[-1])
    return accounts
