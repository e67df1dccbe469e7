"""Loads a cluster's coverage. Its spans grow with the record and seldom change, so they are read once."""

from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import Connection

from history.journal.coverage import ClusterCoverage
from store.postgres import bulk
from store.projections.coverage import LifeSpans, SpanGroup, coverage_of, read_spans


class _Journalled(NamedTuple):
    mark: int
    spans: list[SpanGroup]
    coverage: ClusterCoverage
    life_spans: LifeSpans


# By cluster. The mark is a hash of the spans, so it tells them apart in any snapshot of any database.
_last_read: dict[str, _Journalled] = {}


def journalled(
    connection: Connection, clusters: Sequence[str]
) -> dict[str, tuple[ClusterCoverage, LifeSpans]]:
    """Without what a running watcher has covered since. Each coverage is the caller's own, to add that to."""
    sql = """SELECT name, first_at, last_at, pruned_before, coalesce(spans_mark, 0)
             FROM unnest(%(clusters)s::text[]) AS name LEFT JOIN extents ON cluster = name"""
    found = {}
    for cluster, first_at, last_at, pruned_before, mark in bulk.execute(connection, sql, clusters=clusters):
        known = _last_read.get(cluster)
        if not known or known.mark != mark:
            spans = read_spans(connection, cluster)
            whole = coverage_of(cluster, spans)
            for kind in whole.imported:
                whole.spans(kind)
            known = _last_read[cluster] = _Journalled(mark, spans, whole, LifeSpans.of(whole))
        own = coverage_of(cluster, known.spans)
        own.first_at, own.last_at, own.pruned_before = first_at, last_at, pruned_before
        own.learn_from(known.coverage)
        found[cluster] = own, known.life_spans
    return {cluster: found[cluster] for cluster in clusters}
