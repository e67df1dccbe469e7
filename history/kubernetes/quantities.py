"""Kubernetes quantities, and what a Pod or a Workload asks for and is charged."""

import re
from collections import defaultdict
from decimal import Decimal
from functools import lru_cache
from math import ceil
from typing import NamedTuple

from history.kubernetes.objects import Container, PodSpec, Quantities, Resources, Workload
from history.kubernetes.workloads import mirrors_a_variant

# In cores, bytes or units, by resource name.
Amounts = dict[str, float]

_QUANTITY = re.compile(
    r"([+-]?(?:[0-9]{1,30}\.?[0-9]{0,30}|\.[0-9]{1,30}))([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,2})?"
)
_SCALES = {
    **{prefix: Decimal(1000) ** power for power, prefix in enumerate("num kMGTPE", -3)},
    **{f"{prefix}i": Decimal(1024) ** power for power, prefix in enumerate("KMGTPE", 1)},
}


@lru_cache(maxsize=4096)
def _exact(quantity: str | float) -> Decimal:
    """The API server validates quantities, so anything else comes from an edited file and counts as 0."""
    match = _QUANTITY.fullmatch(str(quantity))
    if not match:
        return Decimal(0)
    number, suffix = match.groups()
    return Decimal(number) * _SCALES[suffix] if suffix in _SCALES else Decimal(match[0])


def is_quantity(value: object) -> bool:
    return isinstance(value, str | int | float) and bool(_QUANTITY.fullmatch(str(value)))


@lru_cache(maxsize=4096)
def parse_quantity(quantity: str | float) -> float:
    return float(_exact(quantity))


def parse_quantities(quantities: Quantities) -> Amounts:
    return {resource: parse_quantity(quantity) for resource, quantity in quantities.items()}


def is_bytes(resource: str) -> bool:
    return resource in ("memory", "ephemeral-storage") or resource.startswith("hugepages-")


def format_quantity(resource: str, amount: float) -> str:
    if is_bytes(resource):
        for power, prefix in zip(range(5, 0, -1), "PTGMK", strict=True):
            if abs(amount) >= 1024**power:
                return f"{round(amount / 1024**power, 2):g}{prefix}i"
    return f"{amount:.3f}".rstrip("0").rstrip(".")


def format_amounts(amounts: Amounts) -> str:
    return ", ".join(f"{format_quantity(name, amount)} {name}" for name, amount in sorted(amounts.items()))


class Defaults(NamedTuple):
    """What a namespace's LimitRanges give a container that does not say."""

    requests: Amounts = {}
    limits: Amounts = {}


_NO_DEFAULTS = Defaults()


def container_requests(container: Container, defaults: Defaults = _NO_DEFAULTS) -> Amounts:
    """In Kueue's order: its own request, else a default request, else a limit."""
    resources = container.resources or Resources()
    limits = defaults.limits | parse_quantities(resources.limits)
    return limits | defaults.requests | parse_quantities(resources.requests)


def pod_requests(spec: PodSpec, defaults: Defaults = _NO_DEFAULTS) -> Amounts:
    """What the scheduler reserves: containers and sidecars, or the hungriest init container."""
    total: Amounts = defaultdict(float)
    peak: Amounts = defaultdict(float)
    for container in spec.init_containers:
        for resource, amount in container_requests(container, defaults).items():
            peak[resource] = max(peak[resource], total[resource] + amount)
            if container.restart_policy == "Always":
                total[resource] += amount
    for container in spec.containers:
        for resource, amount in container_requests(container, defaults).items():
            total[resource] += amount
    for resource, amount in peak.items():
        total[resource] = max(total[resource], amount)
    if spec.resources:
        total.update(parse_quantities(spec.resources.limits | spec.resources.requests))
    for resource, amount in parse_quantities(spec.overhead).items():
        total[resource] += amount
    return {resource: round(amount, 6) for resource, amount in total.items()}


def pod_set_requests(workload: Workload) -> dict[str, Amounts]:
    """Each pod set's whole request. Kueue's own figure wins: it includes limit ranges and transformations."""
    stated = {each.name: each.resources for each in workload.status.resource_requests}
    admission = workload.status.admission
    assigned = {each.name: each for each in admission.pod_set_assignments} if admission else {}
    requests = {}
    for pod_set in workload.spec.pod_sets:
        assignment = assigned.get(pod_set.name)
        if assignment and assignment.resource_usage and assignment.count != 0:
            amounts = parse_quantities(assignment.resource_usage)
            scale = pod_set.count / (assignment.count or pod_set.count or 1)
        elif pod_set.name in stated:
            amounts, scale = parse_quantities(stated[pod_set.name]), 1
        else:
            amounts, scale = pod_requests(pod_set.template.spec), pod_set.count
        requests[pod_set.name] = {resource: amount * scale for resource, amount in amounts.items()}
    return requests


def total_requests(workload: Workload) -> Amounts:
    total: Amounts = {}
    for amounts in pod_set_requests(workload).values():
        for resource, amount in amounts.items():
            total[resource] = round(total.get(resource, 0.0) + amount, 6)
    return total


def charged(workload: Workload) -> dict[tuple[str, str], float]:
    """What Kueue counts against the queue while the reservation holds, by flavor and resource."""
    admission = workload.status.admission
    if not admission or mirrors_a_variant(workload):
        return {}
    wanted = {pod_set.name: pod_set.count for pod_set in workload.spec.pod_sets}
    reclaimable = {each.name: each.count for each in workload.status.reclaimable_pods}
    units: dict[tuple[str, str], int] = defaultdict(int)
    for assignment in admission.pod_set_assignments:
        count = wanted.get(assignment.name, assignment.count or 0)
        admitted = count if assignment.count is None else assignment.count
        live = max(0, count - reclaimable.get(assignment.name, 0))
        for resource, quantity in assignment.resource_usage.items():
            # Kueue counts in whole millicores or units.
            whole = ceil(_exact(quantity) * _units_in_one(resource))
            held = whole if live >= admitted else whole // admitted * live
            units[assignment.flavors.get(resource, ""), resource] += held
    return {key: amount / _units_in_one(key[1]) for key, amount in units.items() if amount}


def _units_in_one(resource: str) -> int:
    return 1000 if resource == "cpu" else 1
