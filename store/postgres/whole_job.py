"""How the slices, variants and MultiKueue copies of one job relate, as SQL that queries and views share.

It is worked out when asked, since clusters are written apart, and either side may arrive first.
"""

from collections.abc import Callable, Iterable
from datetime import datetime
from typing import Any

from sqlalchemy import (
    FromClause,
    Select,
    and_,
    case,
    exists,
    func,
    literal_column,
    or_,
    select,
    tuple_,
)

from history.kubernetes.messages.eviction import BY_A_VARIANT
from history.kubernetes.multikueue import BY_THE_MANAGER, ORIGIN, SKEW
from history.kubernetes.workloads import PARENT_OF_VARIANTS
from history.times import NEVER
from store.postgres.columns import Condition, Expression
from store.postgres.schema import attempts, charges, evictions, has_labels, objects, phases, waits, workloads

# What else must hold of the row that counts in the other's place. It is given an alias of that row's table.
Scope = Callable[[FromClause], Iterable[Condition]]

_SKEW: Expression = literal_column(f"interval '{SKEW.seconds} seconds'")
_NEVER: Expression = literal_column("'infinity'::timestamptz")
_EMPTY: Expression = literal_column("'{}'")
# Nothing can be subtracted from infinity.
_FAR: Expression = literal_column(f"'{NEVER.isoformat()}'::timestamptz")
# Waiting does not mend these.
_HOPELESS = ("exceeds-quota", "no-flavor")


def anywhere(_: FromClause) -> Iterable[Condition]:
    return ()


def _of(table: FromClause, cluster: Expression, uid: Expression, key: str = "uid") -> Condition:
    return and_(table.c[key] == uid, table.c.cluster == cluster)


def is_beside(own: FromClause, other: FromClause) -> Condition:
    """Anyone can write any UID as an owner, but an owner counts only within its namespace."""
    return and_(own.c.cluster == other.c.cluster, own.c.namespace == other.c.namespace)


def is_copy(own: FromClause) -> Condition:
    """`own` is `objects`, or an alias of it."""
    return and_(has_labels(own), own.c.labels.has_key(ORIGIN), own.c.kind == "Workload")


def is_parent(own: FromClause) -> Condition:
    """Of variants. `own` is `objects`, or an alias of it."""
    return and_(has_labels(own), own.c.labels.has_key(PARENT_OF_VARIANTS))


def was_copied(original: FromClause, copy: FromClause) -> Condition:
    """Both are aliases of `objects`. An original reserves quota, and never has a Pod on a node."""
    life, placed = workloads.alias(), attempts.alias()
    at_that_time = exists().where(
        _of(life, original.c.cluster, original.c.uid),
        life.c.attempt_count > 0,
        copy.c.created_at <= func.coalesce(life.c.ended_at + _SKEW, _NEVER),
    )
    ran_here = exists().where(
        _of(placed, original.c.cluster, original.c.uid, "workload_uid"), placed.c.nodes != _EMPTY
    )
    return and_(
        copy.c.name == original.c.name,
        copy.c.namespace == original.c.namespace,
        copy.c.cluster != original.c.cluster,
        copy.c.created_at >= original.c.created_at - _SKEW,
        is_copy(copy),
        ~original.c.labels.has_key(ORIGIN),
        at_that_time.correlate_except(life),
        ~ran_here.correlate_except(placed),
    )


def has_original(cluster: Expression, uid: Expression, scope: Scope = anywhere) -> Condition:
    """Of a worker's copy. `scope` is of the original's row in `objects`."""
    original, copy = objects.alias(), objects.alias()
    found = exists().where(_of(copy, cluster, uid), was_copied(original, copy), *scope(original))
    return found.correlate_except(original, copy)


def _lost_the_race(copy: FromClause, attempt: FromClause) -> Condition:
    """Another worker admitted the job first, so this copy was deleted before any job had adopted it."""
    withdrawn = attempt.c.ending.is_not_distinct_from("withdrawn")
    return and_(copy.c.owner_uid.is_(None), withdrawn, attempt.c.nodes == _EMPTY)


