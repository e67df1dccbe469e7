"""The report on Kueue's preemptions."""

from collections.abc import Sequence
from typing import Annotated, ClassVar

from history.answers.preemptions import PreemptionReport, preemptions_to_csv
from history.questions.common import Question, about
from history.questions.reports import ReportQuery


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
    cluster_queue: Annotated[str | None, about("The victim's ClusterQueue.")] = None


PREEMPTION_REPORT = Question(
    "reportPreemptions",
    "/reports/preemptions",
    "Who preempts whom, at what cost, and whether Kueue's rules allowed it",
    PreemptionReportQuery,
    PreemptionReport,
    preemptions_to_csv,
)
