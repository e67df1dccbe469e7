"""What a replay takes from the record: when each Workload came, what it asked for and how long it needed.

Times are seconds since the epoch. The time of what has not happened is infinite.
"""

from collections import defaultdict
from collections.abc import Sequence
from math import inf
from typing import Literal, NamedTuple

from msgspec import Struct

from history.admission.state.topology import Placement
from history.admission.state.workloads import Reservation, WorkloadInfo
from history.kubernetes.messages.eviction import PREEMPTED
from history.kubernetes.specs import Slot, to_units

FINISHED = ("succeeded", "failed", "finished", "replaced")
# In these states a Workload is not pending.
STATES_OF_A_PAUSE = ("deactivated", "on-hold", "unknown")
# With these causes it is pending, but in no line.
CAUSES_OF_A_PAUSE = ("backoff", "admission-check", "gated")
# Evictions that follow from the queues' specs, so a replay makes its own.
_FROM_SPECS = (PREEMPTED, "ClusterQueueStopped", "LocalQueueStopped")
_FAILURES_TO_START = ("PodsReadyTimeout", "AdmissionCheck")

# A Workload of Pods that have no owner. Kueue evicts Pods by deleting them, and nothing makes these again.
Plain = Literal["pod", "group"] | None


class RecordedAttempt(NamedTuple):
    queue: str
    reserved_at: float
    # When its first Pod ran or, with none on record, when it was admitted.
    started_at: float
    ran: bool
    evicted_at: float
    reason: str
    ended_at: float


class Pause(NamedTuple):
    """A phase in which no quota would have helped."""

    state: str
    started_at: float
    ended_at: float


class RecordedCharge(NamedTuple):
    flavor: str
    resource: str
    amount: float
    started_at: float
    ended_at: float


class RecordedWorkload(Struct, gc=False):
    """One Workload's rows."""

    uid: str
    queue: str
    created_at: float
    ended_at: float
    outcome: str | None
    # What it asked for, from each moment on.
    requests: list[tuple[float, WorkloadInfo]] = []
    attempts: list[RecordedAttempt] = []
    pauses: list[Pause] = []
    # Only if it held quota at the window's start, or if its charge changed during an attempt.
    charges: list[RecordedCharge] = []
    placement: Placement = {}
    plain: Plain = None


class Arrival(Struct, gc=False):
    at: float
    info: WorkloadInfo
    # The ClusterQueue on record, for as long as its LocalQueue is not.
    queue: str
    # The running time that it needs or, unless that is `known`, the longest that it ran without finishing.
    seconds: float
    known: bool
    ever_ran: bool
    # Attempt by attempt, the time from the reservation to running, and from an eviction to the release.
    starts: list[float]
    stops: list[float]
    # The same for evictions that came before its Pods ran, which are over sooner.
    early_stops: list[float]
    # When something other than its own work ended it, and whether Kueue called that finished.
    withdrawn_at: float
    ends_finished: bool
    edits: list[tuple[float, WorkloadInfo]]
    pauses: list[Pause]
    # Attempts that something other than a preemption ended.
    interruptions: list[RecordedAttempt]
    # Up to then, its Pods or its admission checks never got ready.
    stuck_until: float
    # After so much running time, the part of each resource that it still holds.
    shrinks: list[tuple[float, dict[str, float]]]
    # None too if the record shows that somebody made its Pods again.
    plain: Plain = None
    # At the window's start: what it holds, and when it lets go if it has been evicted.
    holding: Reservation | None = None
    released_at: float = inf


