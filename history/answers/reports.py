"""The answers of the reports."""

from datetime import datetime
from typing import Any

import msgspec

from history.answers.common import Coverage, Reference, Wire
from history.tabular import to_csv

Row = dict[str, Any]


class Report(Wire, kw_only=True):
    """Each row has the fields that `columns` names: `from` and `to` if there is a step, the `groupBy` keys,
    then the figures. `since` and `until` are the window as it was counted."""

    since: datetime | None
    until: datetime | None
    group_by: list[str]
    step: str | None
    timezone: str
    columns: list[str]
    items: list[Row]
    next_cursor: str | None = None
    coverage: Coverage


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


class Starvation(Wire, kw_only=True):
    since: datetime | None
    until: datetime | None
    items: list[Episode]
    next_cursor: str | None = None
    coverage: Coverage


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


def stamp(moment: datetime) -> str:
    """A time as a row holds it, the same before and after a trip through JSON."""
    text: str = msgspec.to_builtins(moment)
    return text


def report_to_csv(report: Report) -> str:
    """Each line stands alone: it has its period, and says whether all of that was watched."""
    window: Row = {"from": report.since and stamp(report.since), "to": report.until and stamp(report.until)}
    columns = [*window, *(name for name in report.columns if name not in window)]
    complete: dict[tuple[str, str, str | None], bool] = {}
    lines = []
    for item in report.items:
        row = window | item
        scope = row["from"], row["to"], row.get("cluster")
        if scope not in complete:
            complete[scope] = _is_covered(report, row)
        lines.append([*(row[name] for name in columns), complete[scope]])
    return to_csv([*columns, "coverageComplete"], lines)


def _is_covered(report: Report, row: Row) -> bool:
    if report.coverage.complete or not report.coverage.gaps:
        return report.coverage.complete
    gaps = [gap for gap in report.coverage.gaps if row.get("cluster") in (None, gap.cluster)]
    if not report.step:
        return not gaps
    start, end = datetime.fromisoformat(row["from"]), datetime.fromisoformat(row["to"])
    # The last step is cut short where the record ends, though the question may have reached further.
    return not any(gap.end > start and (gap.start < end or end == report.until) for gap in gaps)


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
