"""One cluster's accounts and starvation over a window: what the fairness and starvation reports share."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any

import numpy as np
from sqlalchemy import Double, Row, cast, func, select

from history.contract.fairness import FairnessQuery
from history.contract.starvation import StarvationQuery
from history.errors import UsageError
from history.kubernetes.specs import to_units
from history.reports import starvation
from history.reports.ledger import Account, open_accounts
from history.reports.places import COHORT, QUEUE, Place, PlacedRevision
from history.reports.starvation import EpisodeTurns
from history.reports.step_functions import StepFunction, Times, micros, times_of, union
from history.reports.waiters import CAUSES_OUT_OF_LINE, Need, Waiters
from history.times import TICK
from store.postgres import schema
from store.postgres.schema import phases, workloads
from store.queries.reading.reader import Reader, among
from store.queries.reading.references import same_object
from store.queries.reporting.accounts import charges_during, places_during
from store.queries.reporting.packing import grouped_by_hash, packed, unpack

# An episode that a window's edge cuts short still counts, so the books reach a little past the edges.
_MARGIN = starvation.SHORTEST_IF_RECLAIMING * TICK
_MOST_ACCOUNT_STEPS = 5_000_000


class Ledger:
    """The accounts' steps are the window's that lie within the record, with a margin on either side."""

    def __init__(
        self, reader: Reader, cluster: str, edges: Sequence[datetime], query: FairnessQuery | StarvationQuery
    ) -> None:
        """The window must begin before the cluster's record ends."""
        self.reader, self.cluster, self._query = reader, cluster, query
        horizon = reader.horizon(cluster)
        self.edges: Times = union(times_of(edges).clip(max=micros(horizon)))
        # The last margin is empty if the record ends there.
        self._since, self._until = edges[0] - _MARGIN, min(edges[-1] + _MARGIN, horizon)
        self._wider = union(times_of([self._since, self._until]), self.edges)
        charges = charges_during(reader, cluster, self._since, self._until)
        places = places_during(reader, cluster, self._since, self._until, {queue for queue, _ in charges})
        # By ClusterQueue, in order, wherever it stood.
        self.revisions: dict[str, list[PlacedRevision]] = defaultdict(list)
        for place, revisions in places.items():
            if place.kind == QUEUE:
                self.revisions[place.name] = sorted([*self.revisions[place.name], *revisions])
        roots = {place.root for place in places if place.kind == QUEUE and self._is_chosen(place)}
        places = {place: revisions for place, revisions in places.items() if place.root in roots}
        _check_size(places, len(self.edges))
        self._queues: dict[Place, list[Account]] = defaultdict(list)
        for account in open_accounts(places, charges, self._wider):
            if account.place.kind == QUEUE and self._is_chosen(account.place):
                self._queues[account.place].append(account)
        self.accounts = [each for own in self._queues.values() for each in own if self._is_shown(each)]
        # Picks the window's steps from what an account gives by step.
        self.steps = slice(1, len(self.edges))

    def _is_chosen(self, place: Place) -> bool:
        cohort, queue = self._query.cohort, self._query.cluster_queue
        return queue in (None, place.name) and (cohort is None or place.is_within(COHORT, cohort))

    def _is_shown(self, account: Account) -> bool:
        flavor, resource = account.slot
        return self._query.flavor in (None, flavor) and self._query.resource in (None, resource)

    def episodes(self) -> Iterator[EpisodeTurns]:
        """Those that touch the window. They are not yet cut at its edges."""
        exposed = {each.place for each in self.accounts if each.root.has_borrowers}
        if not exposed:
            return
        waiters, watched = self._waiters({place.name for place in exposed}), self._watched()
        first, last = self.edges[[0, -1]].tolist()
        for place in sorted(each for each in exposed if each.name in waiters):
            for episode in starvation.find_episodes(self._queues[place], waiters[place.name], watched):
                if episode.start < last and episode.end > first and self._is_shown(episode.account):
                    yield episode

    def _watched(self) -> StepFunction:
        gaps = self.reader.records[self.cluster].gaps(["Workload"], self._since, self._until, self.reader.now)
        starts, ends = times_of(gap.start for gap in gaps), times_of(gap.end for gap in gaps)
        missed = StepFunction.of_periods(self._wider[[0, -1]], starts, ends)
        return StepFunction(missed.times, (missed.values == 0).astype(np.float64))

    def _waiters(self, queues: set[str]) -> dict[str, Waiters]:
        need = phases.c.cause, workloads.c.requests, workloads.c.pod_count, workloads.c.usable_flavors
        times = phases.c.started_at, func.least(phases.c.ended_at, self._until), workloads.c.created_at
        statement = (
            select(
                phases.c.cluster_queue,
                *need,
                func.array_agg(phases.c.workload_uid).label("uids"),
                packed(*times, amount=cast(func.coalesce(workloads.c.priority, 0), Double)).label("string"),
            )
            .join_from(phases, workloads, same_object(phases, workloads, "workload_uid"))
            .where(
                schema.overlaps(phases, self._since, self._until),
                phases.c.cluster == self.cluster,
                phases.c.state == "pending",
                phases.c.cause.not_in(CAUSES_OUT_OF_LINE),
                among(phases.c.cluster_queue, queues),
            )
            .group_by(phases.c.cluster_queue, *need)
        )
        by_queue = defaultdict(list)
        for row in grouped_by_hash(self.reader.connection, statement):
            by_queue[row.cluster_queue].append(row)
        return {queue: _in_columns(rows) for queue, rows in by_queue.items()}


def _check_size(places: dict[Place, list[PlacedRevision]], steps: int) -> None:
    """A queue's figures depend on all of its cohort tree, so few rows can still take much memory."""
    accounts = sum(max(len(each.node.quotas) for each in revisions) for revisions in places.values())
    if accounts * steps > _MOST_ACCOUNT_STEPS:
        raise UsageError(
            f"{steps:,} steps are too many for {accounts:,} quotas: take a longer step or a shorter window"
        )


def _in_columns(rows: list[Row[Any]]) -> Waiters:
    (starts, ends, created_at), priorities = unpack((row.string for row in rows), 3)
    need_of = np.repeat(np.arange(len(rows)), [len(row.uids) for row in rows])
    uids = [uid for row in rows for uid in row.uids]
    return Waiters([_need(row) for row in rows], need_of, uids, starts, ends, created_at, priorities)


def _need(row: Row[Any]) -> Need:
    # A ClusterQueue may count Pods as a resource.
    amounts = row.requests | {"pods": row.pod_count}
    units = {name: to_units(name, amount) for name, amount in amounts.items()}
    return Need(row.cause, units, frozenset(row.usable_flavors))


def ledgers(
    reader: Reader, edges: Sequence[datetime], query: FairnessQuery | StarvationQuery
) -> Iterator[Ledger]:
    for cluster in reader.clusters:
        if edges[0] < min(edges[-1], reader.horizon(cluster)):
            yield Ledger(reader, cluster, edges, query)
