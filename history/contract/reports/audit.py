"""The audit: did each queue get what it was promised, and can the record be trusted?"""

from datetime import datetime
from typing import Annotated, Literal

from history.contract.decisions.admissions import Admission
from history.contract.decisions.evictions import Eviction
from history.contract.objects.changes import ConfigChange
from history.contract.question import Question, WindowQuery, about
from history.contract.reports.cost import Cost, RatesText
from history.contract.reports.fairness import Fairness
from history.contract.reports.goodput import Goodput
from history.contract.reports.report import Report
from history.contract.wire import Coverage, Wire

Conclusion = Literal["met", "breached", "inconclusive"]

STARVED, WAIT, LOST, VIOLATIONS = "starved", "wait", "lost-to-preemption", "violations"


class AuditQuery(WindowQuery, kw_only=True, frozen=True):
    timezone: Annotated[str | None, about("For days, and for the document's times. By default UTC.")] = None
    objectives: Annotated[
        str | None, about("The text of a file of objectives. By default the server's, or else stated limits.")
    ] = None
    rates: RatesText = None


class Objective(Wire, kw_only=True):
    """A limit for one queue, for each queue in or below a cohort, or for every queue.

    `measure` is `starved`, `wait`, `lost-to-preemption` or `violations`. `unit` is `seconds`, `count` or
    `share`, from 0 to 1.
    """

    cluster_queue: str | None = None
    cohort: str | None = None
    measure: str
    percentile: float | None = None
    limit: float
    unit: str


class Objectives(Wire):
    are_defaults: bool
    # With a smaller share of the window watched, the audit is at best inconclusive.
    min_coverage: float
    items: list[Objective]


class Result(Wire, kw_only=True):
    """One objective for one queue. The figures are in the objective's unit."""

    cluster: str
    cluster_queue: str
    objective: Objective
    conclusion: Conclusion
    # By the record. Null if there was nothing to measure.
    measured: float | None
    # The most that it can have been, given what the record lacks. Null if there is no such bound.
    at_most: float | None
    remark: str


class Finding(Wire):
    """`weight` is `breach`, `doubt` or `note`."""

    weight: str
    text: str


class SetAside(Wire):
    seq: int
    observed_at: datetime


class AuditedJournal(Wire, kw_only=True):
    """What the audit was made from: one cluster's journal, up to the entry `seq`."""

    cluster: str
    seq: int
    link: str
    recorded_from: datetime | None
    recorded_until: datetime | None
    pruned_before: datetime | None
    # The part of the window in which Workloads and queues were watched, in all namespaces.
    watched_share: float
    unwatched_seconds: float
    # Entries that no answer uses, since they were dated in the future. The list has the 100 earliest.
    set_aside_count: int
    set_aside_in_window: int
    set_aside: list[SetAside]


class VerdictCounts(Wire):
    consistent: int = 0
    undetermined: int = 0
    violations: int = 0

    @property
    def total(self) -> int:
        return self.consistent + self.undetermined + self.violations


class QueueSummary(Wire, kw_only=True):
    cluster: str
    # Null for decisions whose queue is not on record.
    cluster_queue: str | None
    # Clock seconds, so being starved of two things at once counts once.
    starved_seconds: float
    admissions: VerdictCounts
    # Those that it suffered.
    preemptions: VerdictCounts


class WaitsAround(Wire):
    """Of the waits that ended with an admission in this window."""

    since: datetime
    until: datetime
    admitted: int
    median_seconds: float | None
    p90_seconds: float | None


class ChangeAndWaits(Wire):
    change: ConfigChange
    # The queues whose waits these are. Null stands for all of the cluster's.
    cluster_queues: list[str] | None
    before: WaitsAround
    after: WaitsAround


class Audit(Wire, kw_only=True):
    """Only `madeAt` depends on when it was made. The reports are as their routes give them for the window."""

    conclusion: Conclusion
    summary: str
    # The weightiest first.
    findings: list[Finding]
    made_at: datetime
    since: datetime
    until: datetime
    timezone: str
    records: list[AuditedJournal]
    coverage: Coverage
    objectives: Objectives
    results: list[Result]
    queues: list[QueueSummary]
    fairness: Fairness
    waits: Report
    goodput: Goodput
    # Null if there are no rates.
    cost: Cost | None
    # The 50 newest violations of each cluster. `queues` counts them all.
    wrongful_admissions: list[Admission]
    wrongful_preemptions: list[Eviction]
    # Oldest first.
    changes: list[ChangeAndWaits]


AUDIT = Question(
    "audit", "/audit", "Whether each queue got what it was promised, with the evidence", AuditQuery, Audit
)
