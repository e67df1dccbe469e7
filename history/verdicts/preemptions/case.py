"""What is known of one preemption. Times are seconds since the epoch, and amounts are Kueue's units."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec import Struct

from history.kubernetes.messages.eviction import PREEMPTED
from history.kubernetes.objects import Workload, by_type
from history.kubernetes.quantities import Amounts
from history.kubernetes.specs import Slot
from history.lifecycle.life import Version
from history.verdicts.circumstances import LEAD

# Usage, by ClusterQueue and slot.
Usage = dict[tuple[str, Slot], int]


class Party(Struct, gc=False):
    """The victim or the preemptor."""

    queue: str | None
    # The effective priority that Kueue's Event or log gave.
    stated_priority: int | None
    # From the spec: as it was at the eviction. Beside a stated priority, the victim's is the last on record.
    priority: int | None
    created_at: float | None
    # An eviction can move a Workload back in its queue.
    ever_evicted: bool = False
    # Each state that Kueue may have seen. They are read only for a case that is not plainly in order.
    states: list[Workload] | None = None


class Bounds(NamedTuple):
    """Usage as Kueue may have seen it."""

    # All that was held at any time around then.
    held: Usage
    # What was held all that time.
    steady: Usage
    # What evicted Workloads still held just after it.
    leaving: Usage
    # Requests of waiting Workloads, by ClusterQueue and resource. Kueue charges an admission before it
    # writes it, and the write can fail.
    waiting: dict[tuple[str, str], int]


class PreemptionCase(Struct, gc=False):
    at: float
    # The oldest moment whose state Kueue may have decided on.
    since: float
    # Otherwise `at` is only the latest that it can be.
    timed: bool
    reason: str | None
    victim: Party
    preemptor: Party
    # Kueue's message named both queues, which it does from 0.15.
    queues_stated: bool
    held: dict[Slot, int]
    request: Amounts
    # Read only for a case whose usage is not plainly in order.
    bounds: Bounds | None = None
    # The victim's own condition shows the preemption. Known once the states are read.
    confirmed: bool = False

    def reach_back(self, since: float) -> None:
        """The evidence that was read for a shorter time no longer holds."""
        self.since, self.bounds = since, None
        self.victim.states = self.preemptor.states = None

    def recall(self, victims: Sequence[Version[Workload]], preemptors: Sequence[Version[Workload]]) -> None:
        """Picks out the states that Kueue may have seen, from all versions of the two."""
        flip = next((each for each in victims if self._is_shown_by(each.state)), None)
        self.confirmed = flip is not None
        # A watch that is catching up sees the eviction late, and so too the edits just before it.
        until = max(self.at, flip.observed_at.timestamp() if flip else self.at) + LEAD
        self.victim.states = _states_between(victims, self.since, until)
        self.preemptor.states = _states_between(preemptors, self.since, until)

    def _is_shown_by(self, workload: Workload) -> bool:
        evicted = by_type(workload.status.conditions).get("Evicted")
        if not (evicted and evicted.holds and evicted.reason == PREEMPTED and evicted.last_transition_time):
            return False
        return abs(evicted.last_transition_time.timestamp() - self.at) <= LEAD


def _states_between(versions: Sequence[Version[Workload]], since: float, until: float) -> list[Workload]:
    seen = [
        (each.observed_at.timestamp(), each.state) for each in versions if isinstance(each.state, Workload)
    ]
    earlier = [state for at, state in seen if at < since]
    return earlier[-1:] + [state for at, state in seen if since <= at <= until]
