"""Finds the silences of a watch file over which the cluster's resource version ran ahead.

Every write takes a version, also of a kind that the file leaves out. So a leap shows a hole only in a file
that has most of the cluster's writes, and only if the pace of the others cannot explain it.
"""

from collections import deque
from datetime import timedelta

from history.journal.observations import version_number
from history.times import Period

_SHORTEST_SILENCE = timedelta(seconds=10)
_SMALLEST_LEAP = 20
_FEWEST_SHOWN = 50
# A short file may by chance have seen none of the other writes.
_UNNOTICED = 10
_MARGIN = 2
# Lines of different kinds overtake one another, by fewer than this.
_RECENT = 200


class Versions:
    def __init__(self) -> None:
        self._newest = self._shown = self._skipped = 0
        self._recent: deque[int] = deque(maxlen=_RECENT)
        self._leaps: dict[Period, int] = {}

    def saw(self, text: str, silence: Period | None, *, listed: bool) -> None:
        """`silence` is the one that this line ends."""
        version = version_number(text)
        skipped = version - self._newest - 1
        is_unseen = skipped >= 0 or (skipped > -_RECENT and version not in self._recent)
        if self._newest and not listed and is_unseen:
            self._shown += 1
            if silence and silence[1] - silence[0] >= _SHORTEST_SILENCE and skipped >= _SMALLEST_LEAP:
                self._leaps[silence] = skipped
            else:
                # One that was overtaken had been counted as skipped.
                self._skipped += max(skipped, -1)
        self._recent.append(version)
        self._newest = max(self._newest, version)

    def unexplained(self, extent: Period) -> list[Period]:
        skipped = max(self._skipped, 0)
        if self._shown < max(_FEWEST_SHOWN, 2 * skipped):
            return []
        rest = extent[1] - extent[0] - sum((until - since for since, until in self._leaps), timedelta())
        return [
            (since, until)
            for (since, until), leap in self._leaps.items()
            if leap * rest.total_seconds()
            > _MARGIN * (skipped + _UNNOTICED) * (until - since).total_seconds()
        ]
