"""What every report shares: its window, its steps and its envelope."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from itertools import pairwise
from typing import Any

from sqlalchemy import ARRAY, ColumnElement, Integer, func, literal

from history.contract.reports.report import Report, ReportQuery, Row, stamp
from history.contract.reports.steps import check_rows, cut
from history.reports.window import recorded_window
from history.times import EPOCH, SECOND
from store.postgres.columns import Time
from store.queries.reading.reader import Reader

# A step, the values of the groups, and the figures.
Cell = tuple[int, Sequence[Any], Row]


class Frame:
    """Make it after `Reader.require`. `earliest` is the oldest fact, which can predate the recording."""

    def __init__(
        self,
        reader: Reader,
        query: ReportQuery,
        earliest: datetime | None = None,
        *,
        into_pruned: bool = False,
    ) -> None:
        self.reader, self.query = reader, query
        self.window = recorded_window(
            reader.records.values(), query.since, query.until, earliest, into_pruned=into_pruned
        )
        apart = len(reader.clusters) > 1 and not query.merge_clusters and "cluster" not in query.groups
        self.groups = ["cluster", *query.groups] if apart else query.groups
        self.steps = cut(*(self.window or (EPOCH, EPOCH)), query.step, query.zone)

    @property
    def is_empty(self) -> bool:
        return self.steps.since == self.steps.until

    @property
    def workload_kinds(self) -> list[str]:
        """Those whose gaps matter to a report on Workloads. A record that never had Pods lacks none."""
        with_pods = any(record.spans("Pod") for record in self.reader.records.values())
        return ["Workload", "Pod"] if with_pods else ["Workload"]

    def step_of(self, moment: ColumnElement[datetime]) -> ColumnElement[int]:
        """As `Steps.index`, in SQL."""
        inner_edges = literal(self.steps.edges[1:-1], ARRAY(Time))
        return func.width_bucket(moment, inner_edges, type_=Integer)

    def report(
        self, keys: Sequence[str], figures: Sequence[str], cells: Iterable[Cell], kinds: Sequence[str]
    ) -> Report:
        """`keys` and `figures` name the parts of the cells, and `kinds` are those whose gaps matter."""
        query, stamps = self.query, map(stamp, self.steps.edges)
        periods: list[Row] = [
            {"from": start, "to": end} if query.step else {} for start, end in pairwise(stamps)
        ]
        items = [periods[step] | dict(zip(keys, values, strict=True)) | row for step, values, row in cells]
        check_rows(len(items))
        began = min((each.first_at for each in self.reader.records.values() if each.first_at), default=EPOCH)
        since = query.since or (self.steps.since if self.steps.since <= began - SECOND else None)
        return Report(
            since=self.window[0] if self.window else query.since,
            until=self.window[1] if self.window else query.until,
            group_by=self.groups,
            step=query.step,
            timezone=query.timezone or "UTC",
            columns=[*periods[0], *keys, *figures],
            items=items,
            coverage=self.reader.coverage(kinds, since, query.until),
        )
