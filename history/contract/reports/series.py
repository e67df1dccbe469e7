"""A queue's or a cohort's usage against its quota over time."""

from datetime import datetime
from typing import Annotated

from msgspec import Meta

from history.contract.question import Question, WindowQuery
from history.contract.reports.report import Flavor, Resource
from history.contract.wire import Coverage, Wire


class SeriesQuery(WindowQuery, kw_only=True, frozen=True):
    name: str
    flavor: Flavor = None
    resource: Resource = None
    points: Annotated[int, Meta(ge=1, le=2000, description="The most values in each series.")] = 300


class Series(Wire, kw_only=True):
    """In cores, bytes or units. All but `peakUsed` are means over their interval."""

    flavor: str
    resource: str
    nominal: list[float]
    used: list[float]
    peak_used: list[float]
    borrowed: list[float]


class UsageSeries(Wire, kw_only=True):
    """Value `n` of each list holds from `times[n]` to `times[n + 1]`. If `exact`, nothing changed between."""

    cluster: str
    kind: str
    name: str
    exact: bool
    times: list[datetime]
    series: list[Series]
    # The most Workloads that were pending at once.
    waiting: list[int]
    coverage: Coverage


CLUSTER_QUEUE_USAGE = Question(
    "getClusterQueueUsage",
    "/cluster-queues/{name}/usage",
    "A ClusterQueue's usage against its quota over time",
    SeriesQuery,
    UsageSeries,
)
COHORT_USAGE = Question(
    "getCohortUsage",
    "/cohorts/{name}/usage",
    "A cohort's usage against its quota over time",
    SeriesQuery,
    UsageSeries,
)
