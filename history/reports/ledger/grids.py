"""The times at which an account can change, and where other times fall among them."""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np

from history.reports.ledger.places import PlacedRevision
from history.reports.step_functions import Indices, Times, Values, merged


class Grid:
    """A part runs from one of `times` to the next. Accounts that change at the same times share a grid."""

    def __init__(self, revisions: Sequence[PlacedRevision], edges: Times, changes: Sequence[Times]) -> None:
        self.revisions, self.edges = revisions, edges
        self._starts = np.array([each.start for each in revisions], np.int64)
        ends = np.array([each.end for each in revisions], np.int64)
        # The positions are those of each of `changes`.
        self.times, (_, firsts, lasts, *self.positions) = merged(edges, self._starts, ends, *changes)
        alike = {(each.node, each.admits): number for number, each in enumerate(revisions)}
        self._unlike = list(alike.values())
        # A run for each revision, with one before and after it for the time in which it stands elsewhere.
        self._like = np.full(2 * len(revisions) + 1, -1)
        self._like[1::2] = [alike[each.node, each.admits] for each in revisions]
        bounds = np.column_stack([firsts, lasts]).ravel()
        self._runs = np.diff(bounds, prepend=0, append=len(self.times) - 1)
        self._asked: tuple[Times, Indices] | None = None

    def setting(self, read: Callable[[PlacedRevision], float]) -> Values:
        """`read` is called once for all revisions that differ only in their times."""
        values = np.zeros(len(self.revisions) + 1)
        values[self._unlike] = [read(self.revisions[number]) for number in self._unlike]
        return np.repeat(values.take(self._like), self._runs)

    def revision_at(self, time: int) -> PlacedRevision:
        return self.revisions[int(np.searchsorted(self._starts, time, "right")) - 1]

    def parts_at(self, times: Times) -> Indices:
        """`times` are in order. The last answer is kept, as each of the grid's accounts asks the same."""
        if self._asked is None or self._asked[0] is not times:
            # Quicker than a search for each of the times, which are mostly far more.
            counts = np.diff(np.searchsorted(times, self.times[1:-1]), prepend=0, append=len(times))
            self._asked = times, np.repeat(np.arange(len(counts)), counts)
        return self._asked[1]

    @cached_property
    def lengths(self) -> Values:
        return np.diff(self.times).astype(np.float64)

    @cached_property
    def moments(self) -> Times:
        """At which each part begins."""
        return self.times[:-1]

    def sum_by_step(self, values: Values) -> Values:
        return np.add.reduceat(values, self._firsts_of_steps)

    @cached_property
    def _firsts_of_steps(self) -> Indices:
        return np.searchsorted(self.times, self.edges[:-1])
