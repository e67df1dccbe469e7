"""Lists of Workloads, and one Workload in detail."""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime
from itertools import chain
from typing import Any

from msgspec.structs import asdict
from sqlalchemy import Row, Select, case, func, select

from history.contract.objects.workloads import (
    OUTCOMES,
    WorkloadDetail,
    WorkloadsQuery,
    WorkloadSummary,
)
from history.contract.question import ObjectQuery
from history.contract.wire import Page, Reference
from history.lifecycle.summaries import condition_summaries, pod_set_summaries
from history.times import NEVER, TICK
from history.why.prospects import Prospects
from store.postgres import bulk
from store.postgres.schema import attempts, objects, phases, shares_time, workloads
from store.queries.jobs.parts import parts_of, without_the_managers_pods
from store.queries.reading.as_of import Revised
from store.queries.reading.paging import newest_matching
from store.queries.reading.reader import LIFE_KINDS, Reader
from store.queries.reading.references import Key, find_object, references, same_object
from store.queries.why.prospects import prospects_of
from store.queries.workloads.filters import candidates, costly_filters, workload_filters
from store.queries.workloads.jobs import causes_of_parents, one_for_each_job, other_slices
from store.queries.workloads.parts import cause_at, part_of_job, versions_of

_EVICTIONS = """
    SELECT e.cluster, victims.workload_uid AS uid, kind, namespace, min(at) AS first_at, count(*) AS total
    FROM (SELECT uid, uid AS workload_uid, 'Workload' AS kind FROM unnest(%(uids)s::text[]) AS uid
          UNION SELECT uid, workload_uid, 'Pod' FROM pods WHERE workload_uid = ANY(%(uids)s::text[])) victims,
         LATERAL (SELECT * FROM evictions WHERE victim_uid = victims.uid COLLATE "C" OFFSET 0) e
    WHERE at <= %(at)s GROUP BY 1, 2, 3, 4"""


def list_workloads(reader: Reader, query: WorkloadsQuery) -> Page[WorkloadSummary]:
    statement = select_as_of(query.at) if query.at else _select_as_last_seen()
    statement = statement.where(
        reader.visible(workloads, "Workload", query.namespace), *workload_filters(reader, query)
    )
    if query.state:
        column = "outcome" if query.state in OUTCOMES else "state"
        statement = statement.where(statement.selected_columns[column] == query.state)
    if query.jobs:
        statement = statement.where(*one_for_each_job(reader, query))
    rows, cursor = newest_matching(
        reader,
        statement,
        query,
        workloads,
        list(costly_filters(query)),
        lambda: list(candidates(reader, query)),
    )
    coverage = reader.coverage(("Workload",), query.at or query.since, query.at or query.until)
    return Page(summaries(reader, rows, whole_jobs=query.jobs), cursor, coverage)


def _select_as_last_seen() -> Select[Any]:
    return select(workloads, objects.c.labels, objects.c.annotations).join(
        objects, same_object(workloads, objects)
    )


def select_as_of(at: datetime) -> Select[Any]:
    """The same columns, with nothing in them that came later."""
    own, then = workloads.c, Revised(workloads, objects)
    # Not `holds_at`: through its index, each Workload could be compared with a whole backlog.
    in_phase = shares_time(phases.c.started_at, phases.c.ended_at, at, at + TICK)
    source = then.join(workloads.join(objects, same_object(workloads, objects)), at, at).outerjoin(
        phases, same_object(phases, workloads, "workload_uid") & in_phase
    )
    made = select(func.count()).where(
        same_object(attempts, workloads, "workload_uid"), attempts.c.reserved_at <= at
    )
    # Past its last phase it is as it ended. One that is known only from Events has no phases.
    columns = {
        "state": func.coalesce(phases.c.state, own.state),
        "state_since": func.coalesce(phases.c.started_at, own.state_since),
        "cause": func.coalesce(cause_at(at), own.cause),
        "outcome": case((own.ended_at <= at, own.outcome)),
        "ended_at": case((own.ended_at <= at, own.ended_at)),
        "attempt_count": made.scalar_subquery(),
        **{name: then[name] for name in ("local_queue", "priority_class", "requests", "labels")},
    }
    labelled = (value.label(name) for name, value in columns.items())
    return select(own.cluster, own.uid, own.created_at, own.elastic, *labelled).select_from(source)


