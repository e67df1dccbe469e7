"""The one definition of a wait: from entering the queue to admission, or to leaving the queue without it.

Holding quota while admission checks run is part of it, and losing that quota to a Retry does not end it.
"""

from bisect import bisect_right
from collections.abc import Iterator, Mapping
from datetime import datetime, timedelta

from msgspec import Struct

from history.lifecycle.workload.rows import Attempt, Phase, Wait
from history.times import NEVER


class WaitJoiner(Struct):
    """Joins phases into waits, one phase at a time."""

    # The wait that has begun, if one has, and the time that it has spent on each cause.
    wait: Wait | None = None
    spent: dict[str, timedelta] = {}
    admitted: bool = False
    unknown_until: datetime | None = None

    def add(self, phase: Phase, admissions: Mapping[datetime | None, Attempt]) -> Iterator[Wait]:
        """Yields the wait that this phase ends, if it ends one. `admissions` are by their time."""
        if self.wait and self.wait.ended_at != phase.started_at:
            # It left the queue, and a restore brought it back.
            yield from self._end("withdrawn")
        self.admitted = phase.state == "admitted" or (self.admitted and phase.state in ("evicted", "unknown"))
        if phase.state in ("pending", "quota-reserved", "evicted") and not self.admitted:
            started_at = self.wait.started_at if self.wait else phase.started_at
            self.wait = Wait(phase.cluster_queue, started_at, phase.ended_at, None, "", "")
            if phase.cause:
                length = (phase.ended_at or NEVER) - phase.started_at
                self.spent[phase.cause] = self.spent.get(phase.cause, timedelta()) + length
        elif self.wait and self.wait.started_at == phase.started_at == self.unknown_until:
            # The whole wait lay in the unknown time that has just ended, so its length is not known.
            yield from self._end("unknown")
        elif self.wait:
            if self.admitted and (admission := admissions.get(phase.started_at)):
                self.wait.cluster_queue, self.wait.running_at = admission.cluster_queue, admission.running_at
            yield from self._end("deactivated" if phase.state == "on-hold" else phase.state)
        if phase.state == "unknown":
            self.unknown_until = phase.ended_at

    def finish(self, outcome: str | None) -> Iterator[Wait]:
        """`outcome` is the Workload's, if it has ended."""
        return self._end({None: "waiting", "unknown": "unknown"}.get(outcome, "withdrawn"))

    def _end(self, outcome: str) -> Iterator[Wait]:
        if wait := self.wait:
            # The cause that took longest. For a wait that goes on, that is the present one.
            wait.outcome, wait.cause = outcome, max(self.spent, key=self.spent.__getitem__, default="other")
            self.wait, self.spent = None, {}
            yield wait


def date_attempts(attempts: list[Attempt], waits: list[Wait]) -> None:
    """A wait counts once, for the attempt that it ended with, so attempts add up to the report."""
    for attempt, following in zip(attempts, [*attempts[1:], None], strict=False):
        if attempt.wait_seconds is not None:
            continue
        index = bisect_right(waits, attempt.reserved_at, key=lambda wait: wait.started_at)
        # An eviction in the very write that admits begins the next wait at the same moment.
        if index > 1 and waits[index - 2].ended_at == attempt.admitted_at == attempt.reserved_at:
            index -= 1
        wait = waits[index - 1] if index else None
        if wait is None or (wait.ended_at or NEVER) < attempt.reserved_at:
            attempt.wait_seconds = 0.0
            continue
        attempt.queued_at = wait.started_at
        tried_again = (
            following and not attempt.admitted_at and following.reserved_at <= (wait.ended_at or NEVER)
        )
        if tried_again or (wait.ended_at or NEVER) > (attempt.ended_at or NEVER):
            attempt.wait_seconds = 0.0
        elif wait.ended_at:
            attempt.wait_seconds = (wait.ended_at - wait.started_at).total_seconds()
