"""Timelines of Workloads, Pods and jobs."""

from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import Row, select

from history.contract.timelines import Timeline, TimelineQuery
from history.errors import UsageError
from history.lifecycle.facts import Fact, endings
from history.lifecycle.timeline import build_timeline
from history.lifecycle.view import LifeView
from history.times import EPOCH, NEVER
from store.postgres.schema import evictions, pods
from store.queries.evictions.listing import evictions_where
from store.queries.reading.lives import family_of, views_of
from store.queries.reading.paging import decode_cursor, encode_cursor
from store.queries.reading.reader import LIFE_KINDS, Reader, among
from store.queries.reading.references import find_object

# An owner outlives a Workload that was made anew. Its Events belong to the one that they are near.
_NEAR = timedelta(minutes=1)


def workload_timeline(reader: Reader, query: TimelineQuery) -> Timeline:
    return _timeline(reader, query, find_object(reader, query.uid, "Workload"))


def pod_timeline(reader: Reader, query: TimelineQuery) -> Timeline:
    return _timeline(reader, query, find_object(reader, query.uid, "Pod"))


def owner_timeline(reader: Reader, query: TimelineQuery) -> Timeline:
    return _timeline(reader, query, find_object(reader, query.uid, None))


def _timeline(reader: Reader, query: TimelineQuery, subject: Row[Any]) -> Timeline:
    cluster, family = subject.cluster, family_of(reader, subject)
    start = min(view.life.created_at for view in family.main)
    end = max(view.reference.deleted_at or NEVER for view in family.main)

    def near_its_life(view: LifeView) -> LifeView:
        if view.reference.kind in ("Workload", "Pod"):
            return view
        near = [each for each in view.events if each.times[-1] >= start - _NEAR and each.at <= end + _NEAR]
        return view._replace(events=near)

    main = [near_its_life(view) for view in family.main]
    others = [near_its_life(view) for view in family.owners + family.pods]
    if subject.kind == "Pod":
        others += _evictions_of_its_workload(reader, subject, family.main[0].facts)
    victims = [each.reference.uid for each in main + others if any(fact.eviction for fact in each.facts)]
    suffered = evictions_where(reader, cluster, among(evictions.c.victim_uid, victims)) if victims else []
    preemptors = [view.reference.uid for view in family.main + family.pods]
    caused = evictions_where(reader, cluster, among(evictions.c.preemptor_uid, preemptors), any_victim=True)
    entries = build_timeline(main, others, {each.id: each for each in suffered}, caused)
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
    ended_at = max(_ended_at(view) for view in family.main)
    until = min(query.until or NEVER, ended_at)
    since = min(max(start, query.since or start), until)
    kinds = LIFE_KINDS if subject.kind == "Workload" else ("Pod", "Event")
    return Timeline(
        entries[first:last],
        encode_cursor(last) if last < len(entries) else None,
        reader.coverage(kinds, since, None if until == NEVER else until, cluster),
        next(view.reference for view in family.main if view.reference.uid == subject.uid),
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
