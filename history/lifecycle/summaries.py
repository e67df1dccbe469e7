"""Parts of an object's state, as answers have them."""

from history.contract.objects.workloads import PodSetSummary
from history.contract.wire import ConditionSummary
from history.kubernetes.objects import Condition, Workload
from history.kubernetes.quantities import pod_set_requests


def condition_summaries(conditions: list[Condition]) -> list[ConditionSummary]:
    return [
        ConditionSummary(each.type, each.status, each.reason, each.message, each.last_transition_time)
        for each in conditions
    ]


def pod_set_summaries(workload: Workload) -> list[PodSetSummary]:
    admission, requests = workload.status.admission, pod_set_requests(workload)
    assigned = {each.name: each for each in admission.pod_set_assignments} if admission else {}
    return [
        PodSetSummary(
            name=each.name,
            count=each.count,
            admitted_count=assigned[each.name].count if each.name in assigned else None,
            requests=requests[each.name],
            flavors=assigned[each.name].flavors if each.name in assigned else {},
            images=[container.image for container in each.template.spec.containers],
        )
        for each in workload.spec.pod_sets
    ]
