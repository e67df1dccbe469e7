"""A Workload as the scheduler sees it: what it asks for, its place in the order, and what it holds."""

from collections.abc import Callable, Iterator
from datetime import datetime
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct

from history.admission import settings as switches
from history.admission.configuration import Configuration, Limits, LocalQueueKey
from history.admission.results import WHILE_BORROWING, Held, OutOfRange
from history.admission.settings import KueueSettings
from history.admission.topology import Placement, placement_of
from history.kubernetes.objects import KUEUE, Conditions, PodSet, PodSpec, Workload, by_type
from history.kubernetes.quantities import (
    Amounts,
    Defaults,
    charged,
    container_requests,
    mirrors_a_variant,
    parse_quantities,
    pod_requests,
)
from history.kubernetes.specs import Slot, to_units

BOOST = KUEUE + "priority-boost"
REQUEUING_REASONS = ("AdmissionCheck", "PodsReadyTimeout")

_encode = msgspec.json.Encoder(order="deterministic").encode
_SKIPPED = ("Workload no longer fits after", "Workload has overlapping preemption targets")
# Kueue requeues these by itself as soon as the cause is gone.
_LIFTED_WITH_CAUSE = ("ClusterQueueStopped", "LocalQueueStopped", "Deactivated", "InactiveWorkload")


class PodSetRequest(NamedTuple):
    name: str
    # Less those that are reclaimable.
    pods: int
    min_pods: int
    # For one Pod, in Kueue's units: what is charged to quota, and what it takes of a Node.
    quota: dict[str, int]
    room: dict[str, int]
    spec: PodSpec
    topology: dict[str, Any]


class Reservation(Struct, gc=False):
    queue: str
    at: float
    usage: dict[Slot, int]
    placement: Placement = {}
    evicted: bool = False
    # None where Kueue does not wait for Pods.
    pods_ready: bool | None = None


class WorkloadInfo(Struct, gc=False):
    """Treat it as frozen: to change one, `put` a copy."""

    uid: str
    local_queue: LocalQueueKey
    # With its boost.
    priority: int
    # The timestamp by which it is ordered.
    queued_at: float
    pod_sets: tuple[PodSetRequest, ...]
    # Equal for Workloads that the scheduler cannot tell apart, but for their priority.
    shape: bytes
    state: Workload
    reservation: Reservation | None = None
    held: Held | None = None
    out_of_range: OutOfRange | None = None
    # The name of the slice that it replaces.
    replaces: str = ""
    # The request is Kueue's own figure.
    stated: bool = False
    # The switches that its priority or its timestamp went by.
    switches: tuple[str, ...] = ()

    @property
    def closed_gates(self) -> tuple[str, ...]:
        open_ = {
            each.get("name") for each in self.state.status.preemption_gates if each.get("position") == "Open"
        }
        return tuple(each.name for each in self.state.spec.preemption_gates if each.name not in open_)

    @property
    def lost_race(self) -> bool:
        """Kueue's last word is that an earlier entry of a cycle took its quota or its victims."""
        conditions = self.state.status.conditions
        return any(each.type == "QuotaReserved" and each.message.startswith(_SKIPPED) for each in conditions)

    @property
    def allowed_flavors(self) -> list[str]:
        """For a variant under concurrent admission. Otherwise empty."""
        listed = self.state.metadata.annotations.get(KUEUE + "workload-allowed-resource-flavors")
        return listed.split(",") if listed else []


def is_finished(workload: Workload) -> bool:
    return any(each.type == "Finished" and each.holds for each in workload.status.conditions)


