"""Which Workloads a list has. With `at` or a window, each filter is about that time."""

from collections.abc import Iterator
from datetime import datetime

from sqlalchemy import ColumnElement, and_, exists, func, or_, select

from history.contract.workloads import WorkloadsQuery
from history.kubernetes.selectors import Requirement, parse_selector
from history.times import EPOCH, NEVER, TICK
from store.postgres.schema import during, objects, phases, pods, shares_time, workloads
from store.queries.lookup import of_deployment
from store.queries.reading.jobs import Expression, Revised
from store.queries.reading.reader import Reader, among
from store.queries.reading.references import descendants, same_object
from store.queries.workloads.search import name_contains


def workload_filters(reader: Reader, query: WorkloadsQuery) -> Iterator[ColumnElement[bool]]:
    """Conditions on `workloads` and `objects`."""
    since, until = (query.at, query.at + TICK) if query.at else (query.since, query.until)
    if query.namespace:
        yield workloads.c.namespace == query.namespace
    if query.name:
        yield among(workloads.c.uid, _workloads_named(reader, query.name))
    if query.search:
        yield name_contains(reader, query.search)
    if query.owner_uid:
        yield objects.c.owner_uid == query.owner_uid
    if query.since or query.until:
        yield during(workloads, query.since, query.until, "created_at")
    if query.at:
        yield workloads.c.created_at <= query.at
        yield or_(objects.c.deleted_at.is_(None), objects.c.deleted_at > query.at)
    if query.cluster_queue:
        yield _in_queue(query.cluster_queue.split(","), since, until)
    if query.node:
        left_at = func.coalesce(pods.c.unknown_since, pods.c.ended_at)
        there = pods.c.node == query.node, shares_time(pods.c.scheduled_at, left_at, since, until)
        yield exists().where(same_object(pods, workloads, "workload_uid"), *there)
    if query.local_queue or query.label_selector:
        yield _was_so(query, since, until)


def _in_queue(names: list[str], since: datetime | None, until: datetime | None) -> ColumnElement[bool]:
    last = among(workloads.c.cluster_queue, names)
    if not (since or until):
        return last
    own = phases.alias()
    then = (
        same_object(own, workloads, "workload_uid"),
        shares_time(own.c.started_at, own.c.ended_at, since, until),
    )
    # With no phase then, it had ended, or only Events tell of it.
    in_any = select(func.bool_or(among(own.c.cluster_queue, names))).where(*then).scalar_subquery()
    return func.coalesce(in_any, last)


def _was_so(query: WorkloadsQuery, since: datetime | None, until: datetime | None) -> ColumnElement[bool]:
    """Whether it had that LocalQueue and those labels at one same moment: with no time given, at its last."""
    itself, owner = objects.alias(), objects.alias()
    own, owners = Revised(itself, workloads), Revised(owner)
    first = (since or EPOCH) if since or until else NEVER - TICK
    last = (until or NEVER) - TICK
    source = own.join(itself.outerjoin(owner, same_object(itself, owner, "owner_uid")), first, last)
    source = owners.join(source, func.greatest(own.start, first), func.least(own.end - TICK, last))
    conditions = [
        _meets(each, own["labels"], owners["labels"]) for each in parse_selector(query.label_selector or "")
    ]
    if query.local_queue:
        conditions.append(own["local_queue"] == query.local_queue)
    return (
        exists().select_from(source).where(same_object(itself, workloads), *conditions).correlate(workloads)
    )


def _meets(requirement: Requirement, own: Expression, owners: Expression) -> ColumnElement[bool]:
    """A Workload's own label wins over its owner's."""
    value = func.coalesce(own[requirement.key].astext, owners[requirement.key].astext)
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
