"""Workloads, their owners and Pods as they were at a moment or in a window, as SQL."""

from datetime import datetime

from sqlalchemy import FromClause, and_, case, func, select

from store.postgres.columns import Expression
from store.postgres.schema import job_revisions, phases, pods

# Until when a Pod is known to have been there. Null if it still is.
POD_LAST_SURE = func.coalesce(pods.c.unknown_since, pods.c.ended_at)


class Revised:
    """An object's fields in the revisions that are joined to it. One that was never edited has none."""

    def __init__(self, *tables: FromClause) -> None:
        """`tables` have the object's row as it was last seen."""
        self._tables = tables
        self.revision = job_revisions.alias()
        self.start, self.end = self.revision.c.started_at, self.revision.c.ended_at

    def join(
        self, source: FromClause, first: Expression | datetime, last: Expression | datetime
    ) -> FromClause:
        """Each revision that held at some time from `first` to `last`, both included."""
        own, revision = self._tables[0].c, self.revision.c
        same = and_(revision.uid == own.uid, revision.cluster == own.cluster)
        return source.outerjoin(self.revision, and_(same, self.start <= last, self.end > first))

    def __getitem__(self, field: str) -> Expression:
        last_seen = next(table.c[field] for table in self._tables if field in table.c)
        return func.coalesce(self.revision.c[field], last_seen)


def queue_at(uid: Expression, cluster: Expression, moment: Expression | datetime) -> Expression:
    """The ClusterQueue that a Workload was in, or else its first: a timestamp can be older than it."""
    own = phases.alias()
    nearest = func.greatest(own.c.started_at, moment), own.c.started_at.desc()
    found = select(func.nullif(own.c.cluster_queue, "")).where(
        own.c.workload_uid == uid, own.c.cluster == cluster
    )
    return found.order_by(*nearest).limit(1).correlate_except(own).scalar_subquery()


def edited_priority_at(uid: Expression, cluster: Expression, moment: Expression) -> Expression:
    """Null unless the Workload was ever edited. A timestamp in whole seconds stands for all of its second."""
    own = job_revisions.alias()
    is_whole = func.date_trunc("second", moment) == moment
    latest = case((is_whole, moment + func.make_interval(0, 0, 0, 0, 0, 0, 0.999999)), else_=moment)
    found = select(own.c.priority).where(
        own.c.uid == uid, own.c.cluster == cluster, own.c.started_at <= latest, own.c.ended_at > latest
    )
    return found.correlate_except(own).scalar_subquery()
