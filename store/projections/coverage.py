"""Projects `extents` and `spans`, and finds the objects whose gaps that changes."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from typing import Any, NamedTuple

from sqlalchemy import Connection

from history.journal.coverage import QUIET_SPELL, ClusterCoverage
from history.journal.observations import Pruning, Span
from history.journal.spans import Spans, merge
from history.kubernetes.objects import Ref
from history.times import EPOCH, Period
from store.journal.entries import JournalEntry
from store.postgres import bulk, schema

# Each gap adds a span for every kind. Arrays are much quicker than rows, and most kinds have the same ones.
_SPANS = """
    SELECT array_agg(kind) AS kinds, from_file, filtered, namespace, missed, namespace_filter, starts, ends
    FROM (
        SELECT kind, from_file, filtered, namespace, missed, namespace_filter,
               array_agg(started_at ORDER BY started_at, ended_at) AS starts,
               array_agg(ended_at ORDER BY started_at, ended_at) AS ends
        FROM spans WHERE cluster = %(cluster)s AND (from_file OR %(all_kinds)s OR kind IN ('Workload', 'Pod'))
        GROUP BY 1, 2, 3, 4, 5, 6
    ) of_kind GROUP BY 2, 3, 4, 5, 6, 7, 8"""
_MARK = """
    UPDATE extents SET spans_mark = (
        SELECT bit_xor(hashtextextended(spans::text, 0)) FROM spans WHERE cluster = %(cluster)s
    ) WHERE cluster = %(cluster)s"""
# Those whose unknown time a new span may shorten, those that were alive when watching resumed blindly,
# and those that were alive when their namespace went out of sight.
_AFFECTED = """
    SELECT o.uid, kind, namespace, name FROM (
        SELECT workload_uid AS uid FROM phases WHERE cluster = %(cluster)s AND state = 'unknown'
            AND started_at <= %(until)s AND coalesce(ended_at, 'infinity') >= %(since)s
        UNION SELECT uid FROM pods WHERE cluster = %(cluster)s
            AND unknown_since <= %(until)s AND coalesce(ended_at, 'infinity') >= %(since)s
        UNION SELECT uid FROM pods WHERE cluster = %(cluster)s
            AND end_inferred AND created_at <= %(until)s AND ended_at >= %(since)s
        UNION SELECT uid FROM unnest(%(workload_starts)s::timestamptz[]) AS start, workloads
              WHERE cluster = %(cluster)s AND created_at < start AND coalesce(ended_at, 'infinity') >= start
        UNION SELECT uid FROM unnest(%(pod_starts)s::timestamptz[]) AS start, pods
              WHERE cluster = %(cluster)s AND created_at < start AND coalesce(ended_at, 'infinity') >= start
        UNION SELECT uid FROM workloads WHERE cluster = %(cluster)s AND ended_at IS NULL
              AND namespace = ANY(%(workload_lapses)s::text[])
        UNION SELECT uid FROM pods WHERE cluster = %(cluster)s AND ended_at IS NULL
              AND namespace = ANY(%(pod_lapses)s::text[])
    ) affected, LATERAL (SELECT * FROM objects WHERE uid = affected.uid OFFSET 0) o
    WHERE cluster = %(cluster)s"""
_INHABITED = """
    SELECT DISTINCT namespace FROM objects
    WHERE kind IN ('Workload', 'Pod') AND deleted_at IS NULL AND resolved AND cluster = %(cluster)s"""


class _Sort(NamedTuple):
    """The columns of `spans` in which those that can be merged agree."""

    from_file: bool
    filtered: bool
    missed: bool
    cluster: str
    kind: str
    namespace: str
    namespace_filter: str


class LifeSpans(NamedTuple):
    """The coverage that the lives of Workloads and Pods depend on."""

    workloads: Spans
    pods: Spans

    @classmethod
    def of(cls, coverage: ClusterCoverage) -> "LifeSpans":
        return cls(coverage.of_kind("Workload"), coverage.of_kind("Pod"))


class SpanGroup(NamedTuple):
    """Periods that several kinds have alike. `how` has the further arguments of `ClusterCoverage.add`."""

    kinds: list[str]
    periods: list[Period]
    how: dict[str, Any]


def read_spans(connection: Connection, cluster: str, *, all_kinds: bool = True) -> list[SpanGroup]:
    return [
        SpanGroup(
            row.kinds,
            list(zip(row.starts, row.ends, strict=True)),
            {name: getattr(row, name) for name in _Sort._fields if name not in ("cluster", "kind")},
        )
        for row in bulk.execute(connection, _SPANS, cluster=cluster, all_kinds=all_kinds)
    ]


def coverage_of(cluster: str, spans: Sequence[SpanGroup]) -> ClusterCoverage:
    coverage = ClusterCoverage(cluster)
    for kinds, periods, how in spans:
        for kind in kinds:
            coverage.add(kind, periods, **how)
    return coverage


def life_spans(connection: Connection, cluster: str) -> LifeSpans:
    """As journalled. A projection must not depend on how far a running watcher has got."""
    return LifeSpans.of(coverage_of(cluster, read_spans(connection, cluster, all_kinds=False)))


def project_coverage(
    connection: Connection, cluster: str, entries: Sequence[JournalEntry]
) -> tuple[LifeSpans, dict[str, Ref]]:
    """Returns the spans as they now are, and the objects that must be projected again because of them."""
    times, prunings = [], []
    spans: dict[_Sort, list[Period]] = defaultdict(list)
    for entry in entries:
        observation = entry.observation
        seen = observation.object
        if isinstance(seen, Span):
            for kind in seen.kinds:
                how = observation.source != "self", seen.filtered, seen.missed
                sort = _Sort(*how, cluster, kind, seen.namespace, seen.namespace_filter)
                spans[sort].append((seen.start, seen.end))
        elif isinstance(seen, Pruning):
            prunings.append(seen.before)
        else:
            times.append(observation.observed_at)
    new = [period for periods in spans.values() for period in periods]
    before = after = life_spans(connection, cluster)
    if spans:
        _add_spans(connection, cluster, spans)
        after = life_spans(connection, cluster)
    watched_to = after.workloads.periods[-1][1] if after.workloads.periods else None
    _extend(connection, cluster, times, max(prunings, default=None), watched_to)
    if spans:
        bulk.execute(connection, _MARK, cluster=cluster)
    return after, {} if after == before else _affected(connection, cluster, before, after, new)


def _add_spans(connection: Connection, cluster: str, spans: dict[_Sort, list[Period]]) -> None:
    sql = f"""DELETE FROM spans WHERE cluster = %(cluster)s AND kind = ANY(%(kinds)s::text[])
              RETURNING started_at, ended_at, {", ".join(_Sort._fields)}"""
    for start, end, *sort in bulk.execute(
        connection, sql, cluster=cluster, kinds={each.kind for each in spans}
    ):
        spans[_Sort(*sort)].append((start, end))
    rows = [(*span, *sort) for sort, periods in spans.items() for span in merge(periods)]
    bulk.copy_checked(connection, schema.spans, rows)


def _extend(
    connection: Connection,
    cluster: str,
    times: list[datetime],
    pruned: datetime | None,
    watched_to: datetime | None,
) -> None:
    bulk.execute(
        connection,
        """INSERT INTO extents AS old VALUES (%(cluster)s, %(first)s, %(last)s, %(pruned)s, %(watched_to)s)
           ON CONFLICT (cluster) DO UPDATE SET first_at = least(old.first_at, excluded.first_at),
               last_at = greatest(old.last_at, excluded.last_at),
               pruned_before = greatest(old.pruned_before, excluded.pruned_before),
               workloads_watched_to = excluded.workloads_watched_to""",
        cluster=cluster,
        first=min(times, default=None),
        last=max(times, default=None),
        pruned=pruned,
        watched_to=watched_to,
    )


def _affected(
    connection: Connection, cluster: str, before: LifeSpans, after: LifeSpans, new: list[Period]
) -> dict[str, Ref]:
    if after.workloads.left_out or after.pods.left_out:
        names = [name for (name,) in bulk.execute(connection, _INHABITED, cluster=cluster)]
        before, after = (LifeSpans(*(_naming(each, names) for each in spans)) for spans in (before, after))
    rows = bulk.execute(
        connection,
        _AFFECTED,
        cluster=cluster,
        since=max(min(start for start, _ in new), EPOCH) - QUIET_SPELL,
        until=max(end for _, end in new) + QUIET_SPELL,
        workload_starts=after.workloads.blind_starts - before.workloads.blind_starts,
        pod_starts=after.pods.blind_starts - before.pods.blind_starts,
        workload_lapses=_newly_lapsed(before.workloads, after.workloads),
        pod_lapses=_newly_lapsed(before.pods, after.pods),
    )
    return {row.uid: Ref(row.kind, row.namespace, row.name) for row in rows}


def _naming(spans: Spans, names: list[str]) -> Spans:
    return spans._replace(
        namespaces={**spans.namespaces, **{name: spans.of_namespace(name) for name in names}}
    )


def _newly_lapsed(before: Spans, after: Spans) -> list[str]:
    return [
        name
        for name, own in after.namespaces.items()
        if own.lapse != before.namespaces.get(name, before).lapse
    ]