def info_of(workload: Workload, configuration: Configuration, now: datetime) -> WorkloadInfo:
    metadata, conditions = workload.metadata, by_type(workload.status.conditions)
    settings, limits = configuration.settings, configuration.limits.get(metadata.namespace)
    stated = _stated_requests(workload, conditions)
    pod_sets = tuple(_request(workload, each, stated, configuration) for each in workload.spec.pod_sets)
    reservation = _reservation(workload, conditions)
    replaced = metadata.annotations.get(KUEUE + "workload-slice-replacement-for", "")
    read: list[str] = []

    def on(switch: str) -> bool:
        read.append(switch)
        return settings.on(switch)

    return WorkloadInfo(
        metadata.uid,
        (metadata.namespace, workload.spec.queue_name),
        priority_of(workload, on),
        queue_time_of(workload, on),
        pod_sets,
        _encode(list(map(_shape, pod_sets))),
        workload,
        reservation,
        None if reservation else _held(workload, conditions, now, settings),
        None if reservation else next(_out_of_range(workload, limits), None),
        replaced.rpartition("/")[2],
        bool(stated),
        tuple(read),
    )


def priority_of(workload: Workload, on: Callable[[str], bool]) -> int:
    try:
        boost = int(workload.metadata.annotations.get(BOOST, "0"))
    except ValueError:
        boost = 0
    return workload.spec.priority + (boost if boost and on(switches.PRIORITY_BOOST) else 0)


def sends_to_the_back(eviction: str, on: Callable[[str], bool]) -> bool:
    """By the reason of the eviction."""
    return eviction in REQUEUING_REASONS and (
        eviction == "AdmissionCheck" or not on(switches.REQUEUE_BY_CREATION)
    )


def queue_time_of(workload: Workload, on: Callable[[str], bool]) -> float:
    """Its creation, unless an eviction has sent it to the back. An ordinary preemption does not."""
    for each in workload.status.conditions:
        if not (each.holds and each.last_transition_time):
            continue
        if each.type == "Evicted" and sends_to_the_back(each.reason, on):
            return each.last_transition_time.timestamp()
        if (each.type, each.reason) == ("Preempted", WHILE_BORROWING) and not on(switches.PRIORITY_SORTING):
            return each.last_transition_time.timestamp() + 0.001
    created = workload.metadata.creation_timestamp
    return created.timestamp() if created else 0.0


def _stated_requests(workload: Workload, conditions: Conditions) -> dict[str, tuple[Amounts, int | None]]:
    """Kueue's own totals by pod set, with the number of Pods if it says. They beat any computed here."""
    if admission := workload.status.admission:
        assigned = admission.pod_set_assignments
        return {each.name: (parse_quantities(each.resource_usage), each.count) for each in assigned}
    refusal = conditions.get("QuotaReserved")
    if refusal and 0 < refusal.observed_generation < workload.metadata.generation:
        return {}
    return {each.name: (parse_quantities(each.resources), None) for each in workload.status.resource_requests}