def is_mirrored(held: FromClause, scope: Scope = anywhere, attempt_scope: Scope = anywhere) -> Condition:
    """Whether another cluster's attempt counts in the place of this row of `attempts`.

    A manager's gives way to the copy that it led to, or to any copy if it led to nothing. That of a copy
    which lost the race gives way to the job.
    """
    own, other, won = objects.alias(), objects.alias(), attempts.alias()
    ran = exists().where(
        _of(won, other.c.cluster, other.c.uid, "workload_uid"),
        won.c.reserved_at.between(held.c.reserved_at - _SKEW, held.c.admitted_at + _SKEW),
        # Or else it is of the attempt before, which a short while can part from this one.
        or_(won.c.ending.is_distinct_from("evicted"), won.c.ended_at >= held.c.admitted_at),
        ~_lost_the_race(other, won),
        *attempt_scope(won),
    )
    related = exists().where(_of(own, held.c.cluster, held.c.workload_uid), *scope(other))
    on_a_worker = related.where(
        was_copied(own, other), held.c.admitted_at.is_(None) | ran.correlate_except(won)
    )
    in_vain = related.where(_lost_the_race(own, held), was_copied(other, own))
    either = on_a_worker.correlate_except(own, other) | in_vain.correlate_except(own, other)
    return case((held.c.nodes == _EMPTY, either), else_=False)


def was_held_in(attempt: FromClause, charge: Any) -> Condition:
    """`charge` has the columns of `charges`."""
    end = func.coalesce(attempt.c.ended_at, _NEVER)
    during = attempt.c.reserved_at <= charge.started_at, charge.started_at < end
    return and_(_of(attempt, charge.cluster, charge.workload_uid, "workload_uid"), *during)


def causes(echo: Any, scope: Scope = anywhere) -> list[tuple[Condition, Select[Any]]]:
    """For each way in which an eviction can echo another: whether it may, and the evictions that it echoes.

    `echo` has the columns of `evictions`.
    """
    own, other, cause, during = objects.alias(), objects.alias(), evictions.alias(), attempts.alias()

    def of(related: Condition, *conditions: Condition) -> Select[Any]:
        source = own.join(other, related).join(cause, _of(cause, other.c.cluster, other.c.uid, "victim_uid"))
        stopped_it = cause.c.attempt.is_not(None), cause.c.at <= echo.at + _SKEW
        return (
            select(cause.c.cluster, cause.c.id, cause.c.at)
            .select_from(source)
            .where(_of(own, echo.cluster, echo.victim_uid), *stopped_it, *conditions, *scope(cause))
            .correlate_except(own, other, cause)
        )

    attempt = _of(during, echo.cluster, echo.victim_uid, "workload_uid"), during.c.number == echo.attempt
    in_its_attempt = exists().where(*attempt, cause.c.at >= during.c.reserved_at).correlate_except(during)
    by_a_worker = of(was_copied(own, other), cause.c.reason.not_in(BY_THE_MANAGER), in_its_attempt)
    by_the_manager = of(was_copied(other, own), cause.c.at >= own.c.created_at - _SKEW)
    by_a_variant = of((other.c.owner_uid == own.c.uid) & is_beside(own, other), in_its_attempt)
    by_the_parent = of(
        (other.c.uid == own.c.owner_uid) & is_beside(own, other),
        cause.c.reason.not_in(BY_A_VARIANT),
        cause.c.at.between(echo.at - _SKEW, echo.at),
    )
    return [
        (echo.reason.in_(BY_THE_MANAGER), by_the_manager),
        (echo.reason.in_(BY_A_VARIANT), by_a_variant),
        (echo.reason == "AdmissionCheck", by_a_worker),
        (and_(echo.by == "kueue", ~echo.preemption), by_the_parent),
    ]


def stops_nothing(eviction: Any) -> Condition:
    """It only sets aside a variant that held no quota."""
    own = objects.alias()
    of_a_variant = exists().where(
        _of(own, eviction.cluster, eviction.victim_uid), own.c.owner_kind == "Workload"
    )
    return and_(eviction.by == "kueue", eviction.attempt.is_(None), of_a_variant.correlate_except(own))


def is_echo(echo: Any, scope: Scope = anywhere) -> Condition:
    ways = [case((may, found.exists()), else_=False) for may, found in causes(echo, scope)]
    return or_(*ways, stops_nothing(echo))


