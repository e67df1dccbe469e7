"""Pods."""

from datetime import datetime
from typing import Annotated, Literal

from history.contract.question import REASONS, ListQuery, Namespace, Node, ObjectQuery, Question, about
from history.contract.wire import ConditionSummary, Coverage, JobOwner, Page, Reference, Wire

PodState = Literal[
    "pending",
    "gated",
    "unschedulable",
    "scheduled",
    "running",
    "succeeded",
    "failed",
    "disrupted",
    "deleted",
    "unknown",
]


class PodsQuery(ListQuery, kw_only=True, frozen=True):
    namespace: Namespace = None
    name: Annotated[str | None, about("A name, namespace/name or UID, of the Pod or its job.")] = None
    node: Node = None
    reason: Annotated[
        str | None,
        about(f"Of an Event about it, of its eviction, or in its status, such as OOMKilled. {REASONS}"),
    ] = None
    state: PodState | None = None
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
    # It was found to have ended, and its status does not say when: `endedAt` is the latest that it can be.
    end_inferred: bool


class PodDetail(PodSummary):
    conditions: list[ConditionSummary]
    coverage: Coverage


PODS = Question("listPods", "/pods", "Pods, newest first", PodsQuery, Page[PodSummary])
POD = Question("getPod", "/pods/{uid}", "A Pod", ObjectQuery, PodDetail)
