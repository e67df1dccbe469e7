"""How much a Workload asks for and is charged, in Kueue's units."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec

from history.admission.results import OutOfRange
from history.admission.setup.configuration import Configuration, Limits
from history.admission.setup.settings import KueueSettings
from history.admission.state.topology import Placement, placement_of
from history.kubernetes.objects import Conditions, PodSet, PodSpec, Workload
from history.kubernetes.quantities import (
    Amounts,
    Defaults,
    charged,
    container_requests,
    parse_quantities,
    pod_requests,
)
from history.kubernetes.specs import Slot, to_units
from history.kubernetes.workloads import mirrors_a_variant

_encode = msgspec.json.Encoder(order="deterministic").encode
_encode_quickly = msgspec.json.Encoder().encode


class PodSetSize(NamedTuple):
    name: str
    # Less those that are reclaimable.
    pods: int
    min_pods: int
    # For one Pod, in Kueue's units: what is charged to quota, and what it takes of a Node.
    quota: dict[str, int]
    room: dict[str, int]
    spec: PodSpec
    topology: dict[str, Any]


class Sizes(NamedTuple):
    pod_sets: tuple[PodSetSize, ...]
    shape: bytes
    out_of_range: OutOfRange | None
    # Under its admission, if it has one.
    usage: dict[Slot, int]
    placement: Placement


def is_stated(workload: Workload, conditions: Conditions) -> bool:
    """Whether its status has Kueue's own totals for its present spec. They beat any computed here."""
    if admission := workload.status.admission:
        return bool(admission.pod_set_assignments)
    refusal = conditions.get("QuotaReserved")
    is_stale = refusal and 0 < refusal.observed_generation < workload.metadata.generation
    return bool(workload.status.resource_requests) and not is_stale


def pod_sets_key(workload: Workload) -> object:
    """All that the model reads of its pod sets."""
    return [
        (each.name, each.count, each.min_count, each.template.spec, each.topology_request)
        for each in workload.spec.pod_sets
    ]


def size_key(workload: Workload, stated: bool) -> bytes:
    """All that `sizes_of` reads. Most states of a Workload agree in it, and so do many Workloads."""
    status = workload.status
    pod_sets = pod_sets_key(workload)
    totals = status.admission or (stated and status.resource_requests)
    return _encode_quickly(
        (workload.metadata.namespace, pod_sets, totals, status.reclaimable_pods, mirrors_a_variant(workload))
    )


def sizes_of(workload: Workload, stated: bool, configuration: Configuration) -> Sizes:
    totals, admission = _totals(workload) if stated else {}, workload.status.admission
    pod_sets = tuple(_request(workload, each, totals, configuration) for each in workload.spec.pod_sets)
    return Sizes(
        pod_sets,
        _encode(list(map(_shape, pod_sets))),
        next(_out_of_range(workload, configuration.limits.get(workload.metadata.namespace)), None),
        {slot: to_units(slot[1], amount) for slot, amount in charged(workload).items()},
        placement_of(admission) if admission else {},
    )


def _totals(workload: Workload) -> dict[str, tuple[Amounts, int | None]]:
    """By pod set, with the number of Pods if Kueue says."""
    if admission := workload.status.admission:
        assigned = admission.pod_set_assignments
        return {each.name: (parse_quantities(each.resource_usage), each.count) for each in assigned}
    return {each.name: (parse_quantities(each.resources), None) for each in workload.status.resource_requests}


def _request(
    workload: Workload,
    pod_set: PodSet,
    stated: dict[str, tuple[Amounts, int | None]],
    configuration: Configuration,
) -> PodSetSize:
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
    return PodSetSize(pod_set.name, pods, least, quota, room, spec, pod_set.topology_request)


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


def _shape(request: PodSetSize) -> object:
    spec = request.spec
    ports = [each.ports for each in (*spec.init_containers, *spec.containers)]
    where = spec.node_selector, spec.affinity, spec.tolerations, spec.topology_spread_constraints
    sizes = request.name, request.pods, request.min_pods, request.quota, request.room
    return sizes, request.topology, ports, where, spec.runtime_class_name, spec.resource_claims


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
