"""Sums up the evidence around stretches of time, so that a later change to it shows."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from datetime import timedelta
from itertools import accumulate
from operator import itemgetter

from history.journal.coverage import ClusterCoverage
from history.journal.observations import fingerprint
from history.journal.spans import merge
from history.times import EPOCH, Period
from store.postgres import bulk
from store.queries.reading.reader import Reader

# No verdict looks further from its decision. The view reporting.verdicts has the same.
REACH = timedelta(minutes=1)

_AROUND = "cluster = %(cluster)s AND tstzrange({}, ended_at, '{}') && tstzrange(%(since)s, %(until)s, '[]')"
_PERIODS = (
    ("phases", "started_at", "[)", "workload_uid, state, cause, cluster_queue"),
    ("charges", "started_at", "[)", "workload_uid, flavor, resource, amount, started_at"),
    ("revisions", "started_at", "[)", "uid, number, inferred, spec"),
    ("pods", "scheduled_at", "[]", "uid, node"),
)
_MOMENTS = (
    ("attempts", "reserved_at", "workload_uid, number, cluster_queue, inferred"),
    (
        "evictions",
        "at",
        "id, not_before, attempt, preemption, preemption_reason, cluster_queue, victim_priority, "
        "preemptor_uid, preemptor_path, preemptor_priority",
    ),
)
_ROWS = " UNION ALL ".join(
    [
        *(
            f"""SELECT hash_record_extended(ROW({what}), 0) >> 16 AS what, {start} AS since, ended_at AS until
                FROM {table} WHERE {start} IS NOT NULL AND {_AROUND.format(start, bounds)}"""
            for table, start, bounds, what in _PERIODS
        ),
        *(
            f"""SELECT hash_record_extended(ROW({what}), 0) >> 16, {at}, {at} FROM {table}
                WHERE cluster = %(cluster)s AND {at} BETWEEN %(since)s AND %(until)s"""
            for table, at, what in _MOMENTS
        ),
    ]
)
# From each edge to the next: how the set of open rows changed, and what began or ended when.
_TURNS = f"""
    SELECT width_bucket(at, %(edges)s::timestamptz[]) AS place, sum(sign * what) AS opened,
           sum(hashfloat8extended(date_part('epoch', at), what + sign)) AS timed
    FROM ({_ROWS}) found, LATERAL (VALUES (since, 1), (until, -1)) AS turn (at, sign)
    WHERE at IS NOT NULL GROUP BY 1"""


def of_projections(reader: Reader, cluster: str, stretches: Sequence[Period]) -> list[int]:
    """The stretches are in order. It takes one pass over the projections for each run of adjoining ones."""
    return [each for run in _runs(stretches) for each in _of_run(reader, cluster, run)]


def _runs(stretches: Sequence[Period]) -> Iterator[Sequence[Period]]:
    first = 0
    for place, (_, until) in enumerate(stretches, 1):
        if place == len(stretches) or stretches[place][0] != until:
            yield stretches[first:place]
            first = place


def _of_run(reader: Reader, cluster: str, stretches: Sequence[Period]) -> list[int]:
    around = [(since - REACH, until + REACH) for since, until in stretches]
    edges = sorted({edge for period in around for edge in period})
    opened, timed = [0] * (len(edges) + 1), [0] * (len(edges) + 1)
    bounds = {"edges": edges, "since": edges[0], "until": edges[-1]}
    for row in bulk.execute(reader.connection, _TURNS, cluster=cluster, **bounds):
        opened[row.place], timed[row.place] = int(row.opened), int(row.timed)
    open_at, timed_before = (dict(zip(edges, accumulate(each), strict=False)) for each in (opened, timed))
    return [
        fingerprint(f"{open_at[since]} {timed_before[until] - timed_before[since]}")
        for since, until in around
    ]


def of_coverage(record: ClusterCoverage, stretches: Sequence[Period]) -> list[int]:
    watched = {
        **{kind: record.spans(kind) for kind in sorted({*record.watched, *record.imported})},
        **{f"some {kind}": merge(own) for kind, own in sorted(record.filtered.items())},
        **{
            f"no {kind} in {name}": merge([*holes.own, *holes.fringes])
            for kind in sorted(record.namespaces)
            for name, holes in sorted(record.holes(kind).items())
        },
        "pruned": [(EPOCH, record.pruned_before or EPOCH)],
    }
    found = []
    for since, until in ((since - REACH, until + REACH) for since, until in stretches):
        coverage = [
            (kind, max(start, since).timestamp(), min(end, until).timestamp())
            for kind, spans in watched.items()
            for start, end in spans[
                bisect_right(spans, since, key=itemgetter(1)) : bisect_left(spans, until, key=itemgetter(0))
            ]
        ]
        found.append(fingerprint(str(coverage)))
    return found
