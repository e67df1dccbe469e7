"""Each queue's promise against what it got."""

from collections.abc import Sequence
from datetime import datetime
from typing import ClassVar

from history.contract.question import Question
from history.contract.reports.report import (
    ClusterQueue,
    Cohort,
    Flavor,
    Report,
    ReportQuery,
    Resource,
    report_to_csv,
)
from history.contract.reports.starvation import Episode
from history.contract.wire import Wire


class FairnessQuery(ReportQuery, kw_only=True, frozen=True):
    GROUPS: ClassVar[Sequence[str]] = ("cluster", "cohort", "clusterQueue", "flavor", "resource")
    DEFAULT_GROUPS: ClassVar[Sequence[str]] = ("cluster", "cohort", "clusterQueue", "flavor")

    cohort: Cohort = None
    cluster_queue: ClusterQueue = None
    flavor: Flavor = None
    resource: Resource = None

    @property
    def whole_cohorts(self) -> bool:
        return "cohort" in self.groups and "clusterQueue" not in self.groups and not self.cluster_queue


class QuotaChange(Wire, kw_only=True):
    """An edit of a queue's nominal quota. Null stands for no quota of that flavor and resource."""

    at: datetime
    cluster: str
    cluster_queue: str
    flavor: str
    resource: str
    before: float | None
    after: float | None


class Fairness(Report, kw_only=True):
    """`episodes` has the 100 longest, oldest first. /reports/starvation has them all."""

    episode_count: int
    episodes: list[Episode]
    quota_changes: list[QuotaChange]


FAIRNESS = Question(
    "reportFairness",
    "/reports/fairness",
    "Each queue's nominal quota against what it used, borrowed, lent and was denied",
    FairnessQuery,
    Fairness,
    report_to_csv,
)
