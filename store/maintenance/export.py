"""Writes a window of the journal, with the older entries that it needs and the digests of all others."""

from collections import deque
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from itertools import islice
from typing import Protocol

from sqlalchemy import Connection, select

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


class Tenant(Protocol):
    namespace: str

    def sort(self, connection: Connection, entries: Sequence[StoredEntry]) -> tuple[set[int], set[int]]:
        """The positions of those that it gets, and of its own that name another tenant's object."""


class Exporter:
    def __init__(self, database: Database, cluster: str, tenant: Tenant | None = None) -> None:
        self._database, self._cluster, self._tenant = database, cluster, tenant
        # How many of the namespace's entries were left out so far, for naming another tenant's object.
        self.withheld = 0
        self._unwritten: deque[int] = deque()

    def lines(self, since: datetime | None, until: datetime | None, progress: Progress) -> Iterator[bytes]:
        """From one snapshot."""
        # Before the snapshot, so that it holds whatever an earlier checkpoint saw.
        now, cluster, tenant = datetime.now(UTC), self._cluster, self._tenant
        namespace = tenant.namespace if tenant else None
        with self._database.reading() as connection:
            head = heads(connection, cluster)[cluster]
            pruned = connection.scalar(select(schema.extents.c.pruned_before).filter_by(cluster=cluster))
            yield write_header(
                Header(1, cluster, head.seq, head.link.hex(), since, until, pruned, now, namespace)
            )
            boundary = Boundary(connection, cluster, since or EPOCH, lambda entries: progress(0))
            deque(boundary.pieces() if since else (), 0)
            parts, runs = linked(chain_parts(connection, cluster), first_link(cluster)), Runs()
            while batch := list(islice(parts, _AT_A_TIME)):
                stored = [part for part in batch if isinstance(part, StoredEntry)]
                needed = [
                    each for each in stored if not (boundary.is_bygone(each.seq) or _is_after(each, until))
                ]
                wanted, withheld = (
                    tenant.sort(connection, needed) if tenant else ({each.seq for each in needed}, set())
                )
                self._unwritten += sorted(withheld)
                for part in batch:
                    yield from map(self._line, _exported(part, part.seq not in wanted, runs))
                progress(len(stored))
            yield from map(self._line, runs.end())

    def _line(self, part: FullEntry | LeftOut) -> bytes:
        count = 0
        while isinstance(part, LeftOut) and self._unwritten and self._unwritten[0] < part.seq + part.size:
            count += bool(self._unwritten.popleft())
        self.withheld += count
        return write_part(part, count)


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
