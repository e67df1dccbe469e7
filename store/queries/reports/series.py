"""Loads the quota, charges and pending phases for a series."""

from datetime import datetime

from sqlalchemy import Double, func, literal, select

from history.contract.reports.series import SeriesQuery, UsageSeries
from history.errors import UsageError
from history.reports.ledger.places import COHORT, QUEUE
from history.reports.series import fill_series
from history.reports.step_functions import Times, times_of
from history.reports.window import recorded_window
from history.times import EPOCH, NEVER
from store.postgres import schema
from store.postgres.schema import phases
from store.queries.lookup.names import not_on_record
from store.queries.reading.reader import Reader, among
from store.queries.reporting.accounts import RIGHTS, charges_during, kinds_that_matter, places_during
from store.queries.reporting.packing import packed, unpack


def cluster_queue_usage(reader: Reader, query: SeriesQuery) -> UsageSeries:
    return _usage_series(reader, query, QUEUE)


def cohort_usage(reader: Reader, query: SeriesQuery) -> UsageSeries:
    return _usage_series(reader, query, COHORT)


def _usage_series(reader: Reader, query: SeriesQuery, kind: str) -> UsageSeries:
    reader.require(*RIGHTS)
    cluster = _cluster_with(reader, kind, query.name)
    reader.turn_to([cluster])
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
    since, until = recorded_window(reader.records.values(), query.since, query.until) or (EPOCH, EPOCH)
    until = min(until, reader.horizon(cluster))
    if since >= until:
        return answer
    window = times_of([since, until])
    everywhere = places_during(reader, cluster, since, until)
    places = {
        place: revisions for place, revisions in everywhere.items() if place.is_within(kind, query.name)
    }
    queues = {place.name for place in places if place.kind == QUEUE}
    charges, pending = (
        charges_during(reader, cluster, since, until, queues),
        _pending(reader, cluster, queues, since, until),
    )
    fill_series(answer, query, places, charges, pending, window)
    return answer


def _cluster_with(reader: Reader, kind: str, name: str) -> str:
    clusters: list[str] = [
        cluster
        for cluster in reader.clusters
        if any(place.is_within(kind, name) for place in places_during(reader, cluster, EPOCH, NEVER))
    ]
    if not clusters:
        raise not_on_record(reader, kind, name)
    if len(clusters) > 1:
        raise UsageError(f"{kind} {name!r} is in several clusters; give cluster: {', '.join(clusters)}")
    return clusters[0]


def _pending(
    reader: Reader, cluster: str, queues: set[str], since: datetime, until: datetime
) -> dict[str, list[Times]]:
    periods = packed(
        phases.c.started_at, func.least(reader.end_of(phases), until), amount=literal(1.0, Double)
    )
    statement = select(phases.c.cluster_queue, periods).where(
        schema.overlaps(phases, since, until),
        phases.c.cluster == cluster,
        phases.c.state == "pending",
        ~phases.c.variant,
        among(phases.c.cluster_queue, queues),
    )
    strings = dict(reader.connection.execute(statement.group_by(phases.c.cluster_queue)).all())
    return {queue: unpack([string], 2)[0] for queue, string in strings.items()}
