"""Loads what attempts and Pods held, for the time that an eviction lost."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from sqlalchemy import Row, select

from history.contract.decisions.evictions import Eviction, LostTime
from history.kubernetes.multikueue import BY_THE_MANAGER
from history.kubernetes.quantities import Amounts
from history.reports.lost_time import INTERRUPTED, Outlay, by_resource, lost_time
from store.postgres import bulk, schema
from store.postgres.schema import objects, pods
from store.queries.jobs.once import echoed, has_copies
from store.queries.reading.reader import Reader, among

# A Workload's UID, and the attempt's number.
AttemptKey = tuple[str, int]

# Of several evictions in one attempt, the first has its time. The attempt's end may not be on record yet.
_FIRST_OF_ITS_ATTEMPT = """
    SELECT DISTINCT ON (victim_uid, attempt) id FROM evictions e
    JOIN attempts a ON (a.workload_uid, a.cluster, a.number) = (e.victim_uid, e.cluster, e.attempt)
    WHERE victim_uid = ANY(%(uids)s::text[]) AND e.cluster = %(cluster)s
      AND coalesce(ending, 'unknown') IN (%(interrupted)s, 'unknown')
    ORDER BY victim_uid, attempt, at, id"""

# OFFSET 0 keeps each a lookup by key, whatever the statistics.
_OF_ATTEMPTS = """
    unnest(%(uids)s::text[], %(numbers)s::integer[]) WITH ORDINALITY AS wanted (uid, number, place), LATERAL (
        SELECT reserved_at, coalesce(ended_at, 'infinity') AS over_at FROM attempts
        WHERE (workload_uid, cluster, number) = (wanted.uid, %(cluster)s, wanted.number) OFFSET 0) a"""
_IN_THE_ATTEMPT = """
    (workload_uid, cluster) = (wanted.uid, %(cluster)s)
    AND started_at >= reserved_at AND started_at < over_at"""
_CHARGES = f"""
    SELECT workload_uid, number, sure, resource, amount, started_at, ended_at, running_from, running_to
    FROM {_OF_ATTEMPTS}, LATERAL (
        SELECT true AS sure, * FROM charges WHERE {_IN_THE_ATTEMPT}
        UNION ALL SELECT false, * FROM unknown_charges WHERE {_IN_THE_ATTEMPT} OFFSET 0) c"""
# A report has too many for a row and an object of each charge. Null stands for one that is still open.
_RESOURCE_SECONDS = f"""
    SELECT place - 1, resources, figures FROM {_OF_ATTEMPTS}, LATERAL (
        SELECT array_agg(resource) AS resources,
               array_agg(amount * date_part('epoch', ended_at - started_at)) AS figures
        FROM charges WHERE {_IN_THE_ATTEMPT}) c
    WHERE resources IS NOT NULL"""


class _Told(NamedTuple):
    id: str
    victim_uid: str
    attempt: int | None
    by: str
    at: datetime


def fill_lost_time(reader: Reader, evictions: Sequence[Eviction]) -> None:
    for cluster in {each.cluster for each in evictions}:
        own = [each for each in evictions if each.cluster == cluster]
        # A victim that is hidden has no UID.
        told = [
            _Told(each.id, each.victim.uid, each.attempt, each.by, each.at) for each in own if each.victim.uid
        ]
        lost = lost_by_eviction(reader, cluster, told)
        for each in own:
            each.lost = lost.get(each.id)
    if has_copies(reader):
        _take_from_workers(reader, [each for each in evictions if each.lost and each.victim.uid])


def _take_from_workers(reader: Reader, told: Sequence[Eviction]) -> None:
    """What a manager's eviction lost is what the worker held, as usage across clusters has it."""
    by_id = {(each.cluster, each.id): each for each in told}
    names = select(objects.c.uid).where(among(objects.c.name, {each.victim.name or "" for each in told}))
    table = schema.evictions
    chosen = (
        table.c.victim_uid.in_(names) & table.c.reason.in_(BY_THE_MANAGER) & reader.visible(table, "Workload")
    )
    rows = echoed(reader, chosen, lambda cause: [reader.visible(cause, "Workload")]) if told else []
    # Of the copies on several workers, the one that ran is last.
    for row in sorted({(row.cluster, row.id): row for row in rows}.values(), key=lambda row: bool(row.nodes)):
        if (cause := by_id.get((row.cause_in, row.cause))) and row.attempt:
            cause.lost = lost_by_eviction(reader, row.cluster, [row]).get(row.id, cause.lost)


