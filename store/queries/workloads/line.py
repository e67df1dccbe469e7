"""The line of a ClusterQueue, at any moment."""

from typing import Any

from sqlalchemy import Row, select

from history.contract.objects.workloads import LineQuery, WorkloadSummary
from history.contract.wire import Page
from history.times import NEVER
from store.postgres.schema import holds_at, phases, workloads
from store.queries.reading.paging import decode_cursor, encode_cursor
from store.queries.reading.reader import Reader, among
from store.queries.reading.references import references
from store.queries.why.prospects import prospects_of
from store.queries.workloads.listing import select_as_of, summaries


def list_line(reader: Reader, query: LineQuery) -> Page[WorkloadSummary]:
    rows: list[Row[Any]] = []
    for cluster in reader.clusters:
        at = min(query.at or NEVER, reader.horizon(cluster))
        waiting = select(phases.c.workload_uid).where(
            phases.c.cluster == cluster,
            phases.c.cluster_queue == query.name,
            phases.c.state == "pending",
            holds_at(phases, at),
        )
        own = workloads.c.cluster == cluster, among(workloads.c.uid, set(reader.connection.scalars(waiting)))
        rows += reader.rows(select_as_of(at).where(reader.visible(workloads, "Workload"), *own))
    prospects = prospects_of(reader, [*references(reader, ((row.cluster, row.uid) for row in rows)).values()])
    places = {key: each.line.position for key, each in prospects.items() if each.line}
    by_order = {}
    for row in rows:
        place = places.get((row.cluster, row.uid), 0)
        by_order[row.cluster, not place, place, row.created_at.timestamp(), row.uid] = row
    after = decode_cursor(query.cursor, tuple[str, bool, int, float, str]) if query.cursor else None
    orders = sorted(each for each in by_order if after is None or each > after)
    items = summaries(reader, [by_order[each] for each in orders[: query.limit]], prospects=prospects)
    cursor = encode_cursor(orders[query.limit - 1]) if orders[query.limit :] else None
    since = query.at or reader.last_horizon
    return Page(items, cursor, reader.coverage(("Workload",), since, query.at))
