"""The times when a queue waited for its own quota."""

from datetime import datetime

import msgspec

from history.contract.question import Question
from history.contract.reports.report import (
    ClusterQueue,
    Cohort,
    Flavor,
    Resource,
    RowsQuery,
)
from history.contract.tabular import to_csv
from history.contract.wire import Coverage, Reference, Wire


class StarvationQuery(RowsQuery, kw_only=True, frozen=True):
    cohort: Cohort = None
    cluster_queue: ClusterQueue = None
    flavor: Flavor = None
    resource: Resource = None


class StarvedWorkload(Wire):
    workload: Reference
    # What it asked for of the episode's resource.
    request: float
    seconds: float


class Borrower(Wire):
    """A queue whose borrowing reached a cohort that it shares with the starved one."""

    cluster_queue: str
    peak: float
    resource_seconds: float


class Episode(Wire, kw_only=True):
    """A time when a queue was starved of one resource in one flavor, cut at the window's edges."""

    cluster: str
    cohort: str
    cluster_queue: str
    flavor: str
    resource: str
    start: datetime = msgspec.field(name="from")
    end: datetime = msgspec.field(name="to")
    seconds: float
    # It had not ended where the window or the record does.
    ongoing: bool
    # The queue's quota, use and policy at the start.
    nominal: float
    used: float
    reclaim_within_cohort: str
    explanation: str
    workload_count: int
    # Of each, the first ten: those that were starved longest, and those that borrowed most.
    workloads: list[StarvedWorkload]
    borrowers: list[Borrower]


class Starvation(Wire, kw_only=True):
    since: datetime | None
    until: datetime | None
    items: list[Episode]
    next_cursor: str | None = None
    coverage: Coverage


def starvation_to_csv(report: Starvation) -> str:
    columns = [field.encode_name for field in msgspec.structs.fields(Episode)]
    lines = []
    for episode in report.items:
        row = msgspec.to_builtins(episode) | {
            "workloads": " ".join(each.workload.label for each in episode.workloads),
            "borrowers": " ".join(each.cluster_queue for each in episode.borrowers),
        }
        lines.append([*(row[name] for name in columns), report.coverage.complete])
    return to_csv([*columns, "coverageComplete"], lines)


STARVATION = Question(
    "reportStarvation",
    "/reports/starvation",
    "The times when a queue waited for its own quota while others borrowed it",
    StarvationQuery,
    Starvation,
    starvation_to_csv,
)
