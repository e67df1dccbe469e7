"""Loads each cluster's ledger, and those who waited in it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from typing import Any

import numpy as np
from sqlalchemy import ColumnElement, Double, Row, case, cast, func, select

from history.admission.setup.configuration import running_settings
from history.admission.setup.settings import read_settings
from history.admission.state.snapshot import CAUSES_OUT_OF_LINE
from history.admission.state.workloads import REQUEUING_REASONS, sends_to_the_back
from history.contract.reports.fairness import FairnessQuery
from history.contract.reports.starvation import StarvationQuery
from history.kubernetes.kinds import SETTINGS
from history.kubernetes.specs import to_units
from history.reports.ledger.cluster import Ledger, with_margins
from history.reports.ledger.episodes import EpisodeTurns
from history.reports.ledger.waiters import Request, Waiters
from store.postgres import schema
from store.postgres.schema import evictions, phases, workloads
from store.queries.reading.as_of import Revised
from store.queries.reading.reader import Reader, among, is_reason
from store.queries.reading.references import same_object
from store.queries.reading.revisions import revisions_at
from store.queries.reporting.accounts import charges_during, tree_revisions
from store.queries.reporting.packing import grouped, packed, unpack


def read_ledgers(
    reader: Reader, edges: Sequence[datetime], query: FairnessQuery | StarvationQuery
) -> Iterator[tuple[Ledger, list[EpisodeTurns]]]:
    for cluster in reader.clusters:
        if edges[0] < min(edges[-1], reader.horizon(cluster)):
            yield read_ledger(reader, cluster, edges, query)


def read_ledger(
    reader: Reader, cluster: str, edges: Sequence[datetime], query: FairnessQuery | StarvationQuery
) -> tuple[Ledger, list[EpisodeTurns]]:
    horizon = reader.horizon(cluster)
    window = with_margins(edges, horizon)
    revisions = tree_revisions(reader, cluster, *window)
    ledger = Ledger(cluster, edges, horizon, query, revisions, charges_during(reader, cluster, *window))
    if not ledger.in_cohorts:
        return ledger, []
    # Postgres takes as long over the waiters as we do over the accounts, which need no connection.
    with ThreadPoolExecutor(1, "accounts") as aside:
        accounts = aside.submit(ledger.exposed)
        waiters = _waiters(reader, cluster, *window, ledger.in_cohorts)
    if not accounts.result():
        return ledger, []
    return ledger, list(
        ledger.episodes(waiters, reader.records[cluster].gaps(["Workload"], *window, reader.now))
    )


def _waiters(
    reader: Reader, cluster: str, since: datetime, until: datetime, queues: set[str]
) -> dict[str, Waiters]:
    then, ended_at = Revised(workloads), func.least(phases.c.ended_at, until)
    source = phases.join(workloads, same_object(phases, workloads, "workload_uid"))
    need = (
        phases.c.cause,
        *(then[name].label(name) for name in ("requests", "pod_count")),
        workloads.c.usable_flavors,
    )
    start, end = func.greatest(phases.c.started_at, then.start), func.least(ended_at, then.end)
    statement = (
        select(
            phases.c.cluster_queue,
            *need,
            func.array_agg(phases.c.workload_uid).label("uids"),
            packed(
                start,
                end,
                _queued_at(reader, cluster, until),
                amount=cast(func.coalesce(then["priority"], 0), Double),
            ).label("string"),
        )
        .select_from(then.join(source, phases.c.started_at, ended_at))
        .where(
            schema.overlaps(phases, since, until),
            phases.c.cluster == cluster,
            phases.c.state == "pending",
            phases.c.cause.not_in(CAUSES_OUT_OF_LINE),
            among(phases.c.cluster_queue, queues),
        )
        .group_by(phases.c.cluster_queue, *need)
    )
    by_queue = defaultdict(list)
    for row in grouped(reader.connection, statement, by_hash=True):
        by_queue[row.cluster_queue].append(row)
    return {queue: _in_columns(rows) for queue, rows in by_queue.items()}


def _queued_at(reader: Reader, cluster: str, moment: datetime) -> ColumnElement[Any]:
    """For a pending phase, by Kueue's settings of `moment`. Only the last eviction before it counts."""
    settings = read_settings(running_settings(revisions_at(reader, cluster, [SETTINGS], moment)))
    reasons = [each for each in REQUEUING_REASONS if sends_to_the_back(each, settings.on)]
    # With sorting off, ORDER BY and LIMIT would walk the index of all evictions for each phase.
    newest = func.max(evictions.c.at)
    last = select(case((newest.filter(among(evictions.c.reason, reasons)) == newest, newest))).where(
        same_object(evictions, workloads, "victim_uid"), evictions.c.at <= phases.c.started_at
    )
    ever = select(evictions.c.victim_uid).where(
        evictions.c.cluster == cluster, is_reason(evictions.c.reason, ",".join(reasons))
    )
    if not (uids := reader.connection.scalars(ever.distinct()).all()):
        return workloads.c.created_at
    moved = case((among(workloads.c.uid, uids), last.scalar_subquery()))
    return func.coalesce(moved, workloads.c.created_at)


def _in_columns(rows: list[Row[Any]]) -> Waiters:
    (starts, ends, queued_at), priorities = unpack((row.string for row in rows), 3)
    need_of = np.repeat(np.arange(len(rows)), [len(row.uids) for row in rows])
    uids = [uid for row in rows for uid in row.uids]
    return Waiters([_need(row) for row in rows], need_of, uids, starts, ends, queued_at, priorities)


def _need(row: Row[Any]) -> Request:
    # A ClusterQueue may count Pods as a resource.
    amounts = row.requests | {"pods": row.pod_count}
    units = {name: to_units(name, amount) for name, amount in amounts.items()}
    return Request(row.cause, units, frozenset(row.usable_flavors))
