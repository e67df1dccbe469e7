"""Pods."""

from datetime import datetime
from typing import Annotated

from history.contract.question import ListQuery, Namespace, Node, ObjectQuery, Question, about
from history.contract.wire import ConditionSummary, Coverage, JobOwner, Page, Reference, Wire


class PodsQuery(ListQuery, kw_only=True, frozen=True):
    namespace: Namespace = None
    name: Annotated[str | None, about("The Pod's name.")] = None
    node: Node = None
    reason: Annotated[str | None, about("The reason of an Event about the Pod, or of its eviction.")] = None
    workload_uid: Annotated[str | None, about("The UID of its Workload.")] = None


class PodSummary(Wire):
    """`state` is `pending`, `gated`, `unschedulable`, `scheduled`, `running`, `succeeded`, `failed`,
    `disrupted`, `deleted` (before it ended by itself) or `unknown`."""

    cluster: str
    uid: str
    kind: str
    namespace: str
    name: str
    owner: JobOwner | None
    resolution: str
    workload: Reference | None
    state: str
    node: str | None
    priority: int | None
    requests: dict[str, float]
    created_at: datetime
    # When the scheduler first refused it.
    unschedulable_at: datetime | None
    scheduled_at: datetime | None
    running_at: datetime | None
    ended_at: datetime | None
    deleted_at: datetime | None
    # It was lost in a gap, and may have ended at any time from this one up to `endedAt`, if any.
    unknown_since: datetime | None


class PodDetail(PodSummary):
    conditions: list[ConditionSummary]
    coverage: Coverage


PODS = Question("listPods", "/pods", "Pods, newest first", PodsQuery, Page[PodSummary])
POD = Question("getPod", "/pods/{uid}", "A Pod", ObjectQuery, PodDetail)
