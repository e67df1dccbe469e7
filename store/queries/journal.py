"""Reads the journal from a cursor.

A cursor holds a position for each cluster. A cluster's writers take turns, so its positions are in order
of commit and none can appear behind a reader.
"""

import heapq
from datetime import datetime
from itertools import islice
from typing import Annotated, NamedTuple

from msgspec import Meta

from history.contract.record.journal import NOW, Feed, FeedEntry, JournalQuery, Subject
from history.errors import UsageError
from history.journal.observations import Absence, Action, Observation, Presence, Pruning, Span, subject_of
from history.kubernetes.events import Event
from history.kubernetes.objects import Config, Owner
from history.lifecycle.summaries import condition_summaries
from store.journal import codec
from store.journal.entries import END, after, heads
from store.journal.parts import links_of
from store.queries.reading.paging import decode_cursor, encode_cursor
from store.queries.reading.reader import LIFE_KINDS, Reader

_Positions = dict[str, Annotated[int, Meta(ge=0, le=END)]]


def read_journal(reader: Reader, query: JournalQuery) -> Feed:
    reader.require(*LIFE_KINDS, "ClusterQueue")
    if query.after and query.cursor:
        raise UsageError("give after or cursor, not both")
    ends = {name: head.seq for name, head in heads(reader.connection).items() if name in reader.clusters}
    start = query.after or query.cursor
    positions = dict(ends) if start == NOW else decode_cursor(start, _Positions) if start else {}
    by_cluster = [_rows(reader, query, cluster, positions.get(cluster, 0)) for cluster in reader.clusters]
    rows = list(islice(heapq.merge(*by_cluster, key=lambda row: row.observed_at), query.limit + 1))
    entries = []
    for row in rows[: query.limit]:
        positions[row.cluster] = row.seq
        entries.append(_entry(reader, row, encode_cursor(positions)))
    more = len(rows) > query.limit
    if not more:
        # A replica can be behind the server that gave the cursor.
        positions |= {cluster: max(end, positions.get(cluster, 0)) for cluster, end in ends.items()}
    last = encode_cursor(positions)
    return Feed(entries, last if more else None, reader.coverage(LIFE_KINDS, query.since, query.until), last)


class _Row(NamedTuple):
    cluster: str
    seq: int
    link: bytes
    observed_at: datetime
    text: bytes


def _rows(reader: Reader, query: JournalQuery, cluster: str, position: int) -> list[_Row]:
    found = after(reader.connection, cluster, position, query.limit + 1, query.since, query.until)
    links = links_of(reader.connection, cluster, found)
    return [_Row(cluster, each.seq, links[each.seq], each.observed_at, each.text) for each in found]


def _entry(reader: Reader, row: _Row, cursor: str) -> FeedEntry:
    observation = codec.parse(row.text)
    entry = FeedEntry(
        cursor=cursor,
        cluster=row.cluster,
        seq=row.seq,
        link=row.link.hex(),
        observed_at=row.observed_at,
        source=observation.source,
        type="hidden",
    )
    seen, about = observation.object, subject_of(observation)
    if isinstance(seen, Span):
        entry.type, entry.namespace = (
            "filter" if seen.namespace_filter else "missed" if seen.missed else "coverage",
            seen.namespace,
        )
        entry.kinds, entry.since, entry.until = seen.kinds, seen.start, seen.end
    elif isinstance(seen, Pruning):
        entry.type, entry.count, entry.until = "pruning", seen.entries, seen.before
    elif isinstance(seen, Event | Owner) or reader.access.everywhere(row.cluster, about.kind):
        entry.object = Subject(about.api_version, about.kind, about.namespace, about.name, about.uid)
        _describe(entry, observation)
    return entry


def _describe(entry: FeedEntry, observation: Observation) -> None:
    seen = observation.object
    if isinstance(seen, Event):
        entry.type, entry.reason, entry.message, entry.count = "event", seen.reason, seen.message, seen.count
    elif isinstance(seen, Action):
        entry.type, entry.actor, entry.reason = "action", seen.user, f"{seen.verb} {seen.subresource}".strip()
    elif isinstance(seen, Absence):
        entry.type, entry.since = "absent", seen.not_before
    elif isinstance(seen, Presence):
        entry.type = "present"
    elif not isinstance(seen, Span | Pruning):
        entry.type, metadata = observation.type.lower(), seen.metadata
        entry.resource_version, entry.labels = metadata.resource_version, metadata.labels
        conditions = seen.conditions if isinstance(seen, Owner | Config) else seen.status.conditions
        entry.conditions = condition_summaries(conditions)
