"""Why a Workload, a Pod or a job waited, was stopped or failed.

No sentence holds a clock time, so that a reader can show `at`, `since` and `until` in any time zone.
"""

from datetime import datetime
from typing import ClassVar

from history.contract.decisions.evictions import Eviction
from history.contract.objects.line import PlaceInLine
from history.contract.question import At, Query, Question
from history.contract.wire import Coverage, Reference, Wire


class WhyQuery(Query, kw_only=True, frozen=True):
    uid: str
    at: At = None


class Holder(Wire):
    """A Workload that held `amount` of the quota that was short."""

    workload: Reference
    amount: float


class QuotaFigures(Wire, kw_only=True):
    """One resource of one flavor, in the ClusterQueue that the Workload waited in."""

    cluster_queue: str
    cohort: str | None
    nominal: float
    used: float
    borrowed: float
    # The part of its unused quota that other queues had borrowed.
    lent: float
    # The most that it could have had with the whole cohort idle.
    capacity: float
    # What set the bound: "nominal", "cohort", "borrowing-limit" or "lending-limit".
    limit: str


class Interruption(Wire, kw_only=True):
    """What an eviction stopped, and for a preemption, what else came of it."""

    eviction_id: str
    run_seconds: float | None = None
    # Quota held while Pods ran, by resource. GPU-hours are a GPU resource's figure over 3,600.
    resource_seconds: dict[str, float] = {}
    preemptor: Reference | None = None
    # "waiting", "admitted", "running", "preempted", "evicted", "succeeded", "failed", "finished",
    # "withdrawn" or "deleted". Null if it is not known, or not yours to see.
    preemptor_outcome: str | None = None
    # The first 10 others that it displaced, and how many there were.
    other_victims: list[Reference] = []
    other_victim_count: int = 0


class Edit(Wire, omit_defaults=True):
    """One field of one object. A Workload or a LocalQueue is the subject's own."""

    kind: str
    name: str
    field: str
    before: float | str
    after: float | str
    flavor: str | None = None
    resource: str | None = None
    pod_set: str | None = None


class Remedy(Wire):
    """Edits to make together. The model of admission has tried them: it then `fits` or `preempts`."""

    edits: list[Edit]
    then: str


class Cause(Wire, kw_only=True, omit_defaults=True):
    """One thing that held the subject back or stopped it. Fields after `advice` appear where they apply."""

    WORDED: ClassVar = "summary", "evidence", "advice"

    kind: str
    # "admission", "scheduling" or "running".
    stage: str
    # Whether it still applied at the explanation's `at`.
    current: bool
    # The moment that the evidence and the figures describe.
    at: datetime
    summary: str
    evidence: list[str]
    advice: str
    # The MultiKueue worker that it happened on, where that is not the subject's cluster.
    cluster: str | None = None
    # The wait that it belongs to. There is no `until` while that goes on.
    since: datetime | None = None
    until: datetime | None = None
    # What Kueue or Kubernetes wrote, verbatim.
    message: str | None = None
    resource: str | None = None
    flavor: str | None = None
    requested: float | None = None
    # Unused quota, or for the scheduler the most unreserved room on any node that the Pod could use.
    available: float | None = None
    short: float | None = None
    quota: QuotaFigures | None = None
    # The 10 largest, and how many there were.
    holders: list[Holder] = []
    holder_count: int | None = None
    # The first other Workload in its way: a head, a twin, a victim that has not stopped, or what pins a rack.
    blocked_by: Reference | None = None
    # Alternatives, each of which would get it its quota.
    remedies: list[Remedy] = []
    # When its backoff ends.
    requeue_at: datetime | None = None
    # How many nodes the scheduler ruled out for this cause.
    nodes: int | None = None
    # As key=value:effect.
    taints: list[str] = []
    # The first Pod that it happened to, and how many it happened to.
    pod: Reference | None = None
    pod_count: int | None = None
    node: str | None = None
    exit_code: int | None = None
    interruption: Interruption | None = None


class Scheduling(Wire, kw_only=True):
    """The scheduler's refusal, which the causes with `nodes` take apart."""

    pod: Reference
    # How many Pods of the job were refused, and how often this one was.
    pod_count: int
    attempts: int
    message: str
    total_nodes: int | None
    # The sum of the causes' `nodes`. It exceeds the total where a node is short of several resources.
    counted_nodes: int
    # Null if the message gives no counts, or if they overlap.
    all_nodes_counted: bool | None
    nominated_node: str | None


class Waited(Wire):
    """Time spent for one cause. `stage` is `admission` or `scheduling`."""

    stage: str
    cause: str
    seconds: float


class SummaryPart(Wire, omit_defaults=True):
    """A stretch of the summary, with the object that it names, if any."""

    WORDED: ClassVar = ("text",)

    text: str
    reference: Reference | None = None


class UnknownPeriod(Wire):
    """A time in which the subject's state is not known. There is no `until` while that goes on."""

    since: datetime
    until: datetime | None


class Explanation(Wire, kw_only=True):
    """`stage` is where the subject stood at `at`: `admission`, `scheduling`, `running` or `ended`."""

    WORDED: ClassVar = "summary", "advice", "unknowns"

    subject: Reference
    at: datetime
    stage: str
    # As in the lists of Workloads and Pods, as of `at`.
    state: str
    summary: str
    summary_parts: list[SummaryPart]
    # For what still applies, or else for next time.
    advice: list[str]
    # Of the wait that goes on.
    wait_seconds: float | None
    # While it is pending. Null also if the record cannot tell.
    line: PlaceInLine | None
    can_ever_fit: bool | None
    # Those that still apply come first.
    causes: list[Cause]
    scheduling: Scheduling | None
    # Longest first.
    waited: list[Waited]
    # Up to `at`, oldest first: the latest 100, and how many there were.
    evictions: list[Eviction]
    eviction_count: int
    # Sentences on what the record cannot tell.
    unknowns: list[str]
    unknown_periods: list[UnknownPeriod]
    coverage: Coverage


WORKLOAD_WHY = Question(
    "explainWorkload", "/workloads/{uid}/why", "Why a Workload waited or was stopped", WhyQuery, Explanation
)
POD_WHY = Question("explainPod", "/pods/{uid}/why", "Why a Pod waited or was stopped", WhyQuery, Explanation)
OWNER_WHY = Question("explainOwner", "/owners/{uid}/why", "Why a job has no Workload", WhyQuery, Explanation)


def why_question(kind: str) -> Question[WhyQuery, Explanation]:
    return {"Workload": WORKLOAD_WHY, "Pod": POD_WHY}.get(kind, OWNER_WHY)
