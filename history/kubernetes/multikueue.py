"""What MultiKueue writes: on a worker's copy of a Workload, and on the manager's original."""

import re
from datetime import timedelta

from history.kubernetes.objects import KUEUE, Workload

CONTROLLER = KUEUE + "multikueue"
# The label that only a copy has.
ORIGIN = KUEUE + "multikueue-origin"
# The reasons of a copy's eviction, when the manager has evicted the original.
BY_THE_MANAGER = ("DeactivatedDueToEvictedOnManagerCluster", "EvictedOnManagerCluster")
# No UID ties a copy to its original, only the name and the time. Two clusters' clocks may be this far apart.
SKEW = timedelta(seconds=10)

_WORKER = re.compile(r'The workload (?:got reservation|was admitted) on "([\w.-]{1,253})"')


def is_copy(workload: Workload) -> bool:
    return ORIGIN in workload.metadata.labels


def worker_of(original: Workload) -> str | None:
    """The manager's name for the worker that has admitted it. Before 0.13 only the check's message has it."""
    said = (_WORKER.match(each.message) for each in original.status.admission_checks if each.state == "Ready")
    return original.status.cluster_name or next((each[1] for each in said if each), None)
