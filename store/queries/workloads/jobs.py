"""A list of Workloads as a list of jobs."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from sqlalchemy import ColumnElement, FromClause, Row, exists, func, literal, select

from history.contract.objects.workloads import OUTCOMES, WorkloadsQuery
from history.contract.question import several
from history.kubernetes.workloads import PARENT_OF_VARIANTS
from history.times import NEVER, TICK
from store.postgres import bulk, whole_job
from store.postgres.columns import Time
from store.postgres.schema import objects, phases, shares_time, workloads
from store.queries.jobs.once import has_copies, workloads_within
from store.queries.reading.reader import Reader, among
from store.queries.reading.references import Key, same_object
from store.queries.workloads.filters import also_picked

_OTHER_SLICES = """
    SELECT own.uid AS of_uid, o.cluster, o.uid, count(a.number) AS attempt_count,
           bool_or(a.number IS NOT NULL AND (a.ended_at <= %(at)s) IS NOT TRUE) AS holds_quota
    FROM objects own JOIN objects o ON (o.owner_uid, o.cluster) = (own.owner_uid, own.cluster)
    JOIN workloads w ON (w.uid, w.cluster) = (o.uid, o.cluster) AND w.elastic
    LEFT JOIN attempts a ON (a.workload_uid, a.cluster) = (o.uid, o.cluster) AND a.reserved_at <= %(at)s
    WHERE own.uid = ANY(%(uids)s::text[]) AND o.uid <> own.uid AND o.namespace = own.namespace
    GROUP BY 1, 2, 3"""


def one_for_each_job(reader: Reader, query: WorkloadsQuery) -> Iterator[ColumnElement[bool]]:
    """Conditions on `workloads` and `objects`. A part stays if a filter finds only that part."""
    parent = objects.alias()
    has_parent = exists().where(
        same_object(objects, parent, "owner_uid"),
        whole_job.is_beside(objects, parent),
        parent.c.kind == "Workload",
        *also_picked(reader, query, parent),
    )
    yield objects.c.owner_kind.is_distinct_from("Workload") | ~has_parent.correlate_except(parent)
    # A slice can be running while the next one waits.
    if not query.node and query.state in (None, "pending", "finished", *OUTCOMES, "deleted", "unknown"):
        yield ~whole_job.is_superseded(objects, workloads, query.at or (query.until or NEVER) - TICK)
    if query.node or query.owner_uid or not has_copies(reader):
        return
    within = workloads_within(reader, several(query.cluster_queue))

    def scope(original: FromClause) -> Iterator[ColumnElement[bool]]:
        yield from within(original)
        yield from also_picked(reader, query, original)
        # Only a worker may know that the job runs.
        if query.state == "running":
            yield _state_of(original, query) == "running"

    yield ~whole_job.has_original(workloads.c.cluster, workloads.c.uid, scope)


def _state_of(named: FromClause, query: WorkloadsQuery) -> ColumnElement[Any]:
    own, at = phases.alias(), query.at or NEVER - TICK
    then = (
        same_object(own, named, "workload_uid"),
        shares_time(own.c.started_at, own.c.ended_at, at, at + TICK),
    )
    return select(func.min(own.c.state)).where(*then).correlate_except(own).scalar_subquery()


def other_slices(reader: Reader, rows: Sequence[Row[Any]]) -> dict[Key, list[Row[Any]]]:
    found: dict[Key, list[Row[Any]]] = defaultdict(list)
    if uids := [row.uid for row in rows if row.elastic]:
        for each in bulk.execute(reader.connection, _OTHER_SLICES, uids=uids, at=reader.as_of or NEVER):
            found[each.cluster, each.of_uid].append(each)
    return found


def causes_of_parents(reader: Reader, rows: Sequence[Row[Any]]) -> dict[Key, str]:
    """Why those of these Workloads that have variants wait."""
    silent = [row.uid for row in rows if row.cause == "unevaluated" and PARENT_OF_VARIANTS in row.labels]
    if not silent:
        return {}
    own, at = workloads.c, reader.as_of or NEVER - TICK
    moment = literal(at, Time), literal(at + TICK, Time)
    cause = whole_job.cause_with_variants(own.cluster, own.uid, literal("unevaluated"), *moment)
    found = reader.rows(select(own.cluster, own.uid, cause.label("cause")).where(among(own.uid, silent)))
    return {(each.cluster, each.uid): each.cause for each in found}
