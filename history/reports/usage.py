"""Resource-seconds by group and step. The work grows with the charges and the rows, not their product."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from history.contract.steps import check_rows
from history.reports.step_functions import PER_SECOND, Indices, Times, Values, spread


class Periods(NamedTuple):
    """Within the window, and none of them empty."""

    groups: Indices
    starts: Times
    ends: Times
    units: NDArray[np.int64]

    def where(self, chosen: NDArray[np.bool_]) -> "Periods":
        return Periods(self.groups[chosen], self.starts[chosen], self.ends[chosen], self.units[chosen])


class Cells:
    """Each group and step that any of the periods reaches, in that order."""

    def __init__(self, edges: Times, periods: Periods) -> None:
        self._edges, self._steps = edges, len(edges) - 1
        firsts, lasts = self._reach(periods)
        order = np.argsort(firsts)
        furthest = np.maximum.accumulate(lasts[order])
        unreached = np.maximum(firsts[order], np.append(0, furthest[:-1] + 1))
        counts = furthest + 1 - unreached
        check_rows(int(counts.sum()))
        self._numbers = spread(unreached, counts)
        self.groups, self.steps = np.divmod(self._numbers, self._steps)

    def _reach(self, periods: Periods) -> tuple[Indices, Indices]:
        base, inner = periods.groups * self._steps, self._edges[1:-1]
        return (
            base + np.searchsorted(inner, periods.starts, "right"),
            base + np.searchsorted(inner, periods.ends, "left"),
        )

    def unit_seconds(self, periods: Periods) -> Values:
        """Of periods that lie within those that made the cells."""
        size, (_, starts, ends, units) = len(self._numbers), periods
        first, last = (np.searchsorted(self._numbers, each) for each in self._reach(periods))
        cell_starts, cell_ends = self._edges[self.steps], self._edges[self.steps + 1]
        amounts, long = units.astype(np.float64), last > first
        heads = np.bincount(first, amounts * (np.minimum(ends, cell_ends[first]) - starts), size)
        tails = np.bincount(last[long], (amounts * (ends - cell_starts[last]))[long], size)
        # In whole numbers, so that one group's bytes leave no rounding error in the next group's GPUs.
        changes = np.zeros(size, np.int64)
        np.add.at(changes, first[long] + 1, units[long])
        np.subtract.at(changes, last[long], units[long])
        middles = np.cumsum(changes).astype(np.float64) * (cell_ends - cell_starts)
        unit_micros: Values = heads + middles + tails
        return unit_micros / PER_SECOND
