"""Dates the queues, Nodes and settings in a dump by the List that they are in."""

from collections.abc import Callable

from history.journal.observations import Observation
from history.kubernetes.objects import Config
from history.times import EPOCH

_MOST_HELD = 50_000


class DumpClock:
    """An edit of a quota leaves no timestamp once kubectl has dropped `managedFields`. Dated by its own
    times, the edit would seem as old as the queue. But a List was taken after every time that is in it."""

    def __init__(self, add: Callable[[int, Observation, int], None]) -> None:
        self._add = add
        self._in_list = False
        self._newest = EPOCH
        self._held: list[tuple[int, Observation, int]] = []

    def add(self, line: int, observation: Observation, size: int) -> None:
        if self._in_list and observation.source == "dump":
            self._newest = max(self._newest, observation.observed_at)
            if isinstance(observation.object, Config):
                self._held.append((line, observation, size))
                if len(self._held) >= _MOST_HELD:
                    self._release()
                return
        self._add(line, observation, size)

    def pass_edge(self, *, in_list: bool) -> None:
        self._release()
        self._in_list, self._newest = in_list, EPOCH

    def _release(self) -> None:
        held, self._held = self._held, []
        for line, observation, size in held:
            observation.observed_at = self._newest
            self._add(line, observation, size)
