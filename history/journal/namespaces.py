"""The coverage of a namespace that was watched by itself, and so has gaps of its own."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from typing import NamedTuple

from history.journal.spans import merge, without
from history.times import EPOCH, NEVER, SECOND, Period

# One outage ends the namespaces' spans up to a watch request apart, and they are listed again in turn.
_FRINGE = timedelta(seconds=60)


class NamespaceGaps(NamedTuple):
    """The times in which a kind was watched, but not in one namespace."""

    own: list[Period]
    # These only widen a gap that all namespaces have.
    fringes: list[Period]


@dataclass
class NamespaceCoverage:
    """When one kind was watched in one namespace."""

    watched: list[Period] = field(default_factory=list)
    # When a watcher tried and failed. Should it resume from its cursor, `watched` covers that time too.
    missed: list[Period] = field(default_factory=list)
    # Whether the last watcher was still asked to record it.
    is_wanted: bool = False

    @property
    def wanted(self) -> Period:
        """The time in which watchers were asked to record it."""
        times = [moment for period in (*self.watched, *self.missed) for moment in period]
        return min(times, default=NEVER), NEVER if self.is_wanted else max(times, default=EPOCH)

    def lapse(self, covered: Sequence[Period]) -> Period | None:
        """From its last span to the last time that it was missed, unless it has come back since."""
        last_covered = covered[-1][1] if covered else EPOCH
        last_missed = max((end for _, end in self.missed), default=EPOCH)
        return (last_covered, last_missed) if last_covered < last_missed else None

    def holes(self, covered: Sequence[Period], of_kind: Sequence[Period], during: Period) -> NamespaceGaps:
        edges = {moment for period in of_kind for moment in period}
        holes, missed = NamespaceGaps([], []), merge(self.missed)
        for start, end in without(without(of_kind, covered), [(EPOCH, during[0]), (during[1], NEVER)]):
            was_missed = without([(start, end)], missed) != [(start, end)]
            if {start, end} & edges and end - start <= _FRINGE and not was_missed:
                holes.fringes.append((start, end))
            elif end - start >= SECOND:
                holes.own.append((start, end))
        return holes
