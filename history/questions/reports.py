"""The reports: accounting and audit."""

import re
from collections.abc import Sequence
from datetime import UTC, tzinfo
from typing import Annotated, ClassVar

from msgspec import Meta

from history.answers import reports as answers
from history.errors import UsageError
from history.questions.common import MOST_ITEMS, Namespace, Question, WindowQuery, about
from history.questions.lives import ClusterQueue
from history.reports.steps import Step, check_steps
from history.times import parse_zone

LABEL, ANNOTATION = "label:KEY", "annotation:KEY"

_METADATA_GROUP = re.compile(r"(label|annotation):[A-Za-z0-9][-A-Za-z0-9_./]{0,316}")
_MOST_GROUPS = 16
_WORKLOAD_GROUPS = (
    *("cluster", "cohort", "clusterQueue", "localQueue", "namespace", "flavor", "priorityClass", "workload"),
    *(LABEL, ANNOTATION),
)

Resource = Annotated[str | None, about("One resource, such as nvidia.com/gpu.")]
Flavor = Annotated[str | None, about("One ResourceFlavor.")]
Cohort = Annotated[str | None, about("Only the queues in or below this cohort.")]


def _plain(group: str) -> str:
    """ClusterQueue, cluster-queue and cluster_queue all mean clusterQueue."""
    return re.sub("[-_ ]", "", group).lower()


class RowsQuery(WindowQuery, kw_only=True, frozen=True):
    """Unlike a list, a report is whole unless a page is asked for, so that no sum silently lacks rows."""

    limit: Annotated[int, Meta(ge=1, le=MOST_ITEMS, description="The most rows. By default all.")] | None = (
        None
    )
    cursor: Annotated[str | None, about("The nextCursor of the page before.")] = None


class ReportQuery(RowsQuery, kw_only=True, frozen=True):
    GROUPS: ClassVar[Sequence[str]] = ()
    DEFAULT_GROUPS: ClassVar[Sequence[str]] = ()

    group_by: Annotated[str | None, about("What to group by, separated by commas.")] = None
    step: Annotated[Step | None, about("A row for each hour, day or month, not one for the window.")] = None
    timezone: Annotated[str | None, about("For days and steps, such as Europe/Berlin. By default UTC.")] = (
        None
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.step and self.since and self.until:
            check_steps(self.since, self.until, self.step)
        if len(self.groups) > _MOST_GROUPS:
            raise UsageError(f"groupBy: give at most {_MOST_GROUPS} groups")
        for name in self.groups:
            metadata = _METADATA_GROUP.fullmatch(name)
            if (f"{metadata[1]}:KEY" if metadata else name) not in self.GROUPS:
                raise UsageError(f"groupBy: unknown group {name!r}; the groups are {', '.join(self.GROUPS)}")

    @property
    def groups(self) -> list[str]:
        names = self.group_by.split(",") if self.group_by else self.DEFAULT_GROUPS
        known = {_plain(name): name for name in self.GROUPS if ":" not in name}
        return list(dict.fromkeys(known.get(_plain(name), name.strip()) for name in names))

    @property
    def zone(self) -> tzinfo:
        return parse_zone(self.timezone) if self.timezone else UTC


class WorkloadReportQuery(ReportQuery, kw_only=True, frozen=True):
    GROUPS: ClassVar[Sequence[str]] = _WORKLOAD_GROUPS
    DEFAULT_GROUPS: ClassVar[Sequence[str]] = ("clusterQueue",)

    namespace: Namespace = None
    cluster_queue: ClusterQueue = None
    flavor: Flavor = None
    resource: Resource = None


class UsageQuery(WorkloadReportQuery, kw_only=True, frozen=True):
    # Usage is always by resource, so naming it changes nothing.
    GROUPS: ClassVar[Sequence[str]] = (*_WORKLOAD_GROUPS, "resource")


class WaitsQuery(WorkloadReportQuery, kw_only=True, frozen=True):
    GROUPS: ClassVar[Sequence[str]] = (*_WORKLOAD_GROUPS, "cause")


class FairnessQuery(ReportQuery, kw_only=True, frozen=True):
    GROUPS: ClassVar[Sequence[str]] = ("cluster", "cohort", "clusterQueue", "flavor", "resource")
    DEFAULT_GROUPS: ClassVar[Sequence[str]] = ("cluster", "cohort", "clusterQueue", "flavor")

    cohort: Cohort = None
    cluster_queue: ClusterQueue = None
    flavor: Flavor = None
    resource: Resource = None


class StarvationQuery(RowsQuery, kw_only=True, frozen=True):
    cohort: Cohort = None
    cluster_queue: ClusterQueue = None
    flavor: Flavor = None
    resource: Resource = None


class SeriesQuery(WindowQuery, kw_only=True, frozen=True):
    name: str
    flavor: Flavor = None
    resource: Resource = None
    points: Annotated[int, Meta(ge=1, le=2000, description="The most values in each series.")] = 300


USAGE = Question(
    "reportUsage",
    "/reports/usage",
    "The quota that was held, in resource-seconds",
    UsageQuery,
    answers.Report,
    answers.report_to_csv,
)
WAITS = Question(
    "reportWaits",
    "/reports/waits",
    "How long workloads waited to be admitted, and then to run",
    WaitsQuery,
    answers.Report,
    answers.report_to_csv,
)
FAIRNESS = Question(
    "reportFairness",
    "/reports/fairness",
    "Each queue's nominal quota against what it used, borrowed, lent and was denied",
    FairnessQuery,
    answers.Fairness,
    answers.report_to_csv,
)
STARVATION = Question(
    "reportStarvation",
    "/reports/starvation",
    "The times when a queue waited for its own quota while others borrowed it",
    StarvationQuery,
    answers.Starvation,
    answers.starvation_to_csv,
)
CLUSTER_QUEUE_USAGE = Question(
    "getClusterQueueUsage",
    "/cluster-queues/{name}/usage",
    "A ClusterQueue's usage against its quota over time",
    SeriesQuery,
    answers.UsageSeries,
)
COHORT_USAGE = Question(
    "getCohortUsage",
    "/cohorts/{name}/usage",
    "A cohort's usage against its quota over time",
    SeriesQuery,
    answers.UsageSeries,
)
