"""Tells whether a watch file has the Workloads of only some namespaces."""

from collections import defaultdict, deque
from datetime import datetime, timedelta
from math import inf

from msgspec import Raw, field

from history.kubernetes.objects import Kept, State, Workload
from history.kubernetes.trimming.decoding import decode
from history.times import EPOCH
from ingest.files.records import WatchLine

# Kueue updates a ClusterQueue's status about a second after its Workloads change, or two when it is busy.
_LASTING = timedelta(seconds=4)


class _Status(Kept):
    reserving_workloads: int = 0


class _ClusterQueue(Kept):
    status: _Status = field(default_factory=_Status)


class _Tally:
    """One ClusterQueue's own count of its Workloads with quota, against those that the file shows."""

    def __init__(self) -> None:
        self._shown = 0
        self._counted: int | None = None
        # A file that begins midway lacks those that got quota before it. They only ever become fewer.
        self._from_before: float = inf
        # How many the file lacked, from each change on, as far back as `_LASTING`.
        self._lacking: deque[tuple[datetime, int]] = deque()
        self._short_since: datetime | None = None
        self._lastingly_short: datetime | None = None

    def count(self, counted: int, at: datetime, *, listed: bool) -> None:
        if listed and self._counted is None:
            self._from_before = 0
        self._counted = counted
        # Only a fresh count can show a lack. The last one stands however long Kueue is down.
        if self._is_short(counted - self._shown, at):
            self._short_since = self._short_since or at

    def show(self, more: int, at: datetime) -> None:
        self._shown += more
        if self._counted is not None:
            self._is_short(self._counted - self._shown, at)

    def lastingly_short_since(self, now: datetime) -> datetime | None:
        lasts = self._short_since and now - self._short_since >= _LASTING
        return self._lastingly_short or (self._short_since if lasts else None)

    def _is_short(self, lacking: int, at: datetime) -> bool:
        recent = self._lacking
        if self._from_before:
            while len(recent) > 1 and at - recent[1][0] >= _LASTING:
                recent.popleft()
            if recent and at - recent[0][0] >= _LASTING:
                self._from_before = min(self._from_before, max(0, *(each for _, each in recent)))
            recent.append((at, lacking))
        if lacking > self._from_before:
            return True
        self._lastingly_short, self._short_since = self.lastingly_short_since(at), None
        return False


class Census:
    """Holds the Workloads with quota that the file shows against those that its ClusterQueues count."""

    def __init__(self) -> None:
        self.namespaces: set[str] = set()
        self._holders: dict[str, str] = {}
        self._tallies: dict[str, _Tally] = defaultdict(_Tally)
        self._has_workloads = self._has_queues = False

    def saw(self, line: WatchLine, state: State, at: datetime) -> None:
        change = line.type
        self.namespaces.add(state.metadata.namespace)
        if isinstance(state, Workload):
            self._saw_workload(state, at, deleted=change == "DELETED")
        elif state.kind == "ClusterQueue" and isinstance(line.object, Raw):
            self._has_queues = True
            # The count is not among the fields that are kept.
            counted = (
                0 if change == "DELETED" else decode(line.object, _ClusterQueue).status.reserving_workloads
            )
            self._tallies[state.metadata.name].count(counted, at, listed=change == "ADDED")

    def partial_since(self, end: datetime) -> datetime | None:
        """When the file first shows that it lacks Workloads, if it does."""
        if self._has_workloads and not self._has_queues and len(self.namespaces - {""}) == 1:
            return EPOCH
        times = (each.lastingly_short_since(end) for each in self._tallies.values())
        return min(filter(None, times), default=None)

    def _saw_workload(self, workload: Workload, at: datetime, *, deleted: bool) -> None:
        self._has_workloads = True
        admission, conditions = workload.status.admission, workload.status.conditions
        ended = deleted or any(each.type == "Finished" and each.holds for each in conditions)
        queue = admission.cluster_queue if admission and not ended else None
        former = self._holders.get(workload.metadata.uid)
        if queue == former:
            return
        if former is not None:
            del self._holders[workload.metadata.uid]
            self._tallies[former].show(-1, at)
        if queue is not None:
            self._holders[workload.metadata.uid] = queue
            self._tallies[queue].show(1, at)
