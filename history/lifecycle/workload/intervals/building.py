"""Builds the intervals that reports read: a Workload's attempts, phases, waits and charges."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from copy import copy
from datetime import datetime
from operator import attrgetter

from msgspec.structs import replace

from history.lifecycle.facts import Fact
from history.lifecycle.workload.intervals.bindings import QueueBinding
from history.lifecycle.workload.intervals.phases import OpenIntervals, PhaseReader
from history.lifecycle.workload.intervals.runs import PodRun, place_pods, within
from history.lifecycle.workload.intervals.waits import WaitJoiner, date_attempts
from history.lifecycle.workload.rows import Attempt, Phase, Wait
from history.times import EPOCH, NEVER, Period, unless_never


class Intervals:
    def __init__(
        self,
        facts: list[Fact],
        pods: Sequence[PodRun],
        bindings: Sequence[QueueBinding],
        *,
        elastic: bool = False,
        start: OpenIntervals | None = None,
    ) -> None:
        """With a `start`, which is changed in place, the rows begin with those that were open then."""
        start = start or OpenIntervals()
        self._reader = reader = PhaseReader(start)
        reader.read(facts)
        self.outcome, self.attempts, self.attempt_count = (
            reader.outcome,
            reader.attempts,
            reader.attempt_count,
        )
        self.ended_at = reader.end.at if reader.end else None
        self.final_state = reader.end.type if reader.end else None
        self.binding = start.binding
        self._runs = _place_pods(reader, pods, start, elastic)
        bound = self._bind_and_join(bindings, start.waiting)
        date_attempts(self.attempts, self.waits)
        _complete_evictions(facts, self.attempts, bound)
        self.phases = list(_with_running(bound, [run for each in self._runs.values() for run in each]))
        # A life that took no time has no phases, but still has a queue.
        self.last_phase = (self.phases or bound)[-1]
        self.charges = list(reader.held.charges(self._runs))
        # The most that it can have held, beyond its charges, while its state was not known.
        self.unknown_charges = list(reader.perhaps_held.charges({}))

    def open_at(self, moment: datetime) -> OpenIntervals | None:
        """After facts and Pods up to this moment. None while later facts can still reach further back."""
        left = self._reader.open_at(moment)
        if left is None or self._last_closed_wait_ended_at == self._reader.phases[-1].started_at:
            return None
        if left.attempt:
            # Two runs, since each but an attempt's first begins a row of charges.
            left.runs = within(self._runs[left.attempt.number], EPOCH, moment)[-2:]
        left.waiting, left.binding = self._waiting_before_last, self.binding
        return left

    def _bind_and_join(self, bindings: Sequence[QueueBinding], waiting: WaitJoiner) -> list[Phase]:
        """Returns the phases with their ClusterQueues, and joins them into `waits`."""
        phases = list(zip(self._reader.phases, self._reader.local_queues, strict=True))
        self.binding.admitted_by |= {
            name: phase.cluster_queue for phase, name in phases if phase.cluster_queue
        }
        admissions = {each.admitted_at: each for each in self.attempts}
        bound: list[Phase] = []
        self.waits: list[Wait] = []
        for phase, local_queue in phases:
            if phase is phases[-1][0]:
                self._waiting_before_last = replace(
                    waiting, wait=copy(waiting.wait), spent=dict(waiting.spent)
                )
                self._last_closed_wait_ended_at = self.waits[-1].ended_at if self.waits else None
            for piece in self.binding.bind(phase, local_queue, bindings):
                bound.append(piece)
                self.waits += waiting.add(piece, admissions)
        self.waits += waiting.finish(self.outcome)
        return bound


def _place_pods(
    reader: PhaseReader, pods: Sequence[PodRun], start: OpenIntervals, elastic: bool
) -> dict[int, list[Period]]:
    """By the attempt's number, the periods in which any of its Pods ran."""
    scheduled = sorted((pod for pod in pods if pod.scheduled_at), key=attrgetter("scheduled_at"))
    runs = {}
    for attempt in reader.attempts:
        earlier = start.runs if attempt is start.attempt else []
        inherits = elastic or attempt.number in reader.restored
        runs[attempt.number] = place_pods(attempt, scheduled, reader.ready, earlier, inherits=inherits)
    return runs


def _complete_evictions(facts: list[Fact], attempts: list[Attempt], phases: list[Phase]) -> None:
    """Gives each the nodes of its attempt or, if it ended none, the queue in which the Workload was."""
    nodes = {each.number: each.nodes for each in attempts}
    for fact in facts:
        if fact.eviction and fact.eviction.attempt:
            fact.eviction.nodes = nodes[fact.eviction.attempt]
        elif fact.eviction and not fact.eviction.cluster_queue:
            index = bisect_right(phases, fact.at, key=attrgetter("started_at"))
            fact.eviction.cluster_queue = phases[max(index - 1, 0)].cluster_queue or None


def _with_running(phases: list[Phase], runs: list[Period]) -> Iterator[Phase]:
    """Cuts each `admitted` phase where Pods ran, and drops the phases that took no time."""
    for phase in phases:
        start, end = phase.started_at, phase.ended_at or NEVER
        for since, until in within(runs, start, end) if phase.state == "admitted" else ():
            if start < since:
                yield Phase("admitted", "", phase.cluster_queue, start, since)
            yield Phase("running", "", phase.cluster_queue, since, unless_never(until))
            start = until
        if start < end:
            yield replace(phase, started_at=start)
