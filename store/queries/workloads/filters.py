"""Which Workloads a list has. With `at` or a window, each filter is about that time."""

from collections.abc import Callable, Iterator
from datetime import datetime
from decimal import Decimal
from typing import Any

from sqlalchemy import (
    ColumnElement,
    CompoundSelect,
    FromClause,
    Numeric,
    Select,
    SelectBase,
    Table,
    and_,
    any_,
    case,
    cast,
    exists,
    false,
    func,
    or_,
    select,
    union,
    union_all,
)

from history.contract.objects.workloads import WorkloadsQuery
from history.contract.question import several
from history.kubernetes.selectors import Requirement, parse_selector
from history.times import EPOCH, NEVER, TICK
from store.postgres.columns import Expression
from store.postgres.schema import (
    during,
    has_labels,
    job_revisions,
    objects,
    phases,
    pods,
    shares_time,
    workloads,
)
from store.queries.lookup.subjects import parties
from store.queries.reading.as_of import POD_LAST_SURE, Revised
from store.queries.reading.reader import Reader, among
from store.queries.reading.references import same_object
from store.queries.workloads.search import name_contains

# More objects than this are not worth listing to narrow a search.
MANY = 5000


def workload_filters(reader: Reader, query: WorkloadsQuery) -> Iterator[ColumnElement[bool]]:
    """Conditions on `workloads` and `objects`."""
    since, until = _window(query)
    if query.namespace:
        yield workloads.c.namespace == query.namespace
    if query.name:
        yield among(workloads.c.uid, parties(reader, query.name))
    if query.search:
        yield name_contains(reader, query.search)
    if query.owner_uid:
        yield objects.c.owner_uid == query.owner_uid
    if query.since or query.until:
        yield during(workloads, query.since, query.until, "created_at")
    if query.at:
        yield workloads.c.created_at <= query.at
        yield or_(objects.c.deleted_at.is_(None), objects.c.deleted_at > query.at)
    if query.cluster_queue and not (since or until):
        yield among(workloads.c.cluster_queue, several(query.cluster_queue))
    if query.local_queue and not (since or until):
        yield workloads.c.local_queue == query.local_queue


def costly_filters(query: WorkloadsQuery) -> Iterator[ColumnElement[bool]]:
    """The conditions that look at other rows."""
    since, until = _window(query)
    if query.cluster_queue and (since or until):
        yield _in_queue(several(query.cluster_queue), since, until)
    if query.node:
        there = pods.c.node == query.node, shares_time(pods.c.scheduled_at, POD_LAST_SURE, since, until)
        yield exists().where(same_object(pods, workloads, "workload_uid"), *there)
    if query.label_selector or (query.local_queue and (since or until)):
        yield _was_so(query, workloads, parse_selector(query.label_selector or ""), query.local_queue)


def candidates(reader: Reader, query: WorkloadsQuery) -> Iterator[SelectBase]:
    """Each has the UID of every Workload that meets the costly filters."""
    since, until = _window(query)
    timed = bool(since or until)
    if query.cluster_queue and timed:
        names = several(query.cluster_queue)
        yield union(
            select(phases.c.workload_uid).where(
                among(phases.c.cluster_queue, names),
                shares_time(phases.c.started_at, phases.c.ended_at, since, until),
            ),
            _uids_where(workloads, lambda own: among(own.c.cluster_queue, names)),
        )
    if query.node:
        yield select(pods.c.workload_uid).where(pods.c.node == query.node)
    if query.local_queue and timed:
        tables = workloads, job_revisions
        yield union(
            *(_uids_where(each, lambda own: own.c.local_queue == query.local_queue) for each in tables)
        )
    requirements = parse_selector(query.label_selector or "")
    if bearers := [bearers_of(each, timed=timed) for each in requirements if not each.negated]:
        fewest = min(bearers, key=lambda each: _count_up_to_many(reader, each)) if bearers[1:] else bearers[0]
        uids, owned = select(fewest.cte()), objects.alias()
        of_owners = select(owned.c.uid).where(owned.c.owner_uid == any_(func.array(uids.scalar_subquery())))
        yield union_all(uids, of_owners.where(owned.c.kind == "Workload"))
    elif requirements and not timed:
        itself, owner = objects.alias(), objects.alias()
        # All are negations. Most rows can be left out of the join by their own labels.
        matters = has_labels(owner) & or_(*(owner.c.labels.has_key(each.key) for each in requirements))
        both = itself.outerjoin(owner, same_object(itself, owner, "owner_uid") & matters)
        met = (
            meets(each, itself.c.labels, other.c.labels) for each in requirements for other in (itself, owner)
        )
        yield select(itself.c.uid).select_from(both).where(itself.c.kind == "Workload", *met)


