"""Timelines of Workloads, Pods and jobs."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import Row, select

from history.contract.objects.timelines import Entry, Timeline, TimelineQuery
from history.contract.wire import Reference
from history.errors import UsageError
from history.lifecycle.facts import Fact, endings, insert
from history.lifecycle.timeline.steps import build_timeline
from history.lifecycle.timeline.whole_job import as_one_timeline, where_the_rest_is
from history.lifecycle.view import LifeView
from history.lifecycle.workload.topology import fact_of_move
from history.times import EPOCH, NEVER
from store.postgres.schema import evictions, pods
from store.queries.evictions.listing import evictions_where
from store.queries.jobs.parts import echoes_among, in_any_eviction, parts_of, without_the_managers_pods
from store.queries.reading.lives import family_of, views_of
from store.queries.reading.paging import decode_cursor, encode_cursor
from store.queries.reading.placements import moves_of
from store.queries.reading.reader import LIFE_KINDS, Reader, among
from store.queries.reading.references import find_object

# An owner outlives a Workload that was made anew. Its Events belong to the one that they are near.
_NEAR = timedelta(minutes=1)


def workload_timeline(reader: Reader, query: TimelineQuery) -> Timeline:
    """Of its whole job."""
    job = parts_of(reader, find_object(reader, query.uid, "Workload"))
    slices, entries = _entries(reader, job.slices)
    variants, copies = ([_entries(reader, [each]) for each in part] for part in (job.variants, job.copies))
    if variants or copies:
        of_variants, of_copies = ([own for _, own in part] for part in (variants, copies))
        entries = as_one_timeline(entries, of_variants, of_copies, echoes_among(reader, job))
    timeline = _page(reader, query, slices, entries, _among(slices, job.lead))
    timeline.coverage = without_the_managers_pods(timeline.coverage, job)
    timeline.unknowns = where_the_rest_is(slices, [view for [view], _ in copies])
    return timeline


def _among(views: list[LifeView], wanted: Row[Any]) -> Reference:
    return next(view.reference for view in views if view.reference.uid == wanted.uid)


def pod_timeline(reader: Reader, query: TimelineQuery) -> Timeline:
    return _timeline(reader, query, find_object(reader, query.uid, "Pod"))


def owner_timeline(reader: Reader, query: TimelineQuery) -> Timeline:
    return _timeline(reader, query, find_object(reader, query.uid, None))


def _entries(reader: Reader, subjects: Sequence[Row[Any]]) -> tuple[list[LifeView], list[Entry]]:
    """Of one object, or of the slices of an elastic job."""
    subject, cluster, family = subjects[0], subjects[0].cluster, family_of(reader, subjects)
    start = min(view.life.created_at for view in family.main)
    end = max(view.reference.deleted_at or NEVER for view in family.main)

    def near_its_life(view: LifeView) -> LifeView:
        if view.reference.kind in ("Workload", "Pod"):
            return view
        near = [each for each in view.events if each.times[-1] >= start - _NEAR and each.at <= end + _NEAR]
        return view._replace(events=near)

    main = [_with_its_moves(reader, near_its_life(view)) for view in family.main]
    others = [near_its_life(view) for view in family.owners + family.pods]
    if subject.kind == "Pod":
        others += _evictions_of_its_workload(reader, subject, family.main[0].facts)
    victims = [each.reference.uid for each in main + others if any(fact.eviction for fact in each.facts)]
    suffered = evictions_where(reader, cluster, among(evictions.c.victim_uid, victims)) if victims else []
    preemptors = [view.reference.uid or "" for view in family.main + family.pods]
    caused = []
    if in_any_eviction(reader, "preemptor_uid", preemptors):
        caused = evictions_where(
            reader, cluster, among(evictions.c.preemptor_uid, preemptors), any_victim=True
        )
    return family.main, build_timeline(main, others, {each.id: each for each in suffered}, caused)


def _with_its_moves(reader: Reader, view: LifeView) -> LifeView:
    if view.reference.kind != "Workload":
        return view
    facts = list(view.facts)
    for move in moves_of(reader, view.reference.cluster, view.life.versions):
        insert(facts, fact_of_move(move))
    return view._replace(facts=facts)


def _timeline(reader: Reader, query: TimelineQuery, subject: Row[Any]) -> Timeline:
    main, entries = _entries(reader, [subject])
    return _page(reader, query, main, entries, main[0].reference, subject.cluster)


def _page(
    reader: Reader,
    query: TimelineQuery,
    main: list[LifeView],
    entries: list[Entry],
    subject: Reference,
    cluster: str | None = None,
) -> Timeline:
    start = min(view.life.created_at for view in main)
    entries = [
        each
        for each in entries
        if (each.last_at or each.at) >= (query.since or EPOCH) and each.at < (query.until or NEVER)
    ]
    # Entries are made anew for each request and many share a time, so a page is found by its position.
    first = decode_cursor(query.cursor, int) if query.cursor else 0
    if first < 0:
        raise UsageError("cursor: out of range")
    last = first + query.limit
    ended_at = max(_ended_at(view) for view in main)
    until = min(query.until or NEVER, ended_at)
    since = min(max(start, query.since or start), until)
    kinds = LIFE_KINDS if subject.kind == "Workload" else ("Pod", "Event")
    return Timeline(
        entries[first:last],
        encode_cursor(last) if last < len(entries) else None,
        reader.coverage(kinds, since, None if until == NEVER else until, cluster, subject.namespace),
        subject,
    )


def _ended_at(view: LifeView) -> datetime:
    return min(
        (fact.at for fact in endings(view.facts) if fact.type != "ended"),
        default=view.reference.deleted_at or NEVER,
    )


def _evictions_of_its_workload(reader: Reader, pod: Row[Any], facts: list[Fact]) -> list[LifeView]:
    """Kueue stops a Job's Pod by having it deleted, which leaves no reason on the Pod."""
    uid = reader.connection.scalar(select(pods.c.workload_uid).filter_by(uid=pod.uid, cluster=pod.cluster))
    end = min((fact.order for fact in endings(facts) if fact.type != "finished"), default=NEVER)
    views = []
    for view in views_of(reader, pod.cluster, [uid] if uid else []):
        during = [fact for fact in view.facts if pod.created_at <= fact.order and fact.at <= end]
        views.append(view._replace(facts=[fact for fact in during if fact.eviction], events=[]))
    return views
