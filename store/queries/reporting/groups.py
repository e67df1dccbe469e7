"""The groups and filters of the reports on Workloads, as SQL."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from sqlalchemy import ColumnElement, FromClause, Table, and_, case, func, literal, select

from history.contract.report import WorkloadReportQuery
from history.times import EPOCH, NEVER
from store.postgres.schema import Time, objects, revisions, workloads
from store.queries.reading.reader import Reader, among
from store.queries.reading.references import same_object

Expression = ColumnElement[Any]

_owners = objects.alias("owners")
# A LocalQueue's name, or a Workload's, means nothing without these.
_COLUMNS = {
    "localQueue": ("namespace", "localQueue"),
    "workload": ("namespace", "workload", "workloadUid", "ownerKind", "ownerName"),
    "resource": (),
}


def columns_of(groups: Sequence[str]) -> list[str]:
    return list(dict.fromkeys(column for group in groups for column in _COLUMNS.get(group, (group,))))


def in_order(key: Sequence[Any]) -> list[tuple[bool, Any]]:
    """Sorts groups, with missing values last."""
    return [(value is None, value or "") for value in key]


def horizon_of(reader: Reader, table: FromClause) -> ColumnElement[datetime]:
    horizons = {cluster: literal(reader.horizon(cluster), Time) for cluster in reader.clusters}
    return case(horizons, value=table.c.cluster)


def first_creation(reader: Reader) -> datetime | None:
    oldest = select(func.min(workloads.c.created_at)).where(reader.visible(workloads, "Workload"))
    created_at: datetime | None = reader.connection.scalar(oldest)
    return created_at


class Grouping:
    """Joins to a table of intervals whatever its groups need. Postgres drops the joins that go unused.

    A queue's cohort and a namespace's labels change. A row is joined to each value that held at some time
    from `start` to `end`, and `starts` and `ends` say when it did.
    """

    def __init__(
        self, reader: Reader, query: WorkloadReportQuery, table: Table, start: Expression, end: Expression
    ) -> None:
        self._table, self._start, self._end = table, start, end
        self.columns = columns_of(query.groups)
        self.starts: list[Expression] = []
        self.ends: list[Expression] = []
        self.source = (
            table.outerjoin(workloads, same_object(table, workloads, "workload_uid"))
            .outerjoin(objects, same_object(table, objects, "workload_uid"))
            .outerjoin(_owners, same_object(objects, _owners, "owner_uid"))
        )
        self.conditions = [among(table.c.cluster, reader.clusters)]
        if not all(reader.access.everywhere(cluster, "Workload") for cluster in reader.clusters):
            self.conditions.append(reader.visible(workloads, "Workload", query.namespace))
        if query.namespace:
            self.conditions.append(workloads.c.namespace == query.namespace)
        if query.cluster_queue:
            self.conditions.append(table.c.cluster_queue == query.cluster_queue)

    def keys(self, **own: Expression) -> list[Expression]:
        """One for each of `columns`, labelled key0, key1 and so on. Call it once, before using `source`."""
        known = own | {
            "cluster": self._table.c.cluster,
            "clusterQueue": self._table.c.cluster_queue,
            "localQueue": workloads.c.local_queue,
            "namespace": workloads.c.namespace,
            "priorityClass": workloads.c.priority_class,
            "workload": objects.c.name,
            "workloadUid": self._table.c.workload_uid,
            "ownerKind": objects.c.owner_kind,
            "ownerName": objects.c.owner_name,
        }
        values = [known[name] if name in known else self._changing(name) for name in self.columns]
        return [func.nullif(value, "").label(f"key{index}") for index, value in enumerate(values)]

    def _changing(self, name: str) -> Expression:
        if name == "cohort":
            cohort = func.coalesce(revisions.c.spec["cohortName"].astext, revisions.c.spec["cohort"].astext)
            return self._over_time("ClusterQueue", self._table.c.cluster_queue, cohort)
        kind, _, key = name.partition(":")
        own, owners, namespaces = (table.c[f"{kind}s"][key].astext for table in (objects, _owners, revisions))
        return func.coalesce(own, owners, self._over_time("Namespace", workloads.c.namespace, namespaces))

    def _over_time(self, kind: str, name: Expression, value: Expression) -> Expression:
        """Each value holds until the next, and the first from the start of time, so that no row is lost."""
        in_turn: dict[str, Any] = {
            "partition_by": (revisions.c.cluster, revisions.c.name),
            "order_by": (revisions.c.started_at, revisions.c.number),
        }
        each = select(
            revisions.c.cluster,
            revisions.c.name,
            revisions.c.started_at,
            value.label("value"),
            func.lag(value).over(**in_turn).label("before"),
            func.row_number().over(**in_turn).label("turn"),
        )
        every = each.where(revisions.c.kind == kind).subquery()
        following = func.lead(every.c.started_at, 1, literal(NEVER, Time))
        changes = select(
            every.c.cluster,
            every.c.name,
            every.c.value,
            case((every.c.turn == 1, literal(EPOCH, Time)), else_=every.c.started_at).label("since"),
            following.over(partition_by=(every.c.cluster, every.c.name), order_by=every.c.turn).label(
                "until"
            ),
        )
        held = changes.where((every.c.turn == 1) | every.c.value.is_distinct_from(every.c.before)).subquery()
        self.source = self.source.outerjoin(
            held,
            and_(
                held.c.cluster == self._table.c.cluster,
                held.c.name == name,
                held.c.since <= self._end,
                held.c.until > self._start,
            ),
        )
        self.starts.append(held.c.since)
        self.ends.append(held.c.until)
        return held.c.value
