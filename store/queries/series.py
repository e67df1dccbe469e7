"""A ClusterQueue's or a cohort's usage against its quota over time."""

from collections import defaultdict
from datetime import datetime

import numpy as np
from sqlalchemy import Double, func, literal, select

from history.contract.series import Series, SeriesQuery, UsageSeries
from history.errors import NotFoundError, UsageError
from history.kubernetes.specs import Slot, to_units
from history.reports.ledger import Account, open_accounts
from history.reports.places import COHORT, QUEUE, Place, PlacedRevision
from history.reports.step_functions import StepFunction, Times, Values, moment_of, times_of, union
from history.times import EPOCH, NEVER
from store.postgres import schema
from store.postgres.schema import phases
from store.queries.reading.reader import Reader, among
from store.queries.reporting.accounts import RIGHTS, charges_during, kinds_that_matter, places_during
from store.queries.reporting.frame import recorded_window
from store.queries.reporting.packing import packed, unpack

Places = dict[Place, list[PlacedRevision]]


def cluster_queue_usage(reader: Reader, query: SeriesQuery) -> UsageSeries:
    return _usage_series(reader, query, QUEUE)


def cohort_usage(reader: Reader, query: SeriesQuery) -> UsageSeries:
    return _usage_series(reader, query, COHORT)


def _usage_series(reader: Reader, query: SeriesQuery, kind: str) -> UsageSeries:
    reader.require(*RIGHTS)
    cluster = _cluster_with(reader, kind, query.name)
    reader.clusters = [cluster]
    coverage = reader.coverage(kinds_that_matter(reader), query.since, query.until)
    answer = UsageSeries(
        cluster=cluster,
        kind=kind,
        name=query.name,
        exact=True,
        times=[],
        series=[],
        waiting=[],
        coverage=coverage,
    )
    since, until = recorded_window(reader, query.since, query.until) or (EPOCH, EPOCH)
    until = min(until, reader.horizon(cluster))
    if since >= until:
        return answer
    window = times_of([since, until])
    everywhere = places_during(reader, cluster, since, until)
    places = {
        place: revisions for place, revisions in everywhere.items() if place.is_within(kind, query.name)
    }
    queues = {place.name for place in places if place.kind == QUEUE}
    by_slot: dict[Slot, list[Account]] = defaultdict(list)
    for account in open_accounts(places, charges_during(reader, cluster, since, until, queues), window):
        if query.flavor in (None, account.slot[0]) and query.resource in (None, account.slot[1]):
            by_slot[account.slot].append(account)
    levels = {slot: _levels(by_slot[slot], kind, query.name, window) for slot in sorted(by_slot)}
    waiting = _waiting(reader, cluster, places, since, until)
    edges = union(waiting.times, *(level.times for each in levels.values() for level in each))
    if len(edges) > query.points + 1:
        answer.exact = False
        edges = union(window[0] + np.linspace(0, window[1] - window[0], query.points + 1).astype(np.int64))
    answer.times = [moment_of(edge) for edge in edges]
    answer.series = [_series(slot, each, edges) for slot, each in levels.items()]
    answer.waiting = waiting.peaks(edges).astype(np.int64).tolist()
    return answer


def _cluster_with(reader: Reader, kind: str, name: str) -> str:
    clusters: list[str] = [
        cluster
        for cluster in reader.clusters
        if any(place.is_within(kind, name) for place in places_during(reader, cluster, EPOCH, NEVER))
    ]
    if not clusters:
        raise NotFoundError(f"no {kind} is on record as {name!r}")
    if len(clusters) > 1:
        raise UsageError(f"{kind} {name!r} is in several clusters; give cluster: {', '.join(clusters)}")
    return clusters[0]


def _levels(accounts: list[Account], kind: str, name: str, window: Times) -> list[StepFunction]:
    """A cohort's quota and use are plain sums. It borrows from its parent, not within itself."""
    queues = [each for each in accounts if each.place.kind == QUEUE]
    own = [each for each in accounts if (each.place.kind, each.place.name) == (kind, name)]
    return [
        StepFunction.total((each.level(each.nominal) for each in accounts), window),
        StepFunction.total((each.level(each.used) for each in queues), window),
        StepFunction.total((each.level(each.borrowed) for each in own), window),
    ]


def _series(slot: Slot, levels: list[StepFunction], edges: Times) -> Series:
    nominal, used, borrowed = levels

    def amounts(units: Values) -> list[float]:
        return [round(each, 6) for each in (units / to_units(slot[1], 1)).tolist()]

    return Series(
        flavor=slot[0],
        resource=slot[1],
        nominal=amounts(nominal.means(edges)),
        used=amounts(used.means(edges)),
        peak_used=amounts(used.peaks(edges)),
        borrowed=amounts(borrowed.means(edges)),
    )


def _waiting(reader: Reader, cluster: str, places: Places, since: datetime, until: datetime) -> StepFunction:
    window = times_of([since, until])
    periods = packed(phases.c.started_at, func.least(phases.c.ended_at, until), amount=literal(1.0, Double))
    statement = select(phases.c.cluster_queue, periods).where(
        schema.overlaps(phases, since, until),
        phases.c.cluster == cluster,
        phases.c.state == "pending",
        among(phases.c.cluster_queue, {place.name for place in places if place.kind == QUEUE}),
    )
    strings = dict(reader.connection.execute(statement.group_by(phases.c.cluster_queue)).all())
    levels = []
    for place, revisions in places.items():
        if place.kind == QUEUE and place.name in strings:
            (starts, ends), _ = unpack([strings[place.name]], 2)
            arrivals, departures = np.array([each[:2] for each in revisions], np.int64).T
            pending, here = (
                StepFunction.of_periods(window, starts, ends),
                StepFunction.of_periods(window, arrivals, departures),
            )
            grid = union(pending.times, here.times)
            levels.append(StepFunction(grid, pending.at(grid[:-1]) * here.at(grid[:-1])))
    return StepFunction.total(levels, window).plain()
