"""Writes a window of the journal, with the older entries that it needs and the digests of all others."""

from collections import deque
from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import islice

from sqlalchemy import select

from history.journal.chain import FullEntry, LeftOut, digest, first_link
from history.journal.exports import Header, write_header, write_part
from history.journal.observations import Pruning, Span
from history.times import EPOCH
from store.journal import codec
from store.journal.blocks import StoredEntry
from store.journal.entries import heads
from store.journal.parts import Runs, chain_parts, linked
from store.maintenance.boundary import Boundary
from store.maintenance.turns import Progress
from store.postgres import schema
from store.postgres.database import Database

_AT_A_TIME = 2000


def export(
    database: Database, cluster: str, since: datetime | None, until: datetime | None, progress: Progress
) -> Iterator[bytes]:
    """The lines of the export, from one snapshot."""
    # Before the snapshot, so that it holds whatever an earlier checkpoint saw.
    now = datetime.now(UTC)
    with database.reading() as connection:
        head = heads(connection, cluster)[cluster]
        pruned_before = connection.scalar(select(schema.extents.c.pruned_before).filter_by(cluster=cluster))
        yield write_header(Header(1, cluster, head.seq, head.link.hex(), since, until, pruned_before, now))
        boundary = Boundary(connection, cluster, since or EPOCH, lambda entries: progress(0))
        deque(boundary.pieces() if since else (), 0)
        parts, runs = linked(chain_parts(connection, cluster), first_link(cluster)), Runs()
        while batch := list(islice(parts, _AT_A_TIME)):
            for part in batch:
                unwanted = isinstance(part, StoredEntry) and (
                    boundary.is_bygone(part.seq) or _is_after(part, until)
                )
                yield from map(write_part, _exported(part, unwanted, runs))
            progress(sum(isinstance(part, StoredEntry) for part in batch))
        yield from map(write_part, runs.end())


def _is_after(entry: StoredEntry, until: datetime | None) -> bool:
    """A span is journalled when it ends, and a pruning is needed whenever it was."""
    if until is None or entry.observed_at < until:
        return False
    if b'"span"' not in entry.text and b'"pruning"' not in entry.text:
        return True
    seen = codec.parse(entry.text).object
    return seen.start >= until if isinstance(seen, Span) else not isinstance(seen, Pruning)


def _exported(part: StoredEntry | LeftOut, unwanted: bool, runs: Runs) -> list[FullEntry | LeftOut]:
    if isinstance(part, LeftOut):
        return [*runs.end(), part]
    if unwanted:
        return [*runs.add(part.seq, digest(part.observed_at, part.text))]
    return [*runs.end(), FullEntry(part.seq, part.link, part.text)]
