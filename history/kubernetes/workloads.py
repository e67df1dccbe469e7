"""What one state of a Workload says: what kind of Workload it is, and whether it holds quota."""

from history.kubernetes.objects import KUEUE, Workload

PARENT_OF_VARIANTS = KUEUE + "concurrent-admission-parent"


def is_true(workload: Workload, type_: str) -> bool:
    return any(each.type == type_ and each.holds for each in workload.status.conditions)


def holds_quota(workload: Workload) -> bool:
    return is_true(workload, "QuotaReserved") and not is_true(workload, "Finished")


def is_pod_group(workload: Workload) -> bool:
    metadata = workload.metadata
    owned_by_pods = not metadata.controller and any(each.kind == "Pod" for each in metadata.owner_references)
    return owned_by_pods or metadata.annotations.get(KUEUE + "is-group-workload") == "true"


def is_elastic(workload: Workload) -> bool:
    """Whether it is one of the slices that an elastic job leaves as it grows."""
    marks = ("elastic-job", "workload-slice-name", "workload-slice-replacement-for")
    return any(KUEUE + mark in workload.metadata.annotations for mark in marks) or any(
        each.reason == "WorkloadSliceReplaced" for each in workload.status.conditions
    )


def is_variant(workload: Workload) -> bool:
    """Under concurrent admission, one of the copies that are queued in their parent's place."""
    return any(owner.kind == "Workload" for owner in workload.metadata.owner_references)


def mirrors_a_variant(workload: Workload) -> bool:
    """Under concurrent admission only variants use quota. They copy their parent's labels, this one too."""
    return workload.metadata.labels.get(PARENT_OF_VARIANTS) == "true" and not is_variant(workload)
