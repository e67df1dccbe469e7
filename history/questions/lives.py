"""Questions about Workloads, Pods, Events, evictions and the record itself."""

from typing import Annotated, Literal

from msgspec import Meta

from history.answers.common import Page
from history.answers.lives import (
    EventSummary,
    Eviction,
    Lookup,
    PodDetail,
    PodSummary,
    Timeline,
    WorkloadDetail,
    WorkloadPhases,
    WorkloadSummary,
)
from history.answers.status import Status
from history.questions.common import MOST_ITEMS, At, ListQuery, Namespace, Query, Question, about

Node = Annotated[str | None, about("A node's name.")]
ClusterQueue = Annotated[str | None, about("A ClusterQueue's name.")]
WorkloadState = Literal[
    "pending",
    "quota-reserved",
    "admitted",
    "running",
    "evicted",
    "deactivated",
    "finished",
    "deleted",
    "unknown",
]
EvictedBy = Literal["kueue", "scheduler", "kubelet", "taint", "eviction-api", "pod-gc", "other"]
_PARTY = "A UID, a name or namespace/name, of a Workload, its owner or a Pod."


class WorkloadsQuery(ListQuery, kw_only=True, frozen=True):
    namespace: Namespace = None
    name: Annotated[str | None, about("The Workload's name, or its owner's.")] = None
    search: Annotated[str | None, about("Any part of the Workload's name.")] = None
    owner_uid: Annotated[str | None, about("The UID of its job.")] = None
    cluster_queue: Annotated[str | None, about("A ClusterQueue's name, or several with commas.")] = None
    local_queue: Annotated[str | None, about("A LocalQueue's name.")] = None
    node: Node = None
    state: WorkloadState | None = None
    label_selector: Annotated[str | None, about("As for kubectl, on its labels and its owner's.")] = None
    at: At = None


class ObjectQuery(Query, kw_only=True, frozen=True):
    uid: str


class TimelineQuery(ListQuery, kw_only=True, frozen=True):
    uid: str
    limit: Annotated[int, Meta(ge=1, le=MOST_ITEMS, description="The most items in one page.")] = MOST_ITEMS


class PodsQuery(ListQuery, kw_only=True, frozen=True):
    namespace: Namespace = None
    name: Annotated[str | None, about("The Pod's name.")] = None
    node: Node = None
    reason: Annotated[str | None, about("The reason of an Event about the Pod, or of its eviction.")] = None
    workload_uid: Annotated[str | None, about("The UID of its Workload.")] = None


class EventsQuery(ListQuery, kw_only=True, frozen=True):
    namespace: Namespace = None
    name: Annotated[str | None, about("The name of the object that it is about.")] = None
    kind: Annotated[str | None, about("The kind of the object that it is about.")] = None
    node: Node = None
    reason: Annotated[str | None, about("Such as FailedScheduling.")] = None


class EvictionsQuery(ListQuery, kw_only=True, frozen=True):
    namespace: Annotated[str | None, about("The victim's namespace.")] = None
    cluster_queue: Annotated[str | None, about("The victim's ClusterQueue.")] = None
    node: Node = None
    by: EvictedBy | None = None
    reason: Annotated[str | None, about("The condition's reason, or the preemption's.")] = None
    victim: Annotated[str | None, about(f"{_PARTY} A Workload includes its Pods.")] = None
    preemptor: Annotated[str | None, about(_PARTY)] = None
    verdict: Literal["consistent", "violation", "undetermined"] | None = None


class LookupQuery(Query, kw_only=True, frozen=True):
    name: Annotated[
        str, about("A Workload's, its job's or a Pod's name, kind/name, namespace/name or a UID.")
    ]
    namespace: Namespace = None
    at: At = None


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
WORKLOAD_TIMELINE = Question(
    "getWorkloadTimeline",
    "/workloads/{uid}/timeline",
    "A Workload's life, oldest first",
    TimelineQuery,
    Timeline,
)
PODS = Question("listPods", "/pods", "Pods, newest first", PodsQuery, Page[PodSummary])
POD = Question("getPod", "/pods/{uid}", "A Pod", ObjectQuery, PodDetail)
POD_TIMELINE = Question(
    "getPodTimeline", "/pods/{uid}/timeline", "A Pod's life, oldest first", TimelineQuery, Timeline
)
OWNER_TIMELINE = Question(
    "getOwnerTimeline",
    "/owners/{uid}/timeline",
    "The life of a job that has no Workload",
    TimelineQuery,
    Timeline,
)
EVENTS = Question("listEvents", "/events", "Events, newest first", EventsQuery, Page[EventSummary])
EVICTIONS = Question("listEvictions", "/evictions", "Evictions, newest first", EvictionsQuery, Page[Eviction])
PREEMPTIONS = Question(
    "listPreemptions",
    "/preemptions",
    "Evictions made for another workload or Pod",
    EvictionsQuery,
    Page[Eviction],
)
LOOKUP = Question("lookUp", "/lookup", "What a name stands for", LookupQuery, Lookup)
STATUS = Question("getStatus", "/status", "Coverage, lag and gaps for each cluster and kind", Query, Status)


def timeline_question(kind: str) -> Question[TimelineQuery, Timeline]:
    return {"Workload": WORKLOAD_TIMELINE, "Pod": POD_TIMELINE}.get(kind, OWNER_TIMELINE)
