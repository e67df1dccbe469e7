"""Tells whether a watch file has the Workloads of only some namespaces."""

from collections import Counter
from datetime import datetime, timedelta

from msgspec import Raw, field

from history.kubernetes.decoding import decode
from history.kubernetes.objects import Config, Kept, State, Workload
from history.times import EPOCH

# Kueue updates a ClusterQueue's status about a second after its Workloads change, or two when it is busy.
_LASTING = timedelta(seconds=4)


class _Status(Kept):
    reserving_workloads: int | None = None


class _ClusterQueue(Kept):
    status: _Status = field(default_factory=_Status)


class Census:
    """Holds the Workloads with quota that the file shows against those that its ClusterQueues count."""

    def __init__(self) -> None:
        self._namespaces: set[str] = set()
        self._holders: dict[str, str] = {}
        self._shown: Counter[str] = Counter()
        self._counted: dict[str, int | None] = {}
        self._short_since: dict[str, datetime] = {}
        self._lastingly_short: datetime | None = None

    def saw(self, state: State, raw: Raw, at: datetime, *, deleted: bool) -> None:
        if isinstance(state, Workload):
            self._saw_workload(state, at, deleted)
        elif isinstance(state, Config) and state.kind == "ClusterQueue":
            queue = state.metadata.name
            self._counted[queue] = 0 if deleted else decode(raw, _ClusterQueue).status.reserving_workloads
            self._compare(queue, at)

    def partial_since(self, end: datetime) -> datetime | None:
        """When the file first shows that it lacks Workloads, if it does."""
        if len(self._namespaces) == 1 and not self._counted:
            return EPOCH
        unsettled = [since for since in self._short_since.values() if end - since >= _LASTING]
        return min(filter(None, [self._lastingly_short, *unsettled]), default=None)

    def _saw_workload(self, workload: Workload, at: datetime, deleted: bool) -> None:
        self._namespaces.add(workload.metadata.namespace)
        admission, conditions = workload.status.admission, workload.status.conditions
        ended = deleted or any(each.type == "Finished" and each.holds for each in conditions)
        queue = admission.cluster_queue if admission and not ended else None
        former = self._holders.get(workload.metadata.uid)
        if queue == former:
            return
        if former is not None:
            del self._holders[workload.metadata.uid]
            self._shown[former] -= 1
            self._compare(former, at)
        if queue is not None:
            self._holders[workload.metadata.uid] = queue
            self._shown[queue] += 1
            self._compare(queue, at)

    def _compare(self, queue: str, at: datetime) -> None:
        if (self._counted.get(queue) or 0) > self._shown[queue]:
            self._short_since.setdefault(queue, at)
        elif (since := self._short_since.pop(queue, None)) and at - since >= _LASTING:
            self._lastingly_short = min(since, self._lastingly_short or since)
