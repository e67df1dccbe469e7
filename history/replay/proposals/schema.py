"""The fields of Kueue's ClusterQueue, Cohort and ResourceFlavor, in all API versions."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from history.kubernetes.objects import Int32

# Checked by `validation`, which can say more of what is wrong with one.
Quantity = Any

# The values of the fields that have a fixed set of them, by their path under `spec`.
CHOICES = {
    "queueingStrategy": ("BestEffortFIFO", "StrictFIFO"),
    "stopPolicy": ("None", "Hold", "HoldAndDrain"),
    "preemption.withinClusterQueue": ("Never", "LowerPriority", "LowerOrNewerEqualPriority"),
    "preemption.reclaimWithinCohort": ("Never", "LowerPriority", "Any"),
    "preemption.borrowWithinCohort.policy": ("Never", "LowerPriority"),
    "flavorFungibility.whenCanBorrow": ("MayStopSearch", "TryNextFlavor", "Borrow"),
    "flavorFungibility.whenCanPreempt": ("MayStopSearch", "TryNextFlavor", "Preempt"),
    "flavorFungibility.preference": ("BorrowingOverPreemption", "PreemptionOverBorrowing"),
    "admissionScope.admissionMode": ("UsageBasedAdmissionFairSharing", "NoAdmissionFairSharing"),
}
ONLY_IN_V1BETA1 = ("Borrow", "Preempt")
# By kind and version, the fields that only other versions have.
LACKING: dict[str, dict[str, tuple[str, ...]]] = {
    "ClusterQueue": {
        "v1beta1": ("cohortName", "concurrentAdmissionPolicy"),
        "v1beta2": ("cohort", "admissionChecks"),
    },
    "Cohort": {"v1alpha1": ("parentName",), "v1beta1": ("parent",), "v1beta2": ("parent",)},
    "ResourceFlavor": {"v1beta1": (), "v1beta2": ()},
}


class _Strict(Struct, rename="camel", forbid_unknown_fields=True):
    pass


class ResourceQuota(_Strict):
    name: str
    nominal_quota: Quantity
    borrowing_limit: Quantity = None
    lending_limit: Quantity = None


class FlavorQuotas(_Strict):
    name: str
    resources: Annotated[list[ResourceQuota], Meta(min_length=1, max_length=64)]


class ResourceGroup(_Strict):
    covered_resources: Annotated[list[str], Meta(min_length=1, max_length=64)]
    flavors: Annotated[list[FlavorQuotas], Meta(min_length=1, max_length=64)]


class FairSharing(_Strict):
    weight: Quantity = None


class BorrowWithinCohort(_Strict):
    policy: str = ""
    max_priority_threshold: Int32 = 0


class Preemption(_Strict):
    within_cluster_queue: str = ""
    reclaim_within_cohort: str = ""
    borrow_within_cohort: BorrowWithinCohort | None = None


class FlavorFungibility(_Strict):
    when_can_borrow: str = ""
    when_can_preempt: str = ""
    preference: str = ""


class CheckRule(_Strict):
    name: str
    on_flavors: list[str] = []


class ChecksStrategy(_Strict):
    admission_checks: list[CheckRule] = []


class AdmissionScope(_Strict):
    admission_mode: str


class Requirement(_Strict):
    key: str
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist"]
    values: list[str] = []


class Selector(_Strict):
    match_labels: dict[str, str] = {}
    match_expressions: list[Requirement] = []


class _WithQuotas(_Strict):
    resource_groups: Annotated[list[ResourceGroup], Meta(max_length=16)] = []
    fair_sharing: FairSharing | None = None


class ClusterQueue(_WithQuotas):
    cohort_name: str = ""
    cohort: str = ""
    queueing_strategy: str = ""
    stop_policy: str = ""
    namespace_selector: Selector | None = None
    preemption: Preemption | None = None
    flavor_fungibility: FlavorFungibility | None = None
    admission_checks: list[str] = []
    admission_checks_strategy: ChecksStrategy | None = None
    admission_scope: AdmissionScope | None = None
    concurrent_admission_policy: dict[str, Any] | None = None


class Cohort(_WithQuotas):
    parent_name: str = ""
    parent: str = ""


class Taint(_Strict):
    key: str
    effect: Literal["NoSchedule", "PreferNoSchedule", "NoExecute"]
    value: str = ""
    time_added: Any = None


class Toleration(_Strict):
    key: str = ""
    operator: Literal["Equal", "Exists"] = "Equal"
    value: str = ""
    effect: Literal["", "NoSchedule", "PreferNoSchedule", "NoExecute"] = ""
    toleration_seconds: int | None = None


class ResourceFlavor(_Strict):
    node_labels: Annotated[dict[str, str], Meta(max_length=8)] = {}
    node_taints: Annotated[list[Taint], Meta(max_length=8)] = []
    tolerations: Annotated[list[Toleration], Meta(max_length=8)] = []
    topology_name: str = ""


SPECS: dict[str, type[_Strict]] = {
    "ClusterQueue": ClusterQueue,
    "Cohort": Cohort,
    "ResourceFlavor": ResourceFlavor,
}
