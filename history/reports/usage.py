"""Resource-seconds by group and step. The work grows with the charges and the rows, not their product."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from history.contract.report import Row
from history.contract.steps import check_rows
from history.kubernetes.specs import to_units
from history.reports.groups import in_order
from history.reports.step_functions import PER_SECOND, Indices, Times, Values, spread

FIGURES = ("resourceSeconds", "idleResourceSeconds", "unknownResourceSeconds")

_MOST_UNITS = 2.0**62

# A group's values, and then the resource.
Key = tuple[Any, ...]


class GroupedCharges(NamedTuple):
    """Cut to the window, group after group."""

    keys: list[Key]
    pods_watched: list[bool]
    sizes: Indices
    # Of each charge: its start and end, and from when to when a Pod ran.
    times: list[Times]
    amounts: Values


def usage_cells(
    held: GroupedCharges, unknown: GroupedCharges, edges: Times
) -> Iterator[tuple[int, Key, Row]]:
    """By step, and then by group."""
    watched = dict(zip(unknown.keys + held.keys, unknown.pods_watched + held.pods_watched, strict=True))
    ranks = {key: rank for rank, key in enumerate(sorted(watched, key=in_order))}
    sure, unsure = _resource_seconds(held, edges), _resource_seconds(unknown, edges)
    for step, key in sorted(sure.keys() | unsure.keys(), key=lambda cell: (cell[0], ranks[cell[1]])):
        total, idle = sure.get((step, key), (0.0, 0.0))
        most_besides, _ = unsure.get((step, key), (0.0, 0.0))
        yield (
            step,
            key,
            dict(zip(FIGURES, (total, idle if watched[key] else None, most_besides), strict=True)),
        )


def _resource_seconds(charges: GroupedCharges, edges: Times) -> dict[tuple[int, Key], tuple[float, float]]:
    """All that was held, and the part of it with no Pod running."""
    if not charges.keys:
        return {}
    starts, ends, running_from, running_to = charges.times
    group_of = np.repeat(np.arange(len(charges.keys)), charges.sizes)
    scales = np.array([to_units(key[-1], 1) for key in charges.keys])
    units = np.rint(charges.amounts * scales[group_of]).clip(0, _MOST_UNITS).astype(np.int64)
    held = Periods(group_of, starts, ends, units)
    cells = Cells(edges, held)

    def in_cells(periods: Periods) -> Values:
        seconds: Values = (
            cells.unit_seconds(periods.where(periods.starts < periods.ends)) / scales[cells.groups]
        )
        return seconds

    before = held._replace(ends=np.minimum(ends, running_from))
    after = held._replace(starts=np.maximum(starts, running_to))
    totals, idle = in_cells(held).round(9).tolist(), (in_cells(before) + in_cells(after)).round(9).tolist()
    places = zip(cells.steps.tolist(), (charges.keys[each] for each in cells.groups.tolist()), strict=True)
    return dict(zip(places, zip(totals, idle, strict=True), strict=True))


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