def is_superseded(own: FromClause, life: FromClause, at: datetime) -> Condition:
    """Whether another slice stood for the job then: the newest that went on, or else the last to end.

    `own` and `life` have its rows of `objects` and `workloads`.
    """
    other, its_life = objects.alias(), workloads.alias()

    def rank(named: FromClause, lived: FromClause) -> Expression:
        end = case((lived.c.ended_at <= at, lived.c.ended_at), else_=_NEVER)
        return tuple_(end, named.c.created_at, func.coalesce(lived.c.ended_at, _NEVER), named.c.uid)

    found = exists().where(
        other.c.owner_uid == own.c.owner_uid,
        is_beside(own, other),
        _of(its_life, other.c.cluster, other.c.uid),
        its_life.c.elastic,
        other.c.created_at <= at,
        rank(other, its_life) > rank(own, life),
    )
    return case((life.c.elastic, found.correlate_except(other, its_life)), else_=False)


def cause_with_variants(
    cluster: Expression, uid: Expression, cause: Expression, since: Expression, until: Expression
) -> Expression:
    """Kueue says nothing on a pending parent. Each variant has the cause that took it longest in the period,
    and the one that waiting can help most tells why the job waited. What Kueue said later is left out."""
    variant, parent, phase = objects.alias(), objects.alias(), phases.alias()
    until = func.coalesce(until, _FAR)
    spent = func.sum(func.least(phase.c.ended_at, until) - func.greatest(phase.c.started_at, since))
    place = func.row_number().over(partition_by=variant.c.uid, order_by=(spent.desc(), phase.c.cause))
    longest = (
        select(phase.c.cause)
        .where(_of(parent, cluster, uid), variant.c.owner_uid == uid, is_beside(variant, parent))
        .where(_of(phase, cluster, variant.c.uid, "workload_uid"), phase.c.state == "pending")
        .where(func.coalesce(phase.c.explained_at, phase.c.started_at) < until)
        .where(func.coalesce(phase.c.ended_at, _NEVER) > since)
        .group_by(variant.c.uid, phase.c.cause)
        .order_by(
            place > 1,
            phase.c.cause == "unevaluated",
            phase.c.cause.in_(_HOPELESS),
            spent.desc(),
            phase.c.cause,
        )
        .limit(1)
        .correlate_except(variant, parent, phase)
    )
    is_silent = and_(cause == "unevaluated", _has_parents())
    return case((is_silent, func.coalesce(longest.scalar_subquery(), cause)), else_=cause)


def cause_of(period: Any) -> Expression:
    """`period` has the columns of `waits` or of `phases`."""
    return cause_with_variants(
        period.cluster, period.workload_uid, period.cause, period.started_at, period.ended_at
    )


def _has_parents() -> Condition:
    """Worked out once for a statement, which spares most databases a lookup for each row."""
    some = objects.alias()
    # For EXISTS the planner would scan the table, hoping for an early match.
    return select(func.count()).where(is_parent(some)).correlate(None).scalar_subquery() > 0


def _mirrored_attempts() -> Select[Any]:
    """Found from the copies, so that it costs nothing where there are none."""
    held, copy, namesake = attempts.alias(), objects.alias(), objects.alias()
    related = select(namesake.c.uid).where(is_copy(copy), namesake.c.name == copy.c.name)
    return select(held).where(held.c.workload_uid.in_(related), is_mirrored(held))


class _Aliased:
    """The columns of a table, under the alias that it has in views.sql."""

    def __init__(self, table: FromClause, alias: str) -> None:
        self._table, self._alias = table, alias

    def __getattr__(self, name: str) -> Expression:
        return literal_column(f"{self._alias}.{name}", self._table.c[name].type)


def for_views() -> dict[str, Select[Any]]:
    """By their placeholders in views.sql."""
    held, workload = attempts.alias(), _Aliased(workloads, "w")
    expressions = {
        "is_mirrored": exists().where(was_held_in(held, _Aliased(charges, "c")), is_mirrored(held)),
        "cause_of_wait": cause_of(_Aliased(waits, "waits")),
        "cause_of_phase": cause_of(_Aliased(phases, "counted")),
        "cause_of_workload": cause_with_variants(
            workload.cluster, workload.uid, workload.cause, workload.state_since, _FAR
        ),
        "has_original": has_original(workload.cluster, workload.uid),
        "is_echo": is_echo(_Aliased(evictions, "e")),
    }
    return {
        "mirrored_attempts": _mirrored_attempts(),
        **{name: select(each) for name, each in expressions.items()},
    }
