"""Dates the objects in a dump: by their own times, and queues, Nodes and settings by their List."""

from collections.abc import Callable
from datetime import datetime, timedelta

from history.journal.observations import Observation
from history.kubernetes.events import Event
from history.kubernetes.objects import Config, Pod, State, Workload
from history.times import EPOCH, plausible
from ingest.files.interpreting.clock import Clock

_MOST_HELD = 50_000


def own_times(seen: State | Event) -> list[datetime]:
    """A dump of this object was taken after each of them."""
    if isinstance(seen, Event):
        return [seen.first_at, seen.last_at]
    conditions = seen.status.conditions if isinstance(seen, Workload | Pod) else seen.conditions
    times = [seen.metadata.creation_timestamp, *(each.last_transition_time for each in conditions)]
    if isinstance(seen, Config):
        times.append(seen.written_at)
    if due := plausible(seen.metadata.deletion_timestamp):
        # It is the end of the grace period, which may be still to come.
        times.append(due - timedelta(seconds=seen.metadata.deletion_grace_period_seconds))
    return list(filter(None, map(plausible, times)))


class ListDating:
    """An edit of a quota leaves no timestamp once kubectl has dropped `managedFields`. Dated by its own
    times, the edit would seem as old as the queue. But a List was taken after every time that is in it."""

    def __init__(self, add: Callable[[int, Observation], None], clock: Clock) -> None:
        self._add, self._clock = add, clock
        self._in_list = False
        self._newest = EPOCH
        self._held: list[tuple[int, Observation]] = []

    def add(self, line: int, observation: Observation) -> None:
        at = observation.observed_at
        if self._in_list and observation.source == "dump" and not self._clock.is_ahead(at):
            self._newest = max(self._newest, at)
            if isinstance(observation.object, Config):
                self._held.append((line, observation))
                if len(self._held) >= _MOST_HELD:
                    self._release()
                return
        self._add(line, observation)

    def pass_edge(self, *, in_list: bool) -> None:
        self._release()
        self._in_list, self._newest = in_list, EPOCH

    def _release(self) -> None:
        held, self._held = self._held, []
        for line, observation in held:
            observation.observed_at = self._newest
            self._add(line, observation)
