"""Works out which times a watch file covers."""

from datetime import datetime

from history.journal.observations import Observation, Span
from history.times import SECOND, Period


class FileCoverage:
    """From the first `observedAt` to the last, less a hole wherever a change was lost."""

    def __init__(self) -> None:
        self.kinds: set[str] = set()
        # The rules left some of these out, and a span would vouch for every namespace.
        self.partial_kinds: set[str] = set()
        self._extent: Period | None = None
        self._previous: datetime | None = None
        self._holes: list[Period] = []
        self._broken = False

    def saw(self, moment: datetime) -> None:
        first, last = self._extent or (moment, moment)
        self._extent = min(first, moment), max(last, moment)
        if self._broken and self._previous:
            self.lose(min(self._previous, moment), max(self._previous, moment))
        self._previous, self._broken = moment, False

    def lose_next(self) -> None:
        """Something is missing between the last line and the next."""
        self._broken = True

    def lose(self, since: datetime, until: datetime) -> None:
        # Spans less than a second apart would merge.
        until = max(until, since + SECOND)
        if self._holes and self._holes[-1][0] <= since <= self._holes[-1][1]:
            earlier = self._holes.pop()
            since, until = earlier[0], max(until, earlier[1])
        self._holes.append((since, until))

    def spans(self) -> list[Observation]:
        kinds = sorted(self.kinds - self.partial_kinds)
        if not self._extent or not kinds:
            return []
        start, last = self._extent
        periods = []
        for since, until in sorted(self._holes):
            if start < since:
                periods.append((start, min(since, last)))
            start = max(start, until)
        periods.append((start, last))
        return [Observation("watch", end, Span(kinds, begin, end)) for begin, end in periods if begin <= end]
