"""What a Workload holds in a state that a restore brought back."""

from history.kubernetes.objects import Workload, by_type
from history.kubernetes.workloads import holds_quota, is_true


def keeps_reservation(before: Workload | None, after: Workload) -> bool:
    """Whether the restored state, `after`, still has the reservation that was made in `before`."""
    if before is None or not holds_quota(after):
        return False
    old, new = (by_type(each.status.conditions).get("QuotaReserved") for each in (before, after))
    return bool(old and new and old.last_transition_time == new.last_transition_time)


def state_in_words(workload: Workload) -> str:
    if is_true(workload, "Finished"):
        return "finished"
    if not holds_quota(workload):
        return "pending" if workload.spec.active else "deactivated"
    admission = workload.status.admission
    where = f" in ClusterQueue {admission.cluster_queue}" if admission else ""
    return ("admitted" if is_true(workload, "Admitted") else "holding quota") + where