def arrival_of(recorded: RecordedWorkload, since: float, horizon: float) -> Arrival:
    """Running times are taken from all that is known up to `horizon`, even past the window's end."""
    pauses, ended_at, outcome = recorded.pauses, recorded.ended_at, recorded.outcome
    if pauses and pauses[-1].state == "unknown" and pauses[-1].ended_at >= ended_at:
        # It was lost in a gap, and nothing is counted of it from then on.
        pauses, ended_at, outcome = pauses[:-1], pauses[-1].started_at, None
    # An attempt that was over by the window's start tells only how long the job can run.
    attempts = [each for each in recorded.attempts if each.ended_at > since]
    has_pods = any(each.ran for each in recorded.attempts)
    ran = [each for each in recorded.attempts if each.ran or not (has_pods or _failed_to_start(each))]
    seconds, longest = max(
        ((_running_time(each, min(ended_at, horizon)), each) for each in ran), default=(0.0, None)
    )
    completed = outcome in FINISHED and bool(attempts) and attempts[-1].ended_at >= ended_at
    if completed:
        # A slice runs until the next one takes over.
        seconds = inf if outcome == "replaced" else max(seconds, ended_at - attempts[-1].started_at)
    stops: dict[bool, list[float]] = {True: [], False: []}
    for each in attempts:
        if each.evicted_at <= each.ended_at < ended_at:
            is_early = has_pods and not (each.ran and each.started_at <= each.evicted_at)
            stops[is_early].append(each.ended_at - each.evicted_at)
    requests = [info for at, info in recorded.requests if at <= since] or [recorded.requests[0][1]]
    arrival = Arrival(
        at=max(recorded.created_at, since),
        info=requests[-1],
        queue=recorded.queue,
        seconds=seconds,
        known=completed,
        ever_ran=bool(recorded.attempts),
        starts=[min(each.started_at, each.ended_at) - each.reserved_at for each in attempts if _timed(each)],
        stops=stops[False],
        early_stops=stops[True],
        withdrawn_at=inf if completed else min(ended_at, horizon),
        ends_finished=outcome in FINISHED,
        edits=[each for each in recorded.requests[1:] if each[0] > since],
        pauses=[each for each in pauses if each.ended_at > since],
        interruptions=[
            each for each in attempts if since <= each.evicted_at < inf and each.reason not in _FROM_SPECS
        ],
        stuck_until=max(map(_stuck_until, attempts), default=-inf),
        shrinks=_shrinks(longest, recorded.charges) if longest and recorded.charges else [],
        plain=recorded.plain if sum(each.ran for each in recorded.attempts) < 2 else None,
    )
    if attempts and attempts[0].reserved_at < since:
        _hold(arrival, attempts[0], recorded, since)
    return arrival


def _hold(arrival: Arrival, attempt: RecordedAttempt, recorded: RecordedWorkload, since: float) -> None:
    """It held quota as the window began, unless it was deactivated or lost."""
    if usage := _held(recorded.charges, since):
        evicted = attempt.evicted_at < since
        # The order of victims goes by whole seconds.
        arrival.holding = Reservation(
            attempt.queue, attempt.reserved_at // 1, usage, recorded.placement, evicted
        )
        arrival.at, arrival.released_at = attempt.reserved_at, attempt.ended_at if evicted else inf


def _failed_to_start(attempt: RecordedAttempt) -> bool:
    return attempt.reason in _FAILURES_TO_START and not attempt.ran


def _stuck_until(attempt: RecordedAttempt) -> float:
    never_admitted = attempt.started_at == attempt.ended_at == attempt.evicted_at == inf
    return attempt.evicted_at if never_admitted or _failed_to_start(attempt) else -inf


def _timed(attempt: RecordedAttempt) -> bool:
    """Whether it shows how long the Workload takes to start. One that was evicted first does not."""
    return attempt.ran or (attempt.evicted_at == inf and min(attempt.started_at, attempt.ended_at) < inf)


def _running_time(attempt: RecordedAttempt, until: float) -> float:
    return max(0.0, min(attempt.evicted_at, attempt.ended_at, until) - attempt.started_at)


def _held(charges: Sequence[RecordedCharge], moment: float) -> dict[Slot, int]:
    return {
        (each.flavor, each.resource): to_units(each.resource, each.amount)
        for each in charges
        if each.started_at <= moment < each.ended_at
    }


def _shrinks(
    attempt: RecordedAttempt, charges: Sequence[RecordedCharge]
) -> list[tuple[float, dict[str, float]]]:
    amounts: dict[float, dict[str, float]] = defaultdict(lambda: defaultdict(float))
    for each in charges:
        if attempt.reserved_at <= each.started_at < attempt.ended_at:
            amounts[each.started_at][each.resource] += each.amount
    steps = sorted(amounts.items())
    return [
        (max(0.0, at - attempt.started_at), {name: held[name] / whole for name, whole in steps[0][1].items()})
        for (at, held), (_, before) in zip(steps[1:], steps, strict=False)
        if any(held[name] < before[name] for name in before)
    ]
