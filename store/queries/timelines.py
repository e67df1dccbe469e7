"""Timelines of Workloads, Pods and jobs."""

from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import Row, select

from history.answers.lives import Timeline
from history.errors import UsageError
from history.facts import Fact
from history.questions.lives import TimelineQuery
from history.timeline import Strand, build_timeline
from history.times import EPOCH, NEVER
from store.queries.evictions import evictions_where
from store.queries.lives import Life, family_of, lives
from store.queries.paging import decode_cursor, encode_cursor
from store.queries.reader import LIFE_KINDS, Reader, among
from store.queries.references import find_object
from store.schema import evictions, pods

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
    start = min(life.dossier.created_at for life in family.main)
    end = max(life.reference.deleted_at or NEVER for life in family.main)
    sees_events = reader.access.allows(cluster, "Event", subject.namespace)

    def strand(life: Life) -> Strand:
        events = life.dossier.events if sees_events else []
        if life.reference.kind not in ("Workload", "Pod"):
            events = [each for each in events if each.times[-1] >= start - _NEAR and each.at <= end + _NEAR]
        return Strand(life.reference, life.facts, events)

    main = [strand(life) for life in family.main]
    others = [strand(life) for life in family.owners + family.pods]
    if subject.kind == "Pod":
        others += _evictions_of_its_workload(reader, subject, family.main[0].facts)
    victims = [each.reference.uid for each in main + others if any(fact.eviction for fact in each.facts)]
    suffered = evictions_where(reader, cluster, among(evictions.c.victim_uid, victims)) if victims else []
    preemptors = [life.reference.uid for life in family.main + family.pods]
    caused = evictions_where(reader, cluster, among(evictions.c.preemptor_uid, preemptors), any_victim=True)
    entries = build_timeline(main, others, {each.id: each for each in suffered}, caused)
    entries = [
        each
        for each in entries
        if (each.last_at or each.at) >= (query.since or EPOCH) and each.at <= (query.until or NEVER)
    ]
    # Entries are made anew for each request and many share a time, so a page is found by its position.
    first = decode_cursor(query.cursor, int) if query.cursor else 0
    if first < 0:
        raise UsageError("cursor: out of range")
    last = first + query.limit
    ended_at = max(_ended_at(life) for life in family.main)
    until = min(query.until or NEVER, ended_at)
    since = min(max(start, query.since or start), until)
    kinds = LIFE_KINDS if subject.kind == "Workload" else ("Pod", "Event")
    return Timeline(
        entries[first:last],
        encode_cursor(last) if last < len(entries) else None,
        reader.coverage(kinds, since, None if until == NEVER else until, cluster),
        next(life.reference for life in family.main if life.reference.uid == subject.uid),
    )


def _ended_at(life: Life) -> datetime:
    return min(
        (fact.at for fact in life.facts if fact.type in ("finished", "deleted")),
        default=life.reference.deleted_at or NEVER,
    )


def _evictions_of_its_workload(reader: Reader, pod: Row[Any], facts: list[Fact]) -> list[Strand]:
    """Kueue stops a Job's Pod by having it deleted, which leaves no reason on the Pod."""
    uid = reader.connection.scalar(select(pods.c.workload_uid).filter_by(uid=pod.uid, cluster=pod.cluster))
    end = min((fact.order for fact in facts if fact.type in ("ended", "deleted")), default=NEVER)
    strands = []
    for life in lives(reader, pod.cluster, [uid] if uid else []):
        during = [fact for fact in life.facts if pod.created_at <= fact.order and fact.at <= end]
        strands.append(Strand(life.reference, [fact for fact in during if fact.eviction]))
    return strands
