"""Counts a job once, however many Workloads stand for it.

A row gives way only to one that the same question would count, so nothing is lost to a filter, to the
choice of a cluster, or to the caller's rights.
"""

from collections.abc import Iterator
from datetime import datetime
from typing import Any

from sqlalchemy import FromClause, Row, Table, any_, exists, literal, select, true

from history.contract.question import several
from history.contract.reports.report import WorkloadReportQuery
from store.postgres import whole_job
from store.postgres.columns import Condition
from store.postgres.schema import attempts, evictions, objects, overlaps, waits, workloads
from store.postgres.whole_job import Scope
from store.queries.reading.reader import Reader, among
from store.queries.reading.references import same_object


def has_copies(reader: Reader) -> bool:
    """Whether the question spans clusters, with MultiKueue among them."""
    return len(reader.clusters) > 1 and _has_any(reader, whole_job.is_copy(objects))


def has_parts(reader: Reader) -> bool:
    """Whether any Workload of the question's clusters is a copy or has variants."""
    return _has_any(reader, whole_job.is_copy(objects)) or has_variants(reader)


def has_variants(reader: Reader) -> bool:
    return _has_any(reader, whole_job.is_parent(objects))


def _has_any(reader: Reader, condition: Condition) -> bool:
    found = select(objects.c.uid).where(condition, among(objects.c.cluster, reader.clusters))
    return bool(reader.rows(found.limit(1)))


def counted_once(
    reader: Reader, table: Table, query: WorkloadReportQuery, since: datetime, until: datetime
) -> Iterator[Condition]:
    """Conditions on charges or waits. Quota counts on the worker, and a wait on the manager."""
    if not has_copies(reader):
        return
    scope = workloads_within(reader, several(query.cluster_queue))
    if table is waits:
        yield ~whole_job.has_original(table.c.cluster, table.c.workload_uid, scope)
        return

    def in_the_flavor(attempt: FromClause) -> list[Condition]:
        return [literal(query.flavor) == any_(attempt.c.flavors)] if query.flavor else []

    # Decided once for an attempt, and not for each of its charges.
    held, charged = attempts.alias(), select(table.c.workload_uid).where(overlaps(table, since, until))
    mirrored = (
        select(held.c.cluster, held.c.workload_uid, held.c.reserved_at, held.c.ended_at)
        .where(
            held.c.workload_uid.in_(charged.correlate(None)),
            whole_job.is_mirrored(held, scope, in_the_flavor),
        )
        .cte()
        .prefix_with("MATERIALIZED")
    )
    yield ~exists().where(whole_job.was_held_in(mirrored, table.c)).correlate_except(mirrored)


def workloads_within(reader: Reader, cluster_queues: list[str]) -> Scope:
    def scope(other: FromClause) -> Iterator[Condition]:
        yield reader.visible(other, "Workload")
        if cluster_queues:
            queued = workloads.alias()
            there = exists().where(same_object(queued, other), among(queued.c.cluster_queue, cluster_queues))
            yield there.correlate_except(queued)

    return scope


def echoed(reader: Reader, chosen: Condition, scope: Scope) -> list[Row[Any]]:
    """The `chosen` evictions that follow from another, each with that one as `cause`. The nearest is last."""
    rows: list[Row[Any]] = []
    for may, causes in whole_job.causes(evictions.c, scope):
        cause = causes.lateral()
        its = cause.c.id.label("cause"), cause.c.cluster.label("cause_in"), cause.c.at.label("then")
        rows += reader.rows(select(evictions, *its).join(cause, true()).where(chosen, may))
    return sorted(rows, key=lambda row: -abs(row.at - row.then))
