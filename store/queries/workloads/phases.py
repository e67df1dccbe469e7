"""Many Workloads' phases at once, for a time chart."""

from collections import defaultdict
from datetime import datetime

from sqlalchemy import select

from history.contract.objects.workloads import WorkloadPhases, WorkloadsQuery
from history.contract.wire import Page
from history.times import NEVER, TICK
from store.postgres.schema import evictions, within
from store.queries.reading.reader import Reader, among
from store.queries.reading.references import Key, references
from store.queries.workloads.listing import list_workloads
from store.queries.workloads.parts import phases_of


def list_workload_phases(reader: Reader, query: WorkloadsQuery) -> Page[WorkloadPhases]:
    page = list_workloads(reader, query)
    keys = [(each.cluster, each.uid) for each in page.items]
    uids = [uid for _, uid in keys]
    until = min(query.until or NEVER, query.at + TICK) if query.at else query.until
    lived = phases_of(reader, uids, query.since, until)
    evicted: dict[Key, list[datetime]] = defaultdict(list)
    in_window = select(evictions.c.cluster, evictions.c.victim_uid, evictions.c.at).where(
        among(evictions.c.victim_uid, uids),
        within(evictions.c.at, query.since, until),
    )
    for row in reader.rows(in_window.order_by(evictions.c.at)):
        evicted[row.cluster, row.victim_uid].append(row.at)
    known = references(reader, keys)
    items = [WorkloadPhases(known[key], lived[key], evicted[key]) for key in keys]
    return Page(items, page.next_cursor, page.coverage)
