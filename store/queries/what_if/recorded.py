"""The recorded figures of a window, from the rows that the reports count."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from typing import Any

import numpy as np
from sqlalchemy import Column, ColumnElement, Double, and_, literal, select

from history.kubernetes.specs import from_units
from history.replay.arrivals import FINISHED
from history.replay.tally import Curve, Curves, Figure, Key, count_curve, time_curve
from store.postgres.schema import evictions, overlaps, phases, within, workloads
from store.queries.evictions.lost_time import lost_to_kueue
from store.queries.reading.reader import Reader, among
from store.queries.reading.references import same_object
from store.queries.reporting.accounts import charges_during
from store.queries.reporting.packing import packed, unpack
from store.queries.verdicts.preemptions import BY_KUEUE_PREEMPTION

_ONE = literal(1.0, Double)
_MICROS = 1e6


def recorded_curves(reader: Reader, cluster: str, since: datetime, until: datetime, edges: Curve) -> Curves:
    found: Curves = {}
    pending = select(
        phases.c.cluster_queue, packed(phases.c.started_at, reader.end_of(phases), amount=_ONE)
    ).where(
        phases.c.cluster == cluster,
        overlaps(phases, since, until),
        phases.c.state == "pending",
        ~phases.c.variant,
    )
    rows: Sequence[Any] = reader.rows(pending.group_by(phases.c.cluster_queue))
    for queue, string in rows:
        (starts, ends), _ = unpack([string], 2)
        found[queue, "pendingSeconds", ""] = time_curve(edges, starts / _MICROS, ends / _MICROS)
    for (queue, (_, resource)), held in sorted(charges_during(reader, cluster, since, until).items()):
        curve = time_curve(edges, held[0] / _MICROS, held[1] / _MICROS, held[2]) * from_units(resource, 1)
        key: Key = queue, "resourceSeconds", resource
        found[key] = found.get(key, 0) + curve

    preempted = and_(
        evictions.c.cluster == cluster, BY_KUEUE_PREEMPTION, within(evictions.c.at, since, until)
    )
    is_variant = (
        select(phases).where(same_object(phases, workloads, "workload_uid"), phases.c.variant).exists()
    )
    finished = and_(
        workloads.c.cluster == cluster,
        among(workloads.c.outcome, FINISHED),
        within(workloads.c.ended_at, since, until),
        ~is_variant,
    )
    counted: tuple[tuple[Figure, Column[datetime], ColumnElement[bool]], ...] = (
        ("preemptions", evictions.c.at, preempted),
        ("finished", workloads.c.ended_at, finished),
    )
    for figure, at, condition in counted:
        queues = at.table.c.cluster_queue
        statement = select(queues, packed(at, amount=_ONE)).where(condition).group_by(queues)
        for queue, string in reader.connection.execute(statement):
            [moments], _ = unpack([string], 1)
            found[queue, figure, ""] = count_curve(edges, moments / _MICROS)
    return found | _lost(reader, preempted, edges)


def _lost(reader: Reader, preempted: ColumnElement[bool], edges: Curve) -> Curves:
    columns = evictions.c["cluster", "id", "victim_uid", "attempt", "at", "cluster_queue"]
    rows = reader.rows(select(*columns).where(preempted).order_by(evictions.c.at, evictions.c.id))
    losses: dict[Key, list[tuple[float, float]]] = defaultdict(list)
    for row, lost in zip(rows, lost_to_kueue(reader, rows), strict=True):
        for resource, seconds in lost.items():
            losses[row.cluster_queue, "lostResourceSeconds", resource].append((row.at.timestamp(), seconds))
    return {key: count_curve(edges, *np.array(each).T) for key, each in losses.items()}
