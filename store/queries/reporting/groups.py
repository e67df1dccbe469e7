"""The groups and filters of the reports on Workloads, as SQL."""

from datetime import datetime
from functools import cached_property
from typing import Any

from sqlalchemy import FromClause, Table, and_, case, func, literal, select

from history.contract.question import several
from history.contract.reports.report import WorkloadReportQuery
from history.reports.groups import columns_of
from history.times import EPOCH, NEVER
from store.postgres.columns import Expression, Time
from store.postgres.schema import objects, revisions, workloads
from store.postgres.whole_job import is_beside
from store.queries.jobs.once import counted_once
from store.queries.reading.as_of import Revised
from store.queries.reading.reader import Reader, among
from store.queries.reading.references import same_object
from store.queries.reporting.frame import Frame

_owners, _parents = objects.alias("owners"), objects.alias("parents")
_IS_VARIANT = (objects.c.owner_kind == "Workload") & is_beside(objects, _parents)
# Of a ClusterQueue's or a Cohort's revision, in any API version.
PARENT_COHORT = func.coalesce(
    *(revisions.c.spec[field].astext for field in ("cohortName", "cohort", "parentName", "parent"))
)
_OF_THE_SPEC = {"localQueue": "local_queue", "priorityClass": "priority_class"}


def first_creation(reader: Reader) -> datetime | None:
    oldest = select(func.min(workloads.c.created_at)).where(reader.visible(workloads, "Workload"))
    created_at: datetime | None = reader.connection.scalar(oldest)
    return created_at


def _of_job(column: str) -> Expression:
    """A variant's parent stands for it."""
    return func.coalesce(_parents.c[column], objects.c[column])


def _of_first_slice(column: str) -> Expression:
    """Null unless the job is elastic."""
    other, sliced = objects.alias(), workloads.alias()
    first = (
        select(other.c[column])
        .join(sliced, same_object(other, sliced))
        .where(other.c.owner_uid == objects.c.owner_uid, is_beside(objects, other), sliced.c.elastic)
        .order_by(other.c.created_at, sliced.c.ended_at, other.c.uid)
    )
    return case((workloads.c.elastic, first.limit(1).correlate_except(other, sliced).scalar_subquery()))


class Grouping:
    """Joins to a table of intervals whatever its groups need. Postgres drops the joins that go unused.

    A queue's cohort, a Workload's spec and everyone's labels change. A row is joined to each value
    that held at some time from `start` to `end`, and `starts` and `ends` say when it did.
    """

    def __init__(
        self,
        frame: Frame,
        query: WorkloadReportQuery,
        table: Table,
        start: Expression,
        end: Expression,
        queue: Expression | None = None,
    ) -> None:
        reader = frame.reader
        self._table, self._start, self._end = table, start, end
        self.columns = columns_of(frame.groups)
        self.starts: list[Expression] = []
        self.ends: list[Expression] = []
        self.source: FromClause = (
            table.outerjoin(workloads, same_object(table, workloads, "workload_uid"))
            .outerjoin(objects, same_object(table, objects, "workload_uid"))
            .outerjoin(_parents, same_object(objects, _parents, "owner_uid") & _IS_VARIANT)
            .outerjoin(
                _owners, and_(_owners.c.uid == _of_job("owner_uid"), _owners.c.cluster == table.c.cluster)
            )
        )
        self.conditions = [among(table.c.cluster, reader.clusters)]
        self.conditions += counted_once(reader, table, query, frame.steps.since, frame.steps.until)
        if not all(reader.access.everywhere(cluster, "Workload") for cluster in reader.clusters):
            self.conditions.append(reader.visible(workloads, "Workload", query.namespace))
        if query.namespace:
            self.conditions.append(workloads.c.namespace == query.namespace)
        self._takes_all = len(self.conditions) == 1
        self._queue = table.c.cluster_queue if queue is None else queue
        if query.cluster_queue:
            self.conditions.append(self._queue.in_(several(query.cluster_queue)))

    @property
    def keeps_queues_whole(self) -> bool:
        """Whether no row of a queue that it takes is left out or cut in pieces. Ask after `keys`."""
        return self._takes_all and not self.starts

    def keys(self, **own: Expression) -> list[Expression]:
        """One for each of `columns`, labelled key0, key1 and so on. Call it once, before using `source`."""
        known = {
            "cluster": self._table.c.cluster,
            "clusterQueue": self._queue,
            "namespace": workloads.c.namespace,
            "workload": func.coalesce(_of_first_slice("name"), _of_job("name")),
            "workloadUid": func.coalesce(_of_first_slice("uid"), _parents.c.uid, self._table.c.workload_uid),
            "ownerKind": _of_job("owner_kind"),
            "ownerName": _of_job("owner_name"),
        } | own
        values = [known[name] if name in known else self._changing(name) for name in self.columns]
        return [func.nullif(value, "").label(f"key{index}") for index, value in enumerate(values)]

    def _changing(self, name: str) -> Expression:
        if name == "cohort":
            return self._over_time("ClusterQueue", self._queue, PARENT_COHORT)
        if name in _OF_THE_SPEC:
            return self._workload[_OF_THE_SPEC[name]]
        kind, _, key = name.partition(":")
        own, owners = (each[f"{kind}s"][key].astext for each in (self._workload, self._owner))
        namespaces = revisions.c[f"{kind}s"][key].astext
        return func.coalesce(own, owners, self._over_time("Namespace", workloads.c.namespace, namespaces))

    @cached_property
    def _workload(self) -> Revised:
        return self._joined(Revised(workloads, objects))

    @cached_property
    def _owner(self) -> Revised:
        return self._joined(Revised(_owners))

    def _joined(self, revised: Revised) -> Revised:
        self.source = revised.join(self.source, self._start, self._end)
        self.starts.append(revised.start)
        self.ends.append(revised.end)
        return revised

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
