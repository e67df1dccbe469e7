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


def _entries(spec: Spec, key: str) -> list[Spec]:
    value = spec.get(key)
    return [each for each in value if isinstance(each, Mapping)] if isinstance(value, list) else []


def _quantity(spec: Spec, key: str) -> float | None:
    value = spec.get(key)
    return parse_quantity(value) if isinstance(value, str | int | float) else None


def parent_of(spec: Spec) -> str:
    """A ClusterQueue's cohort, or a Cohort's parent."""
    return text(spec, "cohortName", "cohort", "parentName", "parent")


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
        for group in _entries(spec, "resourceGroups")
        for flavor in _entries(group, "flavors")
        for resource in _entries(flavor, "resources")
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
    plain = spec.get("admissionChecks")
    names = [each for each in plain if isinstance(each, str)] if isinstance(plain, list) else []
    strategy = section(spec, "admissionChecksStrategy")
    return names + [text(rule, "name") for rule in _entries(strategy, "admissionChecks")]
