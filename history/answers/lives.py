"""Answers about Workloads, Pods, Events and evictions."""

from datetime import datetime

from history.answers.common import Coverage, JobOwner, Page, Reference, Wire


class Attempt(Wire):
    """One reservation of quota. `ending` is `evicted` or the Workload's outcome, and null while it holds."""

    number: int
    cluster_queue: str
    flavors: list[str]
    nodes: list[str]
    queued_at: datetime
    reserved_at: datetime
    admitted_at: datetime | None
    running_at: datetime | None
    ended_at: datetime | None
    wait_seconds: float
    ending: str | None
    reason: str
    inferred: bool


class WorkloadSummary(Wire):
    """`state` is `pending`, `quota-reserved`, `admitted`, `running`, `evicted` (and still stopping),
    `deactivated`, `finished`, `deleted` (without finishing) or `unknown`."""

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
    eviction_count: int


class ConditionSummary(Wire):
    type: str
    status: str
    reason: str
    message: str
    last_transition_time: datetime | None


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


class WorkloadDetail(WorkloadSummary):
    flavors: list[str]
    annotations: dict[str, str]
    pod_sets: list[PodSetSummary]
    conditions: list[ConditionSummary]
    attempts: list[Attempt]
    phases: list[PhaseSummary]
    # The other Workloads of an elastic job, oldest first.
    slices: list[Reference]
    coverage: Coverage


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


class PodDetail(PodSummary):
    conditions: list[ConditionSummary]
    coverage: Coverage


class EventSummary(Wire):
    cluster: str
    uid: str
    at: datetime
    last_at: datetime
    count: int
    type: str
    reason: str
    message: str
    reporter: str
    object: Reference
    related: Reference | None
    node: str | None
    # "event", or "log" for a line of Kueue's log.
    source: str


class Check(Wire):
    """One rule that a preemption had to meet. `result` is `passed`, `failed` or `undetermined`."""

    name: str
    result: str
    evidence: str


class Eviction(Wire, kw_only=True):
    """The fields from `preemptor` on are null unless it was made for another workload or Pod."""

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


class Entry(Wire, kw_only=True, omit_defaults=True):
    at: datetime
    type: str
    reason: str
    message: str
    # The first of them, where several fold into one entry.
    object: Reference
    inferred: bool
    count: int | None = None
    last_at: datetime | None = None
    not_before: datetime | None = None
    node: str | None = None
    # Where folded Pods were on several nodes: the first 20, and how many there were.
    nodes: list[str] | None = None
    node_count: int | None = None
    actor: str | None = None
    eviction_id: str | None = None
    preemptor: Reference | None = None
    preemption_reason: str | None = None
    # On the preemptor's timeline.
    victim: Reference | None = None
    # Bookkeeping that the other entries already tell.
    routine: bool = False


class Timeline(Page[Entry]):
    subject: Reference


class Lookup(Wire):
    """What a name stands for. If it is ambiguous there is no `match`, only `candidates`."""

    match: Reference | None
    # Other lives of the same name, newest first.
    others: list[Reference]
    candidates: list[Reference]
