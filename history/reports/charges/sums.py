"""Resource-seconds by key and step. The work grows with the charges and the rows, not their product."""

from collections.abc import Hashable, Mapping, Sequence
from itertools import groupby
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from history.contract.reports.steps import check_rows
from history.kubernetes.specs import to_units
from history.reports.step_functions import PER_SECOND, Indices, StepFunction, Times, Values, spread

K = TypeVar("K", bound=Hashable)

_MOST_UNITS = 2.0**62
# So many groups may make up a row, on average, when there are as many rows as a report can have.
MOST_GROUPS_IN_A_ROW = 20

# The values of a report's groups, and then the resource.
Key = tuple[Any, ...]


class QuotaKey(NamedTuple):
    cluster: str
    cluster_queue: str
    flavor: str
    resource: str


class Group(NamedTuple):
    """Charges that are alike."""

    quota: QuotaKey
    key: Key
    # How their attempts ended, and why. Both are empty unless that was asked for.
    ending: str
    reason: str


class GroupedCharges(NamedTuple):
    """Cut to the window, group after group, with the groups of one quota together."""

    groups: list[Group]
    sizes: Indices
    # Of each charge: its start and end, and from when to when a Pod ran.
    times: list[Times]
    amounts: Values


class ResourceSeconds(NamedTuple):
    """All of them, those with no Pod running, and those that were borrowed."""

    total: float = 0.0
    idle: float = 0.0
    borrowed: float = 0.0


def add_up(
    charges: GroupedCharges,
    keys: Sequence[K],
    edges: Times,
    borrowed_shares: Mapping[QuotaKey, StepFunction] | None = None,
) -> dict[tuple[int, K], ResourceSeconds]:
    """By step and key. `keys` has one for each group."""
    if not keys:
        return {}
    starts, ends, running_from, running_to = charges.times
    group_of = np.repeat(np.arange(len(keys)), charges.sizes)
    scales = np.array([to_units(each.quota.resource, 1) for each in charges.groups])
    units = np.rint(charges.amounts * scales[group_of]).clip(0, _MOST_UNITS).astype(np.int64)
    held = Periods(group_of, starts, ends, units)
    cells = Cells(edges, held)
    ranks = {key: rank for rank, key in enumerate(dict.fromkeys(keys))}
    rank_of = np.array([ranks[key] for key in keys])
    rows, row_of = np.unique(cells.steps * len(ranks) + rank_of[cells.groups], return_inverse=True)

    def in_rows(periods: Periods, clock: BorrowingClock | None = None) -> Values:
        seconds = cells.unit_seconds(periods.where(periods.starts < periods.ends), clock)
        return _sum_by(row_of, seconds / scales[cells.groups], len(rows))

    before = held._replace(ends=np.minimum(ends, running_from))
    after = held._replace(starts=np.maximum(starts, running_to))
    totals = in_rows(held)
    borrowed = (
        in_rows(held, BorrowingClock(charges.groups, borrowed_shares)) if borrowed_shares else totals * 0
    )
    figures = np.array([totals, in_rows(before) + in_rows(after), borrowed.clip(0, totals)]).round(9)
    distinct = list(ranks)
    return {
        (row // len(ranks), distinct[row % len(ranks)]): ResourceSeconds(*values)
        for row, values in zip(rows.tolist(), figures.T.tolist(), strict=True)
    }


def _sum_by(bins: Indices, values: Values, size: int) -> Values:
    """Smallest first, so that the last digit does not depend on the order in which Postgres gave the rows."""
    order = values.argsort()
    return np.bincount(bins[order], values[order], size).astype(np.float64)


class BorrowingClock:
    """For each quota, a time that passes at the rate of the share that is borrowed."""

    def __init__(self, groups: Sequence[Group], shares: Mapping[QuotaKey, StepFunction]) -> None:
        self._runs: list[tuple[int, int, Times, Values]] = []
        first = 0
        for quota, run in groupby(groups, key=lambda each: each.quota):
            past_last = first + len(list(run))
            if (share := shares.get(quota)) and share.values.any():
                readings = np.append(0, np.cumsum(share.values * np.diff(share.times)))
                self._runs.append((first, past_last, share.times, readings))
            first = past_last

    def read(self, times: Times, groups: Indices) -> Values:
        """`groups` are in order."""
        found = np.zeros(len(times))
        for first, past_last, turns, readings in self._runs:
            own = slice(*np.searchsorted(groups, [first, past_last]))
            found[own] = np.interp(times[own] - turns[0], turns - turns[0], readings)
        return found


class Periods(NamedTuple):
    """Charges, or parts of them, in columns. All lie within the window."""

    groups: Indices
    starts: Times
    ends: Times
    units: NDArray[np.int64]

    def where(self, chosen: NDArray[np.bool_]) -> "Periods":
        return Periods(self.groups[chosen], self.starts[chosen], self.ends[chosen], self.units[chosen])


class Cells:
    """A cell is one group in one step. These are the cells that the periods reach, by group and then step."""

    def __init__(self, edges: Times, periods: Periods) -> None:
        self._edges, self._steps = edges, len(edges) - 1
        firsts, lasts = self._reach(periods)
        order = np.argsort(firsts)
        furthest = np.maximum.accumulate(lasts[order])
        unreached = np.maximum(firsts[order], np.append(0, furthest[:-1] + 1))
        counts = furthest + 1 - unreached
        check_rows(int(counts.sum()) // MOST_GROUPS_IN_A_ROW)
        self._numbers = spread(unreached, counts)
        self.groups, self.steps = np.divmod(self._numbers, self._steps)

    def _reach(self, periods: Periods) -> tuple[Indices, Indices]:
        """The number of each period's first cell, and of its last."""
        base, inner = periods.groups * self._steps, self._edges[1:-1]
        return (
            base + np.searchsorted(inner, periods.starts, "right"),
            base + np.searchsorted(inner, periods.ends, "left"),
        )

    def unit_seconds(self, periods: Periods, clock: BorrowingClock | None = None) -> Values:
        """For each cell. The periods lie within those that made the cells, and none is empty.

        A period has a head in its first cell, a tail in its last, and fills those in the middle.
        """
        size, units = len(self._numbers), periods.units
        first, last = (np.searchsorted(self._numbers, each) for each in self._reach(periods))
        starts, ends, cell_starts, cell_ends = (
            clock.read(times, groups) if clock else times
            for times, groups in (
                (periods.starts, periods.groups),
                (periods.ends, periods.groups),
                (self._edges[self.steps], self.groups),
                (self._edges[self.steps + 1], self.groups),
            )
        )
        amounts, long = units.astype(np.float64), last > first
        heads = _sum_by(first, amounts * (np.minimum(ends, cell_ends[first]) - starts), size)
        tails = _sum_by(last[long], (amounts * (ends - cell_starts[last]))[long], size)
        # In whole numbers, so that one group's bytes leave no rounding error in the next group's GPUs.
        changes = np.zeros(size, np.int64)
        np.add.at(changes, first[long] + 1, units[long])
        np.subtract.at(changes, last[long], units[long])
        middles = np.cumsum(changes).astype(np.float64) * (cell_ends - cell_starts)
        unit_micros: Values = heads + middles + tails
        return unit_micros / PER_SECOND
