"""Where one stream stands, and which time it has covered."""

from collections.abc import Callable
from datetime import UTC, datetime, timedelta

from history.journal.epochs import Restore
from history.journal.filters import filter_in
from history.journal.observations import Observation, Span, left_out_by
from history.times import EPOCH, SECOND
from store.recording.streams import Position

# Spans less than a second apart count as one.
_SHORTEST_GAP = 1.001 * SECOND


class Progress:
    """A watch that looks idle may be dead. So the span is shown up to `reached`, but journalled only up to
    `confirmed`, the last moment before which every change is known to have arrived."""

    def __init__(
        self,
        stored: Position,
        scope: str,
        journal: Callable[[Observation], None],
        watched_namespace: str = "",
    ) -> None:
        self._namespace, self._watched_namespace = stored.namespace, watched_namespace
        self.kind, self._scope, self._journal = stored.kind, stored.scope, journal
        self.state, self.detail, self.api_version = "listing", "", stored.api_version
        self.cursor = stored.cursors.get(watched_namespace, "")
        # A cursor is worth storing only once the list that it follows is committed.
        self.listed = bool(self.cursor)
        self.start = stored.covered_from
        self.confirmed = self._reached = stored.confirmed_at or EPOCH
        # No object that the journal holds as live was deleted before this.
        self.complete_at = stored.confirmed_at if self.listed else None
        # The kind did not exist, and so nothing of it could be missed.
        self.vacant = bool(stored.covered_from) and not stored.api_version
        self._missed = 0
        # The cursor and the witnesses hold only within this epoch.
        self.epoch, self.witnesses = stored.epoch, stored.witnesses
        self.missed_until = stored.missed_until
        self._began_at = datetime.now(UTC)
        # What a filter leaves out, or lets in again, changes only once the journal has a span of it.
        self._owes_span = stored.scope != scope or bool(scope and not stored.covered_from)
        if stored.scope != scope:
            self.complete_at = None
            self.break_off()
            self._scope, self.witnesses = scope, []

    def begin(self, at: datetime, cursor: str) -> None:
        self.start = max(at, self.confirmed + _SHORTEST_GAP)
        self.confirmed = self._reached = at
        self.cursor = cursor

    def reach(self, moment: datetime) -> None:
        self._reached = max(self._reached, moment)

    def confirm(self, moment: datetime) -> None:
        self.confirmed = max(self.confirmed, moment)
        self.reach(moment)
        if self.listed:
            self.complete_at = self.confirmed

    def doubt(self, state: str, detail: str) -> None:
        """Takes back what was shown as covered but never confirmed."""
        self.state, self.detail, self._reached = state, detail, self.confirmed

    def journal_span(self, longer_than: float = 0) -> None:
        """Journals the confirmed span if it is this long, or if the journal is waiting for it."""
        if not self.start or self.confirmed < self.start:
            return
        # Until the journal says so, what lives in a namespace that was missed counts as lost.
        is_back = self.missed_until and self.missed_until < self.confirmed
        if (self._owes_span or is_back) and (self.listed or self.vacant):
            self._journal_confirmed()
            self._owes_span, self.missed_until = False, None if is_back else self.missed_until
        elif self.confirmed - self.start > timedelta(seconds=longer_than):
            self._journal_confirmed()

    def journal_lapse(self, longer_than: float = 0) -> None:
        """Says that the record goes on without this namespace. It says so again only after this long."""
        now = datetime.now(UTC)
        if self.missed_until and self.confirmed < self.missed_until > now - timedelta(seconds=longer_than):
            return
        self._journal_confirmed()
        since = max(self.confirmed, self.missed_until or EPOCH)
        self._journal_span(min(now, self._began_at if since == EPOCH else since), now, missed=True)
        self.missed_until = now

    def break_off(self) -> None:
        """The stream cannot go on from its cursor. A gap lasts from here to the next list."""
        # Even a span of no length goes in. Without it, a first gap would pass for a later start.
        self._journal_confirmed()
        self.start, self.cursor, self.listed, self.vacant = None, "", False, False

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
            {self._watched_namespace: self.cursor} if self.listed else {},
            self.start,
            self._reached if self.start and self._reached >= self.start else None,
            self.confirmed if self.start else None,
            self.epoch,
            self.witnesses,
            self._namespace,
            self.missed_until,
        )

    def _journal_confirmed(self) -> None:
        """The next span starts where this one ends."""
        if self.start and self.confirmed >= self.start:
            self._journal_span(self.start, self.confirmed)
            self.start = self.confirmed

    def _journal_span(self, start: datetime, end: datetime, *, missed: bool = False) -> None:
        span = Span([self.kind], start, end, bool(self._scope), self._namespace, missed)
        # The filter first: the span alone would vouch for every namespace.
        if not self._namespace and (only := filter_in(self._scope)):
            self._journal(Observation("self", datetime.now(UTC), left_out_by(only, [self.kind], start, end)))
        self._journal(Observation("self", datetime.now(UTC), span))
