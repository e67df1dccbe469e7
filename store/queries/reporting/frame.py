"""What every report shares: its window, its steps and its envelope."""

from collections.abc import Sequence
from datetime import datetime
from functools import cached_property

from sqlalchemy import ARRAY, ColumnElement, Integer, func, literal

from history.contract.reports.report import Report, ReportQuery, Row, stamp
from history.contract.reports.steps import check_rows, cut
from history.reports.window import recorded_window
from history.times import EPOCH, SECOND
from store.postgres.columns import Time
from store.queries.reading.reader import Reader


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

    def step_of(self, moment: ColumnElement[datetime]) -> ColumnElement[int]:
        """As `Steps.index`, in SQL."""
        inner_edges = literal(self.steps.edges[1:-1], ARRAY(Time))
        return func.width_bucket(moment, inner_edges, type_=Integer)

    def period(self, step: int) -> Row:
        """The fields that begin a row."""
        return {"from": self._stamps[step], "to": self._stamps[step + 1]} if self.query.step else {}

    @cached_property
    def _stamps(self) -> list[str]:
        return [stamp(edge) for edge in self.steps.edges]

    def report(self, columns: Sequence[str], items: list[Row], kinds: Sequence[str]) -> Report:
        """`columns` follow the period's, and `kinds` are those whose gaps matter."""
        check_rows(len(items))
        query = self.query
        began = min((each.first_at for each in self.reader.records.values() if each.first_at), default=EPOCH)
        since = query.since or (self.steps.since if self.steps.since <= began - SECOND else None)
        return Report(
            since=self.window[0] if self.window else query.since,
            until=self.window[1] if self.window else query.until,
            group_by=self.groups,
            step=query.step,
            timezone=query.timezone or "UTC",
            columns=[*self.period(0), *columns],
            items=items,
            coverage=self.reader.coverage(kinds, since, query.until),
        )
