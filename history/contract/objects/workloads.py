"""Workloads, with their attempts and phases."""

from datetime import datetime
from typing import Annotated, Literal

from history.contract.objects.line import PlaceInLine
from history.contract.objects.topology import Domain, FailedNode
from history.contract.question import (
    SEVERAL,
    At,
    Cursor,
    Limit,
    ListQuery,
    Namespace,
    Node,
    ObjectQuery,
    Query,
    Question,
    about,
)
from history.contract.wire import ConditionSummary, Coverage, JobOwner, Page, Reference, Wire

WorkloadState = Literal[
    "pending",
    "quota-reserved",
    "admitted",
    "running",
    "evicted",
    "deactivated",
    "on-hold",
    "finished",
    "succeeded",
    "failed",
    "deleted",
    "unknown",
]
OUTCOMES = "succeeded", "failed"


class WorkloadsQuery(ListQuery, kw_only=True, frozen=True):
    namespace: Namespace = None
    name: Annotated[str | None, about("A name, namespace/name or UID, of the Workload or its owner.")] = None
    search: Annotated[str | None, about("Any part of the Workload's name.")] = None
    owner_uid: Annotated[str | None, about("The UID of its job.")] = None
    cluster_queue: Annotated[str | None, about(f"A ClusterQueue's name. {SEVERAL}")] = None
    local_queue: Annotated[str | None, about("A LocalQueue's name.")] = None
    node: Node = None
    state: Annotated[WorkloadState | None, about("`succeeded` and `failed` are outcomes of `finished`.")] = (
        None
    )
    label_selector: Annotated[str | None, about("As for kubectl, on its labels and its owner's.")] = None
    at: At = None
    jobs: Annotated[bool, about("One row for a job: none for its variants, copies or earlier slices.")] = (
        False
    )


class LineQuery(Query, kw_only=True, frozen=True):
    name: str
    at: At = None
    limit: Limit = 100
    cursor: Cursor = None


class Attempt(Wire):
    """One reservation of quota. `ending` is null while it holds.

    Otherwise it is `evicted`, the Workload's outcome, or `restored` if a restore of etcd took it back.
    """

    number: int
    cluster_queue: str
    flavors: list[str]
    nodes: list[str]
    queued_at: datetime
    reserved_at: datetime
    admitted_at: datetime | None
    running_at: datetime | None
    ended_at: datetime | None
    # Of the wait that began at `queuedAt`. It is 0 if that wait outlasted the attempt.
    wait_seconds: float
    ending: str | None
    reason: str
    inferred: bool
    # Under topology-aware scheduling: where it was placed, as of its end, and the nodes that failed under it.
    domains: list[Domain] = []
    failed_nodes: list[FailedNode] = []


class WorkloadSummary(Wire):
    """`state` is `pending`, `quota-reserved`, `admitted`, `running`, `evicted` (and still stopping),
    `deactivated`, `on-hold` (in no queue), `finished`, `deleted` (without finishing) or `unknown`."""

    cluster: str
    uid: str
    kind: str
    namespace: str
    name: str
    owner: JobOwner | None
    root_owner: JobOwner | None
    resolution: str
    state: str
    state_since: datetime
    # Why it waits, if it does.
    cause: str | None
    # "succeeded", "failed", "withdrawn", "replaced" (by a larger slice), "finished" (Kueue did not say how)
    # or "unknown" (it went during a gap).
    outcome: str | None
    local_queue: str | None
    cluster_queue: str | None
    priority: int | None
    priority_class: str | None
    requests: dict[str, float]
    labels: dict[str, str]
    created_at: datetime
    ended_at: datetime | None
    deleted_at: datetime | None
    attempt_count: int
    # By Kueue, and of its Pods.
    eviction_count: int
    # While it is pending. Null also if the record cannot tell.
    line: PlaceInLine | None
    can_ever_fit: bool | None
    # It is a slice that waits, while an earlier one holds the job's quota.
    grows: bool
    # It was lost in a gap, and may have ended at any time from this one up to `endedAt`, if any.
    unknown_since: datetime | None


class PodSetSummary(Wire):
    name: str
    count: int
    admitted_count: int | None
    requests: dict[str, float]
    flavors: dict[str, str]
    images: list[str]


class PhaseSummary(Wire):
    state: str
    cause: str | None
    cluster_queue: str | None
    started_at: datetime
    ended_at: datetime | None


class WorkloadPhases(Wire):
    """What touches the window, oldest first. `evictedAt` has the times of Kueue's evictions."""

    workload: Reference
    phases: list[PhaseSummary]
    evicted_at: list[datetime]


class JobPart(Wire):
    """`role` is `slice`, `variant`, `copy` (on a MultiKueue worker), or `parent` or `original` of those."""

    role: str
    workload: Reference
    attempts: list[Attempt]
    phases: list[PhaseSummary]


class WorkloadDetail(WorkloadSummary):
    flavors: list[str]
    annotations: dict[str, str]
    pod_sets: list[PodSetSummary]
    conditions: list[ConditionSummary]
    attempts: list[Attempt]
    phases: list[PhaseSummary]
    # The other Workloads of an elastic job, oldest first.
    slices: list[Reference]
    # All the other Workloads of its job, and the one that stands for the job, if this is not it.
    parts: list[JobPart]
    part_of: Reference | None
    coverage: Coverage


WORKLOADS = Question(
    "listWorkloads", "/workloads", "Workloads, newest first", WorkloadsQuery, Page[WorkloadSummary]
)
WORKLOAD_PHASES = Question(
    "listWorkloadPhases",
    "/workload-phases",
    "When each Workload waited, held quota and ran, newest first",
    WorkloadsQuery,
    Page[WorkloadPhases],
)
WORKLOAD = Question(
    "getWorkload", "/workloads/{uid}", "A Workload with its attempts", ObjectQuery, WorkloadDetail
)


LINE = Question(
    "listLine",
    "/cluster-queues/{name}/line",
    "A ClusterQueue's pending Workloads in Kueue's order, and then those with no place in it",
    LineQuery,
    Page[WorkloadSummary],
)
