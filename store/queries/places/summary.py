"""Loads what sums up a place's window."""

from sqlalchemy import select

from history.contract.objects.places import MOST_HIT, Hit, PlaceSummary
from history.reports.lost_time import total_of
from history.reports.places.losses import Blow, losses_by_job
from store.postgres.schema import attempts, evictions, pods, within
from store.queries.evictions.lost_time import held_by_attempts, held_by_pod, lost_by_eviction
from store.queries.places.moves import count_in_queue, count_on_node, pods_on
from store.queries.places.place import Place
from store.queries.reading.references import references


def summary_of(place: Place) -> PlaceSummary:
    reader, cluster, window = place.reader, place.cluster, (place.since, place.until)
    blows = _blows(place)
    keys = [(row.workload_uid, row.number) for row in reader.rows(place.failed_attempts())]
    held = held_by_attempts(reader, cluster, keys) if keys else {}
    failed = {key[0]: held.get(key) for key in keys}
    if place.is_node:
        alone = pods.c.workload_uid.is_(None), pods.c.state == "failed", within(pods.c.ended_at, *window)
        for pod in reader.rows(select(pods).where(pods_on(reader, place.name, *window), *alone)):
            # One that the kubelet refused to start is among the evictions.
            if all(each.job_uid != pod.uid for each in blows):
                failed[pod.uid] = held_by_pod(reader, pod)
    losses = losses_by_job(blows, failed)
    known = references(reader, ((cluster, each.job_uid) for each in losses[:MOST_HIT]))
    counting = count_on_node if place.is_node else count_in_queue
    past_the_record = place.since and place.since > reader.horizon(cluster)
    return PlaceSummary(
        ran_count=0
        if past_the_record
        else reader.connection.scalar(counting(reader, place.name, *window)) or 0,
        eviction_count=len(blows),
        unmeasured_count=sum(each.lost is None for each in blows),
        lost=total_of(each.lost for each in losses if each.lost),
        failed=total_of(each.failed for each in losses if each.failed),
        hit_count=len(losses),
        hit=[Hit(known[cluster, each.job_uid], *each[1:]) for each in losses[:MOST_HIT]],
    )


def _blows(place: Place) -> list[Blow]:
    own, attempt = evictions.c, attempts.c
    told = own.id, own.victim_uid, own.attempt, own.by, own.at, own.reason
    its_attempt = (
        (attempt.workload_uid == own.victim_uid)
        & (attempt.cluster == own.cluster)
        & (attempt.number == own.attempt)
    )
    statement = (
        place.evictions()
        .with_only_columns(
            *told, pods.c.workload_uid, pods.c.scheduled_at, attempt.reserved_at, attempt.ended_at
        )
        .outerjoin(attempts, its_attempt)
        .order_by(own.at, own.id)
    )
    rows = place.reader.rows(statement)
    lost = lost_by_eviction(place.reader, place.cluster, rows)
    return [
        Blow(
            row.workload_uid or row.victim_uid,
            row.reason,
            lost.get(row.id),
            (row.reserved_at, row.ended_at) if row.reserved_at else None,
            row.scheduled_at,
        )
        for row in rows
    ]