def also_picked(reader: Reader, query: WorkloadsQuery, other: FromClause) -> Iterator[ColumnElement[bool]]:
    """Whether the filters on names and labels pick another row of `objects` too."""
    if query.name:
        yield among(other.c.uid, parties(reader, query.name))
    if query.search:
        yield other.c.name.icontains(query.search, autoescape=True)
    if required := required_by(query.label_selector):
        yield _was_so(query, other, required, None)


def required_by(selector: str | None) -> list[Requirement]:
    """Without the negations. A copy or a variant can lack its job's labels, and so meet those by chance."""
    return [each for each in parse_selector(selector or "") if not each.negated]


def _window(query: WorkloadsQuery) -> tuple[datetime | None, datetime | None]:
    return (query.at, query.at + TICK) if query.at else (query.since, query.until)


def _uids_where(table: Table, condition: Callable[[FromClause], ColumnElement[bool]]) -> Select[Any]:
    own = table.alias()
    return select(own.c.uid).where(condition(own))


def bearers_of(requirement: Requirement, *, timed: bool) -> CompoundSelect[Any]:
    """The objects that have the label, or if `timed` that ever had it."""
    key, values = requirement.key, requirement.values

    def has_it(own: FromClause) -> ColumnElement[bool]:
        ways = (
            [own.c.labels.has_key(key)]
            if values is None
            else [own.c.labels.contains({key: v}) for v in values]
        )
        return and_(has_labels(own), or_(false(), *ways))

    return union_all(*(_uids_where(table, has_it) for table in (objects, job_revisions)[: 1 + timed]))


def _count_up_to_many(reader: Reader, rows: CompoundSelect[Any]) -> int:
    return reader.connection.scalar(select(func.count()).select_from(rows.limit(MANY).subquery())) or 0


def _in_queue(names: list[str], since: datetime | None, until: datetime | None) -> ColumnElement[bool]:
    last = among(workloads.c.cluster_queue, names)
    own = phases.alias()
    then = (
        same_object(own, workloads, "workload_uid"),
        shares_time(own.c.started_at, own.c.ended_at, since, until),
    )
    # With no phase then, it had ended, or only Events tell of it.
    in_any = select(func.bool_or(among(own.c.cluster_queue, names))).where(*then).scalar_subquery()
    return func.coalesce(in_any, last)


def _was_so(
    query: WorkloadsQuery, workload: FromClause, requirements: list[Requirement], local_queue: str | None
) -> ColumnElement[bool]:
    """Whether it had that LocalQueue and those labels at one same moment: with no time given, at its last."""
    since, until = _window(query)
    itself, owner = objects.alias(), objects.alias()
    own, owners = Revised(itself, workload), Revised(owner)
    first = (since or EPOCH) if since or until else NEVER - TICK
    last = (until or NEVER) - TICK
    source = own.join(itself.outerjoin(owner, same_object(itself, owner, "owner_uid")), first, last)
    source = owners.join(source, func.greatest(own.start, first), func.least(own.end - TICK, last))
    conditions = [meets(each, own["labels"], owners["labels"]) for each in requirements]
    if local_queue:
        conditions.append(own["local_queue"] == local_queue)
    return exists().select_from(source).where(same_object(itself, workload), *conditions).correlate(workload)


def meets(requirement: Requirement, own: Expression, owners: Expression) -> ColumnElement[bool]:
    """A Workload's own label wins over its owner's."""
    value = func.coalesce(own[requirement.key].astext, owners[requirement.key].astext)
    met: ColumnElement[bool] = value.is_not(None)
    if requirement.values is not None:
        met = and_(met, among(value, requirement.values))
    if (numbers := requirement.numbers) is not None:
        number = case((value.regexp_match("^[0-9]{1,63}$"), cast(value, Numeric)), else_=-1)
        met = and_(met, number >= Decimal(numbers.start), number < Decimal(numbers.stop))
    return ~met if requirement.negated else met
