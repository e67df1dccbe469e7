"""Reads a cluster's chain: its entries with their links, and the digests of those that were pruned."""

import heapq
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import Any, NamedTuple

from sqlalchemy import Connection

from history.journal.chain import DIGEST_SIZE, LeftOut, digest, next_link
from store.journal import blocks, codec, pages
from store.journal.blocks import StoredEntry
from store.journal.entries import END, batches, between
from store.postgres import bulk, tables

# A run's digests are one line in an export. No row of `pruned` reaches over more positions than this.
LONGEST_RUN = 1000

Part = StoredEntry | LeftOut


class _PrunedRow(NamedTuple):
    first_seq: int
    pruned_by: int
    cluster: str
    digests: bytes
    steps: bytes


def chain_parts(connection: Connection, cluster: str) -> Iterator[Part]:
    entries = (entry for batch in batches(connection, cluster) for entry in batch)
    return _merged(_pruned_runs(connection, cluster, -END, END), entries)


def _merged(*parts: Iterable[Part]) -> Iterator[Part]:
    return heapq.merge(*parts, key=lambda part: part.seq)


def linked(parts: Iterable[Part], link: bytes) -> Iterator[Part]:
    """Gives each sealed entry its whole link. `link` is the one before the first part."""
    for part in parts:
        if isinstance(part, LeftOut):
            for start in range(0, len(part.digests), DIGEST_SIZE):
                link = next_link(link, part.digests[start : start + DIGEST_SIZE])
            yield part
        else:
            link = part.link if part.dated else next_link(link, digest(part.observed_at, part.text))
            if not link.startswith(part.link):
                raise codec.DamagedEntryError
            yield part._replace(link=link)


def links_of(connection: Connection, cluster: str, entries: Sequence[StoredEntry]) -> dict[int, bytes]:
    """The whole links of these entries, which are in order, by position."""
    links = {each.seq: each.link for each in entries if each.dated}
    sealed = [each.seq for each in entries if not each.dated]
    while sealed:
        last = max(seq for seq in sealed if seq < sealed[0] + 4 * pages.LENGTH)
        page = pages.between(connection, cluster, sealed[0], sealed[0])[0]
        links[page.first_seq], first = page.link, page.first_seq + 1
        parts = _merged(
            _pruned_runs(connection, cluster, first, last), between(connection, cluster, first, last)
        )
        links |= {part.seq: part.link for part in linked(parts, page.link) if isinstance(part, StoredEntry)}
        sealed = [seq for seq in sealed if seq > last]
    return links


def _pruned_runs(connection: Connection, cluster: str, first: int, last: int) -> Iterator[LeftOut]:
    """In order, from the first position on. The runs of different rows lie between one another."""
    sql = """SELECT first_seq, steps, digests, pruned_by FROM pruned
             WHERE cluster = %(cluster)s AND first_seq > %(seq)s AND first_seq <= %(last)s
             ORDER BY first_seq LIMIT 200"""
    waiting: list[LeftOut] = []
    seq = max(first - LONGEST_RUN, -END)
    while rows := bulk.execute(connection, sql, cluster=cluster, seq=seq, last=last):
        seq = rows[-1].first_seq
        waiting += (_from(first, run) for row in rows for run in _runs_of(row) if run.seq + run.size > first)
        waiting.sort()
        yield from (run for run in waiting if run.seq <= seq)
        waiting = [run for run in waiting if run.seq > seq]
    yield from (run for run in waiting if run.seq <= last)


def _from(first: int, run: LeftOut) -> LeftOut:
    skipped = max(first - run.seq, 0)
    return LeftOut(run.seq + skipped, run.digests[skipped * DIGEST_SIZE :], run.pruned_by)


def _runs_of(row: Any) -> Iterator[LeftOut]:
    """A row of release 0.1 has no steps, and is one run."""
    positions = blocks.positions_from(row.first_seq, row.steps) if row.steps else [row.first_seq]
    starts = [index for index, seq in enumerate(positions) if not index or seq != positions[index - 1] + 1]
    ends = [index * DIGEST_SIZE for index in starts[1:]]
    for start, end in zip(starts, [*ends, None], strict=True):
        yield LeftOut(positions[start], row.digests[start * DIGEST_SIZE : end], row.pruned_by)


def keep_digests(
    connection: Connection, cluster: str, removed: Sequence[StoredEntry], pruned_by: int
) -> list[LeftOut]:
    """Of entries that are in order. Returns the runs, as they will be read."""
    rows = []
    for _, near in groupby(removed, key=lambda entry: entry.seq // LONGEST_RUN):
        entries = list(near)
        digests = b"".join(digest(each.observed_at, each.text) for each in entries)
        steps = blocks.steps_between([each.seq for each in entries])
        rows.append(_PrunedRow(entries[0].seq, pruned_by, cluster, digests, steps))
    bulk.copy_tuples(connection, tables.pruned, rows)
    return [run for row in rows for run in _runs_of(row)]


class Runs:
    """Gathers the digests of entries that are left out, in order, into runs."""

    def __init__(self) -> None:
        self._first_seq = 0
        self._digests: list[bytes] = []

    def add(self, seq: int, digest: bytes) -> list[LeftOut]:
        """Returns the run that this entry could not join, if there was one."""
        joins = seq == self._first_seq + len(self._digests) and len(self._digests) < LONGEST_RUN
        ended = [] if joins else self.end()
        if not self._digests:
            self._first_seq = seq
        self._digests.append(digest)
        return ended

    def end(self) -> list[LeftOut]:
        digests, self._digests = self._digests, []
        return [LeftOut(self._first_seq, b"".join(digests), None)] if digests else []
