"""Evictions of Workloads and Pods, preemptions among them."""

from datetime import datetime
from typing import Annotated, Literal

from history.contract.question import (
    REASONS,
    SEVERAL,
    ListQuery,
    Node,
    Question,
    about,
)
from history.contract.wire import Page, Reference, Wire

EvictedBy = Literal[
    "kueue",
    "scheduler",
    "kubelet",
    "taint",
    "eviction-api",
    "pod-gc",
    "karpenter",
    "cluster-autoscaler",
    "other",
]
_PARTY = "A UID, a name or namespace/name, of a Workload, its owner or a Pod."


class EvictionsQuery(ListQuery, kw_only=True, frozen=True):
    namespace: Annotated[str | None, about("The victim's namespace.")] = None
    cluster_queue: Annotated[str | None, about(f"The victim's ClusterQueue. {SEVERAL}")] = None
    preemptor_cluster_queue: Annotated[str | None, about(f"The preemptor's ClusterQueue. {SEVERAL}")] = None
    node: Node = None
    by: EvictedBy | None = None
    reason: Annotated[str | None, about(f"The condition's reason, or the preemption's. {REASONS}")] = None
    victim: Annotated[str | None, about(f"{_PARTY} A Workload includes its Pods.")] = None
    preemptor: Annotated[str | None, about(_PARTY)] = None
    verdict: Literal["consistent", "violation", "undetermined"] | None = None
    label_selector: Annotated[
        str | None, about("As for kubectl, on the labels that the victim's Workload and job had then.")
    ] = None


class Check(Wire):
    """One rule that a preemption had to meet. `result` is `passed`, `failed` or `undetermined`."""

    name: str
    result: str
    evidence: str


class LostTime(Wire):
    """By resource, with the usage report's meanings. An upper bound: a job's checkpoints cannot be seen."""

    resource_seconds: dict[str, float]
    # The part in which no Pod ran. Null if Pods were not recorded.
    idle_resource_seconds: dict[str, float] | None
    # The most that may have been held besides, in a gap.
    unknown_resource_seconds: dict[str, float]


class Eviction(Wire, kw_only=True):
    """The fields from `preemptor` to `verdict` are null unless it was made for another workload or Pod."""

    id: str
    cluster: str
    at: datetime
    not_before: datetime | None
    by: str
    reason: str
    message: str
    victim: Reference
    # For a Pod, its Workload.
    workload: Reference | None = None
    attempt: int | None
    nodes: list[str]
    # The user who caused it, where an audit log says.
    actor: str | None
    inferred: bool
    preemptor: Reference | None = None
    preemption_reason: str | None
    preemptor_path: str | None
    victim_path: str | None
    verdict: str | None = None
    checks: list[Check] = []
    # All the quota that the attempt held or, for a Pod, what it requested for as long as it had its node.
    # Null if that is not on record.
    lost: LostTime | None = None


EVICTIONS = Question("listEvictions", "/evictions", "Evictions, newest first", EvictionsQuery, Page[Eviction])
PREEMPTIONS = Question(
    "listPreemptions",
    "/preemptions",
    "Evictions made for another workload or Pod",
    EvictionsQuery,
    Page[Eviction],
)
