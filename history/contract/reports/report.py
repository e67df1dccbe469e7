"""What the reports share: groups, steps, rows and their CSV."""

import re
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime, tzinfo
from typing import Annotated, Any, ClassVar

import msgspec
from msgspec import Meta
from msgspec.structs import replace

from history.contract.question import (
    MOST_ITEMS,
    SEVERAL,
    Cursor,
    Namespace,
    WindowQuery,
    about,
    plain,
    several,
)
from history.contract.reports.steps import Step, check_steps
from history.contract.tabular import to_csv
from history.contract.wire import Coverage, Wire
from history.errors import UsageError
from history.times import parse_zone

ClusterQueue = Annotated[str | None, about(f"A ClusterQueue's name. {SEVERAL}")]

LABEL, ANNOTATION = "label:KEY", "annotation:KEY"

_METADATA_GROUP = re.compile(r"(label|annotation):[A-Za-z0-9][-A-Za-z0-9_./]{0,316}")
_MOST_GROUPS = 16
WORKLOAD_GROUPS = (
    *("cluster", "cohort", "clusterQueue", "localQueue", "namespace", "flavor", "priorityClass", "workload"),
    *(LABEL, ANNOTATION),
)

Resource = Annotated[str | None, about("One resource, such as nvidia.com/gpu.")]
Flavor = Annotated[str | None, about("One ResourceFlavor.")]
Cohort = Annotated[str | None, about("Only the queues in or below this cohort.")]


class RowsQuery(WindowQuery, kw_only=True, frozen=True):
    """Unlike a list, a report is whole unless a page is asked for, so that no sum silently lacks rows."""

    limit: Annotated[int, Meta(ge=1, le=MOST_ITEMS, description="The most rows. By default all.")] | None = (
        None
    )
    cursor: Cursor = None


class ReportQuery(RowsQuery, kw_only=True, frozen=True):
    GROUPS: ClassVar[Sequence[str]] = ()
    DEFAULT_GROUPS: ClassVar[Sequence[str]] = ()

    group_by: Annotated[str | None, about("What to group by, separated by commas.")] = None
    merge_clusters: Annotated[
        bool, about("Let equal names in different clusters share a row. Otherwise rows have their cluster.")
    ] = False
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
        known = {plain(name): name for name in self.GROUPS if ":" not in name}
        found = []
        for name in several(self.group_by) or self.DEFAULT_GROUPS:
            kind, colon, key = name.partition(":")
            found.append(f"{plain(kind)}:{key}" if colon else known.get(plain(name), name))
        return list(dict.fromkeys(found))

    @property
    def zone(self) -> tzinfo:
        return parse_zone(self.timezone) if self.timezone else UTC


class WorkloadReportQuery(ReportQuery, kw_only=True, frozen=True):
    GROUPS: ClassVar[Sequence[str]] = WORKLOAD_GROUPS
    DEFAULT_GROUPS: ClassVar[Sequence[str]] = ("clusterQueue",)

    namespace: Namespace = None
    cluster_queue: ClusterQueue = None
    flavor: Flavor = None
    resource: Resource = None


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


def stamp(moment: datetime) -> str:
    """A time as a row holds it, the same before and after a trip through JSON."""
    text: str = msgspec.to_builtins(moment)
    return text


def report_to_csv(report: Report) -> str:
    """Each line stands alone: it has its period, and says whether all of that was watched."""
    window: Row = {"from": report.since and stamp(report.since), "to": report.until and stamp(report.until)}
    columns = [*window, *(name for name in report.columns if name not in window)]
    complete: dict[tuple[str, str, str | None, str | None], bool] = {}
    lines = []
    for item in report.items:
        row = window | item
        scope = row["from"], row["to"], row.get("cluster"), row.get("namespace")
        if scope not in complete:
            complete[scope] = _is_covered(report, row)
        lines.append([*(row[name] for name in columns), complete[scope]])
    return to_csv([*columns, "coverageComplete"], lines)


def nested_to_csv(report: Report, keys: Mapping[str, Sequence[str]]) -> str:
    """For figures that are mappings: a column for each of their `keys`, for a spreadsheet to add up."""
    names = {f"{figure}.{key}": (figure, key) for figure in keys for key in keys[figure]}
    columns = [*(name for name in report.columns if name not in keys), *names]
    items = [
        row | {name: row[figure].get(key, 0.0) for name, (figure, key) in names.items()}
        for row in report.items
    ]
    return report_to_csv(replace(report, columns=columns, items=items))


def _is_covered(report: Report, row: Row) -> bool:
    gaps = [gap for gap in report.coverage.filters if gap.namespace and gap.namespace == row.get("namespace")]
    if not report.coverage.complete:
        gaps += report.coverage.gaps
    if not gaps:
        return report.coverage.complete
    gaps = [gap for gap in gaps if row.get("cluster") in (None, gap.cluster)]
    if namespace := row.get("namespace"):
        gaps = [gap for gap in gaps if gap.namespace in (None, namespace)]
    if not report.step:
        return not gaps
    start, end = datetime.fromisoformat(row["from"]), datetime.fromisoformat(row["to"])
    # The last step is cut short where the record ends, though the question may have reached further.
    return not any(gap.end > start and (gap.start < end or end == report.until) for gap in gaps)