def _eviction_counts(reader: Reader, rows: Sequence[Row[Any]]) -> Counter[Key]:
    """Those that the list of evictions has: Kueue's, and those of its Pods if the caller may see them."""
    found = bulk.execute(
        reader.connection, _EVICTIONS, uids={row.uid for row in rows}, at=reader.as_of or NEVER
    )
    counts: Counter[Key] = Counter()
    for row in found:
        if row.cluster in reader.clusters and reader.sees(row.cluster, row.kind, row.namespace, row.first_at):
            counts[row.cluster, row.uid] += row.total
    return counts


def summaries(
    reader: Reader,
    rows: Sequence[Row[Any]],
    *,
    whole_jobs: bool = False,
    prospects: dict[Key, Prospects] | None = None,
) -> list[WorkloadSummary]:
    """With `whole_jobs`, the counts of a slice are those of its job."""
    known = references(reader, ((row.cluster, row.uid) for row in rows))
    siblings, causes = other_slices(reader, rows), causes_of_parents(reader, rows)
    evicted = _eviction_counts(reader, [*rows, *chain(*siblings.values())])
    counted = {(row.cluster, row.uid): [row, *siblings[row.cluster, row.uid] * whole_jobs] for row in rows}
    if prospects is None:
        prospects = prospects_of(
            reader, [known[row.cluster, row.uid] for row in rows if row.state == "pending"]
        )
    return [
        WorkloadSummary(
            **asdict(known[row.cluster, row.uid]),
            state=row.state,
            state_since=row.state_since,
            cause=causes.get((row.cluster, row.uid), row.cause) or None,
            outcome=row.outcome,
            local_queue=row.local_queue or None,
            priority_class=row.priority_class or None,
            requests=row.requests,
            labels=row.labels,
            created_at=row.created_at,
            ended_at=row.ended_at,
            unknown_since=row.state_since if _is_lost(row, known[row.cluster, row.uid]) else None,
            attempt_count=sum(each.attempt_count for each in counted[row.cluster, row.uid]),
            eviction_count=sum(evicted[each.cluster, each.uid] for each in counted[row.cluster, row.uid]),
            grows=row.state == "pending" and any(each.holds_quota for each in siblings[row.cluster, row.uid]),
            **prospects.get((row.cluster, row.uid), Prospects())._asdict(),
        )
        for row in rows
    ]


def _is_lost(row: Row[Any], reference: Reference) -> bool:
    """One that only Events tell of was never in sight."""
    return bool(row.state == "unknown" and reference.resolution == "resolved")


def get_workload(reader: Reader, query: ObjectQuery) -> WorkloadDetail:
    found = find_object(reader, query.uid, "Workload")
    cluster, uid, job = found.cluster, found.uid, parts_of(reader, found)
    [row] = reader.rows(_select_as_last_seen().where(workloads.c.uid == uid, workloads.c.cluster == cluster))
    versions = versions_of(reader, found)
    state = versions[-1].state if versions else None
    own = part_of_job(reader, job, found, versions)
    others = [each for each in job.all if (each.cluster, each.uid) != (cluster, uid)]
    parts = [part_of_job(reader, job, each, versions_of(reader, each)) for each in others]
    return WorkloadDetail(
        **asdict(summaries(reader, [row])[0]),
        flavors=own.attempts[-1].flavors if own.attempts else [],
        annotations=row.annotations,
        pod_sets=pod_set_summaries(state) if state else [],
        conditions=condition_summaries(state.status.conditions) if state else [],
        attempts=own.attempts,
        phases=own.phases,
        slices=[each.workload for each in parts if each.role == own.role == "slice"],
        parts=parts,
        part_of=next((each.workload for each in parts if each.workload.uid == job.lead.uid), None),
        coverage=without_the_managers_pods(
            reader.coverage(LIFE_KINDS, row.created_at, row.ended_at, cluster, row.namespace), job
        ),
    )
