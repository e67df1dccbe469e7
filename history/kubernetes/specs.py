"""Reads ClusterQueue and Cohort specs of any API version. A field of the wrong type counts as unset."""

from collections.abc import Mapping
from functools import lru_cache
from math import ceil
from typing import Any, NamedTuple

from history.kubernetes.quantities import parse_quantity

Spec = Mapping[str, Any]
# (flavor, resource)
Slot = tuple[str, str]

NEVER_PREEMPT = "Never"


class Quota(NamedTuple):
    """In cores, bytes or units. A limit of None is no limit."""

    nominal: float = 0.0
    borrowing_limit: float | None = None
    lending_limit: float | None = None


class Policy(NamedTuple):
    """Whom a ClusterQueue's Workloads may preempt."""

    within_cluster_queue: str = NEVER_PREEMPT
    reclaim_within_cohort: str = NEVER_PREEMPT
    borrow_within_cohort: str = NEVER_PREEMPT
    max_priority_threshold: int | None = None


class ResourceGroup(NamedTuple):
    """Resources that get one flavor together, and the flavors in the order in which they are tried."""

    resources: frozenset[str]
    flavors: tuple[str, ...]


class Fungibility(NamedTuple):
    """Whether the search for a flavor goes on past one that needs borrowing or preemption."""

    past_borrowing: bool
    past_preemption: bool
    preference: str


@lru_cache(maxsize=4096)
def to_units(resource: str, amount: float) -> int:
    """Kueue counts in whole millicores, and whole units of everything else, rounded up."""
    return ceil(round(amount * 1000, 3) if resource == "cpu" else round(amount, 6))


def from_units(resource: str, units: int) -> float:
    return units / 1000 if resource == "cpu" else float(units)


def section(spec: Spec, key: str) -> Spec:
    value = spec.get(key)
    return value if isinstance(value, Mapping) else {}


def text(spec: Spec, *keys: str, default: str = "") -> str:
    """The first of these fields that is set."""
    return next((value for key in keys if isinstance(value := spec.get(key), str) and value), default)


def entries(spec: Spec, key: str) -> list[Spec]:
    value = spec.get(key)
    return [each for each in value if isinstance(each, Mapping)] if isinstance(value, list) else []


def texts(spec: Spec, key: str) -> list[str]:
    value = spec.get(key)
    return [each for each in value if isinstance(each, str)] if isinstance(value, list) else []


def amounts_in(spec: Spec, key: str) -> dict[str, float]:
    """A list of resources, in cores, bytes or units."""
    listed = section(spec, key)
    return {name: amount for name in listed if (amount := _quantity(listed, name)) is not None}


def _quantity(spec: Spec, key: str) -> float | None:
    value = spec.get(key)
    return parse_quantity(value) if isinstance(value, str | int | float) else None


def parent_of(spec: Spec) -> str:
    """A ClusterQueue's cohort, or a Cohort's parent."""
    return text(spec, "cohortName", "cohort", "parentName", "parent")


def selects_no_namespace(spec: Spec) -> bool:
    """A ClusterQueue with no selector admits from no namespace.

    A spec that also lacks the API server's defaults was abridged by hand, and may have lost its selector.
    """
    return "namespaceSelector" not in spec and "stopPolicy" in spec and "flavorFungibility" in spec


def stop_policy_of(spec: Spec) -> str:
    return text(spec, "stopPolicy", default="None")


def quotas_of(spec: Spec) -> dict[Slot, Quota]:
    """In the order of the spec, which is the order in which Kueue tries flavors."""
    return {
        (text(flavor, "name"), text(resource, "name")): Quota(
            _quantity(resource, "nominalQuota") or 0.0,
            _quantity(resource, "borrowingLimit"),
            _quantity(resource, "lendingLimit"),
        )
        for group in entries(spec, "resourceGroups")
        for flavor in entries(group, "flavors")
        for resource in entries(flavor, "resources")
    }


def policy_of(spec: Spec) -> Policy:
    preemption = section(spec, "preemption")
    borrow = section(preemption, "borrowWithinCohort")
    threshold = borrow.get("maxPriorityThreshold")
    return Policy(
        text(preemption, "withinClusterQueue", default=NEVER_PREEMPT),
        text(preemption, "reclaimWithinCohort", default=NEVER_PREEMPT),
        text(borrow, "policy", default=NEVER_PREEMPT),
        threshold if isinstance(threshold, int) else None,
    )


def weight_of(spec: Spec) -> float:
    weight = _quantity(section(spec, "fairSharing"), "weight")
    return 1.0 if weight is None else weight


def admission_checks_of(spec: Spec) -> list[str]:
    return list(check_flavors_of(spec))


def check_flavors_of(spec: Spec) -> dict[str, list[str]]:
    """Each admission check, with the flavors that it applies to. None listed means all."""
    rules = entries(section(spec, "admissionChecksStrategy"), "admissionChecks")
    plain: dict[str, list[str]] = {name: [] for name in texts(spec, "admissionChecks")}
    return plain | {text(rule, "name"): texts(rule, "onFlavors") for rule in rules}


def resource_groups_of(spec: Spec) -> list[ResourceGroup]:
    groups = []
    for group in entries(spec, "resourceGroups"):
        flavors = entries(group, "flavors")
        listed = (text(resource, "name") for flavor in flavors for resource in entries(flavor, "resources"))
        covered = frozenset([*texts(group, "coveredResources"), *listed])
        groups.append(ResourceGroup(covered, tuple(text(flavor, "name") for flavor in flavors)))
    return groups


def fungibility_of(spec: Spec) -> Fungibility:
    fungibility = section(spec, "flavorFungibility")
    return Fungibility(
        text(fungibility, "whenCanBorrow") == "TryNextFlavor",
        text(fungibility, "whenCanPreempt", default="TryNextFlavor") == "TryNextFlavor",
        text(fungibility, "preference"),
    )
