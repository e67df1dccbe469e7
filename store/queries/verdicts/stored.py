"""Reads the verdicts that `judge` stored, wherever no later evidence bears on them.

Evidence comes late in two ways. An entry can be of an earlier time, which its time of observation shows. Or
it can tell of an earlier time, as a list or an Event does, and then the projections of that time change.
So each judged stretch keeps its journal position, and a fingerprint of the projections around it.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from itertools import accumulate
from typing import NamedTuple

from sqlalchemy import func, select

from history.journal.observations import fingerprint
from history.times import EPOCH, NEVER, Period
from history.verdicts.verdict import VIOLATION
from store.journal.entries import earliest_after
from store.postgres import bulk
from store.postgres.schema import judged, verdicts, within
from store.queries.reading.reader import Reader
from store.queries.verdicts.decisions import Verdict, judge_stretch, moments_of_decisions, stretches_of

# No verdict looks further from its decision. The view reporting.verdicts has the same.
_REACH = timedelta(minutes=1)

_AROUND = "cluster = %(cluster)s AND tstzrange({}, ended_at, '{}') && tstzrange(%(since)s, %(until)s, '[]')"
_PERIODS = (
    ("phases", "started_at", "[)", "workload_uid, state, cause, cluster_queue"),
    ("charges", "started_at", "[)", "workload_uid, flavor, resource, amount"),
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
           sum(hashint8extended(what + sign, timestamp_hash_extended(at AT TIME ZONE 'UTC', 0))) AS timed
    FROM ({_ROWS}) found, LATERAL (VALUES (since, 1), (until, -1)) AS turn (at, sign)
    WHERE at IS NOT NULL GROUP BY 1"""


class Stretch(NamedTuple):
    """A row of `judged`."""

    started_at: datetime
    ended_at: datetime
    position: int
    fingerprint: int
    cluster: str

    @property
    def period(self) -> Period:
        return self.started_at, self.ended_at


class Tallied(NamedTuple):
    cluster_queue: str
    preemption: bool
    verdict: str


def fingerprints(reader: Reader, cluster: str, stretches: Sequence[Period]) -> list[int]:
    """In one pass over the projections, however many stretches there are."""
    if not stretches:
        return []
    around = [(since - _REACH, until + _REACH) for since, until in stretches]
    edges = sorted({edge for period in around for edge in period})
    opened, timed = [0] * (len(edges) + 1), [0] * (len(edges) + 1)
    bounds = {"edges": edges, "since": edges[0], "until": edges[-1]}
    for row in bulk.execute(reader.connection, _TURNS, cluster=cluster, **bounds):
        opened[row.place], timed[row.place] = int(row.opened), int(row.timed)
    open_at, timed_before = (dict(zip(edges, accumulate(each), strict=False)) for each in (opened, timed))
    record = reader.records[cluster]
    watched = [
        *(
            (kind, *span)
            for kind in sorted({*record.watched, *record.imported})
            for span in record.spans(kind)
        ),
        *((f"some {kind}", *span) for kind, own in sorted(record.filtered.items()) for span in sorted(own)),
        ("pruned", EPOCH, record.pruned_before or EPOCH),
    ]
    found = []
    for since, until in around:
        coverage = [
            (kind, max(start, since).timestamp(), min(end, until).timestamp())
            for kind, start, end in watched
            if start < until and end > since
        ]
        found.append(fingerprint(f"{open_at[since]} {timed_before[until] - timed_before[since]} {coverage}"))
    return found


def standing_stretches(reader: Reader, cluster: str, period: Period = (EPOCH, NEVER)) -> list[Stretch]:
    """Those that touch the period, and whose verdicts still stand. In order."""
    touching = judged.c.cluster == cluster, judged.c.ended_at > period[0], judged.c.started_at < period[1]
    stored = list(
        map(Stretch._make, reader.rows(select(judged).where(*touching).order_by(judged.c.started_at)))
    )
    news = {
        seq: earliest_after(reader.connection, cluster, seq) for seq in {each.position for each in stored}
    }
    kept = [each for each in stored if not (at := news[each.position]) or each.ended_at + _REACH < at]
    # Only a running watcher changes anything without an entry: it takes coverage further.
    if not reader.streams and all(each.position == reader.standings[cluster].head_seq for each in kept):
        return kept
    now = fingerprints(reader, cluster, [each.period for each in kept])
    return [each for each, found in zip(kept, now, strict=True) if each.fingerprint == found]


def unjudged_periods(standing: Sequence[Stretch], period: Period = (EPOCH, NEVER)) -> Iterator[Period]:
    since, until = period
    for start, end in (*(each.period for each in standing), (until, until)):
        if since < min(start, until):
            yield since, min(start, until)
        since = max(since, end)


def count_decisions(reader: Reader, cluster: str, periods: Sequence[Period], most: int) -> int:
    """It stops counting soon after `most`."""
    return sum(len(moments_of_decisions(reader, cluster, each, most + 1)) for each in periods)


def tally(
    reader: Reader, cluster: str, period: Period, standing: Sequence[Stretch]
) -> tuple[Counter[Tallied], list[Verdict]]:
    """Counts the period's decisions and lists its violations. What no stretch has is judged now."""
    counts: Counter[Tallied] = Counter()
    violations = []
    unjudged = list(unjudged_periods(standing, period))
    for each in unjudged:
        for stretch in stretches_of(reader, cluster, each):
            found = judge_stretch(reader, cluster, stretch)
            counts.update(Tallied(one.cluster_queue, one.preemption, one.verdict) for one in found)
            violations += [one for one in found if one.verdict == VIOLATION]
    keys = verdicts.c[Tallied._fields]
    stored = (
        verdicts.c.cluster == cluster,
        within(verdicts.c.at, *period),
        *(~within(verdicts.c.at, *each) for each in unjudged),
    )
    counts.update(
        {
            Tallied._make(row[:-1]): row[-1]
            for row in reader.rows(select(*keys, func.count()).where(*stored).group_by(*keys))
        }
    )
    violations += map(
        Verdict._make, reader.rows(select(verdicts).where(*stored, verdicts.c.verdict == VIOLATION))
    )
    return counts, violations
