"""One question's view of the database: a snapshot, some clusters, and what the caller may see."""

from collections.abc import Collection, Sequence
from datetime import UTC, datetime
from functools import cached_property
from typing import Any

from msgspec.structs import replace
from sqlalchemy import (
    ARRAY,
    ColumnElement,
    Connection,
    Executable,
    FromClause,
    Row,
    Table,
    Text,
    and_,
    any_,
    case,
    false,
    func,
    literal,
    or_,
)

from history.contract.access import Access
from history.contract.question import several
from history.contract.wire import Coverage, Gap
from history.errors import ForbiddenError, NotFoundError
from history.journal.coverage import ClusterCoverage
from history.journal.filters import filter_in
from history.times import EPOCH
from store.journal.lives import LifeLoader
from store.postgres import bulk, tables
from store.postgres.columns import Time
from store.projections.coverage import LifeSpans, life_spans
from store.queries.reading.coverage import journalled
from store.queries.reading.namespaces import fresh_starts, namespaces_with_workloads
from store.recording.projecting import ProjectionState, behind_since, standings

LIFE_KINDS = ("Workload", "Pod", "Event")

# The first of these that a table has says when its row came to be.
_BIRTHS = ("created_at", "at", "first_at", "started_at")
_TEXTS = ARRAY(Text)


def among(column: ColumnElement[Any], values: Any) -> ColumnElement[bool]:
    """IN, as one array parameter however many texts there are."""
    return column == any_(literal(list(values), _TEXTS))


def is_reason(column: ColumnElement[Any], text: str) -> ColumnElement[bool]:
    """Whether it is one of those in a filter's text, in any letter case."""
    return func.lower(column).in_(several(text.lower()))


