"""The report on Kueue's preemptions."""

from collections.abc import Sequence
from datetime import datetime
from typing import Annotated, ClassVar

from history.contract.decisions.evictions import Eviction
from history.contract.question import SEVERAL, Question, about
from history.contract.reports.report import Report, ReportQuery, nested_to_csv
from history.contract.wire import Reference, Wire

LOST = "lostResourceSeconds"
# It stops at the eviction, and is not goodput's field of that name. No table or page shows it.
UNTIL_EVICTION = "interruptedResourceSeconds"


class PreemptionReportQuery(ReportQuery, kw_only=True, frozen=True):
    GROUPS: ClassVar[Sequence[str]] = (
        "cluster",
        "preemptorClusterQueue",
        "victimClusterQueue",
        "preemptorNamespace",
        "victimNamespace",
        "preemptionReason",
        "verdict",
    )
    DEFAULT_GROUPS: ClassVar[Sequence[str]] = (
        "preemptorClusterQueue",
        "victimClusterQueue",
        "preemptionReason",
    )

    namespace: Annotated[str | None, about("The victim's namespace.")] = None
    cluster_queue: Annotated[str | None, about(f"The victim's ClusterQueue. {SEVERAL}")] = None
    preemptor_cluster_queue: Annotated[str | None, about(f"The preemptor's ClusterQueue. {SEVERAL}")] = None


class PreemptionTotals(Wire):
    preemptions: int
    consistent: int
    undetermined: int
    violations: int
    # Workloads that were preempted more than once, and rings of Workloads that preempted one another.
    repeat_victims: int
    loops: int
    # By resource: the sum of the preemptions' `lost`, and the part of their attempts before the eviction.
    lost_resource_seconds: dict[str, float]
    interrupted_resource_seconds: dict[str, float]


class RepeatVictim(Wire):
    victim: Reference
    preemptions: int
    first_at: datetime
    last_at: datetime
    lost_resource_seconds: dict[str, float]
    interrupted_resource_seconds: dict[str, float]


class Loop(Wire):
    """Workloads of which each preempted, directly or through the others, every other."""

    workloads: list[Reference]
    preemptions: int
    first_at: datetime
    last_at: datetime


class PreemptionReport(Report, kw_only=True):
    """The three lists are cut at 100, and `totals` has their full lengths."""

    totals: PreemptionTotals
    # The worst first.
    repeat_victims: list[RepeatVictim]
    loops: list[Loop]
    # The newest first.
    violations: list[Eviction]
    # With `clusterQueue`, the rest is what those queues suffered, and this is what they did.
    made: "PreemptionReport | None" = None


def preemptions_to_csv(report: PreemptionReport) -> str:
    until_eviction, lost = report.totals.interrupted_resource_seconds, report.totals.lost_resource_seconds
    return nested_to_csv(report, {UNTIL_EVICTION: sorted(until_eviction), LOST: sorted(lost)})


PREEMPTION_REPORT = Question(
    "reportPreemptions",
    "/reports/preemptions",
    "Who preempts whom, at what cost, and whether Kueue's rules allowed it",
    PreemptionReportQuery,
    PreemptionReport,
    preemptions_to_csv,
)
