"""The arithmetic of `history.admission.setup.tree`, for every moment of a window at once.

Each place in the tree has an account for each flavor and resource. An account changes only when something
at or below it does, so the work grows with the charges times the depth of the tree, however wide that is.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import cached_property
from math import inf
from typing import NamedTuple

import numpy as np

from history.kubernetes.specs import Slot, to_units
from history.reports.ledger.grids import Grid
from history.reports.ledger.places import QUEUE, PlacedRevision, TreePlace
from history.reports.step_functions import PER_SECOND, StepFunction, Times, Values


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
        place: TreePlace,
        slot: Slot,
        grid: Grid,
        below: "ChargeColumns | list[Account]",
    ) -> None:
        self.place, self.slot, self.grid, self.setting = place, slot, grid, grid.setting
        self.revisions, self.edges, self.times = grid.revisions, grid.edges, grid.times
        self.parent: Account | None = None
        self.children = [] if isinstance(below, ChargeColumns) else below
        for child in self.children:
            child.parent = self
        self.nominal = self.setting(lambda each: self._units(each.node.quota(slot).nominal))
        self.total: Values = self.nominal + self._of_children(lambda child: child.total - child.kept)
        lending_limit = self.setting(lambda each: self._units(each.node.quota(slot).lending_limit))
        self.kept: Values = np.maximum(0, self.total - lending_limit)
        if isinstance(below, ChargeColumns):
            rises, falls = (np.bincount(each, below.units, len(self.times)) for each in grid.positions)
            self.used: Values = np.cumsum(rises - falls)[:-1] * self.setting(lambda each: 1)
        else:
            self.used = self._of_children(lambda child: np.maximum(0, child.used - child.kept))

    def level(self, values: Values) -> StepFunction:
        return StepFunction(self.times, values)

    def _units(self, amount: float | None) -> float:
        return inf if amount is None else to_units(self.slot[1], amount)

    def _of_children(self, read: Callable[["Account"], Values]) -> Values:
        changes = np.zeros(len(self.times) - 1)
        for child, positions in zip(self.children, self.grid.positions, strict=False):
            values = read(child)
            changes[positions[0]] += values[0]
            # Most settings never change.
            if (steps := values[1:] - values[:-1]).any():
                np.add.at(changes, positions[1:], steps)
        return np.cumsum(changes, out=changes) if self.children else changes

    def by_step(self, values: Values) -> Values:
        """Value-seconds in each step."""
        return self.grid.sum_by_step(values * self.grid.lengths) / PER_SECOND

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
        return self.grid.sum_by_step(self._taken_by_parent()) / PER_SECOND

    def _taken_by_parent(self) -> Values:
        if self.parent is None or not self.root.has_borrowers:
            return np.zeros(len(self.times) - 1)
        positions = self.parent.grid.positions[self.parent.children.index(self)]
        return self._on_offer * np.add.reduceat(self.parent._drawn, positions)

    @cached_property
    def _drawn(self) -> Values:
        """For how many microseconds each unit in this cohort's pool was lent."""
        pool = self.nominal + self._of_children(lambda child: child._on_offer)
        wanted = self._of_children(lambda child: child.borrowed)
        taken: Values = np.minimum(wanted, pool) * self.grid.lengths + self._taken_by_parent()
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
        """What it could still be given at these moments, which are in order."""
        parts = self.grid.parts_at(times)
        if self.parent is None:
            return (self.total - self.used)[parts]
        limit = self.setting(lambda each: self._units(each.node.quota(self.slot).borrowing_limit))
        own = np.maximum(0, self.kept - self.used)
        allowed = self.total - np.maximum(self.used, self.kept) + limit
        left: Values = own[parts] + np.minimum(self.parent.available_level.at(times), allowed[parts])
        return left

    @cached_property
    def available_level(self) -> StepFunction:
        return self.root.level(self.available(self.root.grid.moments)).plain()


def open_accounts(
    places: Mapping[TreePlace, Sequence[PlacedRevision]],
    charges: Mapping[tuple[str, Slot], ChargeColumns],
    edges: Times,
) -> list[Account]:
    """Children come before their parents. `charges` are by ClusterQueue."""
    charged = defaultdict(list)
    for queue, slot in charges:
        charged[queue].append(slot)
    below: dict[TreePlace | None, dict[Slot, list[Account]]] = defaultdict(lambda: defaultdict(list))
    accounts = []
    for place in sorted(places, key=lambda place: (-len(place.cohorts), place)):
        revisions, is_queue = places[place], place.kind == QUEUE
        slots = {slot for each in revisions for slot in each.node.quotas}
        grids: dict[Hashable, Grid] = {}
        for slot in sorted(slots.union(charged[place.name] if is_queue else below[place])):
            parts = charges.get((place.name, slot), _NOTHING) if is_queue else below[place][slot]
            key, changes = _changes_of(parts)
            if key not in grids:
                grids[key] = Grid(revisions, edges, changes)
            accounts.append(Account(place, slot, grids[key], parts))
            below[place.parent][slot].append(accounts[-1])
    return accounts


def _changes_of(below: ChargeColumns | list[Account]) -> tuple[Hashable, list[Times]]:
    """The times at which they change, after a key that is equal wherever those times are."""
    if isinstance(below, ChargeColumns):
        return (below.starts.tobytes(), below.ends.tobytes()), [below.starts, below.ends]
    return tuple(child.grid for child in below), [child.grid.moments for child in below]
