"""Where one kind's stream stands, and which time it has covered."""

from collections.abc import Callable
from datetime import UTC, datetime, timedelta

from history.journal.epochs import Restore
from history.journal.observations import Observation, Span
from history.times import EPOCH, SECOND
from store.recording.streams import Position

# Spans less than a second apart count as one.
_SHORTEST_GAP = 1.001 * SECOND


class Progress:
    """A watch that looks idle may be dead. So the span is shown up to `reached`, but journalled only up to
    `confirmed`, the last moment before which every change is known to have arrived."""

    def __init__(self, stored: Position, scope: str, journal: Callable[[Observation], None]) -> None:
        self.kind, self._scope, self._journal = stored.kind, stored.scope, journal
        self.state, self.detail, self.api_version = "listing", "", stored.api_version
        # By namespace, with "" for all of them.
        self.cursors = dict(stored.cursors)
        # A cursor is worth storing only once the list that it follows is committed.
        self.listed = bool(stored.cursors)
        self.start = stored.covered_from
        self.confirmed = self._reached = stored.confirmed_at or EPOCH
        # No object that the journal holds as live was deleted before this.
        self.complete_at = stored.confirmed_at if self.listed else None
        # The kind did not exist, and so nothing of it could be missed.
        self.vacant = stored.state == "absent" and not stored.api_version
        self._missed = 0
        # The cursors and the witnesses hold only within it.
        self.epoch, self.witnesses = stored.epoch, stored.witnesses
        if stored.scope != scope:
            self.complete_at = None
            self.break_off()
            self._scope, self.witnesses = scope, []

    def begin(self, at: datetime, cursors: dict[str, str]) -> None:
        self.start = max(at, self.confirmed + _SHORTEST_GAP)
        self.confirmed = self._reached = at
        self.cursors = cursors

    def reach(self, moment: datetime) -> None:
        self._reached = max(self._reached, moment)

    def confirm(self, moment: datetime) -> None:
        self.confirmed = max(self.confirmed, moment)
        self.reach(moment)
        if self.listed:
            self.complete_at = self.confirmed

    def doubt(self, state: str, detail: str) -> None:
        self.state, self.detail, self._reached = state, detail, self.confirmed

    def journal_span(self, longer_than: float = 0) -> None:
        """The next span starts where this one ends."""
        if self.start and self.confirmed - self.start > timedelta(seconds=longer_than):
            self._journal_span(self.start, self.confirmed)
            self.start = self.confirmed

    def break_off(self) -> None:
        """The stream cannot go on from its cursor. A gap lasts from here to the next list."""
        # Even a span of no length goes in. Without it, a first gap would pass for a later start.
        if self.start and self.confirmed >= self.start:
            self._journal_span(self.start, self.confirmed)
        self.start, self.cursors, self.listed, self.vacant = None, {}, False, False

    def pass_restore(self, restore: Restore) -> None:
        """A watch can resume on a restored etcd as if nothing had happened, so its proofs are void."""
        # A span that began later still goes in, with no length, so that what follows it is a gap.
        sure_until = max(restore.not_before, self.start or EPOCH)
        self.confirmed = self._reached = min(self.confirmed, sure_until)
        self.complete_at = self.complete_at and min(self.complete_at, restore.not_before)
        self.break_off()
        self.doubt("listing", "")
        self.epoch, self.witnesses = restore.epoch, []

    def miss(self, at: datetime) -> None:
        """A change observed at this time could not be kept, which leaves a gap."""
        now = datetime.now(UTC)
        self._missed += 1
        if self.start and self.confirmed >= self.start:
            end = max(self.start, min(self.confirmed, at))
            self._journal_span(self.start, end)
            self.start = end + _SHORTEST_GAP
        if self.start:
            self.start = max(self.start, now)

    def position(self) -> Position:
        return Position(
            self.kind,
            self.state,
            self.detail or (f"{self._missed} skipped as malformed; see the log" if self._missed else ""),
            self.api_version,
            self._scope,
            dict(self.cursors) if self.listed else {},
            self.start,
            self._reached if self.start and self._reached >= self.start else None,
            self.confirmed if self.start else None,
            self.epoch,
            self.witnesses,
        )

    def _journal_span(self, start: datetime, end: datetime) -> None:
        span = Span([self.kind], start, end, filtered=bool(self._scope))
        self._journal(Observation("self", datetime.now(UTC), span))
