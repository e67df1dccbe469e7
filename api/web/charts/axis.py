"""The time axis that all rows of a chart share."""

from collections.abc import Iterable
from datetime import UTC, datetime, timedelta, tzinfo
from math import ceil
from typing import NamedTuple

from history.contract.wire import Gap
from history.journal.spans import merge
from history.times import EPOCH, NEVER, SECOND, Period

_MOST_TICKS = 8
_MINUTE, _HOUR, _DAY = 60, 3600, 86400
_STEPS = [
    *(count * unit for unit in (1, _MINUTE) for count in (1, 2, 5, 10, 15, 30)),
    *(count * _HOUR for count in (1, 2, 3, 6, 12)),
    *(count * _DAY for count in (1, 2, 7, 14, 28)),
]
# Anything that happened at all stays visible.
_NARROWEST = 0.12
# A label nearer to the edge would stick out.
_MARGIN = 3


class Tick(NamedTuple):
    x: float
    label: str


class Band(NamedTuple):
    x: float
    width: float


class Axis:
    def __init__(self, start: datetime, end: datetime, zone: tzinfo) -> None:
        self.start, self.end, self.zone = start, max(end, start + SECOND), zone
        self.length = self.end - self.start

    def holds(self, moment: datetime) -> bool:
        return self.start <= moment <= self.end

    def x(self, moment: datetime) -> float:
        return round(min(max((moment - self.start) / self.length, 0), 1) * 100, 3)

    def stretch(self, start: datetime, end: datetime) -> Band | None:
        """None if no part of it is in view."""
        if start > self.end or end < self.start or start < end == self.start:
            return None
        left = min(self.x(start), 100 - _NARROWEST)
        return Band(round(left, 3), round(max(self.x(end) - left, _NARROWEST), 3))

    def unwatched(self, gaps: Iterable[Gap]) -> list[Band]:
        # The time after the record's end begins where an axis over all of it ends.
        periods = merge((gap.start, gap.end) for gap in gaps if gap.start < self.end)
        stretches = (self.stretch(*each) for each in periods)
        return [each for each in stretches if each]

    @property
    def ticks(self) -> list[Tick]:
        """At round times on the reader's clock, also across a change to or from summer time."""
        wanted = self.length.total_seconds() / _MOST_TICKS
        step = next((each for each in _STEPS if each >= wanted), ceil(wanted / _DAY) * _DAY)
        form = "%H:%M:%S" if step < _MINUTE else "%H:%M" if step < _DAY else "%b %d"
        form = "%b %Y" if step > 2 * _STEPS[-1] else form
        midnight = self.start.astimezone(self.zone).replace(hour=0, minute=0, second=0, microsecond=0)
        first = int((self.start.astimezone(self.zone) - midnight).total_seconds() // step)
        ticks: dict[float, Tick] = {}
        for index in range(first, first + _MOST_TICKS + 2):
            moment = (midnight + timedelta(seconds=index * step)).astimezone(UTC)
            local, x = moment.astimezone(self.zone), self.x(moment)
            starts_a_day = _HOUR <= step < _DAY and (local.hour, local.minute) == (0, 0)
            if _MARGIN <= x <= 100 - _MARGIN:
                ticks[x] = Tick(x, local.strftime("%b %d" if starts_a_day else form))
        return sorted(ticks.values())

    def moves(self, first: datetime, last: datetime) -> dict[str, Period]:
        """The windows that are one step away. None moves further beyond `first` or `last`."""
        half = self.length / 2
        moves = {}
        if self.start > first:
            start = max(self.start - min(half, self.start - first), EPOCH)
            moves["Earlier"] = start, start + self.length
        if self.length >= 4 * SECOND:
            moves["Zoom in"] = self.start + half / 2, self.end - half / 2
        if self.start > first or self.end < last:
            earlier = min(half, max(self.start - first, timedelta()))
            later = min(half, max(last - self.end, timedelta()))
            moves["Zoom out"] = self.start - earlier, self.end + later
        if self.end < last:
            end = min(self.end + min(half, last - self.end), NEVER)
            moves["Later"] = end - self.length, end
        return moves
