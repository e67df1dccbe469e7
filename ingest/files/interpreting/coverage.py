"""Works out which times a watch file covers, and whether for every namespace."""

from collections import defaultdict
from collections.abc import Iterator

from history.journal.observations import Observation, Span
from history.times import EPOCH, Period
from ingest.files.interpreting.census import Census
from ingest.files.interpreting.holes import Hole, Holes


class FileCoverage:
    """From the first `observedAt` to the last, less a hole wherever a change was lost."""

    def __init__(self) -> None:
        self.holes, self.census = Holes(), Census()
        self.kinds: set[str] = set()
        # The rules left some of these out.
        self.filtered_kinds: set[str] = set()

    def spans(self) -> list[Observation]:
        extent = self.holes.extent
        if not extent:
            return []
        holes, partial_since = self.holes.found(), self.census.partial_since(extent[1])
        filtered_since = dict.fromkeys(("Workload", "Pod"), partial_since)
        filtered_since |= dict.fromkeys(self.filtered_kinds, EPOCH)
        kinds: dict[tuple[Period, bool], list[str]] = defaultdict(list)
        for kind in sorted(self.kinds):
            since = filtered_since.get(kind)
            for period in _between(extent, [each for each in holes if not each.kinds or kind in each.kinds]):
                kinds[period, since is not None and since <= period[1]].append(kind)
        return [
            Observation("watch", end, Span(alike, start, end, filtered))
            for ((start, end), filtered), alike in sorted(kinds.items())
        ]


def _between(extent: Period, holes: list[Hole]) -> Iterator[Period]:
    start, last = extent
    for since, until, _ in holes:
        if start < since and start <= last:
            yield start, min(since, last)
        start = max(start, until)
    if start <= last:
        yield start, last