def _request(
    workload: Workload,
    pod_set: PodSet,
    stated: dict[str, tuple[Amounts, int | None]],
    configuration: Configuration,
) -> PodSetRequest:
    spec, limits = pod_set.template.spec, configuration.limits.get(workload.metadata.namespace)
    reclaimable = sum(each.count for each in workload.status.reclaimable_pods if each.name == pod_set.name)
    pods = max(0, pod_set.count - reclaimable)
    amounts = pod_requests(spec, limits.defaults if limits else Defaults())
    if not spec.overhead:
        for resource, amount in configuration.overheads.get(spec.runtime_class_name, {}).items():
            amounts[resource] = amounts.get(resource, 0.0) + amount
    totals, counted = stated.get(pod_set.name, ({}, None))
    counted = pods if counted is None else counted
    if totals and counted > 0:
        quota = {resource: to_units(resource, total) // counted for resource, total in totals.items()}
    else:
        quota = _units(_transformed(amounts, configuration.settings))
    # Whether Pods are charged is up to the ClusterQueue.
    quota.pop("pods", None)
    least = pods if pod_set.min_count is None else max(0, min(pods, pod_set.min_count))
    room = {resource: units for resource, units in _units(amounts).items() if units > 0} | {"pods": 1}
    return PodSetRequest(pod_set.name, pods, least, quota, room, spec, pod_set.topology_request)


def _units(amounts: Amounts) -> dict[str, int]:
    return {resource: max(0, to_units(resource, amount)) for resource, amount in amounts.items()}


def _transformed(amounts: Amounts, settings: KueueSettings) -> Amounts:
    counted = {
        name: each for name, each in amounts.items() if not name.startswith(settings.excluded_prefixes)
    }
    result: Amounts = {}
    for name, amount in counted.items():
        rule = settings.transformations.get(name)
        outputs = [(name, amount)] if rule is None or rule.retains_input else []
        if rule:
            scaled = amount * counted.get(rule.multiply_by, 1.0)
            outputs += [(output, scaled * factor) for output, factor in rule.outputs.items()]
        for output, each in outputs:
            result[output] = result.get(output, 0.0) + each
    return result


def _shape(request: PodSetRequest) -> object:
    spec = request.spec
    ports = [each.ports for each in (*spec.init_containers, *spec.containers)]
    where = spec.node_selector, spec.affinity, spec.tolerations, spec.topology_spread_constraints
    return request[:5], request.topology, ports, where, spec.runtime_class_name, spec.resource_claims


def _out_of_range(workload: Workload, limits: Limits | None) -> Iterator[OutOfRange]:
    defaults = limits.defaults if limits else Defaults()
    for pod_set in workload.spec.pod_sets:
        spec = pod_set.template.spec
        # Each with its scope, its requests and its limits.
        parts = [("Pod", pod_requests(spec, defaults), Amounts())] if limits else []
        for container in (*spec.init_containers, *spec.containers):
            own = parse_quantities(container.resources.limits) if container.resources else {}
            parts.append(("Container", container_requests(container, defaults), defaults.limits | own))
        for scope, requests, ceilings in parts:
            least, most = (limits.least.get(scope, {}), limits.most.get(scope, {})) if limits else ({}, {})
            for resource, request in requests.items():
                ceiling = ceilings.get(resource, request)
                if request > ceiling:
                    yield OutOfRange(pod_set.name, scope, "limit", resource, request, ceiling)
                elif ceiling > most.get(resource, ceiling):
                    yield OutOfRange(pod_set.name, scope, "max", resource, ceiling, most[resource])
                elif request < least.get(resource, request):
                    yield OutOfRange(pod_set.name, scope, "min", resource, request, least[resource])


def _reservation(workload: Workload, conditions: Conditions) -> Reservation | None:
    admission, reserved = workload.status.admission, conditions.get("QuotaReserved")
    if not (admission and reserved and reserved.holds and workload.spec.active) or mirrors_a_variant(
        workload
    ):
        return None
    evicted, ready = conditions.get("Evicted"), conditions.get("PodsReady")
    return Reservation(
        admission.cluster_queue,
        reserved.last_transition_time.timestamp() if reserved.last_transition_time else 0.0,
        {slot: to_units(slot[1], amount) for slot, amount in charged(workload).items()},
        placement_of(admission),
        bool(evicted and evicted.holds),
        ready.holds if ready else None,
    )


def _held(workload: Workload, conditions: Conditions, now: datetime, settings: KueueSettings) -> Held | None:
    status = workload.status
    if not workload.spec.active:
        return Held("deactivated")
    if mirrors_a_variant(workload):
        return Held("variants")
    if gates := workload.metadata.annotations.get(KUEUE + "admission-gated-by"):
        return Held("gated", gates)
    if (refusal := conditions.get("QuotaReserved")) and refusal.reason == "OnHold":
        return Held("on-hold")
    replacing = conditions.get("WaitingForReplacementPods")
    if replacing and replacing.holds and settings.on(switches.AWAITS_REPLACEMENTS):
        return Held("replacement-pods")
    requeued = conditions.get("Requeued")
    until = status.requeue_state.requeue_at if status.requeue_state else None
    set_aside = requeued and not requeued.holds and not requeued.reason.startswith(_LIFTED_WITH_CAUSE)
    if set_aside or (until and until > now):
        return Held("backoff", requeued.reason if requeued and set_aside else "", until)
    failed = [each.name for each in status.admission_checks if each.state in ("Retry", "Rejected")]
    return Held("checks", ", ".join(failed)) if failed else None
