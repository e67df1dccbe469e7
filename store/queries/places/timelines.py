"""Timelines of Nodes and ClusterQueues. A page reads only so many rows of each source, and merges them."""

from collections.abc import Sequence
from datetime import datetime
from functools import partial
from typing import Any

from msgspec.structs import replace
from sqlalchemy import Row, Select, Text, case, cast, func, literal, select, tuple_, union_all

from history.contract.objects.places import PLACE_TIMELINES, PlaceEntry, PlaceQuery, PlaceState, PlaceTimeline
from history.contract.wire import Reference
from history.errors import UsageError
from history.kubernetes.objects import Instant
from history.lifecycle.revisions import Revision
from history.reports.places.entries import (
    ORDER,
    Move,
    entries_of_revisions,
    entry_of_event,
    entry_of_eviction,
    entry_of_move,
    reference_to,
)
from history.times import EPOCH, NEVER, TICK
from store.postgres.schema import events, evictions, within
from store.queries.events import event_summaries
from store.queries.evictions.listing import describe
from store.queries.places.moves import node_moves, queue_moves
from store.queries.places.place import Place, find_place
from store.queries.places.summary import summary_of
from store.queries.reading.paging import decode_cursor, encode_cursor
from store.queries.reading.reader import LIFE_KINDS, Reader
from store.queries.reading.references import references

# The time, the place in `ORDER`, and a key that tells the rest apart.
Position = tuple[datetime, int, str]

_RANKS = {what: rank for rank, what in enumerate(ORDER)}


def place_timeline(kind: str, reader: Reader, query: PlaceQuery) -> PlaceTimeline:
    place = find_place(reader, kind, query)
    after = decode_cursor(query.cursor, tuple[Instant, int, str]) if query.cursor else None
    if after and not (EPOCH <= after[0] <= NEVER and 0 <= after[1] < len(ORDER)):
        raise UsageError("cursor: out of range")
    revisions = place.revisions()
    found = _changes(place, revisions, after)
    for source in (_moves, _evictions, _events):
        found |= source(place, after, query.limit + 1)
    page = sorted(found)[: query.limit]
    own = [each for each in revisions if each.kind == kind]
    kinds = (kind, *LIFE_KINDS)
    return PlaceTimeline(
        [found[position] for position in page],
        encode_cursor(page[-1]) if len(found) > len(page) else None,
        reader.coverage(kinds, query.since, query.until),
        _subject(place, own),
        None if after else summary_of(place),
        _state(place, own),
        [each for each in kinds if not reader.access.everywhere(place.cluster, each)],
    )


def _subject(place: Place, own: Sequence[Revision]) -> Reference:
    if not own:
        return Reference(cluster=place.cluster, kind=place.kind, name=place.name, resolution="named")
    return replace(reference_to(place.cluster, own[-1]), deleted_at=own[-1].ended_at)


def _state(place: Place, own: Sequence[Revision]) -> PlaceState | None:
    last = (place.until or NEVER) - TICK
    then = next((each for each in reversed(own) if each.holds_at(last)), None)
    return PlaceState(then.spec, then.labels, then.conditions) if then else None


def _changes(
    place: Place, revisions: Sequence[Revision], after: Position | None
) -> dict[Position, PlaceEntry]:
    return {
        position: entry
        for key, entry in entries_of_revisions(place.cluster, revisions)
        if (place.since or EPOCH) <= entry.at < (place.until or NEVER)
        if (position := (entry.at, _RANKS["change"], key)) > (after or (EPOCH, -1, ""))
    }


def _next(
    place: Place, source: Select[*tuple[Any, ...]], after: Position | None, count: int
) -> Sequence[Row[Any]]:
    """`source` has the columns `at`, `what` and `key`. The rows gain a `rank`."""
    own = source.subquery().c
    rank = case(_RANKS, value=own.what)
    order = own.at, rank, own.key.collate("C")
    statement = select(*own, rank.label("rank")).where(
        own.at.is_not(None), within(own.at, place.since, place.until)
    )
    if after:
        statement = statement.where(own.at >= after[0], tuple_(*order) > tuple_(*map(literal, after)))
    return place.reader.rows(statement.order_by(*order).limit(count))


def _moves(place: Place, after: Position | None, count: int) -> dict[Position, PlaceEntry]:
    reader, cluster = place.reader, place.cluster
    sources = (node_moves if place.is_node else queue_moves)(reader, place.name, place.since, place.until)
    rows = _next(place, select(union_all(*sources).subquery()), after, count)
    known = references(reader, ((cluster, uid) for row in rows for uid in (row.uid, row.workload_uid) if uid))
    return {
        (row.at, row.rank, row.key): entry_of_move(
            Move._make(row[: len(Move._fields)]),
            known[cluster, row.uid],
            known.get((cluster, row.workload_uid)),
        )
        for row in rows
    }


def _evictions(place: Place, after: Position | None, count: int) -> dict[Position, PlaceEntry]:
    source = place.evictions().add_columns(literal("evicted").label("what"), evictions.c.id.label("key"))
    rows = _next(place, source, after, count)
    described = zip(rows, describe(place.reader, rows), strict=True)
    return {(row.at, row.rank, row.key): entry_of_eviction(each) for row, each in described}


def _events(place: Place, after: Position | None, count: int) -> dict[Position, PlaceEntry]:
    own = events.c
    at = func.greatest(own.first_at, place.since or EPOCH).label("at")
    position = at, literal("event").label("what"), cast(own.id, Text).label("key")
    source = select(own.cluster, own.node, own.subject, own.seq, *position).where(place.events())
    rows = _next(place, source, after, count)
    described = zip(rows, event_summaries(place.reader, rows), strict=True)
    return {(row.at, row.rank, row.key): entry_of_event(each, row.at) for row, each in described}


ANSWERERS = {question: partial(place_timeline, kind) for kind, question in PLACE_TIMELINES.items()}
