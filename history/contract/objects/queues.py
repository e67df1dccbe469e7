"""Queues, cohorts and flavors as of a moment."""

from datetime import datetime
from typing import Annotated, Any

from history.contract.question import At, ListQuery, Namespace, Query, Question, about
from history.contract.wire import Coverage, Page, Wire
from history.errors import UsageError


class QueuesQuery(ListQuery, kw_only=True, frozen=True):
    """With a window, whatever existed in it, each as it last was."""

    at: At = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.at and (self.since or self.until):
            raise UsageError("give either at or a window (since, until), not both")


class LocalQueuesQuery(QueuesQuery, kw_only=True, frozen=True):
    namespace: Namespace = None
    cluster_queue: Annotated[str | None, about("Only those that lead to this ClusterQueue.")] = None


class NamedQuery(Query, kw_only=True, frozen=True):
    name: str
    at: At = None


class LocalQueueQuery(NamedQuery, kw_only=True, frozen=True):
    namespace: Annotated[str | None, about("Needed if several namespaces have one of this name.")] = None


class Configured(Wire, kw_only=True):
    """An object as it was `at` that moment. `spec` is as recorded, in the API version of that time."""

    cluster: str
    # Null for a cohort that exists only by being named.
    uid: str | None
    name: str
    at: datetime
    # It was found in this state rather than seen entering it, so it may have differed `at` that moment.
    inferred: bool
    labels: dict[str, str]
    # By type: status, reason and message.
    conditions: dict[str, dict[str, str]]
    spec: dict[str, Any]


class QuotaUse(Wire, kw_only=True):
    """One resource of one flavor. A limit of null is no limit."""

    flavor: str
    resource: str
    nominal_quota: float
    borrowing_limit: float | None
    lending_limit: float | None
    # The nominal quota, and for a cohort what its members lend to it.
    subtree_quota: float
    # Held by Workloads at or below it.
    used: float
    # Above its subtree's quota.
    borrowed: float
    # What it could still have been given, and the most that it could get with nothing running.
    available: float
    maximum_capacity: float
    # All nominal quota at or below it, lent or not. It is what `used` compares with.
    total_quota: float


class PreemptionPolicy(Wire):
    within_cluster_queue: str
    reclaim_within_cohort: str
    borrow_within_cohort: str
    max_priority_threshold: int | None


class QuotaHolder(Configured, kw_only=True):
    path: str
    weight: float
    # As fair sharing would rank it. Null if infinite: it borrows with a weight of 0.
    weighted_share: float | None
    pending_workloads: int
    reserving_workloads: int
    quotas: list[QuotaUse]


class ClusterQueue(QuotaHolder, kw_only=True):
    cohort: str | None
    queueing_strategy: str
    stop_policy: str
    preemption: PreemptionPolicy
    admission_checks: list[str]


class Cohort(QuotaHolder, kw_only=True):
    parent: str | None
    # It has no object, and exists only by being named.
    implicit: bool
    # Its parents lead back to it, so Kueue admits nothing below it.
    in_cycle: bool
    # Its direct members.
    cohorts: list[str]
    cluster_queues: list[str]


class LocalUse(Wire):
    flavor: str
    resource: str
    used: float


class LocalQueue(Configured, kw_only=True):
    namespace: str
    cluster_queue: str
    stop_policy: str
    pending_workloads: int
    reserving_workloads: int
    usage: list[LocalUse]


class FlavorUse(Wire):
    cluster_queue: str
    resource: str
    nominal_quota: float
    used: float


class ResourceFlavor(Configured, kw_only=True):
    # Null for a caller who may not list ClusterQueues.
    quotas: list[FlavorUse] | None


class ClusterQueueDetail(ClusterQueue, kw_only=True):
    coverage: Coverage


class CohortDetail(Cohort, kw_only=True):
    coverage: Coverage


class LocalQueueDetail(LocalQueue, kw_only=True):
    coverage: Coverage


class ResourceFlavorDetail(ResourceFlavor, kw_only=True):
    coverage: Coverage


CLUSTER_QUEUES = Question(
    "listClusterQueues",
    "/cluster-queues",
    "ClusterQueues with their quota and usage, by name",
    QueuesQuery,
    Page[ClusterQueue],
)
CLUSTER_QUEUE = Question(
    "getClusterQueue", "/cluster-queues/{name}", "A ClusterQueue", NamedQuery, ClusterQueueDetail
)
LOCAL_QUEUES = Question(
    "listLocalQueues",
    "/local-queues",
    "LocalQueues with their usage, by namespace and name",
    LocalQueuesQuery,
    Page[LocalQueue],
)
LOCAL_QUEUE = Question(
    "getLocalQueue", "/local-queues/{name}", "A LocalQueue", LocalQueueQuery, LocalQueueDetail
)
COHORTS = Question(
    "listCohorts", "/cohorts", "Cohorts, also those that are only named", QueuesQuery, Page[Cohort]
)
COHORT = Question("getCohort", "/cohorts/{name}", "A cohort", NamedQuery, CohortDetail)
RESOURCE_FLAVORS = Question(
    "listResourceFlavors",
    "/resource-flavors",
    "ResourceFlavors with each queue's quota of them, by name",
    QueuesQuery,
    Page[ResourceFlavor],
)
RESOURCE_FLAVOR = Question(
    "getResourceFlavor",
    "/resource-flavors/{name}",
    "A ResourceFlavor",
    NamedQuery,
    ResourceFlavorDetail,
)