class Reader:
    def __init__(
        self,
        connection: Connection,
        access: Access,
        cluster: str | None,
        as_of: datetime | None = None,
        namespace: str | None = None,
    ) -> None:
        """With `as_of`, references are as they were then. A `namespace` is the one that it is all about."""
        self.namespace = namespace
        self.connection, self.access, self.as_of = connection, access, as_of
        self._life_spans: dict[str, LifeSpans] = {}
        self.now = datetime.now(UTC)
        self._fresh_starts: dict[str, dict[str, datetime]] = {}
        recorded = bulk.execute(connection, "SELECT name, identity FROM clusters ORDER BY name")
        known = self.known = [
            row.name for row in recorded if access.opens(row.name, row.identity, alone=len(recorded) == 1)
        ]
        if cluster and known and cluster not in known:
            raise NotFoundError(f"no cluster is recorded as {cluster!r}; there are: {', '.join(known)}")
        self.clusters = [name for name in known if cluster in (None, name)]

    def clusters_with(self, *kinds: str) -> list[str]:
        """Those of the question in which the caller may list these kinds anywhere."""
        return [each for each in self.clusters if all(self.access.everywhere(each, kind) for kind in kinds)]

    def require(self, *kinds: str) -> None:
        """Narrows the question to `clusters_with` these kinds. Call it first."""
        allowed = self.clusters_with(*kinds)
        if self.clusters and not allowed:
            raise ForbiddenError(f"this needs the right to list {', '.join(kinds)} in the whole cluster")
        self.clusters = allowed

    def turn_to(self, clusters: Collection[str]) -> None:
        """Makes it a question about these, of those that the caller may know of. A job can be in several."""
        wanted = [name for name in self.known if name in clusters]
        if wanted != self.clusters:
            self.clusters = wanted
            for stale in ("records", "streams"):
                vars(self).pop(stale, None)

    def rows(self, statement: Executable) -> Sequence[Row[Any]]:
        return self.connection.execute(statement).all()

    def loader(self, cluster: str) -> LifeLoader:
        return LifeLoader(self.connection, cluster)

    def visible(self, table: FromClause, kind: str, namespace: str | None = None) -> ColumnElement[bool]:
        """Rows in the question's clusters, in namespaces where the caller may list `kind`.

        If the statement keeps to one `namespace` anyway, saying so spares a review of all the others.
        """
        allowed = []
        for cluster in self.clusters:
            everywhere = self.access.everywhere(cluster, kind)
            within = [] if everywhere else [self._within(table, cluster, kind, namespace)]
            allowed.append(and_(table.c.cluster == cluster, *within))
        return or_(false(), *allowed)

    def _within(self, table: FromClause, cluster: str, kind: str, only: str | None) -> ColumnElement[bool]:
        if only is None:
            namespaces = self.access.namespaces(cluster, kind) or frozenset()
        else:
            namespaces = frozenset([only] if self.access.allows(cluster, kind, only) else [])
        starts = self._starts(cluster)
        born = next((table.c[name] for name in _BIRTHS if name in table.c), None)
        reused = [
            and_(table.c.namespace == name, born >= starts[name])
            for name in namespaces & starts.keys()
            if born is not None
        ]
        return or_(among(table.c.namespace, namespaces - starts.keys()), *reused)

    def sees(self, cluster: str, kind: str, namespace: str, born: datetime | None) -> bool:
        """`visible`, for one object. Rights in a namespace do not open an earlier one of the same name."""
        if self.access.everywhere(cluster, kind):
            return True
        if not self.access.allows(cluster, kind, namespace):
            return False
        start = self._starts(cluster).get(namespace)
        return start is None or (born is not None and born >= start)

    def _starts(self, cluster: str) -> dict[str, datetime]:
        if cluster not in self._fresh_starts:
            self._fresh_starts[cluster] = fresh_starts(self.connection, cluster)
        return self._fresh_starts[cluster]

    @cached_property
    def records(self) -> dict[str, ClusterCoverage]:
        records = {}
        for cluster, found in journalled(self.connection, self.clusters).items():
            records[cluster], self._life_spans[cluster] = found
        apart = [(row, row.namespace) for row in self.namespace_streams]
        for row, namespace in [*((row, "") for row in self.streams), *apart]:
            record = records[row.cluster]
            if namespace:
                record.of_namespace(row.kind, namespace).is_wanted = True
            if row.covered_from and row.covered_to:
                record.add(
                    row.kind,
                    [(row.covered_from, row.covered_to)],
                    filtered=bool(row.scope),
                    namespace=namespace,
                )
                if not namespace and (only := filter_in(row.scope)):
                    record.add(row.kind, [(row.covered_from, row.covered_to)], namespace_filter=only)
                if row.state in ("watching", "absent"):
                    record.flowing.add(row.kind)
        return records

    @cached_property
    def streams(self) -> Sequence[Row[Any]]:
        return self._positions(tables.streams)

    @cached_property
    def namespace_streams(self) -> Sequence[Row[Any]]:
        return self._positions(tables.namespace_streams)

    def _positions(self, table: Table) -> Sequence[Row[Any]]:
        told = ", ".join(each.name for each in table.c if each.name not in ("cursors", "witnesses"))
        sql = f"SELECT {told} FROM {table.name} WHERE cluster = ANY(%(clusters)s::text[])"
        return bulk.execute(self.connection, sql, clusters=self.clusters)

    @cached_property
    def standings(self) -> dict[str, ProjectionState]:
        return standings(self.connection)

    def _unprojected(self, cluster: str, kinds: Sequence[str], until: datetime | None) -> list[Gap]:
        """An entry that the projections lack can change any answer about a later time."""
        since = behind_since(self.connection, cluster, self.standings[cluster])
        if since is None or (until and until <= since):
            return []
        return [Gap(cluster, list(kinds), since, until or max(self.now, since), "unprojected")]

    def life_spans(self, cluster: str) -> LifeSpans:
        if cluster not in self.records and cluster not in self._life_spans:
            self._life_spans[cluster] = life_spans(self.connection, cluster)
        return self._life_spans[cluster]

    def horizon(self, cluster: str) -> datetime:
        return self.records[cluster].horizon or EPOCH

    @property
    def last_horizon(self) -> datetime | None:
        return max(map(self.horizon, self.clusters), default=None)

    def open_until(self, cluster: str, started_at: datetime) -> datetime:
        """How far an interval of a Workload that is still open is counted."""
        watched = self.records[cluster].workloads_until
        return watched if watched and started_at <= watched else self.horizon(cluster)

    def end_of(self, table: FromClause) -> ColumnElement[datetime]:
        """The end of each interval in the table, or `open_until`."""
        ends: list[tuple[ColumnElement[bool], ColumnElement[datetime]]] = []
        for cluster in self.clusters:
            here = table.c.cluster == cluster
            if watched := self.records[cluster].workloads_until:
                ends.append((here & (table.c.started_at <= watched), literal(watched, Time)))
            ends.append((here, literal(self.horizon(cluster), Time)))
        limit = case(*ends) if ends else literal(EPOCH, Time)
        return func.coalesce(table.c.ended_at, limit)

    def kept_from(self, table: FromClause) -> ColumnElement[datetime]:
        """Each row's cluster's last prune. What is left of the time before it would give false sums."""
        starts = {name: literal(self.records[name].pruned_before or EPOCH, Time) for name in self.clusters}
        return case(starts, value=table.c.cluster) if starts else literal(EPOCH, Time)

    def shown(self, gaps: list[Gap], *, keep_nameless: bool = False) -> list[Gap]:
        """Leaves out the gaps of other tenants' namespaces or, with `keep_nameless`, only their names."""
        shown = []
        for gap in gaps:
            if not gap.namespace or any(
                self.knows_of(gap.cluster, kind, gap.namespace) for kind in gap.kinds
            ):
                shown.append(gap)
            elif keep_nameless:
                shown.append(replace(gap, namespace=None))
        return shown

    def knows_of(self, cluster: str, kind: str, namespace: str) -> bool:
        return any(self.access.allows(cluster, each, namespace) for each in ("Workload", kind))

    def _filtered_out(self, record: ClusterCoverage) -> list[str]:
        """The namespaces that have Workloads on record, and that were left out at some time."""
        filters = record.namespace_filters["Workload"]
        names = namespaces_with_workloads(self.connection, record.cluster) if filters.periods else []
        return [name for name in names if filters.leave_out(name)]

    def coverage(
        self,
        kinds: Sequence[str],
        since: datetime | None,
        until: datetime | None,
        cluster: str | None = None,
        namespace: str | None = None,
        *,
        counts_all: bool = False,
    ) -> Coverage:
        """The gaps in these kinds that touch the window. With nothing on record, nothing is complete.

        The gaps of another tenant's namespace are left out. If the answer `counts_all` namespaces, they are
        told without its name.
        """
        records = [record for name, record in self.records.items() if cluster in (None, name)]
        namespace = namespace or self.namespace
        gaps = [gap for record in records for gap in record.gaps(kinds, since, until, self.now, namespace)]
        if not namespace:
            gaps = self.shown(gaps, keep_nameless=counts_all)
        gaps += [gap for record in records for gap in self._unprojected(record.cluster, kinds, until)]
        filters = [
            each
            for record in records
            for each in record.filters(kinds, since, until, [] if namespace else self._filtered_out(record))
        ]
        horizon = max(filter(None, (record.horizon for record in records)), default=None)
        covered = [record.cluster for record in records]
        return Coverage(
            complete=horizon is not None and not gaps,
            gaps=gaps,
            recorded_until=horizon,
            clusters=covered,
            other_clusters=[name for name in self.known if name not in covered],
            filters=self.shown(filters),
        )
