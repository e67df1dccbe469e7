"""Quantities that change in steps over time, as arrays: a quarter has about a million such changes."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime

import numpy as np
from numpy.typing import ArrayLike, NDArray

from history.times import EPOCH, TICK

# In microseconds since 1970.
Times = NDArray[np.int64]
Values = NDArray[np.float64]
Indices = NDArray[np.intp]
Flags = NDArray[np.bool_]

PER_SECOND = 1_000_000


def micros(moment: datetime) -> int:
    return (moment - EPOCH) // TICK


def moment_of(time: int | np.int64) -> datetime:
    return EPOCH + TICK * int(time)


def times_of(moments: Iterable[datetime]) -> Times:
    return np.array([micros(moment) for moment in moments], np.int64)


def union(*times: Times) -> Times:
    """In order, each once. Several times quicker than `np.unique` on input that is partly in order."""
    ordered = np.concatenate(times)
    ordered.sort(kind="stable")
    return np.compress(np.append(True, ordered[1:] != ordered[:-1]), ordered)


def merged(*times: Times) -> tuple[Times, list[Indices]]:
    """Their `union`, and the positions of each in it, for less than it would take to search for them."""
    every = np.concatenate(times)
    order = every.argsort(kind="stable")
    ordered = every[order]
    is_new = np.append(True, ordered[1:] != ordered[:-1])
    positions = np.empty_like(order)
    positions[order] = np.cumsum(is_new) - 1
    return np.compress(is_new, ordered), np.split(positions, np.cumsum([len(each) for each in times[:-1]]))


def spread(firsts: Indices, counts: Indices) -> Indices:
    """`counts[n]` numbers from each `firsts[n]` on, end to end."""
    offsets: Indices = np.cumsum(counts) - counts
    return np.repeat(firsts - offsets, counts) + np.arange(int(counts.sum()))


def stacked(grid: Times, starts: Times, ends: Times, amounts: ArrayLike = 1.0) -> Values:
    """What the periods hold together in each part of a grid that has all of their starts and ends."""
    weights = np.broadcast_to(np.asarray(amounts, np.float64), starts.shape)
    rises = np.bincount(np.searchsorted(grid, starts), weights, len(grid))
    falls = np.bincount(np.searchsorted(grid, ends), weights, len(grid))
    return np.cumsum(rises - falls, dtype=np.float64)[:-1]


@dataclass(frozen=True)
class StepFunction:
    """`values[n]` holds from `times[n]` up to `times[n + 1]`. Those that are combined span one window.

    Amounts are whole numbers, Kueue's own units, so that their sums are exact.
    """

    times: Times
    values: Values

    @classmethod
    def of_periods(cls, edges: Times, starts: Times, ends: Times, amounts: ArrayLike = 1.0) -> "StepFunction":
        starts, ends = starts.clip(edges[0], edges[-1]), ends.clip(edges[0], edges[-1])
        grid = union(edges, starts, ends)
        return cls(grid, stacked(grid, starts, ends, amounts))

    @classmethod
    def total(cls, levels: Iterable["StepFunction"], edges: Times) -> "StepFunction":
        parts = [level.plain() for level in levels]
        grid = union(edges, *(part.times for part in parts))
        changes = np.zeros(len(grid) - 1)
        for part in parts:
            changes[np.searchsorted(grid, part.times[:-1])] += np.diff(part.values, prepend=0)
        return cls(grid, np.cumsum(changes))

    def plain(self) -> "StepFunction":
        """Without the times at which nothing changes."""
        changed = np.append(True, self.values[1:] != self.values[:-1])
        return StepFunction(self.times[np.append(changed, True)], self.values[changed])

    def at(self, times: Times) -> Values:
        return self.values[np.searchsorted(self.times[1:-1], times, "right")]

    def integrals(self, edges: Times) -> Values:
        """In value-seconds, from each edge to the next."""
        grid, values, firsts = self._cut(edges)
        return np.add.reduceat(values * np.diff(grid), firsts) / PER_SECOND

    def means(self, edges: Times) -> Values:
        return self.integrals(edges) * PER_SECOND / np.diff(edges)

    def peaks(self, edges: Times) -> Values:
        """A value that is not a number is passed over."""
        _, values, firsts = self._cut(edges)
        return np.fmax.reduceat(values, firsts)

    def lows(self, edges: Times) -> Values:
        return -StepFunction(self.times, -self.values).peaks(edges)

    def spells(self) -> tuple[Times, Times]:
        """The starts and ends of the periods in which it is above 0."""
        turns = self.times[np.flatnonzero(np.diff(self.values > 0, prepend=False, append=False))]
        return turns[::2], turns[1::2]

    def _cut(self, edges: Times) -> tuple[Times, Values, Indices]:
        inside = slice(np.searchsorted(self.times, edges[0]), np.searchsorted(self.times, edges[-1]))
        grid = union(self.times[inside], edges)
        return grid, self.at(grid[:-1]), np.searchsorted(grid, edges[:-1])
