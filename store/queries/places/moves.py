"""Who came to a Node or a ClusterQueue, who went and who was there, as SQL in the shape of a `Move`."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any

from sqlalchemy import (
    ColumnElement,
    Select,
    Table,
    Text,
    case,
    cast,
    exists,
    false,
    func,
    literal,
    null,
    or_,
    select,
)
from sqlalchemy.dialects.postgresql import JSONB

from history.reports.lost_time import INTERRUPTED
from history.reports.places.entries import Move
from store.postgres.columns import Expression, Time
from store.postgres.schema import (
    attempts,
    during,
    holds_at,
    overlaps,
    phases,
    pods,
    shares_time,
    waits,
    workloads,
)
from store.queries.reading.as_of import POD_LAST_SURE
from store.queries.reading.reader import Reader
from store.queries.reading.references import same_object

_DEFAULTS: dict[str, Expression] = {
    "workload_uid": cast(null(), Text),
    "state": cast(null(), Text),
    "since": cast(null(), Time),
    "not_before": cast(null(), Time),
    "holding": cast(null(), JSONB),
    "inferred": false(),
}


def _move(what: str | Expression, at: Expression, key: Expression, **fields: Expression) -> Select[Any]:
    """`key` tells apart the rows of one time."""
    columns: dict[str, Expression] = (
        _DEFAULTS | fields | {"what": literal(what) if isinstance(what, str) else what, "at": at}
    )
    return select(*(columns[name].label(name) for name in Move._fields), key.label("key"))


def _left(came_at: Expression, at: Expression) -> Expression:
    return case((at <= came_at, "left-at-once"), else_="left")


def pods_on(reader: Reader, node: str, since: datetime | None, until: datetime | None) -> ColumnElement[bool]:
    """Those that were there at some time in the window, or may have been."""
    there = pods.c.scheduled_at.is_not(None) & overlaps(pods, since, until, "scheduled_at")
    return there & (pods.c.node == node) & reader.visible(pods, "Pod")


def node_moves(
    reader: Reader, node: str, since: datetime | None, until: datetime | None
) -> Iterator[Select[Any]]:
    own = pods.c

    def move(what: str | Expression, at: Expression, **fields: Expression) -> Select[Any]:
        who = {"uid": own.uid, "workload_uid": own.workload_uid, "holding": own.requests}
        return _move(what, at, own.uid, **who, **fields).where(pods_on(reader, node, since, until))

    yield move("scheduled", own.scheduled_at)
    at = func.coalesce(own.ended_at, own.unknown_since)
    not_before = case((own.ended_at.is_not(None), own.unknown_since))
    left = move(
        _left(own.scheduled_at, at), at, state=own.state, since=own.scheduled_at, not_before=not_before
    )
    # A disruption has its own entry.
    yield left.where(at.is_not(None), own.state != "disrupted")
    if since and since <= reader.horizon(reader.clusters[0]):
        present = move("present", literal(since, Time), state=literal("here"), since=own.scheduled_at)
        yield present.where(own.scheduled_at < since, or_(POD_LAST_SURE.is_(None), since < POD_LAST_SURE))


def in_queue(reader: Reader, statement: Select[Any], table: Table, queue: str) -> Select[Any]:
    """Narrows a statement about parts of Workloads."""
    joined = statement.join_from(table, workloads, same_object(table, workloads, "workload_uid"))
    return joined.where(table.c.cluster_queue == queue, reader.visible(workloads, "Workload"))


def attempts_in(queue: str, since: datetime | None, until: datetime | None) -> ColumnElement[bool]:
    """Those of Workloads that were in the queue then. Only phases have indexes for that."""
    then = select(phases.c.workload_uid).where(
        phases.c.cluster_queue == queue, overlaps(phases, since, until)
    )
    return attempts.c.workload_uid.in_(then)


def _is_a_variant(table: Table) -> ColumnElement[bool]:
    own = phases.alias()
    same = own.c.workload_uid == table.c.workload_uid, own.c.cluster == table.c.cluster
    return exists().where(*same, own.c.variant)


def queue_moves(
    reader: Reader, queue: str, since: datetime | None, until: datetime | None
) -> Iterator[Select[Any]]:
    def move(table: Table, what: str | Expression, at: Expression, **fields: Expression) -> Select[Any]:
        own = table.c
        key = own.workload_uid + " " + cast(own.number if table is attempts else own.started_at, Text)
        statement = in_queue(reader, _move(what, at, key, uid=own.workload_uid, **fields), table, queue)
        if table is attempts:
            return statement.where(attempts_in(queue, since, until), ~_is_a_variant(attempts))
        return statement.where(overlaps(table, since, until), *([~own.variant] if table is phases else []))

    wait, attempt, phase = waits.c, attempts.c, phases.c
    earlier = attempts.alias()
    again = exists().where(
        earlier.c.workload_uid == wait.workload_uid,
        earlier.c.cluster == wait.cluster,
        earlier.c.admitted_at < wait.started_at,
    )
    yield move(waits, case((again, "requeued"), else_="queued"), wait.started_at)
    gave_up = move(
        waits, _left(wait.started_at, wait.ended_at), wait.ended_at, state=wait.outcome, since=wait.started_at
    )
    in_an_attempt = exists().where(
        earlier.c.workload_uid == wait.workload_uid,
        earlier.c.cluster == wait.cluster,
        earlier.c.ended_at == wait.ended_at,
        earlier.c.ending != INTERRUPTED,
    )
    yield gave_up.where(wait.outcome.in_(("withdrawn", "deactivated")), ~in_an_attempt)

    held = {"holding": func.to_jsonb(attempt.flavors, type_=JSONB), "inferred": attempt.inferred}
    reserved = move(attempts, "quota-reserved", attempt.reserved_at, since=attempt.queued_at, **held)
    yield reserved.where(attempt.admitted_at.is_distinct_from(attempt.reserved_at))
    yield move(attempts, "admitted", attempt.admitted_at, since=attempt.queued_at, **held)
    what = _left(attempt.reserved_at, attempt.ended_at)
    ended = move(attempts, what, attempt.ended_at, state=attempt.ending, since=attempt.reserved_at, **held)
    yield ended.where(attempt.ending.not_in((INTERRUPTED, "unknown")))
    yield move(phases, "left", phase.started_at, state=phase.state).where(phase.state == "unknown")
    if since and since <= reader.horizon(reader.clusters[0]):
        present = move(phases, "present", literal(since, Time), state=phase.state, since=phase.started_at)
        # One whose next phase begins with the window was here too.
        was_here = holds_at(phases, since) & (workloads.c.created_at < since)
        yield present.where(was_here, phase.state.not_in(("deactivated", "on-hold")))


def count_on_node(reader: Reader, node: str, since: datetime | None, until: datetime | None) -> Select[Any]:
    there = pods_on(reader, node, since, until), shares_time(pods.c.scheduled_at, POD_LAST_SURE, since, until)
    return select(func.count(func.coalesce(pods.c.workload_uid, pods.c.uid).distinct())).where(*there)


def count_in_queue(reader: Reader, queue: str, since: datetime | None, until: datetime | None) -> Select[Any]:
    holding = phases.c.state.in_(("quota-reserved", "admitted", "running", "evicted"))
    counted = in_queue(reader, select(func.count(phases.c.workload_uid.distinct())), phases, queue)
    return counted.where(holding, during(phases, since, until), ~phases.c.variant)
