"""Whether a restore of the cluster's etcd put an object back to an earlier state."""

from msgspec.structs import replace

from history.journal.observations import version_of
from history.kubernetes.objects import Condition, Config, Pod, State, Workload, by_type

# Once an object has one of these, it keeps it.
_LASTING = ("QuotaReserved", "Admitted", "Finished", "PodScheduled", "Complete", "Failed")
_POD_PROGRESS = {"Pending": 0, "Running": 1, "Succeeded": 2, "Failed": 2}


def same_content(one: State, other: State) -> bool:
    version = other.metadata.resource_version
    return replace(one, metadata=replace(one.metadata, resource_version=version)) == other


def went_back(before: State, after: State) -> bool:
    """Whether `after` cannot have followed from `before`.

    It may have been written again since the restore, so a higher version proves nothing.
    """
    if same_content(before, after):
        return False
    old, new = before.metadata, after.metadata
    if version_of(after) <= version_of(before) or new.generation < old.generation:
        return True
    if old.deletion_timestamp and not new.deletion_timestamp:
        return True
    if isinstance(before, Pod) and isinstance(after, Pod):
        if _POD_PROGRESS.get(after.status.phase, 2) < _POD_PROGRESS.get(before.status.phase, 0):
            return True
    elif isinstance(before, Config) and new.generation == old.generation != 0:
        return isinstance(after, Config) and before.spec != after.spec
    now = by_type(_conditions(after))
    return any(_undone(each, now.get(each.type)) for each in _conditions(before))


def _conditions(state: State) -> list[Condition]:
    return state.status.conditions if isinstance(state, Workload | Pod) else state.conditions


def _undone(before: Condition, after: Condition | None) -> bool:
    if after is None:
        return before.type in _LASTING
    old, new = before.last_transition_time, after.last_transition_time
    return bool(old and new and new < old)
