"""Keeps a time that is still to come from dating anything, and counts the records that had one."""

from datetime import UTC, datetime
from typing import Literal, NamedTuple

from history.times import is_misdated

Outcome = Literal["redated", "set aside"]

_MOST_LISTED = 5


class Misdated(NamedTuple):
    line: int
    time: datetime
    outcome: Outcome


class Clock:
    def __init__(self) -> None:
        self.counts: dict[Outcome, int] = {"redated": 0, "set aside": 0}
        self.first: list[Misdated] = []
        self._now = datetime.now(UTC)

    def is_ahead(self, moment: datetime) -> bool:
        if not is_misdated(moment, self._now):
            return False
        # A pipe can stay open for hours.
        self._now = datetime.now(UTC)
        return is_misdated(moment, self._now)

    def note(self, misdated: Misdated) -> None:
        self.counts[misdated.outcome] += 1
        if len(self.first) < _MOST_LISTED:
            self.first.append(misdated)