def lost_to_kueue(reader: Reader, rows: Sequence[Any]) -> list[Amounts]:
    """The resource-seconds that each of these rows of Kueue's evictions lost."""
    lost: list[Amounts] = [{} for _ in rows]
    for cluster in {row.cluster for row in rows}:
        own = [(place, row) for place, row in enumerate(rows) if row.cluster == cluster and row.attempt]
        first = _first_of_their_attempts(reader, cluster, {row.victim_uid for _, row in own})
        own = [each for each in own if each[1].id in first]
        keys = {"uids": [row.victim_uid for _, row in own], "numbers": [row.attempt for _, row in own]}
        unended: dict[AttemptKey, int] = {}
        for n, resources, figures in bulk.execute(
            reader.connection, _RESOURCE_SECONDS, cluster=cluster, **keys
        ):
            place, row = own[n]
            if reader.as_of or None in figures:
                unended[row.victim_uid, row.attempt] = place
            else:
                lost[place] = by_resource(zip(resources, figures, strict=True))
        for key, held in held_by_attempts(reader, cluster, unended).items():
            lost[unended[key]] = held.resource_seconds
    return lost


def _first_of_their_attempts(reader: Reader, cluster: str, uids: set[str]) -> set[str]:
    sql = _FIRST_OF_ITS_ATTEMPT
    return {
        id_
        for (id_,) in bulk.execute(
            reader.connection, sql, uids=uids, cluster=cluster, interrupted=INTERRUPTED
        )
    }


def lost_by_eviction(
    reader: Reader, cluster: str, evictions: Sequence[_Told | Row[Any]]
) -> dict[str, LostTime]:
    """By id, where it is on record."""
    lost: dict[str, LostTime] = {}
    if keys := {each.id: (each.victim_uid, each.attempt) for each in evictions if each.attempt}:
        first = _first_of_their_attempts(reader, cluster, {uid for uid, _ in keys.values()})
        held = held_by_attempts(reader, cluster, keys.values())
        lost = {id_: held[key] if id_ in first else lost_time([]) for id_, key in keys.items() if key in held}
    if of_pods := [each for each in evictions if each.by != "kueue"]:
        wanted = among(pods.c.uid, {each.victim_uid for each in of_pods}), pods.c.cluster == cluster
        placed = {row.uid: row for row in reader.rows(select(pods).where(*wanted)) if row.scheduled_at}
        for each in of_pods:
            if (pod := placed.get(each.victim_uid)) and pod.scheduled_at <= each.at:
                lost[each.id] = held_by_pod(reader, pod)
    return lost


def held_by_attempts(reader: Reader, cluster: str, keys: Iterable[AttemptKey]) -> dict[AttemptKey, LostTime]:
    """Of those that have charges."""
    wanted = set(keys)
    uids, numbers = [uid for uid, _ in wanted], [number for _, number in wanted]
    sure: dict[AttemptKey, list[Outlay]] = defaultdict(list)
    unsure: dict[AttemptKey, list[Outlay]] = defaultdict(list)
    for row in bulk.execute(reader.connection, _CHARGES, uids=uids, numbers=numbers, cluster=cluster):
        end = row.ended_at or reader.open_until(cluster, row.started_at)
        end = min(end, reader.as_of or end)
        held = Outlay(row.resource, row.amount, row.started_at, end, row.running_from, row.running_to)
        (sure if row.sure else unsure)[row.workload_uid, row.number].append(held)
    watched = bool(reader.records[cluster].spans("Pod"))
    return {key: lost_time(sure[key], unsure[key], pods_watched=watched) for key in {*sure, *unsure}}


def held_by_pod(reader: Reader, pod: Row[Any]) -> LostTime:
    """`pod` is a row of `pods` that was scheduled."""
    last = min(pod.ended_at or reader.horizon(pod.cluster), reader.as_of or reader.horizon(pod.cluster))
    sure_until = min(pod.unknown_since or last, last)
    requests = pod.requests.items()
    return lost_time(
        [Outlay(name, amount, pod.scheduled_at, sure_until, pod.running_at) for name, amount in requests],
        [Outlay(name, amount, sure_until, last) for name, amount in requests if sure_until < last],
    )
