"""Lists of Workloads, and one Workload in detail."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any

from msgspec.structs import asdict
from sqlalchemy import ColumnElement, Row, Select, and_, exists, func, or_, select

from history.contract.question import ObjectQuery
from history.contract.wire import ConditionSummary, Page
from history.contract.workloads import (
    Attempt,
    PhaseSummary,
    PodSetSummary,
    WorkloadDetail,
    WorkloadsQuery,
    WorkloadSummary,
)
from history.kubernetes.objects import Condition, Ref, Workload
from history.kubernetes.quantities import pod_set_requests
from history.kubernetes.selectors import Requirement, parse_selector
from store.postgres.schema import attempts, objects, overlaps, phases, pods, workloads
from store.queries.lookup import of_deployment
from store.queries.reading.paging import newest_first
from store.queries.reading.reader import LIFE_KINDS, Reader, among
from store.queries.reading.references import descendants, find_object, references, same_object, slices_of
from store.queries.workloads.search import name_contains

_owners = objects.alias("owners")


def _summaries_select() -> Select[Any]:
    return select(workloads, objects.c.name, objects.c.labels, objects.c.annotations).join(
        objects, same_object(workloads, objects)
    )


def list_workloads(reader: Reader, query: WorkloadsQuery) -> Page[WorkloadSummary]:
    statement = _summaries_select().where(
        reader.visible(workloads, "Workload", query.namespace), *_filters(reader, query)
    )
    if query.label_selector:
        statement = statement.outerjoin(_owners, same_object(objects, _owners, "owner_uid"))
    state: ColumnElement[Any] = workloads.c.state
    if query.at:
        statement = statement.outerjoin(
            phases, and_(same_object(phases, workloads, "workload_uid"), _phase_at(query.at))
        )
        # Past its last phase it is as it ended. One that is known only from Events has no phases.
        state = func.coalesce(phases.c.state, workloads.c.state)
        statement = statement.add_columns(
            phases.c.state.label("state_then"),
            phases.c.cause.label("cause_then"),
            phases.c.started_at.label("since_then"),
        )
        statement = statement.where(
            workloads.c.created_at <= query.at,
            or_(objects.c.deleted_at.is_(None), objects.c.deleted_at > query.at),
        )
    if query.state:
        statement = statement.where(state == query.state)
    rows, cursor = newest_first(
        reader, statement, query, workloads.c.created_at, workloads.c.uid, workloads.c.cluster
    )
    items = _summaries(reader, rows)
    for item, row in zip(items, rows, strict=True):
        if query.at and row.state_then:
            item.state, item.cause, item.state_since = row.state_then, row.cause_then or None, row.since_then
            item.outcome = item.ended_at = None
    return Page(
        items, cursor, reader.coverage(("Workload",), query.at or query.since, query.at or query.until)
    )


def _phase_at(moment: datetime) -> ColumnElement[bool]:
    """Not `schema.holds_at`: through its index, each Workload could be compared with a whole backlog."""
    return and_(phases.c.started_at <= moment, or_(phases.c.ended_at.is_(None), phases.c.ended_at > moment))


def _filters(reader: Reader, query: WorkloadsQuery) -> Iterator[ColumnElement[bool]]:
    if query.namespace:
        yield workloads.c.namespace == query.namespace
    if query.name:
        yield among(workloads.c.uid, _workloads_named(reader, query.name))
    if query.search:
        yield name_contains(reader, query.search)
    if query.owner_uid:
        yield objects.c.owner_uid == query.owner_uid
    if query.cluster_queue:
        yield workloads.c.cluster_queue.in_(query.cluster_queue.split(","))
    if query.local_queue:
        yield workloads.c.local_queue == query.local_queue
    if query.node:
        yield exists().where(same_object(pods, workloads, "workload_uid"), pods.c.node == query.node)
    if query.since or query.until:
        yield overlaps(workloads, query.since, query.until, "created_at")
    if query.until:
        yield workloads.c.created_at <= query.until
    for requirement in parse_selector(query.label_selector or ""):
        yield _meets(requirement)


def _meets(requirement: Requirement) -> ColumnElement[bool]:
    """A Workload's own label wins over its owner's."""
    value = func.coalesce(objects.c.labels[requirement.key].astext, _owners.c.labels[requirement.key].astext)
    met: ColumnElement[bool] = value.is_not(None)
    if requirement.values is not None:
        met = and_(met, among(value, requirement.values))
    return ~met if requirement.negated else met


def _workloads_named(reader: Reader, name: str) -> set[str]:
    """Those that bear the name, or have it anywhere up their chain of owners."""
    named = or_(objects.c.name == name, objects.c.owner_name == name, of_deployment(name))
    rows = reader.rows(select(objects.c.cluster, objects.c.uid, objects.c.kind).where(named))
    found = {row.uid for row in rows if row.kind == "Workload"}
    for cluster in reader.clusters:
        owners = [row.uid for row in rows if row.cluster == cluster and row.kind != "Workload"]
        found |= {row.uid for row in descendants(reader, cluster, owners) if row.kind == "Workload"}
    return found


def _summaries(reader: Reader, rows: Sequence[Row[Any]]) -> list[WorkloadSummary]:
    known = references(reader, ((row.cluster, row.uid) for row in rows))
    return [
        WorkloadSummary(
            **asdict(known[row.cluster, row.uid]),
            state=row.state,
            state_since=row.state_since,
            cause=row.cause or None,
            outcome=row.outcome,
            local_queue=row.local_queue or None,
            priority_class=row.priority_class or None,
            requests=row.requests,
            labels=row.labels,
            created_at=row.created_at,
            ended_at=row.ended_at,
            attempt_count=row.attempt_count,
            eviction_count=row.eviction_count,
        )
        for row in rows
    ]


def get_workload(reader: Reader, query: ObjectQuery) -> WorkloadDetail:
    found = find_object(reader, query.uid, "Workload")
    cluster, uid = found.cluster, found.uid
    [row] = reader.rows(_summaries_select().where(workloads.c.uid == uid, workloads.c.cluster == cluster))
    [life] = reader.loader(cluster).lives({uid: Ref("Workload", found.namespace, found.name)}).values()
    state: Workload | None = life.versions[-1].state if life.versions else None
    statement = select(attempts).filter_by(workload_uid=uid, cluster=cluster).order_by(attempts.c.number)
    tried = [_attempt(each) for each in reader.rows(statement)]
    lived = reader.rows(
        select(phases).filter_by(workload_uid=uid, cluster=cluster).order_by(phases.c.started_at)
    )
    siblings = [(cluster, each) for each in slices_of(reader, found) if each != uid]
    slices = references(reader, siblings)
    return WorkloadDetail(
        **asdict(_summaries(reader, [row])[0]),
        flavors=tried[-1].flavors if tried else [],
        annotations=row.annotations,
        pod_sets=_pod_sets(state) if state else [],
        conditions=condition_summaries(state.status.conditions) if state else [],
        attempts=tried,
        phases=[phase_summary(each) for each in lived],
        slices=[slices[key] for key in siblings],
        coverage=reader.coverage(LIFE_KINDS, row.created_at, row.ended_at, cluster),
    )


def _attempt(row: Row[Any]) -> Attempt:
    waited = (row.admitted_at or row.reserved_at) - row.queued_at
    stored = {name: getattr(row, name) for name in Attempt.__struct_fields__ if name != "wait_seconds"}
    return Attempt(**stored, wait_seconds=waited.total_seconds())


def phase_summary(row: Row[Any]) -> PhaseSummary:
    return PhaseSummary(row.state, row.cause or None, row.cluster_queue or None, row.started_at, row.ended_at)


def condition_summaries(conditions: list[Condition]) -> list[ConditionSummary]:
    return [ConditionSummary(**asdict(each)) for each in conditions]


def _pod_sets(workload: Workload) -> list[PodSetSummary]:
    admission, requests = workload.status.admission, pod_set_requests(workload)
    assigned = {each.name: each for each in admission.pod_set_assignments} if admission else {}
    return [
        PodSetSummary(
            name=each.name,
            count=each.count,
            admitted_count=assigned[each.name].count if each.name in assigned else None,
            requests=requests[each.name],
            flavors=assigned[each.name].flavors if each.name in assigned else {},
            images=[container.image for container in each.template.spec.containers],
        )
        for each in workload.spec.pod_sets
    ]
