"""Works out which times a watch file covers, and whether for every namespace."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime

from history.journal.filters import filter_of
from history.journal.observations import Observation, Span, left_out_by
from history.kubernetes.events import Event
from history.kubernetes.kinds import Kind
from history.kubernetes.objects import State
from history.kubernetes.rules import Rules
from history.times import EPOCH, Period
from ingest.files.interpreting.census import Census
from ingest.files.interpreting.holes import Hole, Holes
from ingest.files.records import WatchLine


class FileCoverage:
    """From the first `observedAt` to the last, less a hole wherever a change was lost."""

    def __init__(self, rules: Rules) -> None:
        self._filter = filter_of(rules.only_namespaces, rules.exclude_namespaces)
        self.holes, self._census = Holes(), Census()
        self._kinds: set[str] = set()
        # The kinds of which the rules left some objects out.
        self._filtered_kinds: set[str] = set()

    def saw_bookmark(self, kind: Kind, at: datetime) -> None:
        self.holes.saw_bookmark(kind.name, at)
        self._kinds.add(kind.name)

    def saw_change(self, line: WatchLine, seen: State | Event | None, at: datetime) -> None:
        """`seen` is None if the rules leave the line's object out."""
        if seen is None:
            if line.kind.shape == "settings":
                return
            self._filtered_kinds.add(line.kind.name)
        elif isinstance(seen, Event):
            self.holes.saw_event(line.type, line.api_version, seen, at)
        else:
            self.holes.saw_state(line.type, seen, at)
            self._census.saw(line, seen, at)
        self._kinds.add(line.kind.name)

    def spans(self) -> list[Observation]:
        extent = self.holes.extent
        if not extent:
            return []
        holes, partial_since = self.holes.found(), self._census.partial_since(extent[1])
        filtered_since = dict.fromkeys(("Workload", "Pod"), partial_since)
        filtered_since |= dict.fromkeys(self._filtered_kinds, EPOCH)
        kinds: dict[tuple[Period, bool], list[str]] = defaultdict(list)
        for kind in sorted(self._kinds):
            since = filtered_since.get(kind)
            for period in _between(extent, [each for each in holes if not each.kinds or kind in each.kinds]):
                kinds[period, since is not None and since <= period[1]].append(kind)
        spans = [Span(alike, *period, filtered) for (period, filtered), alike in sorted(kinds.items())]
        # Of a file that was cut down by others, it is known only which namespaces it has.
        only = filter_of(self._census.namespaces - {""}) if partial_since else self._filter
        spans += [
            left_out_by(only, each.kinds, each.start, each.end) for each in spans if each.filtered and only
        ]
        return [Observation("watch", span.end, span) for span in spans]


def _between(extent: Period, holes: list[Hole]) -> Iterator[Period]:
    start, last = extent
    for since, until, _ in holes:
        if start < since and start <= last:
            yield start, min(since, last)
        start = max(start, until)
    if start <= last:
        yield start, last
