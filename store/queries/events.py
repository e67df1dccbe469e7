"""Lists of Events."""

from collections.abc import Iterator, Sequence
from datetime import timedelta
from typing import Any, cast

from sqlalchemy import ColumnElement, Row, Select, func, literal_column, or_, select, text

from history.contract.objects.events import EventsQuery, EventSummary
from history.contract.wire import Page, Reference
from history.kubernetes.events import Event
from history.kubernetes.objects import Instant, Ref
from store.journal.entries import observations_of_rows
from store.postgres.columns import Time
from store.postgres.schema import LONG_EVENT, events, hour_of
from store.queries.reading.paging import decode_cursor, newest_first
from store.queries.reading.reader import Reader, is_reason
from store.queries.reading.references import Key, references, shown

_hour = literal_column(hour_of("first_at"), Time)


def list_events(reader: Reader, query: EventsQuery) -> Page[EventSummary]:
    statement: Select[Any] = select(events.c.cluster, events.c.node, events.c.subject, events.c.seq)
    statement = statement.where(reader.visible(events, "Event", query.namespace), *_filters(query))
    if query.since:
        # The second condition follows from the first, and lets indexes find them.
        began_lately = _hour > query.since - timedelta(hours=2)
        statement = statement.where(events.c.last_at >= query.since, or_(began_lately, text(LONG_EVENT)))
    if query.until:
        statement = statement.where(events.c.first_at < query.until)
    statement = _hour_by_hour(statement, query)
    rows, cursor = newest_first(reader, statement, query, events.c.first_at, events.c.id)
    return Page(event_summaries(reader, rows), cursor, reader.coverage(("Event",), query.since, query.until))


def _filters(query: EventsQuery) -> Iterator[ColumnElement[bool]]:
    own = events.c
    for column, value in ((own.namespace, query.namespace), (own.kind, query.kind), (own.node, query.node)):
        if value:
            yield column == value
    if query.name:
        prefix, _, name = query.name.rpartition("/")
        yield own.name == name
        if prefix:
            yield (own.namespace == prefix) | (func.lower(own.kind) == prefix.lower())
    if query.reason:
        yield is_reason(own.reason, query.reason)


def event_summaries(reader: Reader, rows: Sequence[Row[Any]]) -> list[EventSummary]:
    observations = observations_of_rows(reader.connection, rows)
    found = [
        (row, cast("Event", each.object).credible_at(each.observed_at), each.source)
        for row, each in zip(rows, observations, strict=True)
    ]
    named = [(row.cluster, ref) for row, event, _ in found for ref in (event.regarding, event.related)]
    known = references(reader, ((cluster, ref.uid) for cluster, ref in named if ref and ref.uid))
    return [
        EventSummary(
            cluster=row.cluster,
            uid=event.uid,
            at=event.first_at,
            last_at=event.last_at,
            count=event.count,
            type=event.type,
            reason=event.reason,
            message=event.message,
            reporter=event.reporter,
            object=_reference(reader, row.cluster, event.regarding, event, known),
            related=_reference(reader, row.cluster, event.related, event, known) if event.related else None,
            node=row.node or None,
            source="log" if source == "log" else "event",
        )
        for row, event, source in found
    ]


def _hour_by_hour(statement: Select[Any], query: EventsQuery) -> Select[Any]:
    """The same order and bounds, in the form that the indexes serve."""
    ends = [query.until, *(decode_cursor(query.cursor, tuple[Instant, int])[:1] if query.cursor else ())]
    return statement.where(*(_hour <= end for end in ends if end)).order_by(_hour.desc())


def _reference(
    reader: Reader, cluster: str, ref: Ref, event: Event, known: dict[Key, Reference]
) -> Reference:
    named = Reference(
        cluster=cluster,
        uid=ref.uid or None,
        kind=ref.kind,
        namespace=ref.namespace or None,
        name=ref.name,
        resolution="named",
    )
    found = known.get((cluster, ref.uid)) or shown(reader, named, event.first_at)
    # Whoever may read the Event learns from it the names in its own namespace.
    return named if found.resolution == "hidden" and ref.namespace == event.regarding.namespace else found
