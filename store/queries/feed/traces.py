"""Loads what a Workload's trace is made of."""

from sqlalchemy import select

from history.contract.access import Access
from history.contract.objects.pods import PodsQuery
from history.contract.question import ObjectQuery
from history.errors import NotFoundError
from history.feed.traces import Trace, TracedWait, trace_of
from store.postgres.database import Database
from store.postgres.schema import evictions, waits
from store.postgres.whole_job import cause_of
from store.queries.evictions.listing import evictions_where
from store.queries.pods import list_pods
from store.queries.reading.reader import Reader
from store.queries.workloads.listing import get_workload

_MOST_PODS = 1000


def read_trace(database: Database, cluster: str, uid: str, link: str | None) -> Trace | None:
    """None if it has not ended after all, or has been pruned."""
    with database.reading() as connection:
        reader = Reader(connection, Access(), cluster)
        try:
            workload = get_workload(reader, ObjectQuery(uid=uid))
        except NotFoundError:
            return None
        if not (ended_at := workload.ended_at or workload.deleted_at):
            return None
        own = select(
            *(cause_of(waits.c) if name == "cause" else waits.c[name] for name in TracedWait._fields)
        )
        own = own.where(waits.c.workload_uid == uid, waits.c.cluster == cluster)
        waited = [
            TracedWait._make(row) for row in reader.rows(own.order_by(waits.c.started_at, waits.c.ended_at))
        ]
        pods = list_pods(reader, PodsQuery(workload_uid=uid, limit=_MOST_PODS))
        suffered = evictions_where(reader, cluster, evictions.c.victim_uid == uid)
        return trace_of(workload, ended_at, waited, pods, suffered, link)
