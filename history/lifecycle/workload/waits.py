"""The one definition of a wait: from entering the queue to admission, or to leaving the queue without it.

Holding quota while admission checks run is part of it, and losing that quota to a Retry does not end it.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from datetime import timedelta

from history.lifecycle.workload.rows import Attempt, Phase, Wait
from history.times import NEVER


def waits_in(phases: list[Phase], attempts: list[Attempt], outcome: str | None) -> Iterator[Wait]:
    """`outcome` is the Workload's, if it has ended."""
    admissions = {each.admitted_at: each for each in attempts}
    waiting: list[Phase] = []
    admitted, unknown_until = False, None
    for phase in phases:
        if waiting and waiting[-1].ended_at != phase.started_at:
            # It left the queue, and a restore brought it back.
            yield _wait(waiting, "withdrawn", None)
            waiting = []
        admitted = phase.state == "admitted" or (admitted and phase.state in ("evicted", "unknown"))
        if phase.state in ("pending", "quota-reserved", "evicted") and not admitted:
            waiting.append(phase)
            continue
        if waiting and waiting[0].started_at == phase.started_at == unknown_until:
            # It ended as the unknown time did, so it began at some time in that.
            yield _wait(waiting, "unknown", None)
        elif waiting:
            ending = "deactivated" if phase.state == "on-hold" else phase.state
            yield _wait(waiting, ending, admissions.get(phase.started_at) if admitted else None)
        waiting = []
        if phase.state == "unknown":
            unknown_until = phase.ended_at
    if waiting:
        yield _wait(waiting, {None: "waiting", "unknown": "unknown"}.get(outcome, "withdrawn"), None)


def date_attempts(attempts: list[Attempt], waits: list[Wait]) -> None:
    """A wait counts once, for the attempt that it ended with, so attempts add up to the report."""
    for attempt, following in zip(attempts, [*attempts[1:], None], strict=False):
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


def _wait(phases: list[Phase], outcome: str, admission: Attempt | None) -> Wait:
    first, last = phases[0], phases[-1]
    queue = admission.cluster_queue if admission else last.cluster_queue
    running_at = admission.running_at if admission else None
    return Wait(queue, first.started_at, last.ended_at, running_at, outcome, _main_cause(phases))


def _main_cause(phases: list[Phase]) -> str:
    """The cause that took longest. For a wait that goes on, that is taken to be the present one."""
    spent: dict[str, timedelta] = defaultdict(timedelta)
    for phase in phases:
        if phase.cause:
            spent[phase.cause] += (phase.ended_at or NEVER) - phase.started_at
    return max(spent, key=lambda cause: spent[cause], default="other")
