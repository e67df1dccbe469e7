"""Many Workloads' phases at once, for a time chart."""

from collections import defaultdict
from datetime import datetime

from sqlalchemy import select

from history.contract.wire import Page
from history.contract.workloads import PhaseSummary, WorkloadPhases, WorkloadsQuery
from history.times import EPOCH, NEVER
from store.postgres.schema import evictions, overlaps, phases
from store.queries.reading.reader import Reader, among
from store.queries.reading.references import Key, references
from store.queries.workloads.listing import list_workloads, phase_summary


def list_workload_phases(reader: Reader, query: WorkloadsQuery) -> Page[WorkloadPhases]:
    page = list_workloads(reader, query)
    keys = [(each.cluster, each.uid) for each in page.items]
    uids = [uid for _, uid in keys]
    lived: dict[Key, list[PhaseSummary]] = defaultdict(list)
    in_window = select(phases).where(
        among(phases.c.workload_uid, uids), overlaps(phases, query.since, query.until)
    )
    for row in reader.rows(in_window.order_by(phases.c.started_at)):
        lived[row.cluster, row.workload_uid].append(phase_summary(row))
    evicted: dict[Key, list[datetime]] = defaultdict(list)
    in_window = select(evictions.c.cluster, evictions.c.victim_uid, evictions.c.at).where(
        among(evictions.c.victim_uid, uids),
        evictions.c.at.between(query.since or EPOCH, query.until or NEVER),
    )
    for row in reader.rows(in_window.order_by(evictions.c.at)):
        evicted[row.cluster, row.victim_uid].append(row.at)
    known = references(reader, keys)
    items = [WorkloadPhases(known[key], lived[key], evicted[key]) for key in keys]
    return Page(items, page.next_cursor, page.coverage)
