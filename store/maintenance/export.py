"""Writes a window of the journal, with the older entries that it needs and the digests of all others."""

from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import islice

from sqlalchemy import select

from history.journal.chain import FullEntry, LeftOut, digest
from history.journal.exports import Header, write_header, write_part
from history.journal.observations import Span
from history.kubernetes.objects import Ref
from store.journal import codec
from store.journal.entries import StoredEntry, heads
from store.journal.parts import Runs, chain_parts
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
        boundary = Boundary(connection, cluster, since) if since else None
        parts, runs = chain_parts(connection, cluster), Runs()
        no_subject = codec.subject_key(cluster, Ref())
        while batch := list(islice(parts, _AT_A_TIME)):
            entries = [part for part in batch if isinstance(part, StoredEntry)]
            unwanted = {entry.seq for entry, _ in boundary.bygone_entries(entries)} if boundary else set()
            if until:
                later = (entry for entry in entries if entry.observed_at >= until)
                unwanted |= {
                    each.seq for each in later if each.subject != no_subject or _starts_after(each, until)
                }
            for part in batch:
                yield from map(write_part, _exported(part, part.seq in unwanted, runs))
            progress(len(entries))
        yield from map(write_part, runs.end())


def _starts_after(entry: StoredEntry, until: datetime) -> bool:
    """A span is journalled when it ends, and a pruning is needed whenever it was."""
    seen = codec.read(entry.body).object
    return isinstance(seen, Span) and seen.start >= until


def _exported(part: StoredEntry | LeftOut, unwanted: bool, runs: Runs) -> list[FullEntry | LeftOut]:
    if isinstance(part, LeftOut):
        return [*runs.end(), part]
    text = codec.unpack(part.body)
    if unwanted:
        return [*runs.add(part.seq, digest(part.observed_at, text))]
    return [*runs.end(), FullEntry(part.seq, part.link, text)]
