"""Projects `preemption_counts`, which follows `evictions` so that a scrape need not read them all."""

from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime

from sqlalchemy import Connection

from store.postgres import bulk

# Over rows of `evictions` named e. An older Kueue gives no path, and then the preemptor's own row tells.
# The texts are cut so that the three fit one index entry. No valid one is longer.
GROUPED = """
    SELECT left(coalesce(split_part(preemptor_path, '/', -1), (
               SELECT cluster_queue FROM workloads WHERE (uid, cluster) = (preemptor_uid, e.cluster)
           ), ''), 253) AS preemptor_queue,
           left(coalesce(e.cluster_queue, ''), 253) AS victim_queue,
           left(coalesce(preemption_reason, ''), 63) AS reason, count(*)
    FROM ({rows}) e WHERE cluster = %(cluster)s AND preemption AND by = 'kueue' GROUP BY 1, 2, 3"""
_DEPENDING = GROUPED.format(
    rows="""SELECT e.* FROM unnest(%(uids)s::text[], %(times)s::timestamptz[]) AS each (uid, since),
                LATERAL (SELECT * FROM evictions
                         WHERE victim_uid = uid COLLATE "C" AND at >= since OFFSET 0) e
            UNION
            SELECT * FROM evictions WHERE preemptor_uid = ANY(%(uids)s::text[]) AND preemptor_path IS NULL"""
)
_ADD = """
    INSERT INTO preemption_counts AS old (cluster, preemptor_queue, victim_queue, reason, count)
    SELECT %(cluster)s, * FROM unnest(
        %(preemptors)s::text[], %(victims)s::text[], %(reasons)s::text[], %(counts)s::bigint[])
    ON CONFLICT (cluster, preemptor_queue, victim_queue, reason)
    DO UPDATE SET count = old.count + excluded.count"""


@contextmanager
def recounting(connection: Connection, cluster: str, since: Mapping[str, datetime]) -> Iterator[None]:
    """Put it around whatever changes these Workloads' rows, and their evictions from each one's time on."""
    before = _counts(connection, cluster, since)
    yield
    counts = _counts(connection, cluster, since)
    counts.subtract(before)
    if changes := [(*key, count) for key, count in counts.items() if count]:
        columns = zip(("preemptors", "victims", "reasons", "counts"), zip(*changes, strict=True), strict=True)
        bulk.execute(connection, _ADD, cluster=cluster, **dict(columns))
        sql = "DELETE FROM preemption_counts WHERE cluster = %(cluster)s AND count = 0"
        bulk.execute(connection, sql, cluster=cluster)


def _counts(connection: Connection, cluster: str, since: Mapping[str, datetime]) -> Counter[tuple[str, ...]]:
    rows = (
        bulk.execute(connection, _DEPENDING, cluster=cluster, uids=since, times=list(since.values()))
        if since
        else []
    )
    return Counter({tuple(row[:3]): row[3] for row in rows})
